#include "client-lib/tables/rowset.h"

#include "base/memory.h"
#include "base/value/value.h"
#include "client-lib/common/value.h"
#include "client-lib/events/rows.h"

enum { LABEL_BYTES = 8 };

struct index_entry {
    struct tree_node node;
    const struct table_row *row;
};

struct table_row *row_take(const struct record *record, struct slice *rest, struct buffer *scratch)
{
    const Wire__Shape *shape = record->shape;
    bool has_place = record->update.has_places;
    struct slice encoded = values_take(rest, shape->n_columns);
    buffer_clear(scratch);
    for (size_t i = 0; !has_place && i < shape->n_order_by; i++)
        value_put_sort_key(scratch, row_column(encoded, shape->order_by[i]->column),
                           shape->order_by[i]->descending);
    if (has_place)
        buffer_put_le64(scratch, 0);
    size_t encoded_at = scratch->size;
    buffer_put(scratch, encoded);
    if (has_place)
        buffer_put_le64(scratch, 0);

    /* Texts point into the key, or into a plain copy of the row if some have escapes. */
    size_t plain_size = record->unescaped.size ? encoded.size : 0;
    size_t size = sizeof(struct table_row) + shape->n_columns * sizeof(freshet_value) + plain_size;
    struct table_row *row = scratch->failed ? NULL : tree_node_new(size, buffer_slice(scratch));
    if (!row)
        return NULL;
    row->has_place = has_place;
    row->encoded = slice_of(row->node.key.data + encoded_at, encoded.size);
    const uint8_t *plain = row->encoded.data;
    if (plain_size)
        plain =
            memcpy(row->values + shape->n_columns,
                   record->unescaped.data + (encoded.data - record->update.rows.data), plain_size);
    row_read(&(struct slice){row->encoded.data, encoded.size}, shape->n_columns, shape_top(shape),
             plain - row->encoded.data, row->values, shape->n_columns);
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

static void index_everywhere(struct rowset *set, const struct table_row *row)
{
    VECTOR_EACH (index, &set->indexes)
        if (!index_add(set, index, row))
            drop_indexes(set);
}

static void unindex_everywhere(struct rowset *set, const struct table_row *row)
{
    VECTOR_EACH (index, &set->indexes)
        if (!index_remove(set, index, row))
            drop_indexes(set);
}

/* Gives the row to keep: an equal one that went earlier, if there is one, or else the new one. */
static struct table_row *admit(struct rowset *set, struct table_row *row,
                               struct table_row *returning)
{
    if (returning) {
        free(row);
        return returning;
    }
    set->added.items[set->added.count++] = row->values;
    row->added_at = (uint32_t)set->added.count;
    return row;
}

bool rowset_add(struct rowset *set, struct table_row *row)
{
    if (tree_find(&set->rows, row->node.key)) {
        free(row);
        return false;
    }
    row = admit(set, row, set->is_reshaped ? NULL : tree_remove(&set->gone, row->node.key));
    tree_insert(&set->rows, &row->node);
    index_everywhere(set, row);
    return true;
}

static uint8_t *label_of(const struct table_row *row)
{
    return (uint8_t *)row->encoded.data - LABEL_BYTES;
}

static uint8_t *first_label_of(const struct table_row *row)
{
    return (uint8_t *)row->encoded.data + row->encoded.size;
}

static void note_first_label(const struct rowset *set, struct table_row *row)
{
    if (row->noted_in != set->round + 1)
        memcpy(first_label_of(row), label_of(row), LABEL_BYTES);
    row->noted_in = set->round + 1;
}

/* A label for a new row at this place. Others may change, but keep their order. */
static uint64_t make_label(struct rowset *set, size_t place)
{
    const uint64_t end = UINT64_C(1) << 63, stride = UINT64_C(1) << 32;
    size_t size = tree_size(&set->rows), first, last; /* The rows in [first, last) get new ones. */
    uint64_t low, high, step;
    for (size_t reach = 0;; reach = 2 * reach + 1) {
        first = place > reach ? place - reach : 0;
        last = size - place > reach ? place + reach : size;
        low = first ? load_be64(label_of(tree_at(&set->rows, first - 1))) : 0;
        high = last < size ? load_be64(label_of(tree_at(&set->rows, last))) : end;
        step = (high - low) / (last - first + 2);
        if (step > last - first || last - first == size)
            break;
    }
    /* Rows often come at one end, where halving the room would soon use it up. */
    if (size && first == last && step > stride && (place == 0 || place == size))
        return place ? low + stride : high - stride;
    for (size_t rank = first; rank < last; rank++)
        unindex_everywhere(set, tree_at(&set->rows, rank));
    for (size_t rank = first; rank < last; rank++) {
        struct table_row *row = tree_at(&set->rows, rank);
        note_first_label(set, row);
        store_be64(label_of(row), low + step * (rank - first + 1 + (rank >= place)));
        index_everywhere(set, row);
    }
    return low + step * (place - first + 1);
}

void rowset_add_at(struct rowset *set, size_t place, struct table_row *row)
{
    struct table_row *gone = tree_at(&set->gone, tree_rank(&set->gone, row->encoded));
    bool returns = gone && !set->is_reshaped && slice_equal(gone->encoded, row->encoded);
    row = admit(set, row, returns ? tree_remove(&set->gone, gone->node.key) : NULL);
    store_be64(label_of(row), make_label(set, place));
    row->node.key = slice_of(label_of(row), LABEL_BYTES);
    tree_insert(&set->rows, &row->node);
    index_everywhere(set, row);
}

static void retire(struct rowset *set, struct table_row *row)
{
    unindex_everywhere(set, row);
    if (row->has_place) {
        note_first_label(set, row);
        row->node.key = slice_of(row->encoded.data, row->encoded.size + LABEL_BYTES);
    }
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

void rowset_remove_at(struct rowset *set, size_t place)
{
    const struct table_row *row = tree_at(&set->rows, place);
    retire(set, tree_remove(&set->rows, row->node.key));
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

static int by_first_label(const void *a, const void *b)
{
    return memcmp(first_label_of(row_of(*(const freshet_value *const *)a)),
                  first_label_of(row_of(*(const freshet_value *const *)b)), LABEL_BYTES);
}

void rowset_list_changes(struct rowset *set)
{
    if (set->added.count > 1)
        qsort(set->added.items, set->added.count, sizeof *set->added.items, by_key);
    set->removed.count = tree_size(&set->gone);
    for (size_t rank = 0; rank < set->removed.count; rank++)
        set->removed.items[rank] = ((const struct table_row *)tree_at(&set->gone, rank))->values;
    if (set->removed.count > 1 && row_of(set->removed.items[0])->has_place)
        qsort(set->removed.items, set->removed.count, sizeof *set->removed.items, by_first_label);
}

void rowset_forget_changes(struct rowset *set)
{
    VECTOR_EACH (values, &set->added)
        row_of(*values)->added_at = 0;
    set->added.count = set->removed.count = 0;
    set->round++;
    set->is_reshaped = false;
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
