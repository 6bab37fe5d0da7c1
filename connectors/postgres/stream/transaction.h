/* One PostgreSQL transaction on its way to being one commit. One that outgrows the limits goes in
 * parts, and its owner withholds the tables meanwhile. */
#pragma once

#include "connectors/postgres/stream/mirror.h"
#include "connectors/postgres/stream/rows.h"
#include "connectors/postgres/stream/target.h"

struct part_limits {
    uint64_t facts;
    uint64_t bytes;
};

/* Set the first four, and zero the rest. */
struct pg_transaction {
    struct mirror *mirror;
    struct part_limits limits;
    /* Called before each part but the last is sent, with the number of changes that will then be
     * in. It may add to the commit, and may be NULL. */
    void (*on_part)(void *context, uint64_t changes);
    void *context;

    struct transaction_mark mark; /* Zero between transactions. */
    uint64_t changes;             /* So far, the one in hand included. */
    /* Of the part that is being built: */
    uint64_t facts;
    struct table written; /* Rows by entity, which Freshet cannot be asked about yet. */
    struct arena arena;
};

/* An insert, an update or, without `row`, a delete. `old` has at least the key, and is NULL if that
 * stays the same. If the row cannot be kept, `refusal` says why, and nothing has changed. */
int transaction_write(struct pg_transaction *transaction, const struct stream_target *target,
                      const struct pg_field *old, const struct pg_field *row, struct error *refusal,
                      struct error *error);

int transaction_truncate(struct pg_transaction *transaction, const struct stream_target *target,
                         struct error *error);

/* Sends the last part. */
int transaction_commit(struct pg_transaction *transaction, struct error *error);

void transaction_free(struct pg_transaction *transaction);
