#include "store/index/sort.h"

#include <criterion/criterion.h>

#include "base/arena.h"
#include "base/value/value.h"
#include "tests/support/random.h"

TestSuite(sort, .timeout = 60);

/* Numbers with and without zeros at their ends, and strings with long common beginnings. */
static struct slice make_key(struct random *random, struct arena *arena, size_t variety)
{
    struct buffer key = {0};
    int64_t number = (int64_t)random_below(random, variety);
    if (random_chance(random, 50))
        value_put_integer(&key, random_chance(random, 50) ? number - 9 : INT64_MAX - number);
    else
        buffer_printf(&key, "%0*d%c", 2 + 5 * (int)random_below(random, 5), (int)number, 0);
    memset(buffer_extend(&key, SORT_SLACK_BYTES), (int)random_below(random, 256), SORT_SLACK_BYTES);
    struct slice copy = arena_copy(arena, buffer_slice(&key));
    buffer_free(&key);
    return slice_of(copy.data, copy.size - SORT_SLACK_BYTES);
}

Test(sort, keys_come_in_order_and_equal_ones_as_they_were_given)
{
    static const size_t sizes[] = {1, 2, 30, 300, 20000};
    static struct slice keys[20000];
    static struct sort_item items[COUNT_OF(keys)];
    struct seeds seeds = random_seeds(30);
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++) {
        struct random random = {.seed = seed};
        struct arena arena = {0};
        struct sorter sorter = {0};
        size_t count = RANDOM_PICK(&random, sizes), variety = RANDOM_PICK(&random, sizes);
        for (uint32_t i = 0; i < count; i++)
            items[i] = sort_item_of(keys[i] = make_key(&random, &arena, variety), i);
        sorter_sort(&sorter, items, count);
        bool is_right = !items[0].repeats;
        for (size_t i = 1; i < count; i++) {
            int order = slice_compare(keys[items[i - 1].number], keys[items[i].number]);
            is_right &= order < 0
                            ? !items[i].repeats
                            : !order && items[i].repeats && items[i - 1].number < items[i].number;
        }
        cr_assert(is_right, "seed %lu", (unsigned long)seed);
        sorter_free(&sorter);
        arena_free(&arena);
    }
}
