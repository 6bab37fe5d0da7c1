#include "store/log/wal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/invariant.h"
#include "base/memory.h"
#include "store/log/envelope.h"

#define CYCLE_KEY "I" /* In the catalog's table: the number of the cycle, le64. */

enum {
    WAL_BYTES = 256 << 10,
    /* No two entries share a sector, so a torn write harms no earlier entry. */
    SECTOR_BYTES = 512,
    ENTRY_BYTES_MAX = 32 << 10, /* Over: writing it twice would cost more than the second sync. */
    RECORDS_MAX = 1024,         /* Of each kind, in one cycle. Over: a flush. */
    CATALOG = 0,                /* In place of a database's id. */
    CHANGE_HEADER_BYTES = 2,
    NUMBER_BYTES = sizeof(uint32_t),
    KEY_BYTES = sizeof(uint64_t) + NUMBER_BYTES,
};

/* The file in memory, from one flush to the next. It only grows, so a reader needs no lock for the
 * records that its snapshot counts. */
struct wal_cycle {
    atomic_size_t references;
    uint64_t number;
    size_t size;
    uint32_t segment_count;
    uint32_t change_count;
    struct wal_segment {
        uint32_t database;
        uint64_t last;
        struct slice bytes;
    } segments[RECORDS_MAX];
    struct catalog_change changes[RECORDS_MAX];
    uint8_t bytes[WAL_BYTES];
};

struct wal {
    int file;
    pthread_mutex_t writing; /* Held through a write and its sync. */
    struct error failure;    /* The first failed sync. Under `writing`. */
    pthread_mutex_t sharing; /* Held for a moment. Changing `committed` takes both. */
    struct wal_snapshot committed;
};

/* ---- Readers */

struct wal_snapshot wal_snapshot_take(const struct store *store)
{
    struct wal *wal = store->wal;
    pthread_mutex_lock(&wal->sharing);
    struct wal_snapshot snapshot = wal->committed;
    snapshot.cycle->references++;
    pthread_mutex_unlock(&wal->sharing);
    return snapshot;
}

void wal_snapshot_release(struct wal_snapshot *snapshot)
{
    if (snapshot->cycle && --snapshot->cycle->references == 0)
        free(snapshot->cycle);
    *snapshot = (struct wal_snapshot){0};
}

bool wal_find_segment(struct wal_snapshot snapshot, uint32_t database, uint64_t position,
                      struct slice *segment)
{
    bool found = false;
    for (size_t i = snapshot.segment_count; i--;) {
        const struct wal_segment *each = &snapshot.cycle->segments[i];
        if (each->database != database)
            continue;
        if (each->last < position)
            break;
        *segment = each->bytes;
        found = true;
    }
    return found;
}

bool wal_last_segment(struct wal_snapshot snapshot, uint32_t database, struct slice *segment)
{
    for (size_t i = snapshot.segment_count; i--;) {
        if (snapshot.cycle->segments[i].database == database) {
            *segment = snapshot.cycle->segments[i].bytes;
            return true;
        }
    }
    return false;
}

/* False if the record is damaged. */
static bool read_cycle_number(const struct store *store, MDB_txn *txn, uint64_t *number)
{
    struct slice key = slice_of_text(CYCLE_KEY), value;
    bool is_there = disk_get(txn, store->catalog, key, &value);
    bool is_intact = !is_there || checksum_strip(key, &value);
    *number = is_there && is_intact ? load_le64(value.data) : 0;
    return is_intact;
}

size_t wal_catalog_changes(struct wal_snapshot snapshot, const struct store *store, MDB_txn *txn,
                           const struct catalog_change **changes)
{
    uint64_t number;
    if (!snapshot.change_count ||
        (read_cycle_number(store, txn, &number) && number != snapshot.cycle->number))
        return 0;
    *changes = snapshot.cycle->changes;
    return snapshot.change_count;
}

/* ---- Entries */

