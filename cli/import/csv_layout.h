/* Finds a CSV file's separator and header from its first rows. */
#pragma once

#include "cli/import/source.h"

struct csv_layout {
    char separator;
    uint64_t header_line; /* Everything above it is a title. */
};

/* Fills the members that are 0, and leaves the source streaming, just before the header. */
int csv_layout_find(struct csv_layout *layout, struct source *source, struct error *error);
