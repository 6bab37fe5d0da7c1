/* Facts, their valid time, and changes to them. Every part is borrowed and encoded as in
 * base/value/value.h. */
#pragma once

#include "base/bytes.h"
#include "base/slice.h"
#include "base/value/instant.h"

enum { VALUE_ORDERED_BYTES = 128 }; /* The indexes order values by this many encoded bytes. */

/* A fact's `spans` are the half-open intervals over which it holds: no bytes if it does not exist,
 * one zero byte for all time, else rising (from, to) pairs of little-endian i64 that neither touch
 * nor overlap. */
enum { SPAN_BYTES = 16 };

struct span {
    int64_t from; /* INSTANT_PAST if unbounded. */
    int64_t to;   /* INSTANT_NEVER if unbounded. */
};

static inline size_t spans_count(struct slice spans)
{
    return spans.size == 1 ? 1 : spans.size / SPAN_BYTES;
}

static inline struct span spans_get(struct slice spans, size_t index)
{
    if (spans.size == 1)
        return (struct span){INSTANT_PAST, INSTANT_NEVER};
    const uint8_t *pair = spans.data + index * SPAN_BYTES;
    return (struct span){(int64_t)load_le64(pair), (int64_t)load_le64(pair + 8)};
}

static inline bool span_holds_at(struct span span, int64_t instant)
{
    return span.from <= instant && instant < span.to;
}

static inline bool spans_hold_at(struct slice spans, int64_t instant)
{
    for (size_t i = 0; i < spans_count(spans); i++)
        if (span_holds_at(spans_get(spans, i), instant))
            return true;
    return false;
}

/* The first start or end after `time`; INSTANT_NEVER if none. */
static inline int64_t spans_next_boundary(struct slice spans, int64_t time)
{
    for (size_t i = 0; i < spans_count(spans); i++) {
        struct span span = spans_get(spans, i);
        if (span.to > time)
            return span.from > time ? span.from : span.to;
    }
    return INSTANT_NEVER;
}

struct fact {
    struct slice entity;
    struct slice attribute;
    struct slice value;
    struct slice spans;
};

/* What counts toward a tenant's storage. */
static inline uint64_t fact_bytes(struct fact fact)
{
    return fact.spans.size
               ? fact.entity.size + fact.attribute.size + fact.value.size + fact.spans.size
               : 0;
}

/* In a tick, `before` and `after` are equal: what changed is the time. */
struct change {
    struct slice entity;
    struct slice attribute;
    struct slice value;
    struct slice before; /* Spans. */
    struct slice after;
};

static inline int64_t change_growth(const struct change *change)
{
    struct fact before = {change->entity, change->attribute, change->value, change->before};
    struct fact after = {change->entity, change->attribute, change->value, change->after};
    return (int64_t)fact_bytes(after) - (int64_t)fact_bytes(before);
}
