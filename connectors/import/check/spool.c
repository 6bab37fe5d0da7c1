#include "connectors/import/check/spool.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/bytes.h"

/* The file is a run of blocks, | size | records |, and a record is | line u64 | size u32 | bytes |.
 */
enum { BLOCK_BYTES = 64 << 10, RECORD_SIZE_AT = 8, RECORD_BYTES_AT = 12 };

static const char *folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/tmp";
}

static int fail_on_file(struct error *error)
{
    return FAIL(error, ERROR_STORAGE_FULL,
                "cannot keep the checked rows in %.200s: %m; set TMPDIR to a folder with room",
                folder());
}

static FILE *open_nameless_file(void)
{
    struct buffer path = {0};
    buffer_printf(&path, "%s/freshet-import-XXXXXX", folder());
    buffer_put_byte(&path, 0);
    int fd = mkstemp((char *)path.data);
    if (fd >= 0)
        unlink((char *)path.data);
    buffer_free(&path);
    return fd < 0 ? NULL : fdopen(fd, "w+");
}

static int write_block(struct spool *spool, struct error *error)
{
    if (!spool->file)
        spool->file = open_nameless_file();
    /* Flushing now finds a full disk during the check, before anything is committed. */
    if (!spool->file || !fwrite(&spool->tail.size, sizeof spool->tail.size, 1, spool->file) ||
        !fwrite(spool->tail.data, spool->tail.size, 1, spool->file) || fflush(spool->file))
        return fail_on_file(error);
    spool->blocks++;
    buffer_clear(&spool->tail);
    return 0;
}

int spool_put(struct spool *spool, uint64_t line, struct slice bytes, struct error *error)
{
    uint8_t *head = buffer_extend(&spool->tail, RECORD_BYTES_AT);
    store_le64(head, line);
    store_le32(head + RECORD_SIZE_AT, (uint32_t)bytes.size);
    buffer_put(&spool->tail, bytes);
    return spool->tail.size < BLOCK_BYTES ? 0 : write_block(spool, error);
}

static int read_block(struct spool *spool, struct error *error)
{
    size_t index = spool->blocks_read++;
    if (index >= spool->blocks) {
        spool->unread = slice_of(spool->tail.data, index == spool->blocks ? spool->tail.size : 0);
        return 0;
    }
    size_t size;
    buffer_clear(&spool->block);
    if ((!index && fseek(spool->file, 0, SEEK_SET)) || !fread(&size, sizeof size, 1, spool->file) ||
        !fread(buffer_extend(&spool->block, size), size, 1, spool->file))
        return fail_on_file(error);
    spool->unread = buffer_slice(&spool->block);
    return 0;
}

void spool_rewind(struct spool *spool)
{
    spool->blocks_read = spool->unread.size = 0;
}

int spool_take(struct spool *spool, uint64_t *line, struct slice *bytes, struct error *error)
{
    *line = 0;
    *bytes = (struct slice){0};
    if (!spool->unread.size && read_block(spool, error))
        return (int)error->code;
    if (spool->unread.size) {
        const uint8_t *head = slice_take(&spool->unread, RECORD_BYTES_AT).data;
        *line = load_le64(head);
        *bytes = slice_take(&spool->unread, load_le32(head + RECORD_SIZE_AT));
    }
    return 0;
}

void spool_free(struct spool *spool)
{
    if (spool->file)
        (void)fclose(spool->file);
    buffer_free(&spool->tail);
    buffer_free(&spool->block);
    *spool = (struct spool){0};
}
