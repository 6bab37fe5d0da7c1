#include <criterion/criterion.h>

#include "base/arena.h"
#include "tests/support/random.h"

TestSuite(arena, .timeout = 30);

Test(arena, allocations_are_aligned_and_never_overlap)
{
    enum { COUNT = 300 };
    struct arena arena = {0};
    struct random random = {.seed = 1};
    for (int round = 0; round < 3; round++) {
        struct slice blocks[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            size_t size = 1 + random_below(&random, random_chance(&random, 3) ? 300000 : 200);
            blocks[i] = slice_of(memset(arena_alloc(&arena, size), (int)i, size), size);
            cr_assert_eq((uintptr_t)blocks[i].data % 8, 0);
        }
        for (size_t i = 0; i < COUNT; i++)
            cr_assert(blocks[i].data[0] == (uint8_t)i &&
                      memcmp(blocks[i].data, blocks[i].data + 1, blocks[i].size - 1) == 0);
        arena_clear(&arena);
    }
    arena_free(&arena);
}
