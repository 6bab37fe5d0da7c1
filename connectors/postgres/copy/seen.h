/* The rows that a copy has met, in bounded memory, so that Freshet's other rows can be removed.
 *
 * It holds the hashes of their names. Once it is full it narrows the range of hashes that it speaks
 * for, and the rest take another pass over the table. One thread. */
#pragma once

#include "base/slice.h"
#include "base/vector.h"

struct seen {
    size_t capacity; /* At least 2. */
    uint64_t low;
    uint64_t high;
    VECTOR(uint64_t) hashes;
};

static inline struct seen seen_new(size_t capacity)
{
    return (struct seen){.capacity = capacity, .high = UINT64_MAX};
}

void seen_add(struct seen *seen, const char *name);

/* Call after a pass, before asking. */
void seen_sort(struct seen *seen);

/* True only if this pass speaks for the name, and did not meet it. */
bool seen_lacks(const struct seen *seen, const char *name);

/* Begins the next pass. False if none is needed. */
bool seen_next_pass(struct seen *seen);

void seen_free(struct seen *seen);
