#include "store/log/wal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "store/admin/folder.h"
#include "store/log/catalog.h"
#include "store/log/history.h"

enum {
    INTAKE_BYTES = 256 << 10,
    /* An entry never shares one with another, so a write that is torn harms no earlier one. */
    SECTOR_BYTES = 512,
    ENTRY_BYTES_MAX = 32 << 10, /* Over: writing it twice would cost more than the second sync. */
    RUNS_MAX = 1024,
    NUMBER_BYTES = sizeof(uint32_t),
    KEY_BYTES = sizeof(uint64_t) + NUMBER_BYTES,
};

/* The file between two drains. It only grows, so readers need no lock for what they have counted.
 */
struct lap {
    atomic_size_t references;
    uint64_t number;
    size_t size;
    size_t run_count;
    struct recent_run {
        uint32_t database;
        uint64_t last;
        struct slice bytes;
    } runs[RUNS_MAX];
    uint8_t bytes[INTAKE_BYTES];
};

struct intake {
    int file;
    pthread_mutex_t writing; /* Held through a write and its sync. */
    struct error breakdown;  /* Under that. */
    pthread_mutex_t sharing; /* Held for a moment. Changing `durable` takes both. */
    struct recent durable;
};

/* ---- Readers */

struct recent recent_hold(const struct store *store)
{
    struct intake *intake = store->intake;
    pthread_mutex_lock(&intake->sharing);
    struct recent recent = intake->durable;
    recent.lap->references++;
    pthread_mutex_unlock(&intake->sharing);
    return recent;
}

void recent_release(struct recent *recent)
{
    if (recent->lap && --recent->lap->references == 0)
        free(recent->lap);
    *recent = (struct recent){0};
}

bool recent_find(struct recent recent, uint32_t database, uint64_t position, struct slice *run)
{
    bool found = false;
    for (size_t i = recent.count; i--;) {
        const struct recent_run *each = &recent.lap->runs[i];
        if (each->database != database)
            continue;
        if (each->last < position)
            break;
        *run = each->bytes;
        found = true;
    }
    return found;
}

bool recent_last(struct recent recent, uint32_t database, struct slice *run)
{
    for (size_t i = recent.count; i--;) {
        if (recent.lap->runs[i].database == database) {
            *run = recent.lap->runs[i].bytes;
            return true;
        }
    }
    return false;
}

/* ---- Entries */

static struct lap *lap_new(uint64_t number)
{
    struct lap *lap = memory_resize(NULL, sizeof *lap); /* Its pages are touched only when used. */
    atomic_init(&lap->references, 1);
    lap->number = number;
    lap->size = lap->run_count = 0;
    return lap;
}

static size_t in_whole_sectors(size_t size)
{
    return (size + SECTOR_BYTES - 1) / SECTOR_BYTES * SECTOR_BYTES;
}

static struct slice entry_key(uint8_t key[KEY_BYTES], const struct lap *lap, size_t offset)
{
    store_le64(key, lap->number);
    store_le32(key + sizeof lap->number, (uint32_t)offset);
    return slice_of(key, KEY_BYTES);
}

static size_t entry_size(const struct commit_group *group)
{
    size_t size = NUMBER_BYTES + SEAL_BYTES;
    VECTOR_EACH (run, &group->runs)
        size += 2 * NUMBER_BYTES + run->bytes.size;
    return size;
}

/* Lays it out after the last, where it does not count until it is admitted. */
static struct slice compose_entry(struct lap *lap, const struct commit_group *group)
{
    uint8_t key[KEY_BYTES], *start = lap->bytes + lap->size, *to = start + NUMBER_BYTES;
    size_t size = entry_size(group);
    store_le32(start, (uint32_t)size);
    VECTOR_EACH (run, &group->runs) {
        store_le32(to, run->database);
        store_le32(to + NUMBER_BYTES, (uint32_t)run->bytes.size);
        to += 2 * NUMBER_BYTES;
        to += slice_copy_to(to, buffer_slice(&run->bytes)).size;
    }
    store_le64(to, seal_of(entry_key(key, lap, lap->size), slice_of(start, size - SEAL_BYTES)));
    memset(start + size, 0, in_whole_sectors(size) - size);
    return slice_of(start, size);
}

