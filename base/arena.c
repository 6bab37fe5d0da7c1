#include "base/arena.h"

#include "base/memory.h"

enum { BLOCK_BYTES_MIN = 512, BLOCK_BYTES_MAX = 256 << 10 };

struct arena_block {
    struct arena_block *previous;
    size_t size;
    uint8_t bytes[];
};

void *arena_alloc_in_new_block(struct arena *arena, size_t size)
{
    size_t block_size = arena->size + BLOCK_BYTES_MIN;
    if (block_size > BLOCK_BYTES_MAX)
        block_size = BLOCK_BYTES_MAX;
    if (block_size < size)
        block_size = size;
    struct arena_block *block = memory_resize(NULL, sizeof *block + block_size);
    if (!block)
        return NULL;
    block->previous = arena->block;
    block->size = block_size;
    *arena =
        (struct arena){block, block->bytes + size, block_size - size, arena->size + block_size};
    return block->bytes;
}

void *arena_new(struct arena *arena, size_t size)
{
    void *block = arena_alloc(arena, size);
    return block ? memset(block, 0, size) : NULL;
}

struct slice arena_copy(struct arena *arena, struct slice bytes)
{
    void *copy = arena_alloc(arena, bytes.size);
    if (copy && bytes.size)
        memcpy(copy, bytes.data, bytes.size);
    return slice_of(copy, copy ? bytes.size : 0);
}

static void free_blocks(struct arena_block *block)
{
    while (block) {
        struct arena_block *previous = block->previous;
        free(block);
        block = previous;
    }
}

void arena_clear(struct arena *arena)
{
    struct arena_block *kept = arena->block;
    if (!kept || kept->size > BLOCK_BYTES_MAX) {
        arena_free(arena);
        return;
    }
    free_blocks(kept->previous);
    kept->previous = NULL;
    *arena = (struct arena){kept, kept->bytes, kept->size, kept->size};
}

void arena_free(struct arena *arena)
{
    free_blocks(arena->block);
    *arena = (struct arena){0};
}
