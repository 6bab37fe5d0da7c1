/* A client's tables in one file, so that rows and resume tokens always agree. Little-endian.
 *
 *   +---------------------+--------+--------------------------+
 *   | "freshet tables 1\n" | tables | XXH3-64 of all before it |
 *   +---------------------+--------+--------------------------+
 *
 *   a table   +-------------------------+-------------+-----------------+----------------+
 *             | request identity, 16 B  | through u64 | Shape, as frame | initial record |
 *             +-------------------------+-------------+-----------------+----------------+ */
#include <errno.h>

#include "base/system/file.h"
#include "client-lib/tables/state.h"
#include "proto/frame.h"

#define MAGIC "freshet tables 1\n"

enum { CHECKSUM_BYTES = 8, TABLE_HEAD_BYTES = IDENTITY_BYTES + 8 };

static void put_table(struct buffer *out, const freshet_table *table, uint64_t through)
{
    const struct tree *rows = &table->set.rows;
    struct update whole = table->result;
    whole.kind = UPDATE_INITIAL;
    whole.add_count = whole.row_count;
    whole.remove_count = 0;
    whole.has_patches = false;
    for (size_t rank = 0; rank < tree_size(rows); rank++)
        whole.rows.size += ((const struct table_row *)tree_at(rows, rank))->encoded.size;
    buffer_put(out, slice_of(table->request.bytes, IDENTITY_BYTES));
    buffer_put_le64(out, through);
    buffer_put(out, table->shape->packed);
    update_put_header(out, &whole);
    for (size_t rank = 0; rank < tree_size(rows); rank++)
        buffer_put(out, ((const struct table_row *)tree_at(rows, rank))->encoded);
}

/* How far its rows are known to be current, so that a quiet table resumes from a recent position.
 */
static uint64_t valid_through(const freshet_table *table)
{
    bool is_current = !table_has_pending(table) && !stream_is_suspended(table->subscription);
    int64_t through = is_current ? stream_through(table->subscription) : -1;
    return through > (int64_t)table->result.position ? (uint64_t)through : table->result.position;
}

static void put_tables(struct buffer *out, const struct table_group *tables)
{
    LOCK(tables->lock);
    buffer_put_text(out, MAGIC);
    LIST_EACH (const freshet_table, table, &tables->all, in_group)
        if (table->shape && table->subscription && !table->is_closed)
            put_table(out, table, valid_through(table));
}

int tables_save(const struct table_group *tables, const char *path, struct error *error)
{
    struct buffer bytes = {0};
    put_tables(&bytes, tables);
    buffer_put_le64(&bytes, hash_checksum(buffer_slice(&bytes)));
    int code =
        bytes.failed ? error_no_memory(error) : file_replace(path, buffer_slice(&bytes), error);
    buffer_free(&bytes);
    return code;
}

static int damaged(const char *path, struct error *error)
{
    return FAIL(error, ERROR_CORRUPT, "%.200s is damaged, or is not a file of saved tables", path);
}

static int take_tables(struct table_group *tables, struct slice file, const char *path,
                       struct error *error)
{
    if (file.size < strlen(MAGIC) + CHECKSUM_BYTES)
        return damaged(path, error);
    struct slice rest = slice_take(&file, file.size - CHECKSUM_BYTES);
    if (hash_checksum(rest) != load_le64(file.data) ||
        !slice_equal(slice_take(&rest, strlen(MAGIC)), slice_of_text(MAGIC)))
        return damaged(path, error);
    rest = arena_copy(&tables->saved_bytes, rest);
    if (!rest.data)
        return error_no_memory(error);
    while (rest.size >= TABLE_HEAD_BYTES) {
        struct saved_table *saved = arena_new(&tables->saved_bytes, sizeof *saved);
        if (!saved)
            return error_no_memory(error);
        saved->request = slice_take(&rest, IDENTITY_BYTES);
        saved->through = load_le64(slice_take(&rest, sizeof saved->through).data);
        saved->shape = frame_take(&rest, &wire__shape__descriptor, &tables->saved_bytes);
        if (!saved->shape && errno == ENOMEM)
            return error_no_memory(error);
        if (!saved->shape || !update_take(&rest, &saved->record))
            return damaged(path, error);
        if (!table_find(&tables->saved, saved->request) && !table_insert(&tables->saved, saved))
            return error_no_memory(error);
    }
    return rest.size ? damaged(path, error) : 0;
}

int tables_load(struct table_group *tables, const char *path, struct error *error)
{
    LOCK(tables->lock);
    struct buffer file = {0};
    int code = 0;
    tables_forget_saved(tables);
    if (file_read(path, &file))
        code = take_tables(tables, buffer_slice(&file), path, error);
    else if (errno == ENOMEM)
        code = error_no_memory(error);
    else if (errno != ENOENT)
        code = FAIL(error, ERROR_USAGE, "cannot read %.200s: %m", path);
    buffer_free(&file);
    if (code)
        tables_forget_saved(tables);
    return code;
}
