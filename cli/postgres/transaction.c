#include "cli/postgres/transaction.h"

#include "base/log.h"
#include "client-lib/lsn.h"

struct written_row {
    struct slice entity;
    const struct schema_table *table;
    struct written_column {
        bool is_written; /* Otherwise it is as Freshet has it. */
        struct field_values values;
    } columns[];
};

void transaction_begin(struct transaction *transaction, uint64_t lsn)
{
    transaction->lsn = lsn;
    transaction->changes = 0;
}

static int send_part(struct transaction *transaction, struct error *error)
{
    transaction->facts = 0;
    table_clear(&transaction->written);
    arena_clear(&transaction->arena);
    return mirror_send(transaction->mirror, error);
}

/* The change in hand does not count as done. A TRUNCATE, which alone can be cut short, is safe to
 * do again. */
static int split_if_full(struct transaction *transaction, struct error *error)
{
    struct mirror *mirror = transaction->mirror;
    if (transaction->facts < transaction->limits.facts &&
        freshet_commit_size(mirror->commit) < transaction->limits.bytes)
        return 0;
    if (!mirror->partial_lsn)
        log_line(LOG_LEVEL_WARNING, "postgres",
                 "the transaction at " LSN_FORMAT " is too large for one commit, and goes in parts",
                 LSN_PARTS(transaction->lsn));
    mirror_set_partial(mirror, transaction->lsn, transaction->changes - 1);
    mirror_set_state(mirror, transaction->is_for_copy ? SLOT_COPYING : SLOT_PARTIAL);
    return send_part(transaction, error);
}

int transaction_next_change(struct transaction *transaction, bool *is_new, struct error *error)
{
    const struct mirror *mirror = transaction->mirror;
    transaction->changes++;
    *is_new =
        transaction->lsn != mirror->partial_lsn || transaction->changes > mirror->partial_changes;
    return *is_new ? split_if_full(transaction, error) : 0;
}

static void remove_row(struct transaction *transaction, const struct schema_table *table,
                       const char *entity)
{
    freshet_retract(transaction->mirror->commit, entity, NULL, freshet_null());
    transaction->facts += table->column_count;
}

static struct written_row *written_row_of(struct transaction *transaction,
                                          const struct schema_table *table, const char *entity)
{
    struct written_row *row = table_find(&transaction->written, slice_of_text(entity));
    if (row)
        return row;
    row = arena_new(&transaction->arena, sizeof *row + table->column_count * sizeof *row->columns);
    row->entity = slice_of_text(entity);
    row->table = table;
    table_insert(&transaction->written, row);
    return row;
}

/* PostgreSQL leaves out a large value that did not change, even when its row's key did. */
static int carry_over(struct transaction *transaction, const struct schema_table *table,
                      const char *from, size_t column, struct field_values *values,
                      struct error *error)
{
    const struct written_row *row = table_find(&transaction->written, slice_of_text(from));
    if (!row || !row->columns[column].is_written)
        return mirror_read(transaction->mirror, from, table->columns[column].attribute,
                           &transaction->arena, values, error);
    *values = row->columns[column].values;
    return 0;
}

/* `moved_from` is NULL unless the key changed. */
static int put_row(struct transaction *transaction, const struct schema_table *table,
                   const char *entity, const struct field *row, const char *moved_from,
                   struct error *error)
{
    struct written_row *written = written_row_of(transaction, table, entity);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct schema_column *column = &table->columns[i];
        bool is_unchanged = row[i].state == FIELD_IS_UNCHANGED;
        if (!column->attribute || (is_unchanged && !moved_from))
            continue;
        struct field_values values = row_values(column, &row[i], &transaction->arena);
        if ((is_unchanged && carry_over(transaction, table, moved_from, i, &values, error)) ||
            row_put(transaction->mirror->commit, entity, column->attribute, values, error))
            return (int)error->code;
        written->columns[i] = (struct written_column){true, values};
        transaction->facts += values.count ? values.count : 1;
    }
    return 0;
}

int transaction_write(struct transaction *transaction, const struct schema_table *table,
                      const struct field *old, struct field *row, struct error *error)
{
    for (size_t i = 0; old && row && i < table->column_count; i++)
        if (row[i].state == FIELD_IS_UNCHANGED && old[i].state == FIELD_IS_GIVEN)
            row[i] = old[i];
    const char *before = old ? row_entity(table, old, &transaction->arena) : NULL;
    const char *after = row ? row_entity(table, row, &transaction->arena) : NULL;
    if ((old && !before) || (row && !after))
        return FAIL(error, ERROR_PROTOCOL, "PostgreSQL sent a row of %s without its key",
                    table->name);
    const char *gone = before && (!after || strcmp(before, after) != 0) ? before : NULL;
    if (row && put_row(transaction, table, after, row, gone, error))
        return (int)error->code;
    if (gone)
        remove_row(transaction, table, gone);
    return 0;
}

struct truncation {
    struct transaction *transaction;
    const struct schema_table *table;
};

static int remove_stored_row(void *context, const char *entity, struct error *error)
{
    const struct truncation *truncation = context;
    if (split_if_full(truncation->transaction, error))
        return (int)error->code;
    remove_row(truncation->transaction, truncation->table, entity);
    return 0;
}

int transaction_truncate(struct transaction *transaction, const struct schema_table *table,
                         struct error *error)
{
    TABLE_EACH (struct written_row, row, &transaction->written)
        if (row->table == table)
            remove_row(transaction, table, (const char *)row->entity.data);
    return mirror_each_entity(transaction->mirror, schema_marker(table), remove_stored_row,
                              &(struct truncation){transaction, table}, error);
}

int transaction_commit(struct transaction *transaction, uint64_t end_lsn, struct error *error)
{
    struct mirror *mirror = transaction->mirror;
    if (mirror->partial_lsn) {
        mirror_set_partial(mirror, 0, 0);
        mirror_set_state(mirror, transaction->is_for_copy ? SLOT_COPYING : SLOT_CURRENT);
    }
    mirror_set_lsn(mirror, end_lsn);
    transaction->lsn = 0;
    return send_part(transaction, error);
}

void transaction_free(struct transaction *transaction)
{
    table_free(&transaction->written);
    arena_free(&transaction->arena);
}
