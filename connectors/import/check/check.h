/* The first half of an import: reads the whole file, refuses it or decides its columns' types, and
 * puts its rows aside. The file is read once, so a pipe will do, and exactly what was checked is
 * committed even if the file changes meanwhile. */
#pragma once

#include "connectors/import/check/columns.h"
#include "connectors/import/check/ids.h"

struct checked_file {
    struct columns columns;
    struct spool rows; /* Those that have a value. */
    uint64_t row_count;
    uint64_t ops_bytes;    /* At least what all the rows take in commits. */
    uint64_t subjects_sum; /* Of hashes: the same for files about the same entities and times. */
    uint64_t header_line;  /* 0 for JSON Lines. */
};

/* Borrows `options`. Free `file` even after a failure. */
int check_file(const struct import_options *options, struct checked_file *file,
               struct error *error);
void checked_file_free(struct checked_file *file);

struct checked_row {
    uint64_t line;          /* 0 past the last row. */
    struct subject subject; /* Its id is empty without --id. */
    struct slice cells;
};

/* Gives each row once, in order. It is valid until the next call. */
int checked_file_take_row(struct checked_file *file, struct checked_row *row, struct error *error);
