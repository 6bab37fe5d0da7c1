/* Page cursors: unpadded base64url of a position, an offset and a MAC, each a little-endian u64.
 * The MAC is SipHash-2-4 of the first two, under a key that stands for the database and the query,
 * so a cursor opens no other position and no other query. It is XORed with an origin
 * (proto/origin.h). */
#pragma once

#include "base/hash.h"

enum { CURSOR_TEXT_BYTES = 32 + 1 };

struct cursor {
    uint64_t position;
    uint64_t offset;
    uint64_t mac;
};

/* The MAC of the other two fields, without the origin. */
uint64_t cursor_mac(const struct cursor *cursor, const struct identity *key);

void cursor_format(const struct cursor *cursor, char text[CURSOR_TEXT_BYTES]);

/* False if malformed. The MAC is not checked. */
bool cursor_parse(struct slice text, struct cursor *cursor);
