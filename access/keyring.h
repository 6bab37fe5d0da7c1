/* The data folder's keys, in its file "keys": who may connect, and what signs their tokens. Resume
 * tokens and cursors are not signed with these, so they outlive a change. One thread a keyring. */
#pragma once

#include "base/vector.h"
#include "proto/transport/curve.h"

#define KEYRING_FILE "keys"
#define KEYRING_NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum {
    KEYRING_NAME_BYTES_MAX = 64,
    KEYRING_SERVICES_MAX = 10000, /* Over: `freshet creds` refuses. */
    KEYRING_RETIRING_MAX = 8,     /* Own keys in their overlap. Over: `freshet rotate` refuses. */
};

/* A key that signs tokens and a key that connects, which stand and fall together. */
struct keyring_entry {
    char name[KEYRING_NAME_BYTES_MAX + 1]; /* A service's; empty for the folder's own. */
    char signing[CURVE_TEXT_BYTES];        /* The HS256 key is this very text. */
    struct curve_key client;               /* Public. */
    bool is_operator;
    int64_t until; /* INSTANT_NEVER, unless it has been rotated out. */
};

/* Empty when zeroed. */
struct keyring {
    struct curve_key server;              /* Secret. */
    struct curve_key admin;               /* The secret half of the first entry's client key. */
    VECTOR(struct keyring_entry) entries; /* The folder's current key comes first. */
};

/* Reads a folder's keys, whether or not a server has it. */
int keyring_read(const char *data, struct keyring *keyring, struct error *error);

/* For the folder's server. */
int keyring_make_if_missing(const char *data, struct error *error);

/* Waits until no one else is changing the keys. Close `lock`, unless it is -1, when done. */
int keyring_lock(const char *data, int *lock, struct error *error);

int keyring_write(const char *data, const struct keyring *keyring, struct error *error);
void keyring_free(struct keyring *keyring);

/* Gives the folder a new key of its own. No earlier one lasts beyond `until`. */
int keyring_rotate(struct keyring *keyring, int64_t now_ms, int64_t until, struct error *error);

/* Adds a service as the last entry, and yields its secret client key, which is not kept. */
int keyring_add(struct keyring *keyring, const char *name, bool is_operator,
                struct curve_key *client, struct error *error);

int keyring_withdraw(struct keyring *keyring, const char *name, struct error *error);
