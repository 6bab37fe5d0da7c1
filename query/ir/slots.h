/* Every term of a query, whether variable, parameter or constant, is a numbered slot that holds a
 * value while the query runs. */
#pragma once

#include "base/arena.h"

typedef uint16_t slot_t;

enum {
    SLOTS_MAX = 512,
    /* Variables and constants in one query, which leaves two for its plan. Over: query.invalid. */
    TERMS_MAX = SLOTS_MAX - 2,
    NO_SLOT = UINT16_MAX,
    SLOT_WORDS = SLOTS_MAX / 64,
};

struct slot_list {
    slot_t *items;
    size_t count;
};

struct slot_set {
    uint64_t words[SLOT_WORDS];
};

static inline bool slots_has(const struct slot_set *set, size_t slot)
{
    return set->words[slot / 64] >> (slot % 64) & 1;
}

static inline void slots_add(struct slot_set *set, size_t slot)
{
    set->words[slot / 64] |= UINT64_C(1) << (slot % 64);
}

static inline struct slot_set slots_union(struct slot_set a, struct slot_set b)
{
    for (size_t i = 0; i < SLOT_WORDS; i++)
        a.words[i] |= b.words[i];
    return a;
}

static inline struct slot_set slots_without(struct slot_set a, struct slot_set b)
{
    for (size_t i = 0; i < SLOT_WORDS; i++)
        a.words[i] &= ~b.words[i];
    return a;
}

static inline struct slot_set slots_common(struct slot_set a, struct slot_set b)
{
    return slots_without(a, slots_without(a, b));
}

static inline bool slots_within(const struct slot_set *part, const struct slot_set *whole)
{
    uint64_t outside = 0;
    for (size_t i = 0; i < SLOT_WORDS; i++)
        outside |= part->words[i] & ~whole->words[i];
    return !outside;
}

static inline bool slots_overlap(const struct slot_set *a, const struct slot_set *b)
{
    uint64_t common = 0;
    for (size_t i = 0; i < SLOT_WORDS; i++)
        common |= a->words[i] & b->words[i];
    return common;
}

static inline size_t slots_count(struct slot_set set)
{
    size_t count = 0;
    for (size_t i = 0; i < SLOT_WORDS; i++)
        count += set.words[i] ? (size_t)__builtin_popcountll(set.words[i]) : 0;
    return count;
}

static inline struct slot_set slots_of_list(struct slot_list list)
{
    struct slot_set set = {0};
    for (size_t i = 0; i < list.count; i++)
        slots_add(&set, list.items[i]);
    return set;
}

static inline struct slot_list slot_list_of_set(struct arena *arena, struct slot_set set)
{
    size_t count = slots_count(set);
    struct slot_list list = {arena_alloc(arena, count * sizeof(slot_t)), 0};
    for (slot_t slot = 0; list.count < count; slot++)
        if (slots_has(&set, slot))
            list.items[list.count++] = slot;
    return list;
}
