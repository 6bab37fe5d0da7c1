/* Rows of CSV, through libcsv. A cell of nothing but spaces is empty. */
#pragma once

#include <csv.h>

#include "connectors/import/read/row.h"
#include "connectors/import/read/source.h"

struct csv_rows {
    struct csv_parser parser;
    struct line_source *source;
    struct file_row *row;
    bool row_ended;
    bool keeps_spaces;
    struct slice last_line;
};

/* Reads on from where `source` stands. */
void csv_rows_open(struct csv_rows *rows, struct line_source *source, char separator);
void csv_rows_close(struct csv_rows *rows);

/* Call right after reading the header. Spaces around a cell are dropped until then, and from then
 * on only if the header has a space after a separator, which shows that they are layout. */
void csv_rows_follow_header(struct csv_rows *rows);

/* Fills `row` with the next one, which may have no filled cell. Columns are positions from 0. */
int csv_rows_next(struct csv_rows *rows, struct file_row *row, struct error *error);
