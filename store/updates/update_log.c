#include "store/updates/update_log.h"

#include <lmdb.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/memory.h"
#include "base/system/log.h"
#include "store/log/checksum.h"

/* A block's key. It names the block's end, so the first key past an offset is the block with it.
 *
 *   0                 8                     16
 *   +-----------------+---------------------+
 *   | series, be u64  | end offset, be u64  |
 *   +-----------------+---------------------+ */
enum { KEY_BYTES = 16 };

struct update_log {
    struct buffer path;
    uint64_t bytes_max;
    uint64_t block_count;
    int failure; /* LMDB's code. */
    MDB_env *env;
    MDB_txn *txn;
    MDB_cursor *cursor; /* Of `txn`. */
};

static void erase(struct update_log *log)
{
    if (log->txn)
        mdb_txn_abort(log->txn);
    if (log->env)
        mdb_env_close(log->env);
    (void)unlink(buffer_text(&log->path));
    *log = (struct update_log){.path = log->path, .bytes_max = log->bytes_max};
}

struct update_log *update_log_open(const char *data_folder, uint64_t bytes_max)
{
    struct update_log *log = memory_new(sizeof *log);
    buffer_printf(&log->path, "%s/" UPDATE_LOG_FILE, data_folder);
    log->bytes_max = bytes_max;
    erase(log);
    return log;
}

void update_log_close(struct update_log **log)
{
    if (!*log)
        return;
    erase(*log);
    buffer_free(&(*log)->path);
    free(*log);
    *log = NULL;
}

static bool succeeds(struct update_log *log, int code)
{
    log->failure = code;
    return code == 0;
}

static bool create(struct update_log *log)
{
    const unsigned flags = MDB_NOSUBDIR | MDB_NOSYNC | MDB_NOLOCK;
    return succeeds(log, mdb_env_create(&log->env)) &&
           succeeds(log, mdb_env_set_mapsize(log->env, log->bytes_max)) &&
           succeeds(log, mdb_env_open(log->env, buffer_text(&log->path), flags, 0600));
}

/* Reads use the batch's write transaction too, so no reader ever stops pages being reused. */
static bool begin(struct update_log *log)
{
    MDB_dbi blocks;
    if (log->failure || log->txn)
        return !log->failure;
    return (log->env || create(log)) &&
           succeeds(log, mdb_txn_begin(log->env, NULL, 0, &log->txn)) &&
           succeeds(log, mdb_dbi_open(log->txn, NULL, 0, &blocks)) &&
           succeeds(log, mdb_cursor_open(log->txn, blocks, &log->cursor));
}

static MDB_val encode_key(uint8_t bytes[KEY_BYTES], uint64_t series, uint64_t end)
{
    store_be64(bytes, series);
    store_be64(bytes + 8, end);
    return (MDB_val){KEY_BYTES, bytes};
}

/* Finds the series' first block that ends after `offset`. */
static bool seek(struct update_log *log, uint64_t series, uint64_t offset, MDB_val *block,
                 uint64_t *end)
{
    uint8_t bytes[KEY_BYTES];
    MDB_val key = encode_key(bytes, series, offset + 1);
    if (!begin(log))
        return false;
    int code = mdb_cursor_get(log->cursor, &key, block, MDB_SET_RANGE);
    if (code == MDB_NOTFOUND || !succeeds(log, code) || load_be64(key.mv_data) != series)
        return false;
    *end = load_be64((const uint8_t *)key.mv_data + 8);
    return true;
}

void update_log_append(struct update_log *log, uint64_t series, uint64_t offset, struct slice block)
{
    uint8_t bytes[KEY_BYTES];
    MDB_val key = encode_key(bytes, series, offset + block.size);
    MDB_val room = {.mv_size = block.size + CHECKSUM_BYTES};
    if (!begin(log) || !succeeds(log, mdb_cursor_put(log->cursor, &key, &room, MDB_RESERVE)))
        return;
    checksum_write(room.mv_data, slice_of(bytes, KEY_BYTES), block);
    log->block_count++;
}

bool update_log_read(struct update_log *log, uint64_t series, uint64_t offset, struct slice *rest)
{
    MDB_val block;
    uint64_t end;
    uint8_t key[KEY_BYTES];
    if (!seek(log, series, offset, &block, &end))
        return succeeds(log, log->failure ? log->failure : MDB_NOTFOUND);
    encode_key(key, series, end);
    *rest = slice_of(block.mv_data, block.mv_size);
    if (!checksum_strip(slice_of(key, KEY_BYTES), rest))
        return succeeds(log, MDB_CORRUPTED);
    if (end - offset > rest->size)
        return succeeds(log, MDB_NOTFOUND);
    slice_take(rest, rest->size - (end - offset));
    return true;
}

void update_log_trim(struct update_log *log, uint64_t series, uint64_t offset)
{
    MDB_val block;
    uint64_t end;
    while (log->block_count && seek(log, series, 0, &block, &end) && end <= offset &&
           succeeds(log, mdb_cursor_del(log->cursor, 0)))
        log->block_count--;
}

bool update_log_commit(struct update_log *log)
{
    if (log->txn && !log->failure) {
        log->failure = mdb_txn_commit(log->txn);
        log->txn = NULL;
    }
    int failure = log->failure;
    if (failure)
        log_line(LOG_LEVEL_WARNING, "router",
                 "the update log was emptied (%s); slow subscribers go on from the journal",
                 failure == MDB_MAP_FULL    ? "it reached update-log-bytes"
                 : failure == MDB_CORRUPTED ? "it was damaged"
                                            : mdb_strerror(failure));
    if (failure || (log->env && !log->block_count))
        erase(log);
    return !failure;
}
