/* The rows of a callee's instance, and the indexes on them. */
#include "base/memory.h"
#include "worker/instances/derived.h"

enum { ALLOCATION_BYTES = 16 }; /* What the allocator adds to each. */

static size_t row_bytes(const struct derived_row *row)
{
    return sizeof *row + row->values.size + ALLOCATION_BYTES + 3 * sizeof(struct table_slot);
}

/* `id` tells instances apart, where an index has several. */
static struct slice entry_key(const struct row_index *index, const struct derived *derived,
                              const struct derived_row *row, uint64_t id)
{
    struct buffer *key = &derived->home->set->key;
    struct slice rest = row->values;
    buffer_clear(key);
    for (uint32_t columns = index->columns; columns; columns >>= 1) {
        struct slice value = value_take(&rest);
        if (columns & 1)
            buffer_put(key, value);
    }
    buffer_put_byte(key, 0);
    buffer_put_le64(key, id);
    buffer_put_le64(key, row->serial);
    return buffer_slice(key);
}

static void add_entry(struct row_index *index, struct derived *derived, struct derived_row *row,
                      uint64_t id)
{
    struct row_entry *entry = tree_node_new(sizeof *entry, entry_key(index, derived, row, id));
    entry->derived = derived;
    entry->row = row;
    tree_insert(&index->entries, &entry->node);
    derived->row_bytes += sizeof *entry + entry->node.key.size + ALLOCATION_BYTES;
}

/* A discarded instance has none in an index that was built since. */
static void remove_entries(struct row_index *index, struct derived *derived,
                           const struct derived_row *row, uint64_t id)
{
    for (; index; index = index->next) {
        struct row_entry *entry = tree_remove(&index->entries, entry_key(index, derived, row, id));
        if (entry)
            derived->row_bytes -= sizeof *entry + entry->node.key.size + ALLOCATION_BYTES;
        free(entry);
    }
}

static struct row_index *family_indexes(const struct derived *derived)
{
    return derived->is_earlier ? NULL : derived->home->row_indexes;
}

static struct derived_row *add_row(struct derived *derived, struct slice values, uint64_t hash)
{
    struct derived_row *row = memory_new(sizeof *row + values.size);
    row->values = slice_copy_to(row->bytes, values);
    row->serial = ++derived->last_serial;
    table_insert_hashed(&derived->rows, row, hash);
    derived->row_bytes += row_bytes(row);
    for (struct row_index *index = derived->indexes; index; index = index->next)
        add_entry(index, derived, row, 0);
    for (struct row_index *index = family_indexes(derived); index; index = index->next)
        add_entry(index, derived, row, derived->instance.id);
    return row;
}

struct derived_row *derived_change(struct derived *derived, struct slice values, int sign)
{
    uint64_t hash = hash_for_table(values);
    struct derived_row *row = table_find_hashed(&derived->rows, values, hash);
    if (!row)
        row = add_row(derived, values, hash);
    row->count += (uint32_t)sign;
    row->holds[AFTER] = row->count;
    if (derived->is_new) {
        row->holds[BEFORE] = row->count;
    } else if (!row->is_listed) {
        row->is_listed = true;
        if (!derived->changes.count)
            VECTOR_PUSH(&derived->home->set->changed, derived);
        VECTOR_PUSH(&derived->changes, row);
    }
    return row;
}

void derived_settle_rows(struct derived *derived)
{
    VECTOR_EACH (each, &derived->changes) {
        struct derived_row *row = *each;
        row->is_listed = false;
        if ((row->holds[BEFORE] = row->holds[AFTER]))
            continue;
        remove_entries(derived->indexes, derived, row, 0);
        remove_entries(family_indexes(derived), derived, row, derived->instance.id);
        derived->row_bytes -= row_bytes(row);
        free(table_remove(&derived->rows, row->values));
        table_shrink(&derived->rows);
    }
    VECTOR_FREE(&derived->changes);
}

void row_indexes_free(struct row_index **indexes)
{
    for (struct row_index *index; (index = *indexes); free(index)) {
        tree_free(&index->entries);
        *indexes = index->next;
    }
}

void derived_free_rows(struct derived *derived)
{
    row_indexes_free(&derived->indexes);
    TABLE_EACH (struct derived_row, row, &derived->rows)
        free(row);
    table_free(&derived->rows);
}

static void add_entries(struct row_index *index, struct derived *derived, uint64_t id)
{
    TABLE_EACH (struct derived_row, row, &derived->rows)
        add_entry(index, derived, row, id);
    derived_recount(derived);
}

void derived_index_rows(struct derived *derived)
{
    for (struct row_index *index = family_indexes(derived); index; index = index->next)
        add_entries(index, derived, derived->instance.id);
}

void derived_unindex_rows(struct derived *derived)
{
    if (family_indexes(derived))
        TABLE_EACH (struct derived_row, row, &derived->rows)
            remove_entries(family_indexes(derived), derived, row, derived->instance.id);
}

/* If there is none on these columns, adds an empty one. */
static struct row_index *find_index(struct row_index **indexes, uint32_t columns, bool *is_new)
{
    while (*indexes && (*indexes)->columns != columns)
        indexes = &(*indexes)->next;
    if ((*is_new = !*indexes)) {
        *indexes = memory_new(sizeof **indexes);
        (*indexes)->columns = columns;
    }
    return *indexes;
}

const struct row_index *derived_index(struct derived *derived, uint32_t columns)
{
    bool is_new;
    struct row_index *index = find_index(&derived->indexes, columns, &is_new);
    if (is_new)
        add_entries(index, derived, 0);
    return index;
}

const struct row_index *family_row_index(struct family *family, uint32_t columns)
{
    bool is_new;
    struct row_index *index = find_index(&family->row_indexes, columns, &is_new);
    if (is_new)
        TABLE_EACH (struct derived, derived, &family->derived)
            add_entries(index, derived, derived->instance.id);
    return index;
}
