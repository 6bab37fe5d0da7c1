/* Finds a CSV file's separator and header from its first rows. */
#pragma once

#include "connectors/import/read/source.h"

struct csv_layout {
    char separator;
    uint64_t header_line; /* Everything above it is a title. */
    bool has_row_labels;  /* Each row starts with a cell that the header lacks, as R writes it. */
};

/* Fills the members that are 0 or false, and leaves the source streaming, just before the header.
 */
int csv_layout_find(struct csv_layout *layout, struct line_source *source, struct error *error);
