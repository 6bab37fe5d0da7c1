#include "query/eval/groups.h"

#include "base/memory.h"
#include "base/system/background.h"
#include "base/tree.h"
#include "query/eval/predicate.h"
#include "query/functions/exact_sum.h"

enum { BIG_SUM_BYTES_PER_STEP = 8 };

struct counted {
    struct tree_node node; /* It starts with its key, so a table can hold it too. */
    int64_t count;
};

struct accumulator {
    struct exact_sum sum;
    int64_t number_count;
    struct tree ordered; /* The values of a min or max. */
    struct table
        seen; /* Those of a count; for a sum or average with `per`, the bindings it names. */
};

struct group {
    struct slice key;
    int64_t tuple_count;
    bool is_touched;
    struct group *next_touched;
    struct accumulator accumulators[];
};

static size_t group_size(const struct query *query)
{
    return sizeof(struct group) + query->aggregate_count * sizeof(struct accumulator);
}

/* With its place in the table of groups, and the smallest table of each accumulator. */
static size_t group_bytes(const struct query *query, struct slice key)
{
    return group_size(query) + key.size +
           (2 + 4 * query->aggregate_count) * sizeof(struct table_slot);
}

static void touch(struct groups *groups, struct group *group)
{
    group->is_touched = true;
    group->next_touched = groups->touched;
    groups->touched = group;
}

static struct group *group_new(struct groups *groups, struct run *run, struct slice key)
{
    size_t size = group_size(run->query);
    struct group *group = memory_new(size + key.size);
    group->key = slice_of((uint8_t *)group + size, key.size);
    if (key.size)
        memcpy((uint8_t *)group + size, key.data, key.size);
    table_insert(&groups->table, group);
    touch(groups, group);
    groups->bytes += group_bytes(run->query, key);
    budget_hold(&run->budget, size + key.size);
    return group;
}

static void group_free(struct group *group, const struct query *query)
{
    background_pause();
    for (size_t i = 0; i < query->aggregate_count; i++) {
        exact_sum_free(&group->accumulators[i].sum);
        tree_free(&group->accumulators[i].ordered);
        TABLE_EACH (struct counted, counted, &group->accumulators[i].seen) {
            background_pause();
            free(counted);
        }
        table_free(&group->accumulators[i].seen);
    }
    free(group);
}

void groups_init(struct groups *groups, struct run *run)
{
    *groups = (struct groups){0};
    if (run->query->aggregate_count && run->query->grouping.count == 0)
        group_new(groups, run, slice_of(NULL, 0)); /* Its row exists even with no tuples. */
}

void groups_free(struct groups *groups, const struct query *query)
{
    TABLE_EACH (struct group, group, &groups->table)
        group_free(group, query);
    table_free(&groups->table);
}

/* True if the key has just appeared or disappeared. */
static bool count_key(struct groups *groups, struct run *run, struct accumulator *accumulator,
                      bool is_ordered, struct slice key, int sign)
{
    struct tree *tree = &accumulator->ordered;
    struct table *table = &accumulator->seen;
    struct counted *counted = is_ordered ? tree_find(tree, key) : table_find(table, key);
    size_t size = sizeof *counted + key.size + 2 * sizeof(struct table_slot);
    if (!counted) {
        counted = tree_node_new(sizeof *counted, key);
        counted->count = 1;
        if (is_ordered)
            tree_insert(tree, &counted->node);
        else
            table_insert(table, counted);
        groups->bytes += size;
        budget_hold(&run->budget, size);
        return true;
    }
    if ((counted->count += sign) > 0)
        return false;
    free(is_ordered ? tree_remove(tree, key) : table_remove(table, key));
    table_shrink(table);
    groups->bytes -= size;
    return true;
}

