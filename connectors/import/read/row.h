/* A row of either format, in the form in which it waits between the check and the commits.
 *
 *   +------------+------+----------+------+------+
 *   | column u16 | kind | size u32 | text | 0x00 |  for each cell
 *   +------------+------+----------+------+------+
 *
 * The values of a JSON array are neighbouring cells of one column. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

enum { COLUMNS_MAX = 20000 }; /* Over: too_large. */

enum cell_kind {
    CELL_EMPTY,
    CELL_UNTYPED, /* From CSV: the rest of its column decides. */
    CELL_STRING,  /* From JSON, like the two below. */
    CELL_NUMBER,
    CELL_BOOLEAN,
};

struct file_cell {
    size_t column;
    enum cell_kind kind;
    struct slice text; /* Followed by a NUL. */
};

struct file_row {
    uint64_t line; /* Where it starts; 0 past the last row. */
    size_t count;  /* Of cells. */
    size_t filled; /* Cells that are not empty. */
    struct buffer cells;
};

enum { CELL_KIND_AT = 2, CELL_SIZE_AT = 3, CELL_TEXT_AT = 7 };

static inline void row_clear(struct file_row *row)
{
    row->line = row->count = row->filled = 0;
    buffer_clear(&row->cells);
}

static inline void row_add(struct file_row *row, size_t column, enum cell_kind kind,
                           struct slice text)
{
    uint8_t *to = buffer_extend(&row->cells, CELL_TEXT_AT + text.size + 1);
    store_le16(to, (uint16_t)column);
    to[CELL_KIND_AT] = (uint8_t)kind;
    store_le32(to + CELL_SIZE_AT, (uint32_t)text.size);
    if (text.size)
        memcpy(to + CELL_TEXT_AT, text.data, text.size);
    to[CELL_TEXT_AT + text.size] = 0;
    row->count++;
    row->filled += kind != CELL_EMPTY;
}

/* Cuts the first cell off a row's cells. */
static inline struct file_cell cell_take(struct slice *rest)
{
    size_t size = load_le32(rest->data + CELL_SIZE_AT);
    const uint8_t *at = slice_take(rest, CELL_TEXT_AT + size + 1).data;
    return (struct file_cell){load_le16(at), at[CELL_KIND_AT], slice_of(at + CELL_TEXT_AT, size)};
}
