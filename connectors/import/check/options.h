/* What the command line asks of an import. Borrows the arguments; NULL or 0 if not given. */
#pragma once

#include "base/vector.h"
#include "connectors/import/read/csv_layout.h"

enum column_type {
    TYPE_UNDECIDED,
    TYPE_TEXT,
    TYPE_NUMBER,
    TYPE_BOOLEAN,
    TYPE_TIME,
    TYPE_REFERENCE,
    TYPE_MIXED, /* JSON values of several types: each keeps its own. */
    TYPE_EMPTY,
};

/* A --type or a --ref. */
struct column_option {
    struct slice column;
    enum column_type type;
    const char *target; /* The entity name that a reference points to. */
};

struct import_options {
    const char *path; /* NULL for standard input. */
    const char *entity;
    const char *id;
    const char *valid_from;
    const char *valid_to;
    const char *encoding;
    const char *date_format;
    char decimal_mark;
    struct csv_layout layout;
    VECTOR(struct column_option) columns;
};