static void accumulate(struct groups *groups, struct run *run, const struct aggregate *aggregate,
                       struct accumulator *accumulator, int sign)
{
    struct slice value = run->slots[aggregate->source];
    if (aggregate->fold != FOLD_SUM && aggregate->fold != FOLD_AVG) {
        if (value_tag(value) != VALUE_NULL)
            count_key(groups, run, accumulator, aggregate->fold != FOLD_COUNT, value, sign);
        return;
    }
    if (value_tag(value) != VALUE_NUMBER)
        return;
    if (aggregate->has_per) {
        buffer_clear(&run->key);
        buffer_put(&run->key, value);
        run_put_row(run, aggregate->per, &run->key);
        if (!count_key(groups, run, accumulator, false, buffer_slice(&run->key), sign))
            return;
    }
    size_t held = accumulator->sum.heap_bytes;
    exact_sum_add(&accumulator->sum, value, sign);
    if (accumulator->sum.heap_bytes) {
        groups->bytes += accumulator->sum.heap_bytes - held;
        budget_hold(&run->budget, accumulator->sum.heap_bytes - held);
        budget_spend(&run->budget, arithmetic_steps(value) + held / BIG_SUM_BYTES_PER_STEP);
    }
    accumulator->number_count += sign;
}

static struct slice fold_value(enum fold fold, const struct accumulator *accumulator,
                               struct number_room *room)
{
    if (fold == FOLD_COUNT)
        return value_integer(room->bytes, (int64_t)accumulator->seen.count);
    if (fold == FOLD_MIN || fold == FOLD_MAX) {
        const struct tree_node *end = tree_at(
            &accumulator->ordered, fold == FOLD_MIN ? 0 : tree_size(&accumulator->ordered) - 1);
        return end ? end->key : value_null();
    }
    struct slice sum =
        accumulator->number_count ? exact_sum_value(&accumulator->sum, room) : value_null();
    if (fold == FOLD_SUM || value_tag(sum) == VALUE_NULL)
        return sum;
    uint8_t count[VALUE_NUMBER_BYTES];
    return arithmetic_divide(sum, value_integer(count, accumulator->number_count), room);
}

static void add_row(const struct group *group, struct run *run, int sign, struct rows *rows)
{
    const struct query *query = run->query;
    run_load_row(run, query->grouping, group->key);
    for (size_t i = 0; i < query->aggregate_count; i++) {
        const struct accumulator *accumulator = &group->accumulators[i];
        struct number_room room;
        struct slice value = fold_value(query->aggregates[i].fold, accumulator, &room);
        run->slots[query->aggregates[i].target] =
            value.data == room.bytes ? arena_copy(&run->arena, value) : value;
        if (accumulator->sum.heap_bytes)
            budget_spend(&run->budget, accumulator->sum.heap_bytes);
    }
    if (!tests_pass(&query->having, run->slots, &run->budget))
        return;
    buffer_clear(&run->key);
    run_put_row(run, query->find, &run->key);
    rows_add(rows, arena_copy(&run->arena, buffer_slice(&run->key)), sign);
    budget_hold(&run->budget, run->key.size + sizeof(struct row_change));
}

void groups_change(struct groups *groups, struct run *run, int sign, struct rows *rows)
{
    const struct query *query = run->query;
    buffer_clear(&run->key);
    run_put_row(run, query->grouping, &run->key);
    struct group *group = table_find(&groups->table, buffer_slice(&run->key));
    if (!group)
        group = group_new(groups, run, buffer_slice(&run->key));
    if (!group->is_touched) {
        add_row(group, run, -1, rows);
        touch(groups, group);
    }
    group->tuple_count += sign;
    for (size_t i = 0; i < query->aggregate_count; i++)
        accumulate(groups, run, &query->aggregates[i], &group->accumulators[i], sign);
}

void groups_flush(struct groups *groups, struct run *run, struct rows *rows)
{
    while (groups->touched) {
        struct group *group = groups->touched;
        groups->touched = group->next_touched;
        group->is_touched = false;
        if (group->tuple_count || run->query->grouping.count == 0) {
            add_row(group, run, 1, rows);
        } else {
            groups->bytes -= group_bytes(run->query, group->key);
            for (size_t i = 0; i < run->query->aggregate_count; i++)
                groups->bytes -= group->accumulators[i].sum.heap_bytes;
            group_free(table_remove(&groups->table, group->key), run->query);
            table_shrink(&groups->table);
        }
    }
}
