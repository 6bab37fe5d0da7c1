/* Many small allocations that end together. Empty when zeroed. One thread at a time. */
#pragma once

#include "base/slice.h"

struct arena {
    struct arena_block *block;
    uint8_t *next;
    size_t left;
    size_t size; /* Bytes taken from the heap. */
};

void *arena_alloc_in_new_block(struct arena *arena, size_t size);

/* Uninitialised and aligned to 8 bytes; NULL when out of memory. */
static inline void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (size >= arena->left)
        return arena_alloc_in_new_block(arena, size);
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

void *arena_new(struct arena *arena, size_t size);                /* Zeroed. */
struct slice arena_copy(struct arena *arena, struct slice bytes); /* NULL data on failure. */

/* Ends every allocation, and keeps one block for the next ones. */
void arena_clear(struct arena *arena);
void arena_free(struct arena *arena);
