#include "connectors/import/read/csv_rows.h"

#include <inttypes.h>

#include "base/memory.h"
#include "connectors/import/read/spelling.h"

enum { OPTIONS = CSV_STRICT | CSV_REPALL_NL, GROWTH_BYTES = 64 << 10 };

void csv_rows_open(struct csv_rows *rows, struct line_source *source, char separator)
{
    *rows = (struct csv_rows){.source = source};
    csv_init(&rows->parser, OPTIONS);
    csv_set_delim(&rows->parser, (unsigned char)separator);
    csv_set_realloc_func(&rows->parser, memory_resize);
    csv_set_blk_size(&rows->parser, GROWTH_BYTES);
}

void csv_rows_close(struct csv_rows *rows)
{
    csv_free(&rows->parser);
}

static int is_never_layout(unsigned char byte)
{
    (void)byte;
    return false;
}

void csv_rows_follow_header(struct csv_rows *rows)
{
    const struct slice line = rows->last_line;
    bool in_quotes = false;
    for (size_t i = 0; i + 1 < line.size; i++) {
        in_quotes ^= line.data[i] == '"';
        if (!in_quotes && line.data[i] == csv_get_delim(&rows->parser) && line.data[i + 1] == ' ')
            return;
    }
    csv_set_space_func(&rows->parser, is_never_layout);
    rows->keeps_spaces = true;
}

static inline void on_cell(void *text, size_t size, void *context)
{
    struct file_row *row = ((struct csv_rows *)context)->row;
    enum cell_kind kind = trimmed(slice_of(text, size)).size ? CELL_UNTYPED : CELL_EMPTY;
    if (row->count <= COLUMNS_MAX)
        row_add(row, row->count, kind, slice_of(text, size));
}

static void on_row_end(int terminator, void *context)
{
    (void)terminator;
    ((struct csv_rows *)context)->row_ended = true;
}

/* Strict mode refuses two things. A stray quote in a quoted cell could swallow the rows after it,
 * but one in a cell without quotes, as in 12" pizza, can only be text: that one is let through. */
static bool parse_line(struct csv_rows *rows, struct slice line)
{
    struct csv_parser *parser = &rows->parser;
    for (;;) {
        slice_take(&line, csv_parse(parser, line.data, line.size, on_cell, on_row_end, rows));
        if (!line.size || parser->quoted)
            return !line.size;
        csv_set_opts(parser, OPTIONS & ~CSV_STRICT);
        csv_parse(parser, slice_take(&line, 1).data, 1, on_cell, on_row_end, rows);
        csv_set_opts(parser, OPTIONS);
    }
}

/* A row with no quote and no layout has only to be cut at its separators, which takes a third of
 * the time that libcsv spends on it. */
static void split_line(struct csv_rows *rows, struct slice line)
{
    const uint8_t separator = csv_get_delim(&rows->parser);
    const uint8_t *line_end = line.data + line.size - 1;
    for (const uint8_t *cell = line.data, *end; cell <= line_end; cell = end + 1) {
        end = memchr(cell, separator, (size_t)(line_end - cell));
        end = end ? end : line_end;
        on_cell((void *)cell, (size_t)(end - cell), rows);
    }
    rows->row_ended = true;
}

int csv_rows_next(struct csv_rows *rows, struct file_row *row, struct error *error)
{
    row_clear(row);
    rows->row = row;
    rows->row_ended = false;
    for (size_t bytes = 0; !rows->row_ended;) {
        struct slice line;
        if (source_next_line(rows->source, &line, error))
            return (int)error->code;
        if (!line.size && !row->line)
            return 0;
        if (!row->line)
            row->line = rows->source->line;
        rows->last_line = line;
        bytes += line.size;
        if (!line.size || bytes > LINE_BYTES_MAX)
            return FAIL(error, ERROR_COMMIT_INVALID,
                        "line %" PRIu64 ": a quote opens a cell and none closes it%s", row->line,
                        line.size ? " within the limit on a row's size" : "");
        if (rows->keeps_spaces && bytes == line.size && !memchr(line.data, '"', line.size))
            split_line(rows, line);
        else if (!parse_line(rows, line))
            return FAIL(error, ERROR_COMMIT_INVALID,
                        "line %" PRIu64 ": a quoted cell goes on after its closing quote; "
                        "write a quote inside it as \"\"",
                        row->line);
    }
    if (row->count > COLUMNS_MAX)
        return FAIL(error, ERROR_TOO_LARGE, "line %" PRIu64 " has over %d cells", row->line,
                    COLUMNS_MAX);
    return 0;
}
