#include "connectors/import/read/csv_layout.h"

#include <inttypes.h>

#include "connectors/import/read/csv_rows.h"
#include "connectors/import/read/spelling.h"

enum { SAMPLE_ROWS = 100, SAMPLE_BYTES = 1 << 20, TITLE_ROWS_MAX = 20 };

/* The shapes of the first rows that are not empty, under one separator. */
struct row_sample {
    size_t count;
    struct row_outline {
        uint64_t line;
        size_t cells;
        size_t filled;
        bool follows_empty_row;
        bool starts_filled;
        bool starts_quoted;
        bool ends_filled;
        bool starts_with_number;
        bool has_number;
    } rows[SAMPLE_ROWS];
};

struct layout_candidate {
    char separator;
    struct row_outline header;
    int fit; /* From the header on: rows that the separator splits, less those that it does not. */
    bool is_even; /* The header is the first row, and each row has as many cells. */
    bool has_row_labels;
};

static int skip_to_line(struct line_source *source, uint64_t wanted, struct error *error)
{
    struct slice line = {.size = 1};
    while (line.size && source->line + 1 < wanted)
        if (source_next_line(source, &line, error))
            return (int)error->code;
    return 0;
}

static struct row_outline shape_of(const struct csv_rows *rows, bool follows_empty_row)
{
    const struct file_row *row = rows->row;
    struct row_outline shape = {.line = row->line,
                                .starts_quoted = rows->last_line.data[0] == '"',
                                .cells = row->count,
                                .filled = row->filled,
                                .follows_empty_row = follows_empty_row};
    for (struct slice rest = buffer_slice(&row->cells); rest.size;) {
        struct file_cell cell = cell_take(&rest);
        struct spelled_number unused;
        shape.has_number |= spelling_read_number(cell.text, '.', &unused);
        shape.ends_filled = cell.kind != CELL_EMPTY;
        if (cell.column == 0) {
            shape.starts_filled = cell.kind != CELL_EMPTY;
            shape.starts_with_number = shape.has_number;
        }
    }
    return shape;
}

/* A fault only ends the sample: the separator may be the wrong one, and if not, the check finds
 * the fault again. */
static void take_sample(struct row_sample *sample, struct line_source *source,
                        struct csv_layout layout)
{
    struct csv_rows rows;
    struct file_row row = {0};
    struct error ignored;
    source_rewind(source);
    skip_to_line(source, layout.header_line, &ignored);
    csv_rows_open(&rows, source, layout.separator);
    size_t end = source->next + SAMPLE_BYTES;
    for (bool was_empty = false; sample->count < SAMPLE_ROWS && source->next < end &&
                                 !csv_rows_next(&rows, &row, &ignored) && row.line;
         was_empty = !row.filled)
        if (row.filled)
            sample->rows[sample->count++] = shape_of(&rows, was_empty);
    csv_rows_close(&rows);
    buffer_free(&row.cells);
}

/* The rival reading is a header further up whose rows have too many cells. So a title must be
 * clearly narrower, or set off by an empty row, and what follows must look like a table. */
static bool is_header_under_title(const struct row_sample *sample, size_t index)
{
    const struct row_outline *header = &sample->rows[index];
    for (const struct row_outline *title = sample->rows; title < header; title++)
        if (!title->starts_filled || title->filled >= header->filled ||
            (title->filled * 2 > header->filled && !header->follows_empty_row))
            return false;
    size_t as_wide = 0;
    for (size_t i = index + 1; i < sample->count; i++)
        as_wide += sample->rows[i].cells >= header->filled;
    return !header->has_number && as_wide * 2 > sample->count - index - 1;
}

static bool rows_have_cells(const struct row_sample *sample, size_t first, size_t cells)
{
    for (size_t i = first; i < sample->count; i++)
        if (sample->rows[i].cells != cells)
            return false;
    return first < sample->count;
}

