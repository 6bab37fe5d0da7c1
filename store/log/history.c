#include "store/log/history.h"

#include <inttypes.h>

#include "base/system/background.h"

struct slice history_key(uint8_t key[HISTORY_KEY_BYTES], uint32_t database, uint64_t position)
{
    store_be32(key, database);
    store_be64(key + 4, position);
    return slice_of(key, HISTORY_KEY_BYTES);
}

struct history history_begin(const struct store *store, uint32_t database)
{
    struct recent recent = recent_hold(store);
    return (struct history){store, disk_read(store->journal), database, recent};
}

void history_end(struct history *history)
{
    mdb_txn_abort(history->txn);
    recent_release(&history->recent);
}

void history_put(const struct store *store, struct writing *writing, uint32_t database,
                 struct slice run)
{
    uint8_t key[HISTORY_KEY_BYTES];
    disk_put(writing, store->runs, history_key(key, database, run_header(run).last), run);
}

static bool is_run_of(const struct history *history, struct slice key, struct slice run)
{
    return key.size == HISTORY_KEY_BYTES && load_be32(key.data) == history->database &&
           run.size >= RUN_HEADER_BYTES + SEAL_BYTES;
}

/* Gives the key as it is stored, and the run with its seal. */
static bool seek(const struct history *history, uint64_t position, struct slice *key,
                 struct slice *run)
{
    uint8_t bytes[HISTORY_KEY_BYTES];
    struct slice wanted = history_key(bytes, history->database, position);
    MDB_cursor *cursor = disk_cursor(history->txn, history->store->runs);
    bool found = disk_move(cursor, MDB_SET_RANGE, &wanted, run) && is_run_of(history, wanted, *run);
    mdb_cursor_close(cursor);
    *key = found ? wanted : slice_of(NULL, 0);
    return found;
}

static bool peek_last(const struct history *history, struct slice *run)
{
    MDB_cursor *cursor = disk_cursor(history->txn, history->store->runs);
    uint8_t bytes[HISTORY_KEY_BYTES];
    struct slice key = history_key(bytes, history->database, UINT64_MAX), newest;
    bool is_in_table = disk_move_before(cursor, &key, run) && is_run_of(history, key, *run);
    mdb_cursor_close(cursor);
    run->size -= is_in_table ? SEAL_BYTES : 0;
    if (!recent_last(history->recent, history->database, &newest) ||
        (is_in_table && load_be64(key.data + 4) >= run_header(newest).last))
        return is_in_table;
    *run = newest;
    return true;
}

struct extent history_extent(const struct history *history)
{
    struct extent extent = {.head = {.first = 1, .next_tick = INSTANT_NEVER}};
    struct slice first, last;
    if (history_peek(history, 0, &first) && peek_last(history, &last)) {
        struct run_header oldest = run_header(first);
        extent.head = run_header(last);
        extent.oldest = oldest.first - 1;
        extent.end = extent.head.offset + last.size;
        extent.bytes = extent.end - oldest.offset;
    }
    return extent;
}

bool history_peek(const struct history *history, uint64_t position, struct slice *run)
{
    struct slice key;
    if (!seek(history, position, &key, run))
        return recent_find(history->recent, history->database, position, run);
    run->size -= SEAL_BYTES;
    return true;
}

void history_remove_oldest(const struct history *history, struct writing *writing)
{
    uint8_t bytes[HISTORY_KEY_BYTES];
    struct slice key, run;
    if (seek(history, 0, &key, &run))
        disk_delete(writing, history->store->runs, slice_copy_to(bytes, key));
}

int history_find(const struct history *history, uint64_t position, struct slice *run,
                 struct error *error)
{
    struct slice key;
    bool found = seek(history, position, &key, run);
    if (found && !seal_open(key, run))
        return FAIL(error, ERROR_CORRUPT,
                    "the journal of database %" PRIu32 " is damaged at position %" PRIu64,
                    history->database, position);
    found = found || recent_find(history->recent, history->database, position, run);
    if (!found || run_header(*run).first > position || run_header(*run).last < position)
        return FAIL(error, ERROR_HISTORY_UNAVAILABLE, "position %" PRIu64 " is not retained",
                    position);
    return 0;
}

int history_walk(const struct history *history, uint64_t after, uint64_t through,
                 envelope_visitor *visit, void *context, struct error *error)
{
    int code = 0;
    for (struct slice run; !code && after < through;) {
        if (history_find(history, after + 1, &run, error))
            return (int)error->code;
        background_pause();
        struct slice rest = run_envelopes(run);
        for (uint64_t position = run_header(run).first; !code && rest.size && position <= through;
             position++) {
            struct slice envelope = envelope_take(&rest);
            if (position > after)
                code = visit(context, after = position, envelope);
        }
    }
    return code;
}
