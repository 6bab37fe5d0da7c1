/* One PostgreSQL transaction on its way to being one commit.
 *
 * One that outgrows the limits goes in parts, each of which records how many changes are in.
 * PostgreSQL sends a transaction's changes in the same order every time, so after a kill those are
 * passed over. */
#pragma once

#include "base/table.h"
#include "cli/postgres/mirror.h"
#include "cli/postgres/rows.h"

struct part_limits {
    uint64_t facts;
    uint64_t bytes;
};

/* Set the first three, and zero the rest. */
struct transaction {
    struct mirror *mirror;
    struct part_limits limits;
    bool is_for_copy; /* The mirror's state is to stay "copying". */

    uint64_t lsn; /* Of its commit record; 0 between transactions. */
    uint64_t changes;
    /* Of the part that is being built: */
    uint64_t facts;
    struct table written; /* Rows by entity, which Freshet cannot be asked about yet. */
    struct arena arena;
};

void transaction_begin(struct transaction *transaction, uint64_t lsn);

/* Call before each change, also one that will be ignored. It `is_new` unless it is in already. */
int transaction_next_change(struct transaction *transaction, bool *is_new, struct error *error);

/* An insert, an update or, without `row`, a delete. `old` has at least the key, and is NULL if that
 * stays the same. */
int transaction_write(struct transaction *transaction, const struct schema_table *table,
                      const struct field *old, struct field *row, struct error *error);

int transaction_truncate(struct transaction *transaction, const struct schema_table *table,
                         struct error *error);

int transaction_commit(struct transaction *transaction, uint64_t end_lsn, struct error *error);

void transaction_free(struct transaction *transaction);
