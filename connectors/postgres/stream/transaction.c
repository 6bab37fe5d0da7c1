#include "connectors/postgres/stream/transaction.h"

struct written_row {
    struct slice entity;
    const struct stream_target *target;
    struct row_cell *cells; /* Those that are not known are as Freshet has them. */
};

static int send_part(struct pg_transaction *transaction, struct error *error)
{
    transaction->mirror->last = transaction->mark;
    transaction->facts = 0;
    table_clear(&transaction->written);
    arena_clear(&transaction->arena);
    return mirror_send(transaction->mirror, error);
}

static bool is_full(const struct pg_transaction *transaction, size_t more_bytes)
{
    return transaction->facts >= transaction->limits.facts ||
           (transaction->facts && freshet_commit_size(transaction->mirror->commit) + more_bytes >
                                      transaction->limits.bytes);
}

/* The change in hand does not count as done. A TRUNCATE, which alone can be cut short, is safe to
 * do again. */
static int split(struct pg_transaction *transaction, struct error *error)
{
    if (transaction->on_part)
        transaction->on_part(transaction->context, transaction->changes - 1);
    return send_part(transaction, error);
}

static void remove_row(struct pg_transaction *transaction, const struct stream_target *target,
                       const char *entity)
{
    freshet_retract(transaction->mirror->commit, entity, NULL, freshet_null());
    transaction->facts += target->table->attribute_count;
}

static void remember(struct pg_transaction *transaction, const struct stream_target *target,
                     const char *entity, struct row_cell *cells)
{
    struct written_row *row = table_find(&transaction->written, slice_of_text(entity));
    for (size_t i = 0; row && i < target->table->attribute_count; i++)
        if (cells[i].is_known)
            row->cells[i] = cells[i];
    if (row)
        return;
    row = arena_alloc(&transaction->arena, sizeof *row);
    *row = (struct written_row){slice_of_text(entity), target, cells};
    table_insert(&transaction->written, row);
}

/* PostgreSQL leaves out a large value that did not change, even when its row's key did. */
static int carry_over(struct pg_transaction *transaction, const struct pgcatalog_table *table,
                      const char *from, struct row_cell *cells, struct error *error)
{
    const struct written_row *row = table_find(&transaction->written, slice_of_text(from));
    for (size_t i = 0; i < table->attribute_count; i++) {
        if (!cells[i].is_known && row)
            cells[i] = row->cells[i];
        if (!cells[i].is_known && mirror_read(transaction->mirror, from, table->attributes[i].name,
                                              &transaction->arena, &cells[i].values, error))
            return (int)error->code;
        cells[i].is_known = true;
    }
    return 0;
}

/* A change, in the arena of the part that is being built. */
struct prepared_change {
    const char *entity; /* NULL for a delete. */
    const char *gone;   /* NULL unless it is a delete, or the key changed. */
    struct row_cell *cells;
    size_t bytes;
};

static int prepare(struct pg_transaction *transaction, const struct pgcatalog_table *table,
                   const struct pg_field *old, const struct pg_field *row,
                   struct prepared_change *change, struct error *refusal, struct error *error)
{
    const char *before = old ? row_entity(table, old, &transaction->arena) : NULL;
    const char *after = row ? row_entity(table, row, &transaction->arena) : NULL;
    if ((old && !before) || (row && !after)) {
        error_set(refusal, ERROR_UNAVAILABLE, "PostgreSQL sent a row without its key");
        return 0;
    }
    *change = (struct prepared_change){
        .entity = after,
        .gone = before && (!after || strcmp(before, after) != 0) ? before : NULL,
        .cells = row ? row_cells(table, row, &transaction->arena) : NULL};
    if (change->gone && row_check(table, change->gone, NULL, &change->bytes, refusal))
        return 0;
    if (after && change->gone && carry_over(transaction, table, before, change->cells, error))
        return (int)error->code;
    if (after)
        row_check(table, after, change->cells, &change->bytes, refusal);
    return 0;
}

int transaction_write(struct pg_transaction *transaction, const struct stream_target *target,
                      const struct pg_field *old, const struct pg_field *row, struct error *refusal,
                      struct error *error)
{
    struct prepared_change change = {0};
    refusal->code = ERROR_NONE;
    if (prepare(transaction, target->table, old, row, &change, refusal, error))
        return (int)error->code;
    /* A split clears the arena. */
    if (!refusal->code && is_full(transaction, change.bytes) &&
        (split(transaction, error) ||
         prepare(transaction, target->table, old, row, &change, refusal, error)))
        return (int)error->code;
    if (refusal->code)
        return 0;
    if (change.entity) {
        transaction->facts +=
            row_put(transaction->mirror->commit, target->table, change.entity, change.cells);
        remember(transaction, target, change.entity, change.cells);
    }
    if (change.gone)
        remove_row(transaction, target, change.gone);
    return 0;
}

struct truncation {
    struct pg_transaction *transaction;
    const struct stream_target *target;
};

static int remove_stored_row(void *context, const char *entity, struct error *error)
{
    const struct truncation *truncation = context;
    if (is_full(truncation->transaction, strlen(entity)) && split(truncation->transaction, error))
        return (int)error->code;
    remove_row(truncation->transaction, truncation->target, entity);
    return 0;
}

int transaction_truncate(struct pg_transaction *transaction, const struct stream_target *target,
                         struct error *error)
{
    TABLE_EACH (struct written_row, row, &transaction->written)
        if (row->target == target)
            remove_row(transaction, target, (const char *)row->entity.data);
    return mirror_each_entity(transaction->mirror, pgcatalog_marker(target->table),
                              remove_stored_row, &(struct truncation){transaction, target}, error);
}

int transaction_commit(struct pg_transaction *transaction, struct error *error)
{
    int code = send_part(transaction, error);
    transaction->mark = (struct transaction_mark){0};
    return code;
}

void transaction_free(struct pg_transaction *transaction)
{
    table_free(&transaction->written);
    arena_free(&transaction->arena);
}
