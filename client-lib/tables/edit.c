/* Applies a delta that has places, and perhaps patches, to a table's rows. A patch needs the row
 * before it, so this is done when the change is due, and not as it arrives. The new rows are all
 * made, and checked against the digest, before the table is touched. */
#include "base/memory.h"
#include "client-lib/tables/state.h"

struct arriving_row {
    uint32_t place;
    struct table_row *row;
};

/* Empty when zeroed. */
struct edited_rows {
    struct record delta;
    uint32_t *leaving; /* Places before, rising. */
    size_t leaving_count;
    struct arriving_row *arriving; /* Likewise, after. */
    size_t arriving_count;
    struct buffer encoded; /* The arriving rows, whole. */
    struct record checked; /* The same, ready to be read. */
};

static int misfit(struct error *error)
{
    return error_protocol(error, "a change that does not fit the table's rows");
}

static struct slice encoded_at(const void *set, uint32_t place)
{
    return ((const struct table_row *)tree_at(&((const struct rowset *)set)->rows, place))->encoded;
}

static int expand(struct edited_rows *rows, const struct rowset *set, struct error *error)
{
    struct list_edit edit = edit_of_update(&rows->delta.update, rows->delta.shape);
    size_t arriving_count = (size_t)edit.add_count + edit.patch_count;
    rows->leaving_count = (size_t)edit.remove_count + edit.patch_count;
    rows->leaving = memory_new((rows->leaving_count + 1) * sizeof *rows->leaving);
    rows->arriving = memory_new((arriving_count + 1) * sizeof *rows->arriving);
    if (!rows->leaving || !rows->arriving)
        return error_no_memory(error);
    if (!edit_list_leaving(&edit, tree_size(&set->rows), rows->leaving))
        return misfit(error);
    size_t staying = tree_size(&set->rows) - rows->leaving_count;
    for (size_t i = 0; i < arriving_count; i++) {
        uint32_t place = edit_next_place(&edit);
        if (place > staying + i || (i && place <= rows->arriving[i - 1].place) ||
            !edit_put_next(&edit, encoded_at, set, &rows->encoded))
            return rows->encoded.failed ? error_no_memory(error) : misfit(error);
        rows->arriving[rows->arriving_count++].place = place;
    }
    if (rows->encoded.failed)
        return error_no_memory(error);
    return record_load_rows(&rows->checked, buffer_slice(&rows->encoded), (uint32_t)arriving_count,
                            rows->delta.shape, error);
}

static int make_rows(struct edited_rows *rows, freshet_table *table, struct error *error)
{
    struct digest digest = table->result.digest;
    for (size_t i = 0; i < rows->leaving_count; i++)
        digest_remove(&digest, encoded_at(&table->set, rows->leaving[i]));
    struct slice rest = rows->checked.update.rows;
    for (size_t i = 0; i < rows->arriving_count; i++) {
        rows->arriving[i].row = row_take(&rows->checked, &rest, &table->set.scratch);
        if (!rows->arriving[i].row)
            return error_no_memory(error);
        digest_add(&digest, rows->arriving[i].row->encoded);
    }
    if (table_check_digest(digest, &rows->delta.update, error))
        return (int)error->code;
    return rowset_reserve(&table->set, rows->arriving_count, rows->leaving_count)
               ? 0
               : error_no_memory(error);
}

int table_apply_edit(freshet_table *table, struct slice record, struct error *error)
{
    struct edited_rows rows = {0};
    bool has_failed = record_load(&rows.delta, record, table->shape->wire, error) ||
                      expand(&rows, &table->set, error) || make_rows(&rows, table, error);
    while (!has_failed && rows.leaving_count)
        rowset_remove_at(&table->set, rows.leaving[--rows.leaving_count]);
    for (size_t i = 0; i < rows.arriving_count; i++)
        if (has_failed)
            free(rows.arriving[i].row);
        else
            rowset_add_at(&table->set, rows.arriving[i].place, rows.arriving[i].row);
    free(rows.leaving);
    free(rows.arriving);
    buffer_free(&rows.encoded);
    record_free(&rows.checked);
    record_free(&rows.delta);
    return has_failed ? (int)error->code : 0;
}
