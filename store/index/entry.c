#include "store/index/entry.h"

#include "base/value/value.h"

#define SIGN_BIT (UINT64_C(1) << 63)

enum { INSTANT_BYTES = 8, COUNT_BYTES = 8 };

static const uint8_t order_letters[] = {[ORDER_ENTITY] = 'E',
                                        [ORDER_ATTRIBUTE] = 'A',
                                        [ORDER_BOUNDARY] = 'B',
                                        [ORDER_ID] = 'I',
                                        [ORDER_COUNT] = 'C'};

void key_begin(struct key *key, enum order order)
{
    key->bytes[0] = order_letters[order];
    key->size = 1;
}

enum order entry_order(struct slice key)
{
    enum order order = ORDER_ENTITY;
    while (order < ORDER_COUNT && order_letters[order] != key.data[0])
        order++;
    return order;
}

void key_add_instant(struct key *key, int64_t instant)
{
    store_be64(key->bytes + key->size, (uint64_t)instant ^ SIGN_BIT);
    key->size += INSTANT_BYTES;
}

void key_make_end(struct key *key)
{
    while (key->bytes[key->size - 1] == UINT8_MAX)
        key->size--;
    key->bytes[key->size - 1]++;
}

/* Hands on an edit of a fact's entry, with the long parts before each payload. */
static void emit(struct edit_sink *sink, const struct change *change, struct edit edit)
{
    if (value_is_long(change->entity) || value_is_long(change->attribute) ||
        value_is_long(change->value)) {
        buffer_clear(&sink->scratch);
        entry_put_payload(&sink->scratch, change, edit.before);
        size_t before_size = sink->scratch.size;
        entry_put_payload(&sink->scratch, change, edit.after);
        edit.after = buffer_slice(&sink->scratch);
        edit.before = slice_take(&edit.after, before_size);
    }
    sink->take(sink->context, &edit);
}

static struct slice end_key_with(struct key *key, const struct slice parts[3])
{
    for (size_t i = 0; i < 3; i++)
        key_add_value(key, parts[i]);
    return key_slice(key);
}

/* A lone interval is kept with its ends, which spares a tick the search for it. */
static struct slice boundary_ending(struct slice spans, bool has_boundary)
{
    return has_boundary && spans.size == SPAN_BYTES ? spans : slice_of("", has_boundary);
}

static void edit_boundary(struct edit_sink *sink, const struct change *change, int64_t instant,
                          bool was_there, bool is_there)
{
    struct key key;
    struct edit edit = {.partition = value_null(),
                        .before = boundary_ending(change->before, was_there),
                        .after = boundary_ending(change->after, is_there)};
    if (slice_equal(edit.before, edit.after))
        return;
    key_begin(&key, ORDER_BOUNDARY);
    key_add_value(&key, edit.partition);
    key_add_instant(&key, instant);
    edit.key =
        end_key_with(&key, (struct slice[]){change->entity, change->attribute, change->value});
    emit(sink, change, edit);
    if (was_there == is_there)
        return;

    edit = (struct edit){change->attribute, .before = slice_of("", was_there),
                         .after = slice_of("", is_there)};
    key_begin(&key, ORDER_BOUNDARY);
    key_add_value(&key, edit.partition);
    key_add_instant(&key, instant);
    key_add_value(&key, change->entity);
    key_add_value(&key, change->value);
    edit.key = key_slice(&key);
    sink->take(sink->context, &edit);
}

/* Written spans are a rising list of instants. */
static int64_t instant_at(struct slice spans, size_t index)
{
    return index < spans.size / INSTANT_BYTES
               ? (int64_t)load_le64(spans.data + index * INSTANT_BYTES)
               : INSTANT_NEVER;
}

static void edit_boundaries(struct edit_sink *sink, const struct change *change)
{
    for (size_t in_before = 0, in_after = 0;;) {
        int64_t before = instant_at(change->before, in_before);
        int64_t after = instant_at(change->after, in_after);
        int64_t instant = before < after ? before : after;
        if (instant == INSTANT_NEVER)
            return;
        if (instant != INSTANT_PAST)
            edit_boundary(sink, change, instant, instant == before, instant == after);
        in_before += before == instant;
        in_after += after == instant;
    }
}

