#include "cli/output/grid.h"

#include "base/memory.h"
#include "cli/command/terminal.h"

enum { GAP = 2, CUT_WIDTH_MIN = 12 };

struct grid_column {
    size_t width;
    bool has_numbers;
    bool has_text;
};

void grid_end_cell(struct grid *grid, bool is_number, const char *style)
{
    VECTOR_PUSH(&grid->cells, (struct grid_cell){grid->text.size, is_number, style});
}

static struct slice cell_text(const struct grid *grid, size_t index)
{
    size_t start = index ? grid->cells.items[index - 1].end : 0;
    size_t size = grid->cells.items[index].end - start;
    return slice_of(size ? grid->text.data + start : NULL, size);
}

static void measure(const struct grid *grid, struct grid_column *columns, struct buffer *scratch)
{
    for (size_t i = 0; i < grid->cells.count; i++) {
        struct grid_column *column = &columns[i % grid->columns];
        buffer_clear(scratch);
        size_t width = terminal_put_text(scratch, cell_text(grid, i));
        if (width > column->width)
            column->width = width;
        column->has_numbers |= grid->cells.items[i].is_number;
        column->has_text |= i >= grid->columns && width > 0 && !grid->cells.items[i].is_number;
    }
}

/* A number that was cut would mislead, so only text gives way. */
static size_t capped(const struct grid_column *column, size_t cap)
{
    return column->has_text && column->width > cap ? cap : column->width;
}

static void fit(struct grid_column *columns, size_t count, size_t width)
{
    size_t cap = width;
    for (; cap > CUT_WIDTH_MIN; cap--) {
        size_t total = GAP * (count - 1);
        for (size_t i = 0; i < count; i++)
            total += capped(&columns[i], cap);
        if (total <= width)
            break;
    }
    for (size_t i = 0; i < count; i++)
        columns[i].width = capped(&columns[i], cap);
}

void grid_finish(struct grid *grid, size_t indent, size_t width, struct buffer *out)
{
    struct buffer cell = {0};
    struct grid_column *columns = memory_new(grid->columns * sizeof *columns);
    measure(grid, columns, &cell);
    fit(columns, grid->columns, width > indent + CUT_WIDTH_MIN ? width - indent : CUT_WIDTH_MIN);
    size_t spaces = indent; /* Owed before the next text, so that no line ends in spaces. */
    for (size_t i = 0; i < grid->cells.count; i++) {
        const struct grid_column *column = &columns[i % grid->columns];
        buffer_clear(&cell);
        size_t pad = column->width - terminal_put_clipped(&cell, cell_text(grid, i), column->width);
        size_t pad_before = column->has_numbers && !column->has_text ? pad : 0;
        spaces += pad_before;
        if (cell.size) {
            buffer_printf(out, "%*s", (int)spaces, "");
            terminal_put_styled(out, grid->cells.items[i].style, buffer_text(&cell));
            spaces = 0;
        }
        spaces += pad - pad_before + GAP;
        if ((i + 1) % grid->columns == 0) {
            buffer_put_byte(out, '\n');
            spaces = indent;
        }
    }
    free(columns);
    buffer_free(&cell);
    buffer_free(&grid->text);
    VECTOR_FREE(&grid->cells);
}
