#include "store/history.h"

#include <inttypes.h>

struct slice history_key(uint8_t key[HISTORY_KEY_BYTES], uint32_t database, uint64_t position)
{
    store_be32(key, database);
    store_be64(key + 4, position);
    return slice_of(key, HISTORY_KEY_BYTES);
}

static bool is_run_of(const struct history *history, struct slice key, struct slice run)
{
    return load_be32(key.data) == history->database && run.size >= RUN_HEADER_BYTES;
}

static bool seek(const struct history *history, MDB_cursor *cursor, uint64_t position,
                 struct slice *run)
{
    uint8_t bytes[HISTORY_KEY_BYTES];
    struct slice key = history_key(bytes, history->database, position);
    return disk_move(cursor, MDB_SET_RANGE, &key, run) && is_run_of(history, key, *run);
}

struct extent history_extent(const struct history *history)
{
    struct extent extent = {.head = {.first = 1, .next_tick = INSTANT_NEVER}};
    MDB_cursor *cursor = disk_cursor(history->txn, history->store->runs);
    uint8_t bytes[HISTORY_KEY_BYTES];
    struct slice key = history_key(bytes, history->database, UINT64_MAX), first, last;
    if (seek(history, cursor, 0, &first) && disk_move_before(cursor, &key, &last) &&
        is_run_of(history, key, last)) {
        struct run_header oldest = run_header(first);
        extent.head = run_header(last);
        extent.oldest = oldest.first - 1;
        extent.end = extent.head.offset + last.size;
        extent.bytes = extent.end - oldest.offset;
    }
    mdb_cursor_close(cursor);
    return extent;
}

bool history_peek(const struct history *history, uint64_t position, struct slice *run)
{
    MDB_cursor *cursor = disk_cursor(history->txn, history->store->runs);
    bool found = seek(history, cursor, position, run);
    mdb_cursor_close(cursor);
    return found;
}

int history_find(const struct history *history, uint64_t position, struct slice *run,
                 struct error *error)
{
    bool found = history_peek(history, position, run);
    if (found && !run_is_intact(*run))
        return FAIL(error, ERROR_CORRUPT,
                    "the journal of database %" PRIu32 " is damaged at position %" PRIu64,
                    history->database, position);
    if (!found || run_header(*run).first > position)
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
