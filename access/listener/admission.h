/* A thread that keeps one socket's unauthenticated connections few, small and short-lived
 * (tcp_peers.h). Call these on the socket's thread. */
#pragma once

#include <czmq.h>

struct admission;

/* Before the socket listens. It takes the socket's one monitor. */
struct admission *admission_start(zsock_t *socket);

/* The connection on which this message came has shown a valid token. */
void admission_note_authenticated(struct admission *admission, const zmq_msg_t *message);

/* A whole message has come on this one's connection. */
void admission_note_finished(struct admission *admission, const zmq_msg_t *message);

/* Before the socket is destroyed. */
void admission_stop(struct admission **owned);
