#include "worker/views/pending_delta.h"

enum { UNSETTLED_ROWS_MIN = 64 };

static void copy_rows(struct rows *rows, size_t first, struct arena *arena)
{
    for (size_t i = first; i < rows->changes.count; i++) {
        struct row_change *change = &rows->changes.items[i];
        change->row = change->key = arena_copy(arena, change->row);
    }
}

void pending_delta_add(struct pending_delta *pending, const struct rows *rows)
{
    size_t first = pending->rows.changes.count;
    VECTOR_EACH (change, &rows->changes)
        rows_add(&pending->rows, change->row, change->sign);
    copy_rows(&pending->rows, first, &pending->arena);
    if (pending->rows.changes.count < 2 * pending->settled_count + UNSETTLED_ROWS_MIN)
        return;
    struct arena fresh = {0};
    rows_settle(&pending->rows, &(struct order){0}, &fresh);
    copy_rows(&pending->rows, 0, &fresh);
    arena_free(&pending->arena);
    pending->arena = fresh;
    pending->settled_count = pending->rows.changes.count;
}

size_t pending_delta_bytes(const struct pending_delta *pending)
{
    return sizeof *pending + pending->arena.size +
           pending->rows.changes.capacity * sizeof(struct row_change);
}

void pending_delta_destroy(struct pending_delta **pending)
{
    if (!*pending)
        return;
    VECTOR_FREE(&(*pending)->rows.changes);
    arena_free(&(*pending)->arena);
    free(*pending);
    *pending = NULL;
}
