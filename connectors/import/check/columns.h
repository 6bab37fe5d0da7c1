/* A file's columns: their names, what their cells have shown so far, and the values that the cells
 * become. Set `options` in a zeroed struct to start. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "connectors/import/check/options.h"
#include "connectors/import/read/row.h"
#include "connectors/import/read/spelling.h"

/* A cell to show in a message. */
struct example {
    uint64_t line; /* 0 if there is none. */
    struct quoted cell;
};

enum { TRACKED_PLACES = 24 };

struct file_column {
    struct slice name; /* Empty for a column that the header leaves unnamed. */
    size_t index;
    struct slice attribute;
    enum column_type type;
    const char *target;
    bool in_file; /* False while only an option has named it. */
    bool has_made_up_name;

    uint64_t filled;
    uint64_t filled_rows; /* Fewer than that if a row has several values. */
    uint64_t last_line;   /* Of a filled cell. */
    uint64_t numbers;
    uint64_t near_numbers; /* Other cells that resemble one. */
    uint64_t placeholders;
    unsigned ruled_out;            /* Readings that some cell did not fit. */
    struct example first_other;    /* Not a number. */
    struct example first_fraction; /* A number whose value depends on the decimal mark. */

    /* Two cells such as 1.1 and 1.10, which differ as text but not as values, keep a column text.
     */
    bool may_have_synonyms;
    struct example synonyms[2];
    uint8_t zeros_by_places[TRACKED_PLACES]; /* One more than the trailing zeros first seen after so
                                                many other places. */
    struct example booleans[2];              /* The first false, and the first true. */
};

struct columns {
    const struct import_options *options;
    VECTOR(struct file_column *) all;
    struct table by_name;
    struct arena arena;
    const struct file_column *id; /* These three are NULL without their option. */
    const struct file_column *valid_from;
    const struct file_column *valid_to;
};

/* Appends a column. A name that is taken, unless empty, is an error. */
int columns_add(struct columns *columns, struct slice name, struct error *error);

/* Appends the columns of a CSV header. A first one that has no name, or that the header lacks, is
 * called "row", or "row_" if that is taken, and so on. */
int columns_add_header(struct columns *columns, struct slice cells, bool lacks_first,
                       struct error *error);

/* Gives the options their columns. With `may_add`, for files that have no header, a name that is
 * missing is added, and must turn up before columns_settle(). */
int columns_apply_options(struct columns *columns, bool may_add, struct error *error);

/* Checks a filled cell, and notes what it says about its column's type. */
int columns_observe(struct columns *columns, const struct file_cell *cell, uint64_t line,
                    struct error *error);

/* Decides each type, after the last row, or names a cell that can be read in two ways. A column of
 * numbers that `may_have_synonyms` is left for synonyms.h to decide. */
int columns_settle(struct columns *columns, char separator, uint64_t last_line,
                   struct error *error);

void columns_free(struct columns *columns);

/* The part of an entity's name that a cell of an id or reference column stands for. */
struct slice cell_key(const struct file_cell *cell);

const char *column_type_name(enum column_type type);
