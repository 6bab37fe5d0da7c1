#include "proto/transport/curve.h"

#include <sodium.h>
#include <zmq.h>

#include "base/system/port.h"

struct curve_key curve_key_random(void)
{
    struct curve_key key;
    randombytes_buf(key.bytes, sizeof key.bytes);
    return key;
}

struct curve_key curve_key_public(const struct curve_key *secret)
{
    struct curve_key key;
    crypto_scalarmult_base(key.bytes, secret->bytes);
    return key;
}

json_t *curve_key_to_json(const struct curve_key *key)
{
    char text[CURVE_TEXT_BYTES];
    return json_string(sodium_bin2hex(text, sizeof text, key->bytes, sizeof key->bytes));
}

bool curve_key_from_json(const json_t *json, struct curve_key *key)
{
    return json_string_length(json) == CURVE_TEXT_BYTES - 1 &&
           sodium_hex2bin(key->bytes, sizeof key->bytes, json_string_value(json),
                          CURVE_TEXT_BYTES - 1, NULL, NULL, NULL) == 0;
}

bool curve_keys_from_creds(const json_t *creds, struct curve_keys *keys)
{
    return curve_key_from_json(json_object_get(creds, "serverKey"), &keys->server) &&
           curve_key_from_json(json_object_get(creds, "clientKey"), &keys->client);
}

/* The whole text must match, since ZeroMQ reads "tcp://127.0.0.1:0;far:1" as a link to `far`. */
bool curve_is_loopback(const char *endpoint)
{
    char port[sizeof "65535"], extra;
    union address address;
    return address_parse(endpoint, &address)
               ? address_is_loopback(&address.any)
               : sscanf(endpoint, "tcp://localhost:%5[0-9]%c", port, &extra) == 1;
}

bool curve_use_keys(void *socket, const struct curve_keys *keys)
{
    struct curve_key public_key = curve_key_public(&keys->client);
    return !zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, keys->server.bytes, CURVE_KEY_BYTES) &&
           !zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, public_key.bytes, CURVE_KEY_BYTES) &&
           !zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, keys->client.bytes, CURVE_KEY_BYTES);
}
