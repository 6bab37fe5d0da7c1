#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "store/check.h"
#include "store/disk.h"
#include "store/intake.h"

#define SECRET_FILE "secret"
#define MAKING_FILE                                                              \
    "making" /* While it is there and `format` is not, nothing is worth keeping. \
              */
#define FORMAT "freshet 4\n"
#define MAP_BYTES_MAX ((size_t)1 << 40) /* Address space only. Past the map: storage_full. */

enum { MAP_BYTES_MIN = 16 << 20, READERS_MAX = 1024, MAPS_IN_ADDRESS_LIMIT = 8 };

int folder_read_file(int folder, const char *name, void *to, size_t capacity, size_t *size)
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

int folder_write_file(int folder, const char *name, struct slice bytes)
{
    int file = openat(folder, "unfinished", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return errno;
    errno = ENOSPC; /* What a short write means. */
    bool written = write(file, bytes.data, bytes.size) == (ssize_t)bytes.size && !fsync(file) &&
                   !renameat(folder, "unfinished", folder, name) && !fsync(folder);
    int status = written ? 0 : errno;
    close(file);
    return status;
}

static int make_parents(const char *path)
{
    char *copy = memory_copy(path, strlen(path));
    int status = 0;
    for (char *slash = copy; !status && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (slash[1] && mkdir(copy, 0777) && errno != EEXIST)
            status = errno;
        *slash = '/';
    }
    free(copy);
    return status;
}

int folder_claim(const char *path, int *folder, struct error *error)
{
    *folder = -1;
    int status = make_parents(path);
    if (status || (mkdir(path, 0700) && errno != EEXIST))
        return disk_fail(status ? status : errno, "make the folder", path, error);
    *folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*folder < 0)
        return disk_fail(errno, "open the folder", path, error);
    if (!flock(*folder, LOCK_EX | LOCK_NB))
        return 0;
    if (errno == EWOULDBLOCK)
        return FAIL(error, ERROR_USAGE, "another server is already using the folder %.200s", path);
    return disk_fail(errno, "lock the folder", path, error);
}

int folder_share(const char *path, int *folder, struct error *error)
{
    *folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*folder < 0)
        return disk_fail(errno, "open the folder", path, error);
    if (flock(*folder, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK)
        return FAIL(error, ERROR_USAGE, "a server is still writing to %.200s", path);
    return folder_check_format(*folder, path, error);
}

int folder_check_format(int folder, const char *path, struct error *error)
{
    char text[sizeof FORMAT];
    size_t size = 0;
    int status = folder_read_file(folder, FORMAT_FILE, text, sizeof text, &size);
    if (status == ENOENT)
        return FAIL(error, ERROR_USAGE, "%.200s is not a complete data folder or backup", path);
    if (status)
        return disk_fail(status, "read the format of", path, error);
    if (!slice_equal(slice_of(text, size), slice_of_text(FORMAT)))
        return FAIL(error, ERROR_USAGE, "%.200s has a format that this version cannot read", path);
    return 0;
}

/* The folder's name must survive too, and those of the folders above it, which may be as new. This
 * goes up as far as the file system does, and as we are allowed. Returns an errno. */
