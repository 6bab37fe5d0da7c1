/* Rows that come and go, and their order. */
#pragma once

#include "base/value/value.h"
#include "base/vector.h"
#include "query/ir/query.h"

struct row_change {
    struct slice row; /* Borrowed, usually from a run's arena. */
    struct slice key; /* Set by rows_settle(). */
    uint32_t place;   /* Set by result_show(). */
    int sign;         /* 1 or -1. */
};

struct rows {
    VECTOR(struct row_change) changes;
    size_t bytes; /* Of the rows. */
};

static inline void rows_add(struct rows *rows, struct slice row, int sign)
{
    VECTOR_PUSH(&rows->changes, (struct row_change){row, row, 0, sign});
    rows->bytes += row.size;
}

static inline void rows_clear(struct rows *rows)
{
    rows->changes.count = rows->bytes = 0;
}

/* Sorts them, and drops each row that came as often as it went. Keys are made in `arena`. */
void rows_settle(struct rows *rows, const struct order *order, struct arena *arena);

/* Appends bytes that compare as the row does in `order`, and that end with the row itself. */
void order_put_key(struct buffer *out, const struct order *order, struct slice row);
