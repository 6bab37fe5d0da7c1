#include "tests/support/damage.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/system/file.h"
#include "store/log/disk.h"

void damage_bit(const char *path, size_t offset, unsigned bit)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    uint8_t byte;
    cr_assert_eq(pread(file, &byte, 1, (off_t)offset), 1);
    byte ^= (uint8_t)(1U << bit);
    cr_assert_eq(pwrite(file, &byte, 1, (off_t)offset), 1);
    close(file);
}

void damage_text(const char *path, const char *text)
{
    struct buffer bytes = {0};
    cr_assert(file_read(path, &bytes));
    size_t count = 0;
    for (const uint8_t *at = bytes.data;
         (at = memmem(at, bytes.size - (size_t)(at - bytes.data), text, strlen(text)));
         at++, count++)
        damage_bit(path, (size_t)(at - bytes.data), 0);
    buffer_free(&bytes);
    cr_assert_gt(count, 0, "%s is not in %s", text, path);
}

void damage_blocks(struct store *store, enum order order, struct slice first_part)
{
    struct key start;
    key_begin(&start, order);
    key_add_value(&start, first_part);
    MDB_txn *txn = disk_read(store->indexes);
    MDB_cursor *cursor = disk_cursor(txn, store->blocks);
    struct writing writing = disk_write(store->indexes);
    struct buffer damaged = {0};
    struct slice key = {0}, block;
    for (MDB_cursor_op how = MDB_FIRST; disk_move(cursor, how, &key, &block); how = MDB_NEXT) {
        if (key.size < sizeof(uint32_t) + start.size ||
            memcmp(key.data + sizeof(uint32_t), start.bytes, start.size) != 0)
            continue;
        buffer_clear(&damaged);
        buffer_put(&damaged, block);
        damaged.data[damaged.size / 2] ^= 1;
        disk_put_raw(&writing, store->blocks, key, buffer_slice(&damaged));
    }
    cr_assert_gt(damaged.size, 0, "no block matches");
    buffer_free(&damaged);
    mdb_cursor_close(cursor);
    mdb_txn_abort(txn);
    struct error error;
    cr_assert_eq(disk_commit(&writing, &error), 0);
}

void damage_limit_files(size_t bytes)
{
    struct rlimit limit;
    (void)signal(SIGXFSZ, SIG_IGN);
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = bytes ? bytes : limit.rlim_max;
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
}
