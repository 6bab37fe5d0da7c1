#include "store/log/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/system/log.h"

enum { NEARLY_FULL_BYTES = 1 << 20 };

/* As a crash would: other threads are at work, and nothing more may be acknowledged. */
_Noreturn static void give_up(const char *cause)
{
    log_line(LOG_LEVEL_ERROR, "store", "stopping, as the data folder cannot be read: %s", cause);
    _exit(EXIT_FAILURE);
}

void disk_require(int status)
{
    if (status)
        give_up(mdb_strerror(status));
}

static bool found(int status)
{
    if (status != MDB_NOTFOUND)
        disk_require(status);
    return !status;
}

MDB_txn *disk_read(MDB_env *env)
{
    MDB_txn *txn = NULL;
    disk_require(mdb_txn_begin(env, NULL, MDB_RDONLY, &txn));
    return txn;
}

MDB_cursor *disk_cursor(MDB_txn *txn, MDB_dbi table)
{
    MDB_cursor *cursor = NULL;
    disk_require(mdb_cursor_open(txn, table, &cursor));
    return cursor;
}

bool disk_get(MDB_txn *txn, MDB_dbi table, struct slice key, struct slice *value)
{
    MDB_val name = disk_value(key), data = {0};
    bool is_there = found(mdb_get(txn, table, &name, &data));
    *value = disk_slice(data);
    return is_there;
}

bool disk_move(MDB_cursor *cursor, MDB_cursor_op how, struct slice *key, struct slice *value)
{
    MDB_val name = disk_value(*key), data = {0};
    if (!found(mdb_cursor_get(cursor, &name, &data, how)))
        return false;
    *key = disk_slice(name);
    *value = disk_slice(data);
    return true;
}

bool disk_move_before(MDB_cursor *cursor, struct slice *key, struct slice *value)
{
    bool has_later = disk_move(cursor, MDB_SET_RANGE, key, value);
    return disk_move(cursor, has_later ? MDB_PREV : MDB_LAST, key, value);
}

struct slice disk_verified(struct slice key, struct slice value)
{
    if (!checksum_strip(key, &value))
        give_up("a record is damaged");
    return value;
}

struct writing disk_write(MDB_env *env)
{
    struct writing writing = {.env = env};
    writing.status = mdb_txn_begin(env, NULL, 0, &writing.txn);
    return writing;
}

void disk_put(struct writing *writing, MDB_dbi table, struct slice key, struct slice value)
{
    MDB_val name = disk_value(key), room = {.mv_size = value.size + CHECKSUM_BYTES};
    if (!writing->status)
        writing->status = mdb_put(writing->txn, table, &name, &room, MDB_RESERVE);
    if (!writing->status)
        checksum_write(room.mv_data, key, value);
}

void disk_put_near(struct writing *writing, MDB_cursor *cursor, struct slice key,
                   struct slice value)
{
    MDB_val name = disk_value(key), room = {.mv_size = value.size + CHECKSUM_BYTES};
    if (!writing->status)
        writing->status = mdb_cursor_put(cursor, &name, &room, MDB_RESERVE);
    if (!writing->status)
        checksum_write(room.mv_data, key, value);
}

void disk_put_raw(struct writing *writing, MDB_dbi table, struct slice key, struct slice value)
{
    MDB_val name = disk_value(key), data = disk_value(value);
    if (!writing->status)
        writing->status = mdb_put(writing->txn, table, &name, &data, 0);
}

void disk_delete(struct writing *writing, MDB_dbi table, struct slice key)
{
    MDB_val name = disk_value(key);
    if (writing->status)
        return;
    int status = mdb_del(writing->txn, table, &name, NULL);
    writing->status = status == MDB_NOTFOUND ? 0 : status;
}

void disk_abandon(struct writing *writing)
{
    mdb_txn_abort(writing->txn);
    writing->txn = NULL;
}

/* LMDB reports a write that was cut short as EIO, just as it does a failed sync. */
static bool is_out_of_room(MDB_env *env)
{
    int file;
    struct statvfs disk;
    struct stat status;
    struct rlimit limit;
    if (mdb_env_get_fd(env, &file) || fstatvfs(file, &disk) || fstat(file, &status) ||
        getrlimit(RLIMIT_FSIZE, &limit))
        return false;
    return disk.f_bavail * disk.f_frsize < NEARLY_FULL_BYTES ||
           (rlim_t)status.st_size >= limit.rlim_cur;
}

int disk_commit(struct writing *writing, struct error *error)
{
    if (writing->status)
        disk_abandon(writing);
    int status = writing->status ? writing->status : mdb_txn_commit(writing->txn);
    if (status == EIO && is_out_of_room(writing->env))
        status = ENOSPC;
    return status ? disk_fail(status, "write to", "the data folder", error) : 0;
}

int disk_fail(int status, const char *action, const char *path, struct error *error)
{
    enum error_code code = ERROR_UNAVAILABLE;
    if (status == ENOSPC || status == EDQUOT || status == EFBIG || status == MDB_MAP_FULL)
        code = ERROR_STORAGE_FULL;
    if (status == ENOENT || status == EACCES || status == ENOTDIR || status == ENAMETOOLONG)
        code = ERROR_USAGE;
    if (status == MDB_INVALID || status == MDB_CORRUPTED || status == MDB_PAGE_NOTFOUND ||
        status == MDB_NOTFOUND)
        code = ERROR_CORRUPT;
    return FAIL(error, code, "cannot %s %.200s: %s", action, path,
                status == MDB_CORRUPTED ? "it is damaged" : mdb_strerror(status));
}

uint64_t disk_checkpoint(const struct store *store, MDB_txn *indexes, uint32_t database)
{
    uint8_t key[4];
    struct slice value;
    store_be32(key, database);
    return disk_get(indexes, store->checkpoints, slice_of(key, sizeof key), &value)
               ? load_le64(disk_verified(slice_of(key, sizeof key), value).data)
               : 0;
}

void disk_put_checkpoint(const struct store *store, struct writing *writing, uint32_t database,
                         uint64_t position)
{
    uint8_t key[4], value[8];
    store_be32(key, database);
    store_le64(value, position);
    disk_put(writing, store->checkpoints, slice_of(key, sizeof key), slice_of(value, sizeof value));
}

int disk_read_file(int folder, const char *name, void *to, size_t capacity, size_t *size)
{
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno;
    ssize_t count = read(file, to, capacity);
    int status = count < 0 ? errno : 0;
    *size = (size_t)count;
    close(file);
    return status;
}

int disk_write_file(int folder, const char *name, struct slice bytes)
{
    int file = openat(folder, UNFINISHED_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return errno;
    errno = ENOSPC; /* What a short write means. */
    bool written = write(file, bytes.data, bytes.size) == (ssize_t)bytes.size && !fsync(file) &&
                   !renameat(folder, UNFINISHED_FILE, folder, name) && !fsync(folder);
    int status = written ? 0 : errno;
    close(file);
    return status;
}
