#include "client-lib/tables/rowset.h"

#include "base/memory.h"
#include "base/value/value.h"
#include "client-lib/common/value.h"

struct index_entry {
    struct tree_node node;
    const struct table_row *row;
};

static struct slice next_encoded(freshet_rows rows)
{
    size_t start = rows.offset;
    freshet_rows_next(&rows, NULL, 0);
    return slice_of(rows.event->record->update.rows.data + start, rows.offset - start);
}

struct table_row *row_take(freshet_rows *rows, struct buffer *scratch)
{
    const struct record *record = rows->event->record;
    const Wire__Shape *shape = record->shape;
    struct slice encoded = next_encoded(*rows);
    buffer_clear(scratch);
    for (size_t i = 0; i < shape->n_order_by; i++)
        value_put_sort_key(scratch, row_column(encoded, shape->order_by[i]->column),
                           shape->order_by[i]->descending);
    buffer_put(scratch, encoded);

    /* Texts point into the key, or into a plain copy of the row if some have escapes. */
    size_t plain_size = record->unescaped.size ? encoded.size : 0;
    size_t size = sizeof(struct table_row) + shape->n_columns * sizeof(freshet_value) + plain_size;
    struct table_row *row = scratch->failed ? NULL : tree_node_new(size, buffer_slice(scratch));
    if (!row)
        return NULL;
    row->encoded = slice_of(row->node.key.data + scratch->size - encoded.size, encoded.size);
    const uint8_t *theirs = plain_size ? record->unescaped.data + rows->offset : encoded.data;
    const char *ours = plain_size ? memcpy(row->values + shape->n_columns, theirs, plain_size)
                                  : (const void *)row->encoded.data;
    freshet_rows_next(rows, row->values, shape->n_columns);
    for (freshet_value *value = row->values; value < row->values + shape->n_columns; value++)
        if (value->text) /* That of a long number points into the record itself. */
            value->text = ours + ((const uint8_t *)value->text -
                                  (value->type == FRESHET_TEXT ? theirs : encoded.data));
    return row;
}

static struct table_row *row_of(const freshet_value *values)
{
    return (struct table_row *)((char *)values - offsetof(struct table_row, values));
}

/* ---- Indexes */

static bool make_index_key(struct rowset *set, size_t column, const struct table_row *row)
{
    buffer_clear(&set->scratch);
    buffer_put(&set->scratch, row_column(row->encoded, column));
    buffer_put(&set->scratch, row->node.key);
    return !set->scratch.failed;
}

static bool index_add(struct rowset *set, struct column_index *index, const struct table_row *row)
{
    struct index_entry *entry = make_index_key(set, index->column, row)
                                    ? tree_node_new(sizeof *entry, buffer_slice(&set->scratch))
                                    : NULL;
    if (!entry)
        return false;
    entry->row = row;
    tree_insert(&index->entries, &entry->node);
    return true;
}

static bool index_remove(struct rowset *set, struct column_index *index,
                         const struct table_row *row)
{
    if (!make_index_key(set, index->column, row))
        return false;
    free(tree_remove(&index->entries, buffer_slice(&set->scratch)));
    return true;
}

/* They can be made again, so this is also the answer to running out of memory. */
static void drop_indexes(struct rowset *set)
{
    VECTOR_EACH (index, &set->indexes)
        tree_free(&index->entries);
    set->indexes.count = 0;
}

static const struct tree *index_of(struct rowset *set, size_t column)
{
    VECTOR_EACH (index, &set->indexes)
        if (index->column == column)
            return &index->entries;
    if (!VECTOR_RESERVE(&set->indexes, set->indexes.count + 1))
        return NULL;
    struct column_index *index = &set->indexes.items[set->indexes.count++];
    *index = (struct column_index){.column = column};
    for (size_t rank = 0; rank < tree_size(&set->rows); rank++)
        if (!index_add(set, index, tree_at(&set->rows, rank))) {
            drop_indexes(set);
            return NULL;
        }
    return &index->entries;
}

bool rowset_find(struct rowset *set, size_t column, freshet_value value, size_t nth,
                 const struct table_row **found)
{
    *found = NULL;
    const struct tree *entries = index_of(set, column);
    struct buffer *wanted = &set->scratch;
    struct error no_row_has_it;
    buffer_clear(wanted);
    if (value.type == FRESHET_NULL)
        buffer_put(wanted, value_null());
    else if (encode_value(wanted, &value, &no_row_has_it))
        return true;
    if (!entries || wanted->failed)
        return false;
    const struct index_entry *entry =
        nth < tree_size(entries) ? tree_at(entries, tree_rank(entries, buffer_slice(wanted)) + nth)
                                 : NULL;
    if (entry && slice_equal(row_column(entry->row->encoded, column), buffer_slice(wanted)))
        *found = entry->row;
    return true;
}

/* ---- Changes */

bool rowset_reserve(struct rowset *set, size_t adds, size_t removes)
{
    return VECTOR_RESERVE(&set->added, set->added.count + adds) &&
           VECTOR_RESERVE(&set->removed, tree_size(&set->gone) + removes);
}

bool rowset_add(struct rowset *set, struct table_row *row)
{
    if (tree_find(&set->rows, row->node.key)) {
        free(row);
        return false;
    }
    struct table_row *returning = tree_remove(&set->gone, row->node.key);
    if (returning) {
        free(row);
        row = returning;
    } else {
        set->added.items[set->added.count++] = row->values;
        row->added_at = set->added.count;
    }
    tree_insert(&set->rows, &row->node);
    VECTOR_EACH (index, &set->indexes)
        if (!index_add(set, index, row))
            drop_indexes(set);
    return true;
}

static void retire(struct rowset *set, struct table_row *row)
{
    VECTOR_EACH (index, &set->indexes)
        if (!index_remove(set, index, row))
            drop_indexes(set);
    if (!row->added_at) {
        tree_insert(&set->gone, &row->node);
        return;
    }
    const freshet_value *last = set->added.items[--set->added.count];
    set->added.items[row->added_at - 1] = last;
    row_of(last)->added_at = row->added_at;
    free(row);
}

bool rowset_remove(struct rowset *set, struct table_row *row)
{
    struct table_row *stored = tree_remove(&set->rows, row->node.key);
    free(row);
    if (stored)
        retire(set, stored);
    return stored != NULL;
}

void rowset_remove_all(struct rowset *set)
{
    drop_indexes(set); /* The next rows may have other columns. */
    while (set->rows.root)
        retire(set, tree_remove(&set->rows, set->rows.root->key));
}

static int by_key(const void *a, const void *b)
{
    return slice_compare(row_of(*(const freshet_value *const *)a)->node.key,
                         row_of(*(const freshet_value *const *)b)->node.key);
}

void rowset_list_changes(struct rowset *set)
{
    if (set->added.count > 1)
        qsort(set->added.items, set->added.count, sizeof *set->added.items, by_key);
    set->removed.count = tree_size(&set->gone);
    for (size_t rank = 0; rank < set->removed.count; rank++)
        set->removed.items[rank] = ((const struct table_row *)tree_at(&set->gone, rank))->values;
}

void rowset_forget_changes(struct rowset *set)
{
    VECTOR_EACH (values, &set->added)
        row_of(*values)->added_at = 0;
    set->added.count = set->removed.count = 0;
    tree_free(&set->gone);
}

void rowset_free(struct rowset *set)
{
    drop_indexes(set);
    tree_free(&set->rows);
    tree_free(&set->gone);
    VECTOR_FREE(&set->added);
    VECTOR_FREE(&set->removed);
    VECTOR_FREE(&set->indexes);
    buffer_free(&set->scratch);
}