static struct wal_cycle *cycle_new(uint64_t number)
{
    /* Not zeroed, so that its pages are touched only when used. */
    struct wal_cycle *cycle = memory_resize(NULL, sizeof *cycle);
    atomic_init(&cycle->references, 1);
    cycle->number = number;
    cycle->size = cycle->segment_count = cycle->change_count = 0;
    return cycle;
}

static size_t in_whole_sectors(size_t size)
{
    return (size + SECTOR_BYTES - 1) / SECTOR_BYTES * SECTOR_BYTES;
}

static struct slice entry_key(uint8_t key[KEY_BYTES], const struct wal_cycle *cycle, size_t offset)
{
    store_le64(key, cycle->number);
    store_le32(key + sizeof cycle->number, (uint32_t)offset);
    return slice_of(key, KEY_BYTES);
}

static size_t entry_size(const struct commit_group *group)
{
    size_t size = NUMBER_BYTES + CHECKSUM_BYTES;
    VECTOR_EACH (segment, &group->segments)
        size += 2 * NUMBER_BYTES + segment->bytes.size;
    VECTOR_EACH (change, &group->changes)
        size += 2 * NUMBER_BYTES + CHANGE_HEADER_BYTES + change->key.size + change->value.size;
    return size;
}

/* Returns where the record itself goes. */
static uint8_t *put_record_header(uint8_t *to, uint32_t database, size_t size)
{
    store_le32(to, database);
    store_le32(to + NUMBER_BYTES, (uint32_t)size);
    return to + 2 * NUMBER_BYTES;
}

/* Lays a group out after the last entry. Readers see it after index_entry() and publish(). */
static struct slice compose_entry(struct wal_cycle *cycle, const struct commit_group *group)
{
    uint8_t key[KEY_BYTES], *start = cycle->bytes + cycle->size, *to = start + NUMBER_BYTES;
    size_t size = entry_size(group);
    store_le32(start, (uint32_t)size);
    VECTOR_EACH (segment, &group->segments) {
        to = put_record_header(to, segment->database, segment->bytes.size);
        to += slice_copy_to(to, buffer_slice(&segment->bytes)).size;
    }
    VECTOR_EACH (change, &group->changes) {
        INVARIANT(change->key.size <= UINT8_MAX);
        to = put_record_header(to, CATALOG,
                               CHANGE_HEADER_BYTES + change->key.size + change->value.size);
        *to++ = (uint8_t)change->key.size;
        *to++ = !change->value.data;
        to += slice_copy_to(to, change->key).size;
        to += slice_copy_to(to, change->value).size;
    }
    store_le64(to, checksum_of(entry_key(key, cycle, cycle->size),
                               slice_of(start, size - CHECKSUM_BYTES)));
    memset(start + size, 0, in_whole_sectors(size) - size);
    return slice_of(start, size);
}

static bool has_entry_at(const struct wal_cycle *cycle, size_t offset)
{
    uint8_t key[KEY_BYTES];
    struct slice entry = slice_of(cycle->bytes + offset, load_le32(cycle->bytes + offset));
    return entry.size <= ENTRY_BYTES_MAX && entry.size <= WAL_BYTES - offset &&
           checksum_strip(entry_key(key, cycle, offset), &entry);
}

static struct catalog_change decode_change(struct slice record)
{
    const uint8_t *header = slice_take(&record, CHANGE_HEADER_BYTES).data;
    struct slice key = slice_take(&record, header[0]);
    return (struct catalog_change){key, header[1] ? slice_of(NULL, 0) : record};
}

/* Lists the records of the intact entry that lies after the last one listed. */
static void index_entry(struct wal_cycle *cycle)
{
    size_t size = load_le32(cycle->bytes + cycle->size);
    struct slice rest = slice_of(cycle->bytes + cycle->size, size - CHECKSUM_BYTES);
    for (slice_take(&rest, NUMBER_BYTES); rest.size;) {
        uint32_t database = load_le32(slice_take(&rest, NUMBER_BYTES).data);
        struct slice record = slice_take(&rest, load_le32(slice_take(&rest, NUMBER_BYTES).data));
        if (database == CATALOG)
            cycle->changes[cycle->change_count++] = decode_change(record);
        else
            cycle->segments[cycle->segment_count++] =
                (struct wal_segment){database, segment_header(record).last, record};
    }
    cycle->size += in_whole_sectors(size);
}

