/* The one way in which a server listens on TCP: encrypted with CURVE, and open only to the client
 * keys on its keyring. ZeroMQ asks one ZAP handler about all of a context's sockets, so a process
 * has one gate. proto/transport/curve.h is the connecting end. */
#pragma once

#include <czmq.h>

#include "access/keyring.h"

enum gate_audience {
    GATE_LOCAL_CLIENTS, /* On loopback anyone, in the clear; elsewhere as GATE_CLIENTS. */
    GATE_CLIENTS,       /* Any key on the keyring. */
    GATE_OPERATORS,     /* Operators' keys only, such as the one in admin.creds. */
};

enum { GATE_ENDPOINT_BYTES = 64, GATE_HANDSHAKE_MS = 5000 };

/* Opens the gate, or changes whom it admits from now on. Copies what it needs. The main thread. */
void gate_admit(const struct keyring *keyring);

/* The public key by which a message came in, and whether it would get in now. Any thread. */
struct curve_key gate_key_of(const zmq_msg_t *body);
bool gate_admits_operator(const struct curve_key *key);

/* After every socket that listens has been destroyed: without its handler ZeroMQ admits any key. */
void gate_close(void);

/* Fails with ERROR_USAGE, naming `setting`, unless `endpoint` is an IP address and a port. */
int gate_check_endpoint(const char *setting, const char *endpoint, struct error *error);

bool gate_encrypts(const char *endpoint, enum gate_audience audience);

/* Binds a socket, on its own thread, to the `endpoint` that `setting` gave. `bound` gets it with
 * the port that was picked. Set the largest message and the queues first: a listener keeps the
 * options of the moment. The socket may also have inproc endpoints. The gate must be open.
 * A port that is busy is ERROR_UNAVAILABLE. */
int gate_listen(zsock_t *socket, const char *setting, const char *endpoint,
                enum gate_audience audience, char bound[GATE_ENDPOINT_BYTES], struct error *error);