/* R's write.table leaves the header one cell short. The rival reading is a separator inside a cell
 * of every row, as in "Smith, Jo", which is unlikely with tabs, or where text is quoted. */
static bool has_row_labels(const struct row_sample *sample, size_t header, char separator)
{
    const struct row_outline *names = &sample->rows[header];
    if (!rows_have_cells(sample, header + 1, names->cells + 1))
        return false;
    bool fills_last_column = false;
    for (size_t i = header + 1; i < sample->count; i++)
        fills_last_column |= sample->rows[i].ends_filled;
    return fills_last_column && ((separator == '\t' && names->cells > 1) ||
                                 (names->starts_quoted && names[1].starts_quoted));
}

static struct layout_candidate try_separator(struct line_source *source, struct csv_layout layout)
{
    struct row_sample sample = {0};
    take_sample(&sample, source, layout);
    size_t header = 0;
    bool may_have_title = !layout.header_line && !layout.has_row_labels;
    for (size_t i = 1; may_have_title && i < sample.count && i <= TITLE_ROWS_MAX; i++)
        if (is_header_under_title(&sample, i))
            header = i;
    struct layout_candidate candidate = {.separator = layout.separator,
                                         .header = sample.rows[header],
                                         .fit = -SAMPLE_ROWS,
                                         .has_row_labels =
                                             layout.has_row_labels ||
                                             has_row_labels(&sample, header, layout.separator)};
    candidate.header.cells += candidate.has_row_labels;
    if (candidate.header.cells < 2)
        return candidate;
    candidate.is_even = !header && rows_have_cells(&sample, 1, candidate.header.cells);
    candidate.fit = 0;
    for (size_t i = header; i < sample.count; i++)
        candidate.fit += sample.rows[i].cells > 1 ? 1 : -1;
    return candidate;
}

/* For a file that would be one column. These are as often text as separators, so they must split
 * every row alike; and a space counts only between quoted cells, which no other separator reads. */
static struct layout_candidate try_rare_separators(struct line_source *source,
                                                   struct csv_layout layout,
                                                   struct layout_candidate usual)
{
    for (const char *separator = "^~\x01\x1f "; *separator; separator++) {
        layout.separator = *separator;
        struct layout_candidate rare = try_separator(source, layout);
        if (rare.is_even && (*separator != ' ' || !usual.header.line))
            return rare;
    }
    return usual;
}

static int compare_candidates(const struct layout_candidate *a, const struct layout_candidate *b)
{
    return a->fit != b->fit ? a->fit - b->fit : (int)a->header.cells - (int)b->header.cells;
}

int csv_layout_find(struct csv_layout *layout, struct line_source *source, struct error *error)
{
    const char given[] = {layout->separator, 0};
    struct layout_candidate best = {0};
    bool is_tied = false;
    for (const char *separator = *given ? given : ",;\t|"; *separator; separator++) {
        layout->separator = *separator;
        struct layout_candidate next = try_separator(source, *layout);
        int order = best.separator ? compare_candidates(&next, &best) : 1;
        if (order > 0)
            best = next;
        if (order >= 0)
            is_tied = order == 0 && next.header.cells > 1;
    }
    if (!*given && best.header.cells < 2)
        best = try_rare_separators(source, *layout, best);
    if (is_tied)
        return FAIL(error, ERROR_COMMIT_INVALID,
                    "line %" PRIu64 ": two separators fit equally well; "
                    "choose one with --separator comma, semicolon, tab or bar",
                    best.header.line);
    if (!layout->header_line && best.header.starts_with_number)
        return FAIL(error, ERROR_COMMIT_INVALID,
                    "line %" PRIu64 " starts with a number, like a row of data; put the columns' "
                    "names above it, or confirm that it is the header with --header-line %" PRIu64,
                    best.header.line, best.header.line);
    layout->separator = best.separator;
    layout->has_row_labels = best.has_row_labels;
    if (!layout->header_line)
        layout->header_line = best.header.line;
    source_stream(source);
    return skip_to_line(source, layout->header_line, error);
}
