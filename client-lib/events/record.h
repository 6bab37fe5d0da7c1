/* An update record from the server, checked once and then read by any number of events. It belongs
 * to whoever loaded it, on one thread at a time. */
#pragma once

#include "base/error.h"
#include "proto/resume.h"
#include "proto/rows/patch.h"

/* Empty when zeroed, and used again for record after record. */
struct record {
    struct slice bytes;       /* Borrowed. */
    const Wire__Shape *shape; /* Borrowed: what the rows were checked against. */
    struct update update;
    size_t removes_offset;    /* In update.rows. */
    size_t places_offset;     /* Likewise. */
    size_t nested_json_bytes; /* The most that JSON adds to its nested rows and patches. */
    /* Empty, unless some string has escapes: then a copy of the rows in which each such string is
     * plain text and a NUL. So reading a row never allocates. For a function, its value and a NUL.
     */
    struct buffer unescaped;
    struct buffer json_body;        /* Empty until someone asks for it. */
    char resume[RESUME_TEXT_BYTES]; /* Likewise. */
    int64_t json_covered_after;     /* Of the event that `json_body` is for. */
};

/* Fails with ERROR_PROTOCOL or ERROR_NO_MEMORY. `bytes` is what update_take() gave. */
int record_load(struct record *record, struct slice bytes, const Wire__Shape *shape,
                struct error *error);

/* The same for rows that have no header, as if they were a whole result with places. */
int record_load_rows(struct record *record, struct slice rows, uint32_t count,
                     const Wire__Shape *shape, struct error *error);

void record_free(struct record *record);
