/* LMDB checks nothing that it reads, so the value of every record that we give it ends with a
 * checksum:
 *
 *   | value | XXH3-64 of the key, plus XXH3-64 of the value, le64 |
 *
 * The key counts too, or damage to one could pass a record off as another database's. */
#pragma once

#include "base/bytes.h"
#include "base/hash.h"

enum { CHECKSUM_BYTES = 8 };

static inline uint64_t checksum_of(struct slice key, struct slice value)
{
    return hash_checksum(key) + hash_checksum(value);
}

/* `to` has room for the value and CHECKSUM_BYTES. */
static inline void checksum_write(uint8_t *to, struct slice key, struct slice value)
{
    if (value.size)
        memcpy(to, value.data, value.size);
    store_le64(to + value.size, checksum_of(key, value));
}

/* Cuts the checksum off a stored value. False if the record is damaged. */
static inline bool checksum_strip(struct slice key, struct slice *value)
{
    if (value->size < CHECKSUM_BYTES)
        return false;
    value->size -= CHECKSUM_BYTES;
    return load_le64(value->data + value->size) == checksum_of(key, *value);
}
