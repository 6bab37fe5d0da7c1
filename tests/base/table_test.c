#include <criterion/criterion.h>

#include "base/table.h"
#include "tests/support/random.h"

TestSuite(table, .timeout = 30);

enum { KEY_COUNT = 300 };

struct item {
    struct slice key;
    size_t number;
    bool present;
};

static struct item items[KEY_COUNT];

static struct item *item_at(size_t number)
{
    items[number].number = number;
    items[number].key = slice_of(&items[number].number, sizeof number);
    return &items[number];
}

static bool holds_exactly_the_present(const struct table *table)
{
    size_t visits[KEY_COUNT] = {0};
    TABLE_EACH (struct item, item, table)
        visits[item->number]++;
    size_t present = 0;
    for (size_t i = 0; i < KEY_COUNT; i++) {
        struct item *item = item_at(i);
        if (visits[i] != item->present ||
            table_find(table, item->key) != (item->present ? item : NULL))
            return false;
        present += item->present;
    }
    return table->count == present;
}

Test(table, an_empty_one_finds_and_removes_nothing)
{
    struct table table = {0};
    cr_assert_null(table_remove(&table, slice_of_text("absent")));
    cr_assert(holds_exactly_the_present(&table));
}

Test(table, follows_random_inserts_and_removals)
{
    struct table table = {0};
    struct random random = {.seed = 1};
    for (int step = 0; step < 3000; step++) {
        struct item *item = item_at(random_below(&random, KEY_COUNT));
        if (item->present)
            cr_assert_eq(table_remove(&table, item->key), item);
        else
            cr_assert(table_insert(&table, item));
        item->present = !item->present;
        cr_assert(holds_exactly_the_present(&table), "after step %d", step);
    }
    table_free(&table);
}

Test(table, tells_apart_keys_with_one_hash)
{
    struct table table = {0};
    for (size_t i = 0; i < 50; i++)
        cr_assert(table_insert_hashed(&table, item_at(i), 7));
    for (size_t i = 0; i < 50; i++)
        cr_assert_eq(table_find_hashed(&table, item_at(i)->key, 7), item_at(i));
    cr_assert_null(table_find_hashed(&table, item_at(50)->key, 7));
    table_free(&table);
}

Test(table, is_empty_after_clearing)
{
    struct table table = {0};
    for (size_t i = 0; i < KEY_COUNT; i++)
        cr_assert(table_insert(&table, item_at(i)));
    table_clear(&table);
    cr_assert(holds_exactly_the_present(&table));
    table_free(&table);
}

Test(table, shrinking_keeps_the_items_and_gives_back_the_slots)
{
    enum { COUNT = 4096, KEPT = 3 };
    static struct {
        struct slice key;
        int number;
    } numbered[COUNT];
    struct table table = {0};
    for (int i = 0; i < COUNT; i++) {
        numbered[i].number = i;
        numbered[i].key = slice_of(&numbered[i].number, sizeof(int));
        table_insert(&table, &numbered[i]);
    }
    for (int i = KEPT; i < COUNT; i++) {
        cr_assert_eq(table_remove(&table, numbered[i].key), &numbered[i]);
        table_shrink(&table);
    }
    cr_assert(table.count == KEPT && table.capacity <= 8 * KEPT);
    cr_assert_eq(table_find(&table, numbered[0].key), &numbered[0]);
    table_free(&table);
}