/* ---- Writing */

static void publish(struct wal *wal, struct wal_cycle *cycle)
{
    pthread_mutex_lock(&wal->sharing);
    wal->committed =
        (struct wal_snapshot){cycle, cycle->size, cycle->segment_count, cycle->change_count};
    pthread_mutex_unlock(&wal->sharing);
}

static bool fits(const struct wal_cycle *cycle, const struct commit_group *group)
{
    size_t size = entry_size(group);
    return size <= ENTRY_BYTES_MAX && size <= WAL_BYTES - cycle->size &&
           group->segments.count <= RECORDS_MAX - cycle->segment_count &&
           group->changes.count <= RECORDS_MAX - cycle->change_count;
}

static int write_at(int file, struct slice bytes, size_t offset)
{
    errno = ENOSPC; /* What a short write means. */
    return pwrite(file, bytes.data, bytes.size, (off_t)offset) == (ssize_t)bytes.size ? 0 : errno;
}

static int append(struct wal *wal, const struct commit_group *group, struct error *outcome)
{
    struct wal_cycle *cycle = wal->committed.cycle;
    int status = write_at(wal->file, compose_entry(cycle, group), cycle->size);
    if (status) /* Void the entry: the file may by chance hold the bytes that were not written. */
        write_at(wal->file, slice_of((uint8_t[NUMBER_BYTES]){0}, NUMBER_BYTES), cycle->size);
    else if (fdatasync(wal->file))
        status = EIO; /* Never "full", which promises that a restart will not find the entry. */
    if (status)
        return disk_fail(status, "write to", "the data folder", outcome);
    index_entry(cycle);
    publish(wal, cycle);
    return 0;
}

/* Moves the log's records into LMDB, and the group after them, in one transaction. */
static int flush_with(struct store *store, const struct commit_group *group, struct error *outcome)
{
    struct wal_snapshot old = store->wal->committed;
    if (!old.size)
        return group_write(store, group, outcome);
    const struct wal_cycle *cycle = old.cycle;
    struct writing writing = disk_write(store->journal);
    for (size_t i = 0; i < old.segment_count; i++)
        group_put_segment(store, &writing, cycle->segments[i].database, cycle->segments[i].bytes);
    for (size_t i = 0; i < old.change_count; i++)
        group_put_change(store, &writing, &cycle->changes[i]);
    group_put(store, &writing, group);
    uint8_t next[sizeof cycle->number];
    store_le64(next, cycle->number + 1);
    disk_put(&writing, store->catalog, slice_of_text(CYCLE_KEY), slice_of(next, sizeof next));
    if (disk_commit(&writing, outcome))
        return (int)outcome->code;
    publish(store->wal, cycle_new(cycle->number + 1));
    wal_snapshot_release(&old);
    return 0;
}

static bool is_empty(const struct commit_group *group)
{
    return !group->segments.count && !group->changes.count;
}

static int write_group(struct store *store, const struct commit_group *group, struct error *outcome)
{
    struct wal *wal = store->wal;
    pthread_mutex_lock(&wal->writing);
    if (wal->failure.code)
        *outcome = wal->failure;
    else if (!is_empty(group) && fits(wal->committed.cycle, group))
        append(wal, group, outcome);
    else
        flush_with(store, group, outcome);
    if (outcome->code && outcome->code != ERROR_STORAGE_FULL)
        wal->failure = *outcome; /* Which cycle the disk is in is now unknown. */
    pthread_mutex_unlock(&wal->writing);
    group_stamp(store, group);
    return (int)outcome->code;
}

int wal_commit(struct store *store, const struct commit_group *group, struct error *outcome)
{
    outcome->code = ERROR_NONE;
    return is_empty(group) ? 0 : write_group(store, group, outcome);
}

int wal_flush(struct store *store, struct error *error)
{
    error->code = ERROR_NONE;
    return write_group(store, &(struct commit_group){0}, error);
}

