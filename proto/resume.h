/* Resume tokens: unpadded base64url of these bytes, little-endian.
 *
 *   0          8        24          28      36     44
 *   +----------+--------+-----------+-------+------+
 *   | position | digest | row count | scope | MAC  |
 *   +----------+--------+-----------+-------+------+
 *
 * The MAC (message authentication code) is SipHash-2-4 of what precedes it, under a key that the
 * router derives from its secret, the database, its generation and the request. It is XORed with an
 * origin (origin.h). Every update carries these fields, so a client writes a token only when asked
 * for one, and replay gives the same token. */
#pragma once

#include "proto/update.h"

enum { MAC_KEY_BYTES = 16, RESUME_TEXT_BYTES = 59 + 1 };

/* No view's scope is even. In an ADMIT this one means: open at the position, whatever the scope. */
enum { SCOPE_ANY = 2 };

struct resume {
    uint64_t position;
    struct digest digest;
    uint32_t row_count;
    uint64_t mac;
    uint64_t scope;
};

static inline struct resume resume_of_update(const struct update *update)
{
    return (struct resume){update->position, update->digest, update->row_count, update->mac,
                           update->scope};
}

/* The MAC of the other fields, without the origin. */
uint64_t resume_mac(const struct resume *resume, const uint8_t key[MAC_KEY_BYTES]);

void resume_format(const struct resume *resume, char text[RESUME_TEXT_BYTES]);

/* False if malformed. The MAC is not checked. */
bool resume_parse(struct slice text, struct resume *resume);