static bool has_entry_at(const struct lap *lap, size_t offset)
{
    uint8_t key[KEY_BYTES];
    struct slice entry = slice_of(lap->bytes + offset, load_le32(lap->bytes + offset));
    return entry.size <= ENTRY_BYTES_MAX && entry.size <= INTAKE_BYTES - offset &&
           seal_open(entry_key(key, lap, offset), &entry);
}

static void admit_entry(struct lap *lap)
{
    size_t size = load_le32(lap->bytes + lap->size);
    struct slice rest = slice_of(lap->bytes + lap->size, size - SEAL_BYTES);
    for (slice_take(&rest, NUMBER_BYTES); rest.size;) {
        uint32_t database = load_le32(slice_take(&rest, NUMBER_BYTES).data);
        struct slice run = slice_take(&rest, load_le32(slice_take(&rest, NUMBER_BYTES).data));
        lap->runs[lap->run_count++] = (struct recent_run){database, run_header(run).last, run};
    }
    lap->size += in_whole_sectors(size);
}

/* ---- Writing */

static void publish(struct intake *intake, struct lap *lap)
{
    pthread_mutex_lock(&intake->sharing);
    intake->durable = (struct recent){lap, lap->run_count};
    pthread_mutex_unlock(&intake->sharing);
}

static bool suits(const struct lap *lap, const struct commit_group *group)
{
    size_t size = entry_size(group);
    return group->runs.count && !group->edits.count && size <= ENTRY_BYTES_MAX &&
           size <= INTAKE_BYTES - lap->size && group->runs.count <= RUNS_MAX - lap->run_count;
}

static int write_at(int file, struct slice bytes, size_t offset)
{
    errno = ENOSPC; /* What a short write means. */
    return pwrite(file, bytes.data, bytes.size, (off_t)offset) == (ssize_t)bytes.size ? 0 : errno;
}

static int append(struct intake *intake, const struct commit_group *group, struct error *outcome)
{
    struct lap *lap = intake->durable.lap;
    int status = write_at(intake->file, compose_entry(lap, group), lap->size);
    if (status) /* The bytes that it lacks might have been there by chance. */
        write_at(intake->file, slice_of((uint8_t[NUMBER_BYTES]){0}, NUMBER_BYTES), lap->size);
    else if (fdatasync(intake->file))
        status = EIO; /* Even for want of room, as the entry may yet be found. */
    if (status)
        return disk_fail(status, "write to", "the data folder", outcome);
    admit_entry(lap);
    publish(intake, lap);
    return 0;
}

static int write_through(struct store *store, const struct commit_group *group,
                         struct error *outcome)
{
    struct recent drained = store->intake->durable;
    if (!drained.count)
        return group_write(store, group, outcome);
    struct writing writing = disk_write(store->journal);
    for (const struct recent_run *run = drained.lap->runs; run < drained.lap->runs + drained.count;
         run++)
        history_put(store, &writing, run->database, run->bytes);
    catalog_set_lap(store, &writing, drained.lap->number + 1);
    group_put(store, &writing, group);
    if (disk_commit(&writing, outcome))
        return (int)outcome->code;
    publish(store->intake, lap_new(drained.lap->number + 1));
    recent_release(&drained);
    return 0;
}

static int write_group(struct store *store, const struct commit_group *group, struct error *outcome)
{
    struct intake *intake = store->intake;
    pthread_mutex_lock(&intake->writing);
    if (intake->breakdown.code)
        *outcome = intake->breakdown;
    else if (suits(intake->durable.lap, group))
        append(intake, group, outcome);
    else
        write_through(store, group, outcome);
    if (outcome->code && outcome->code != ERROR_STORAGE_FULL)
        intake->breakdown = *outcome; /* Which lap the disk is in is now unknown. */
    pthread_mutex_unlock(&intake->writing);
    group_stamp(store, group);
    return (int)outcome->code;
}

int intake_commit(struct store *store, const struct commit_group *group, struct error *outcome)
{
    outcome->code = ERROR_NONE;
    return group->runs.count || group->edits.count ? write_group(store, group, outcome) : 0;
}

