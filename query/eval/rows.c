#include "query/eval/rows.h"

#include "base/value/value.h"

enum { MOVES_GRANTED = 16 };

void order_put_key(struct buffer *out, const struct order *order, struct slice row)
{
    for (size_t i = 0; i < order->count; i++)
        value_put_sort_key(out, row_column(row, order->keys[i].column), order->keys[i].descending);
    buffer_put(out, row);
}

static int by_key(const void *a, const void *b)
{
    return slice_compare(((const struct row_change *)a)->key, ((const struct row_change *)b)->key);
}

/* A delta has a few rows, and a scan often gives a result in order. Both are quickest by insertion.
 */
static void sort(struct row_change *changes, size_t count)
{
    size_t moves = 0;
    for (size_t next = 1; next < count; next++) {
        if (moves > next + MOVES_GRANTED) {
            qsort(changes, count, sizeof *changes, by_key);
            return;
        }
        struct row_change change = changes[next];
        size_t at = next;
        for (; at > 0 && slice_compare(change.key, changes[at - 1].key) < 0; at--, moves++)
            changes[at] = changes[at - 1];
        changes[at] = change;
    }
}

static void make_keys(struct rows *rows, const struct order *order, struct arena *arena)
{
    struct buffer key = {0};
    VECTOR_EACH (change, &rows->changes) {
        buffer_clear(&key);
        order_put_key(&key, order, change->row);
        change->key = arena_copy(arena, buffer_slice(&key));
    }
    buffer_free(&key);
}

void rows_settle(struct rows *rows, const struct order *order, struct arena *arena)
{
    struct row_change *changes = rows->changes.items;
    size_t count = rows->changes.count;
    if (count < 2)
        return;
    if (order->count)
        make_keys(rows, order, arena);
    sort(changes, count);
    rows_clear(rows);
    for (size_t next = 0; next < count;) {
        struct row_change net = changes[next++];
        while (next < count && slice_equal(changes[next].row, net.row))
            net.sign += changes[next++].sign;
        if (net.sign)
            rows_add(rows, net.row, net.sign);
    }
}
