/* Takes apart the messages of logical replication: version 1 of pgoutput, with values as text.
 * Integers are big-endian. Reading past a message's end gives zeros and marks it as bad. */
#pragma once

#include "cli/postgres/rows.h"

struct message {
    struct slice rest;
    bool is_bad;
};

uint64_t message_take_number(struct message *message, size_t bytes);

/* The rest of a Relation message, after its id: are its columns and key those of the table? */
bool message_describes(struct message *message, const struct schema_table *table);

/* A TupleData. The fields borrow from the message. */
void message_take_row(struct message *message, const struct schema_table *table, struct field *row);