int intake_drain(struct store *store, struct error *error)
{
    error->code = ERROR_NONE;
    return write_group(store, &(struct commit_group){0}, error);
}

/* ---- The file */

/* Every block is written, so that no later sync has to record a new size or extent. */
int intake_copy(struct recent recent, int folder)
{
    uint8_t *image = memory_new(INTAKE_BYTES);
    if (recent.count) {
        struct slice last = recent.lap->runs[recent.count - 1].bytes;
        memcpy(image, recent.lap->bytes,
               (size_t)(last.data - recent.lap->bytes) + last.size + SEAL_BYTES);
    }
    int status = folder_write_file(folder, INTAKE_FILE, slice_of(image, INTAKE_BYTES));
    free(image);
    return status;
}

int intake_create(int folder)
{
    return intake_copy((struct recent){0}, folder);
}

/* Only the last write can have been cut short, so an entry after a bad one shows damage. */
static bool admit_entries(struct lap *lap)
{
    while (lap->size < INTAKE_BYTES && has_entry_at(lap, lap->size))
        admit_entry(lap);
    for (size_t offset = lap->size; offset < INTAKE_BYTES; offset += SECTOR_BYTES)
        if (has_entry_at(lap, offset))
            return false;
    return true;
}

static int read_entries(struct intake *intake, const char *path, struct error *error)
{
    struct lap *lap = intake->durable.lap;
    lap->size = lap->run_count = 0;
    ssize_t size = pread(intake->file, lap->bytes, INTAKE_BYTES, 0);
    if (size < 0)
        return disk_fail(errno, "read", path, error);
    if (size != INTAKE_BYTES || !admit_entries(lap))
        return disk_fail(MDB_CORRUPTED, "read", path, error);
    publish(intake, lap);
    return 0;
}

/* After a failed sync the last entry may be in the kernel's memory alone, and pass for clean. So
 * the entries are written again. A full file system that copies on write refuses even that, and
 * then they are read again from the disk itself. */
static int make_entries_durable(struct intake *intake, const char *path, struct error *error)
{
    const struct lap *lap = intake->durable.lap;
    int refusal = write_at(intake->file, slice_of(lap->bytes, lap->size), 0);
    if (refusal && disk_fail(refusal, "write to", path, error) != ERROR_STORAGE_FULL)
        return (int)error->code;
    int status = fdatasync(intake->file) ? errno : 0;
    if (!status && refusal)
        status = posix_fadvise(intake->file, 0, 0, POSIX_FADV_DONTNEED);
    if (status)
        return disk_fail(status, "sync", path, error);
    return refusal ? read_entries(intake, path, error) : 0;
}

static int load(struct intake *intake, const char *path, bool may_write, struct error *error)
{
    intake->file = open(path, (may_write ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    if (intake->file < 0)
        return errno == ENOENT ? FAIL(error, ERROR_CORRUPT, "%.200s is missing", path)
                               : disk_fail(errno, "read", path, error);
    if (read_entries(intake, path, error))
        return (int)error->code;
    return may_write ? make_entries_durable(intake, path, error) : 0;
}

int intake_open(struct store *store, const char *folder, bool may_write, struct error *error)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/" INTAKE_FILE, folder) >= (int)sizeof path)
        return disk_fail(ENAMETOOLONG, "open", folder, error);
    uint64_t number;
    if (!catalog_read_lap(store, &number))
        return FAIL(error, ERROR_CORRUPT,
                    JOURNAL_FILE ": the catalog's records include a damaged one");
    struct intake *intake = store->intake = memory_new(sizeof *intake);
    pthread_mutex_init(&intake->writing, NULL);
    pthread_mutex_init(&intake->sharing, NULL);
    intake->durable.lap = lap_new(number);
    return load(intake, path, may_write, error);
}

void intake_close(struct intake **intake)
{
    struct intake *old = *intake;
    if (!old)
        return;
    if (old->file >= 0)
        close(old->file);
    recent_release(&old->durable);
    pthread_mutex_destroy(&old->writing);
    pthread_mutex_destroy(&old->sharing);
    free(old);
    *intake = NULL;
}
