/* Takes apart the messages of logical replication: version 1 of pgoutput, with values as text.
 * Integers are big-endian. Reading past a message's end gives zeros and marks it as bad. */
#pragma once

#include "connectors/postgres/stream/charset.h"
#include "connectors/postgres/stream/rows.h"

struct pg_message {
    struct slice rest;
    bool is_bad;
};

/* For each field of a relation's rows, the index of its table's column. A partition may have them
 * in another order than its table. */
struct pg_layout {
    uint16_t *columns;
    size_t count;
};

uint64_t message_take_number(struct pg_message *message, size_t bytes);

/* The rest of a Relation message, after its id. False unless its columns and key are those of the
 * table. `layout->columns` has room for all of the table's. */
bool message_take_layout(struct pg_message *message, const struct pgcatalog_table *table,
                         const struct charset *charset, struct arena *arena,
                         struct pg_layout *layout);

/* A TupleData. The fields borrow from the message; those that it lacks are left alone. */
void message_take_row(struct pg_message *message, const struct pg_layout *layout,
                      struct pg_field *row);
