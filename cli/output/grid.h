/* A table for a terminal: cells are added row by row, the headings first. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

struct grid_cell {
    size_t end; /* In the grid's text. */
    bool is_number;
    const char *style; /* See terminal_put_styled(). */
};

/* Empty when zeroed, but for `columns`. */
struct grid {
    size_t columns;
    struct buffer text; /* Append a cell's text here, as it is, and then call grid_end_cell(). */
    VECTOR(struct grid_cell) cells;
};

void grid_end_cell(struct grid *grid, bool is_number, const char *style);

/* Appends the table, with its widest columns cut to fit `width`, and frees the grid. */
void grid_finish(struct grid *grid, size_t indent, size_t width, struct buffer *out);
