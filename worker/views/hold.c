#include "worker/views/hold.h"

enum { UNSETTLED_ROWS_MIN = 64 };

static void copy_rows(struct rows *rows, size_t first, struct arena *arena)
{
    for (size_t i = first; i < rows->changes.count; i++) {
        struct row_change *change = &rows->changes.items[i];
        change->row = change->key = arena_copy(arena, change->row);
    }
}

void hold_add(struct hold *hold, const struct rows *rows)
{
    size_t first = hold->rows.changes.count;
    VECTOR_EACH (change, &rows->changes)
        rows_add(&hold->rows, change->row, change->sign);
    copy_rows(&hold->rows, first, &hold->arena);
    if (hold->rows.changes.count < 2 * hold->settled_count + UNSETTLED_ROWS_MIN)
        return;
    struct arena fresh = {0};
    rows_settle(&hold->rows, &(struct order){0}, &fresh);
    copy_rows(&hold->rows, 0, &fresh);
    arena_free(&hold->arena);
    hold->arena = fresh;
    hold->settled_count = hold->rows.changes.count;
}

size_t hold_bytes(const struct hold *hold)
{
    return sizeof *hold + hold->arena.size +
           hold->rows.changes.capacity * sizeof(struct row_change);
}

void hold_destroy(struct hold **hold)
{
    if (!*hold)
        return;
    VECTOR_FREE(&(*hold)->rows.changes);
    arena_free(&(*hold)->arena);
    free(*hold);
    *hold = NULL;
}