static int sync_ancestors(int folder)
{
    struct stat below, above;
    int status = fstat(folder, &below) ? errno : 0;
    int parent = openat(folder, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (!status && parent >= 0 && !fstat(parent, &above) && above.st_dev == below.st_dev &&
           above.st_ino != below.st_ino) {
        status = fsync(parent) ? errno : 0;
        int next = openat(parent, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        close(parent);
        parent = next;
        below = above;
    }
    if (parent >= 0)
        close(parent);
    return status;
}

int folder_seal(int folder, const char *path, struct slice secret, struct error *error)
{
    int status = sync_ancestors(folder);
    if (!status)
        status = folder_write_file(folder, SECRET_FILE, secret);
    if (!status)
        status = folder_write_file(folder, FORMAT_FILE, slice_of_text(FORMAT));
    return status ? disk_fail(status, "write to", path, error) : 0;
}

int store_read_secret(const char *data, uint8_t secret[STORE_SECRET_BYTES], struct error *error)
{
    int folder = open(data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return disk_fail(errno, "open the folder", data, error);
    size_t size = 0;
    int status = folder_read_file(folder, SECRET_FILE, secret, STORE_SECRET_BYTES, &size);
    close(folder);
    if (status)
        return disk_fail(status, "read the secret in", data, error);
    if (size != STORE_SECRET_BYTES)
        return FAIL(error, ERROR_CORRUPT, "the secret in %.200s is damaged", data);
    return 0;
}

static int open_with_map(const char *path, unsigned flags, size_t map_bytes, MDB_env **env)
{
    int status = mdb_env_create(env);
    if (status)
        return status;
    mdb_env_set_mapsize(*env, map_bytes);
    mdb_env_set_maxreaders(*env, READERS_MAX);
    mdb_env_set_maxdbs(*env, 2);
    /* Whoever only reads has shut out servers, and need not write a lock file into a backup. */
    unsigned mode = flags == MDB_RDONLY ? MDB_RDONLY | MDB_NOLOCK : 0;
    status = mdb_env_open(*env, path, MDB_NOSUBDIR | MDB_NOTLS | mode, 0600);
    if (status) {
        mdb_env_close(*env);
        *env = NULL;
    }
    return status;
}

/* A map cannot grow while any thread reads, so we take at once the largest that we may. */
static int open_environment(const char *path, unsigned flags, MDB_env **env)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    int status = ENOMEM;
    for (size_t bytes = MAP_BYTES_MAX;
         bytes >= MAP_BYTES_MIN && (status == ENOMEM || status == EINVAL); bytes /= 2)
        if (bytes <= limit.rlim_cur / MAPS_IN_ADDRESS_LIMIT)
            status = open_with_map(path, flags, bytes, env);
    return status;
}

struct table_pair {
    const char *names[2];
    MDB_dbi *tables[2];
};

static int open_tables(MDB_env *env, unsigned flags, struct table_pair pair)
{
    MDB_txn *txn;
    int status = mdb_txn_begin(env, NULL, flags & MDB_RDONLY, &txn);
    if (status)
        return status;
    for (size_t i = 0; !status && i < COUNT_OF(pair.names); i++)
        status = mdb_dbi_open(txn, pair.names[i], flags & MDB_CREATE, pair.tables[i]);
    if (!status)
        return mdb_txn_commit(txn);
    mdb_txn_abort(txn);
    return status;
}

static int open_file(const char *folder, const char *name, unsigned flags, MDB_env **env,
                     struct table_pair pair, struct error *error)
{
    char path[PATH_MAX];
    struct stat about;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return disk_fail(ENAMETOOLONG, "open", folder, error);
    /* LMDB would make it anew, and the server would start as if it had never had a commit. */
    if (flags != MDB_CREATE && (stat(path, &about) ? errno == ENOENT : about.st_size == 0))
        return FAIL(error, ERROR_CORRUPT, "%.200s is missing or empty", path);
    int status = open_environment(path, flags, env);
    if (!status)
        status = open_tables(*env, flags, pair);
    /* After a failed sync, or a copy, what we are about to serve may not be on the disk yet. */
    if (!status && flags == 0)
        status = mdb_env_sync(*env, 1);
    return status ? disk_fail(status, "open", path, error) : 0;
}

int store_open_environments(struct store *store, const char *path, unsigned flags,
                            struct error *error)
{
    struct table_pair journal = {{"runs", "catalog"}, {&store->runs, &store->catalog}};
    struct table_pair indexes = {{"blocks", "checkpoints"}, {&store->blocks, &store->checkpoints}};
    if (open_file(path, JOURNAL_FILE, flags, &store->journal, journal, error) ||
        intake_open(store, path, flags != MDB_RDONLY, error))
        return (int)error->code;
    return open_file(path, INDEXES_FILE, flags, &store->indexes, indexes, error);
}

void store_close_environments(struct store *store)
{
    intake_close(&store->intake);
    mdb_env_close(store->journal);
    mdb_env_close(store->indexes);
}

static bool has_file(const struct store *store, const char *name)
{
    return faccessat(store->folder, name, F_OK, 0) == 0;
}

static int remove_file(const struct store *store, const char *name)
{
    return unlinkat(store->folder, name, 0) && errno != ENOENT ? errno : 0;
}

/* LMDB does not sync the first pages of a new file, and refuses one that has lost them. So the
 * files are made before the folder is sealed, and made again if it never was. */
static int make_folder(struct store *store, const char *path, struct error *error)
{
    int status = folder_write_file(store->folder, MAKING_FILE, slice_of_text(""));
    if (!status)
        status = remove_file(store, JOURNAL_FILE);
    if (!status)
        status = remove_file(store, INDEXES_FILE);
    if (!status)
        status = intake_create(store->folder);
    if (status)
        return disk_fail(status, "write to", path, error);
    if (store_open_environments(store, path, MDB_CREATE, error))
        return (int)error->code;
    randombytes_buf(store->secret, sizeof store->secret);
    return folder_seal(store->folder, path, store_secret(store), error);
}

static int reopen_folder(struct store *store, const char *path, struct error *error)
{
    if (folder_check_format(store->folder, path, error) ||
        store_read_secret(path, store->secret, error) ||
        store_open_environments(store, path, 0, error))
        return (int)error->code;
    return check_outline(store, error);
}

static int open_folder(struct store *store, const char *path, struct error *error)
{
    if (folder_claim(path, &store->folder, error))
        return (int)error->code;
    /* Any other journal with no format is a backup or a restore that never finished. */
    bool is_new = !has_file(store, FORMAT_FILE) &&
                  (has_file(store, MAKING_FILE) ||
                   (!has_file(store, JOURNAL_FILE) && !has_file(store, INDEXES_FILE)));
    if (is_new ? make_folder(store, path, error) : reopen_folder(store, path, error))
        return (int)error->code;
    int status = remove_file(store, MAKING_FILE);
    if (!status && fsync(store->folder))
        status = errno;
    return status ? disk_fail(status, "sync", path, error) : 0;
}

int store_open(const struct settings *settings, struct store **store, struct error *error)
{
    *store = memory_new(sizeof **store);
    (*store)->settings = settings;
    pthread_mutex_init(&(*store)->removal, NULL);
    int code = open_folder(*store, settings->data, error);
    if (code)
        store_close(store);
    return code;
}

void store_close(struct store **store)
{
    if (!*store)
        return;
    store_close_environments(*store);
    if ((*store)->folder >= 0) {
        flock((*store)->folder, LOCK_UN); /* Or a child that is being started would keep it. */
        close((*store)->folder);
    }
    pthread_mutex_destroy(&(*store)->removal);
    sodium_memzero((*store)->secret, sizeof(*store)->secret);
    free(*store);
    *store = NULL;
}

struct slice store_secret(const struct store *store)
{
    return slice_of(store->secret, sizeof store->secret);
}

bool store_is_in_use(const char *data)
{
    int folder = open(data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    bool is_in_use = flock(folder, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
    close(folder);
    return is_in_use;
}
