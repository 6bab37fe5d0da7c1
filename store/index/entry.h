/* The entries of the indexes: what keys and payloads a change makes, and back.
 *
 *   order       key                                                payload
 *   entity      'E' | entity | attribute | value                   long parts, spans
 *   attribute   'A' | attribute | value | entity                   long parts, spans
 *   boundary    'B' | attribute | instant | entity | value         a zero byte
 *               'B' | null | instant | entity | attribute | value  long parts, a lone span or 0
 *   count       'C' | attribute                                    long parts, facts le64
 *   id          'I' | id, 16 B                                     ops' hash, position, time le64
 *
 * A value longer than VALUE_ORDERED_BYTES stands in a key as that many bytes and its identity, and
 * whole among the payload's long parts, in the order entity, attribute, value. An instant is
 * big-endian with its sign bit flipped. A key is a prefix of another only as a short number is of a
 * long one (base/value/value.h). An empty payload means that there is no entry. */
#pragma once

#include "store/log/envelope.h"

enum order { ORDER_ENTITY, ORDER_ATTRIBUTE, ORDER_BOUNDARY, ORDER_ID, ORDER_COUNT };

/* Envelopes make the entries of the orders before this one; a checkpoint works out the counts. */
enum { JOURNALED_ORDERS = ORDER_COUNT };

enum {
    KEY_PART_BYTES_MAX = VALUE_ORDERED_BYTES + IDENTITY_BYTES,
    KEY_BYTES_MAX = 1 + 8 + 1 + 3 * KEY_PART_BYTES_MAX,
    KEY_SLACK_BYTES = 32,
};

struct key {
    size_t size;
    uint8_t bytes[KEY_BYTES_MAX + KEY_SLACK_BYTES];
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

/* Quicker than memcpy() for a few bytes. Both sides must have KEY_SLACK_BYTES to spare. */
static inline void copy_with_slack(uint8_t *to, struct slice bytes)
{
    size_t at = 0;
    do
        memcpy(to + at, bytes.data + at, KEY_SLACK_BYTES);
    while ((at += KEY_SLACK_BYTES) < bytes.size);
}

static inline void key_add_with_slack(struct key *key, struct slice bytes)
{
    copy_with_slack(key->bytes + key->size, bytes);
    key->size += bytes.size;
}

static inline bool value_is_long(struct slice value)
{
    return value.size > VALUE_ORDERED_BYTES;
}

/* A value as it stands in a key. */
static inline size_t key_part_size(struct slice value)
{
    return value_is_long(value) ? KEY_PART_BYTES_MAX : value.size;
}

static inline void key_part_write(uint8_t *to, struct slice value)
{
    if (!value_is_long(value)) {
        slice_copy_to(to, value);
        return;
    }
    struct identity identity = hash_identity(value);
    memcpy(mempcpy(to, value.data, VALUE_ORDERED_BYTES), identity.bytes, IDENTITY_BYTES);
}

static inline void key_add_value(struct key *key, struct slice value)
{
    key_part_write(key->bytes + key->size, value);
    key->size += key_part_size(value);
}

void key_begin(struct key *key, enum order order);
void key_add_instant(struct key *key, int64_t instant);

/* Becomes the least bytes that come after every key that starts with it. */
void key_make_end(struct key *key);

/* Appends the payload of a fact that has these spans, which is the same in every order. */
static inline void entry_put_payload(struct buffer *out, const struct change *change,
                                     struct slice spans)
{
    if (!spans.size)
        return;
    if (value_is_long(change->entity))
        buffer_put(out, change->entity);
    if (value_is_long(change->attribute))
        buffer_put(out, change->attribute);
    if (value_is_long(change->value))
        buffer_put(out, change->value);
    if (spans.size == 1)
        buffer_put_byte(out, 0);
    else
        buffer_put(out, spans);
}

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
 * has the true spans only if it has one. */
struct fact entry_fact(struct slice key, struct slice payload);
int64_t entry_instant(struct slice key);
struct slice entry_counted_attribute(struct slice key, struct slice payload);
uint64_t entry_count(struct slice payload);

struct used_id entry_used_id(struct slice payload);