void entry_edit_change(struct edit_sink *sink, enum order order, const struct change *change)
{
    if (order == ORDER_BOUNDARY) {
        edit_boundaries(sink, change);
        return;
    }
    const struct slice cycle[] = {change->entity, change->attribute, change->value, change->entity};
    const struct slice *parts = order == ORDER_ENTITY ? cycle : cycle + 1;
    struct key key;
    key_begin(&key, order);
    emit(sink, change,
         (struct edit){parts[0], end_key_with(&key, parts), change->before, change->after});
}

void entry_edit_id(struct edit_sink *sink, uint64_t position, const struct envelope *envelope)
{
    uint8_t payload[IDENTITY_BYTES + 16];
    memcpy(payload, envelope->id->ops.bytes, IDENTITY_BYTES);
    store_le64(payload + IDENTITY_BYTES, position);
    store_le64(payload + IDENTITY_BYTES + 8, (uint64_t)envelope->time);
    struct slice name = slice_of(envelope->id->name.bytes, IDENTITY_BYTES);
    struct key key;
    key_begin(&key, ORDER_ID);
    key_add_bytes(&key, name);
    sink->take(sink->context,
               &(struct edit){name, key_slice(&key), .after = slice_of(payload, sizeof payload)});
}

struct used_id entry_used_id(struct slice payload)
{
    struct used_id used = {.position = load_le64(payload.data + IDENTITY_BYTES),
                           .time = (int64_t)load_le64(payload.data + IDENTITY_BYTES + 8)};
    memcpy(used.ops.bytes, payload.data, IDENTITY_BYTES);
    return used;
}

void entry_edit_count(struct edit_sink *sink, struct slice attribute, uint64_t count)
{
    struct key key;
    key_begin(&key, ORDER_COUNT);
    key_add_value(&key, attribute);
    buffer_clear(&sink->scratch);
    if (count && value_is_long(attribute))
        buffer_put(&sink->scratch, attribute);
    if (count)
        buffer_put_le64(&sink->scratch, count);
    sink->take(sink->context,
               &(struct edit){attribute, key_slice(&key), .after = buffer_slice(&sink->scratch)});
}

uint64_t entry_count(struct slice payload)
{
    return payload.size ? load_le64(payload.data + payload.size - COUNT_BYTES) : 0;
}

/* Cuts a part off a key; an empty result means that it is a long one. */
static inline struct slice take_short_part(struct slice *key)
{
    size_t length;
    if (key->data[0] == VALUE_STRING)
        length = strnlen((const char *)key->data, VALUE_ORDERED_BYTES);
    else if (value_is_long_number(*key))
        length = VALUE_NUMBER_BYTES + strnlen((const char *)key->data + VALUE_NUMBER_BYTES,
                                              VALUE_ORDERED_BYTES - VALUE_NUMBER_BYTES);
    else
        return value_take(key);
    if (length < VALUE_ORDERED_BYTES)
        return slice_take(key, length + 1);
    slice_take(key, VALUE_ORDERED_BYTES + IDENTITY_BYTES);
    return slice_of(NULL, 0);
}

static inline struct slice whole_part(struct slice short_part, struct slice *payload)
{
    return short_part.size ? short_part : value_take(payload);
}

struct fact entry_fact(struct slice key, struct slice payload)
{
    struct fact fact;
    uint8_t letter = slice_take(&key, 1).data[0];
    bool entity_is_last = letter == order_letters[ORDER_ATTRIBUTE];
    if (letter == order_letters[ORDER_BOUNDARY])
        slice_take(&key, value_null().size + INSTANT_BYTES);
    if (!entity_is_last)
        fact.entity = take_short_part(&key);
    fact.attribute = take_short_part(&key);
    fact.value = take_short_part(&key);
    if (entity_is_last)
        fact.entity = take_short_part(&key);
    fact.entity = whole_part(fact.entity, &payload);
    fact.attribute = whole_part(fact.attribute, &payload);
    fact.value = whole_part(fact.value, &payload);
    fact.spans = payload;
    return fact;
}

int64_t entry_instant(struct slice key)
{
    slice_take(&key, 1);
    take_short_part(&key);
    return (int64_t)(load_be64(key.data) ^ SIGN_BIT);
}

struct slice entry_counted_attribute(struct slice key, struct slice payload)
{
    slice_take(&key, 1);
    return whole_part(take_short_part(&key), &payload);
}
