/* The connecting end of an encrypted link, and the rule for when a link may be clear. Any thread;
 * a socket's own thread where one is passed. access/listener is the listening end. */
#pragma once

#include "base/value/json.h"

enum { CURVE_KEY_BYTES = 32, CURVE_TEXT_BYTES = 2 * CURVE_KEY_BYTES + 1 };

struct curve_key {
    uint8_t bytes[CURVE_KEY_BYTES];
};

/* What a creds file holds for the handshake. */
struct curve_keys {
    struct curve_key server; /* Public: "serverKey". */
    struct curve_key client; /* Secret: "clientKey". */
};

struct curve_key curve_key_random(void); /* A secret one. */
struct curve_key curve_key_public(const struct curve_key *secret);

/* Keys are written in hexadecimal. */
json_t *curve_key_to_json(const struct curve_key *key);
bool curve_key_from_json(const json_t *json, struct curve_key *key);
bool curve_keys_from_creds(const json_t *creds, struct curve_keys *keys);

/* True only if the endpoint cannot lead off this machine. Of names, only "localhost" counts. */
bool curve_is_loopback(const char *endpoint);

/* Makes the socket's later connections encrypted. Fails with errno set. */
bool curve_use_keys(void *socket, const struct curve_keys *keys);
