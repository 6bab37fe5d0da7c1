#include "cli/import/csv_layout.h"

#include <inttypes.h>

#include "cli/import/csv_rows.h"
#include "cli/import/spelling.h"

enum { SAMPLE_ROWS = 100, SAMPLE_BYTES = 1 << 20, TITLE_ROWS_MAX = 20 };

/* The shapes of the first rows that are not empty, under one separator. */
struct sample {
    size_t count;
    struct shape {
        uint64_t line;
        size_t cells;
        size_t filled;
        bool follows_empty_row;
        bool starts_filled;
        bool starts_with_number;
        bool has_number;
    } rows[SAMPLE_ROWS];
};

struct candidate {
    char separator;
    struct shape header;
    int fit; /* From the header on: rows that the separator splits, less those that it does not. */
};

static int skip_to_line(struct source *source, uint64_t wanted, struct error *error)
{
    struct slice line = {.size = 1};
    while (line.size && source->line + 1 < wanted)
        if (source_next_line(source, &line, error))
            return (int)error->code;
    return 0;
}

static struct shape shape_of(const struct row *row, bool follows_empty_row)
{
    struct shape shape = {.line = row->line,
                          .cells = row->count,
                          .filled = row->filled,
                          .follows_empty_row = follows_empty_row};
    for (struct slice rest = buffer_slice(&row->cells); rest.size;) {
        struct cell cell = cell_take(&rest);
        struct spelled_number unused;
        shape.has_number |= spelling_read_number(cell.text, '.', &unused);
        if (cell.column == 0) {
            shape.starts_filled = cell.kind != CELL_EMPTY;
            shape.starts_with_number = shape.has_number;
        }
    }
    return shape;
}

/* A fault only ends the sample: the separator may be the wrong one, and if not, the check finds
 * the fault again. */
static void take_sample(struct sample *sample, struct source *source, struct csv_layout layout)
{
    struct csv_rows rows;
    struct row row = {0};
    struct error ignored;
    source_rewind(source);
    skip_to_line(source, layout.header_line, &ignored);
    csv_rows_open(&rows, source, layout.separator);
    size_t end = source->next + SAMPLE_BYTES;
    for (bool was_empty = false; sample->count < SAMPLE_ROWS && source->next < end &&
                                 !csv_rows_next(&rows, &row, &ignored) && row.line;
         was_empty = !row.filled)
        if (row.filled)
            sample->rows[sample->count++] = shape_of(&row, was_empty);
    csv_rows_close(&rows);
    buffer_free(&row.cells);
}

/* The rival reading is a header further up whose rows have too many cells. So a title must be
 * clearly narrower, or set off by an empty row, and what follows must look like a table. */
static bool is_header_under_title(const struct sample *sample, size_t index)
{
    const struct shape *header = &sample->rows[index];
    for (const struct shape *title = sample->rows; title < header; title++)
        if (!title->starts_filled || title->filled >= header->filled ||
            (title->filled * 2 > header->filled && !header->follows_empty_row))
            return false;
    size_t as_wide = 0;
    for (size_t i = index + 1; i < sample->count; i++)
        as_wide += sample->rows[i].cells >= header->filled;
    return !header->has_number && as_wide * 2 > sample->count - index - 1;
}

static struct candidate try_separator(struct source *source, struct csv_layout layout)
{
    struct sample sample = {0};
    take_sample(&sample, source, layout);
    size_t header = 0;
    for (size_t i = 1; !layout.header_line && i < sample.count && i <= TITLE_ROWS_MAX; i++)
        if (is_header_under_title(&sample, i))
            header = i;
    struct candidate candidate = {layout.separator, sample.rows[header], -SAMPLE_ROWS};
    if (candidate.header.cells < 2)
        return candidate;
    candidate.fit = 0;
    for (size_t i = header; i < sample.count; i++)
        candidate.fit += sample.rows[i].cells > 1 ? 1 : -1;
    return candidate;
}

static int compare_candidates(const struct candidate *a, const struct candidate *b)
{
    return a->fit != b->fit ? a->fit - b->fit : (int)a->header.cells - (int)b->header.cells;
}

int csv_layout_find(struct csv_layout *layout, struct source *source, struct error *error)
{
    const char given[] = {layout->separator, 0};
    struct candidate best = {0};
    bool is_tied = false;
    for (const char *separator = *given ? given : ",;\t"; *separator; separator++) {
        struct candidate next =
            try_separator(source, (struct csv_layout){*separator, layout->header_line});
        int order = best.separator ? compare_candidates(&next, &best) : 1;
        if (order > 0)
            best = next;
        if (order >= 0)
            is_tied = order == 0 && next.header.cells > 1;
    }
    if (is_tied)
        return FAIL(error, ERROR_COMMIT_INVALID,
                    "line %" PRIu64 ": two separators fit equally well; "
                    "choose one with --separator comma, semicolon or tab",
                    best.header.line);
    if (!layout->header_line && best.header.starts_with_number)
        return FAIL(error, ERROR_COMMIT_INVALID,
                    "line %" PRIu64 " starts with a number, like a row of data; put the columns' "
                    "names above it, or confirm that it is the header with --header-line %" PRIu64,
                    best.header.line, best.header.line);
    layout->separator = best.separator;
    if (!layout->header_line)
        layout->header_line = best.header.line;
    source_stream(source);
    return skip_to_line(source, layout->header_line, error);
}