/* ---- The file */

/* Every block is written, so that no later sync has to record a new size or extent. */
int wal_copy(struct wal_snapshot snapshot, int folder)
{
    uint8_t *image = memory_new(WAL_BYTES);
    if (snapshot.size)
        memcpy(image, snapshot.cycle->bytes, snapshot.size);
    int status = disk_write_file(folder, WAL_FILE, slice_of(image, WAL_BYTES));
    free(image);
    return status;
}

int wal_create(int folder)
{
    return wal_copy((struct wal_snapshot){0}, folder);
}

/* Only the last write can have been cut short, so an entry after a bad one shows damage. */
static bool index_entries(struct wal_cycle *cycle)
{
    while (cycle->size < WAL_BYTES && has_entry_at(cycle, cycle->size))
        index_entry(cycle);
    for (size_t offset = cycle->size; offset < WAL_BYTES; offset += SECTOR_BYTES)
        if (has_entry_at(cycle, offset))
            return false;
    return true;
}

static int read_entries(struct wal *wal, const char *path, struct error *error)
{
    struct wal_cycle *cycle = wal->committed.cycle;
    cycle->size = cycle->segment_count = cycle->change_count = 0;
    ssize_t size = pread(wal->file, cycle->bytes, WAL_BYTES, 0);
    if (size < 0)
        return disk_fail(errno, "read", path, error);
    if (size != WAL_BYTES || !index_entries(cycle))
        return disk_fail(MDB_CORRUPTED, "read", path, error);
    publish(wal, cycle);
    return 0;
}

/* After a failed sync the last entry may be in the kernel's memory alone, and pass for clean. So
 * the entries are written again. A full file system that copies on write refuses even that, and
 * then they are read again from the disk itself. */
static int make_entries_durable(struct wal *wal, const char *path, struct error *error)
{
    const struct wal_cycle *cycle = wal->committed.cycle;
    int refusal = write_at(wal->file, slice_of(cycle->bytes, cycle->size), 0);
    if (refusal && disk_fail(refusal, "write to", path, error) != ERROR_STORAGE_FULL)
        return (int)error->code;
    int status = fdatasync(wal->file) ? errno : 0;
    if (!status && refusal)
        status = posix_fadvise(wal->file, 0, 0, POSIX_FADV_DONTNEED);
    if (status)
        return disk_fail(status, "sync", path, error);
    return refusal ? read_entries(wal, path, error) : 0;
}

static int load(struct wal *wal, const char *path, bool may_write, struct error *error)
{
    wal->file = open(path, (may_write ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    if (wal->file < 0)
        return errno == ENOENT ? FAIL(error, ERROR_CORRUPT, "%.200s is missing", path)
                               : disk_fail(errno, "read", path, error);
    if (read_entries(wal, path, error))
        return (int)error->code;
    return may_write ? make_entries_durable(wal, path, error) : 0;
}

int wal_open(struct store *store, const char *folder, bool may_write, struct error *error)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/" WAL_FILE, folder) >= (int)sizeof path)
        return disk_fail(ENAMETOOLONG, "open", folder, error);
    uint64_t number;
    MDB_txn *txn = disk_read(store->journal);
    bool is_intact = read_cycle_number(store, txn, &number);
    mdb_txn_abort(txn);
    if (!is_intact)
        return FAIL(error, ERROR_CORRUPT,
                    JOURNAL_FILE ": the catalog's records include a damaged one");
    struct wal *wal = store->wal = memory_new(sizeof *wal);
    pthread_mutex_init(&wal->writing, NULL);
    pthread_mutex_init(&wal->sharing, NULL);
    wal->committed.cycle = cycle_new(number);
    return load(wal, path, may_write, error);
}

void wal_close(struct wal **wal)
{
    struct wal *old = *wal;
    if (!old)
        return;
    if (old->file >= 0)
        close(old->file);
    wal_snapshot_release(&old->committed);
    pthread_mutex_destroy(&old->writing);
    pthread_mutex_destroy(&old->sharing);
    free(old);
    *wal = NULL;
}
