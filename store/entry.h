/* The entries of the indexes: what keys and payloads a change makes, and back.
 *
 *   order       key                                                payload
 *   entity      'E' | entity | attribute | value                   long parts, spans
 *   attribute   'A' | attribute | value | entity                   long parts, spans
 *   boundary    'B' | attribute | instant | entity | value         a zero byte
 *               'B' | null | instant | entity | attribute | value  long parts, a zero byte
 *   count       'C' | attribute                                    long parts, facts le64
 *   id          'I' | id, 16 B                                     ops' hash, position, time le64
 *
 * A string longer than VALUE_ORDERED_BYTES stands in a key as that many bytes and its identity, and
 * whole among the payload's long parts. An instant is big-endian with its sign bit flipped. No key
 * is a prefix of another. An empty payload means that there is no entry. */
#pragma once

#include "store/envelope.h"
#include "store/reader.h"

enum order { ORDER_ENTITY, ORDER_ATTRIBUTE, ORDER_BOUNDARY, ORDER_ID, ORDER_COUNT };

/* Envelopes make the entries of the orders before this one; a checkpoint works out the counts. */
enum { JOURNALED_ORDERS = ORDER_COUNT };

enum { KEY_BYTES_MAX = 1 + 8 + 1 + 3 * (VALUE_ORDERED_BYTES + IDENTITY_BYTES) };

struct key {
    size_t size;
    uint8_t bytes[KEY_BYTES_MAX];
};

static inline struct slice key_slice(const struct key *key)
{
    return slice_of(key->bytes, key->size);
}

static inline void key_add_bytes(struct key *key, struct slice bytes)
{
    if (bytes.size)
        memcpy(key->bytes + key->size, bytes.data, bytes.size);
    key->size += bytes.size;
}

void key_begin(struct key *key, enum order order);
void key_add_value(struct key *key, struct slice value);
void key_add_instant(struct key *key, int64_t instant);

/* Becomes the least bytes that come after every key that starts with it. */
void key_make_end(struct key *key);

/* One entry's change. */
struct edit {
    struct slice partition; /* The key's first part, whole. */
    struct slice key;
    struct slice before; /* Payloads. */
    struct slice after;
};

struct edit_sink {
    void (*take)(void *context, const struct edit *edit);
    void *context;
    struct buffer scratch; /* The owner frees it. */
};

/* Each edit is borrowed for its call. */
void entry_edit_change(struct edit_sink *sink, enum order order, const struct change *change);
void entry_edit_id(struct edit_sink *sink, uint64_t position, const struct envelope *envelope);
void entry_edit_count(struct edit_sink *sink, struct slice attribute, uint64_t count);

/* The order that a key belongs to. */
enum order entry_order(struct slice key);

/* These borrow from the key and the payload. A boundary must be of the null kind, and its fact
 * comes without the true spans. */
struct fact entry_fact(struct slice key, struct slice payload);
int64_t entry_instant(struct slice key);
struct slice entry_counted_attribute(struct slice key, struct slice payload);
uint64_t entry_count(struct slice payload);

struct used_id {
    struct identity ops;
    uint64_t position;
    int64_t time;
};
struct used_id entry_used_id(struct slice payload);
