#include "base/system/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { READ_BYTES = 64 << 10 };

bool file_read(const char *path, struct buffer *contents)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    size_t got = READ_BYTES;
    for (uint8_t *room; got == READ_BYTES && (room = buffer_extend(contents, READ_BYTES));) {
        got = fread(room, 1, READ_BYTES, file);
        contents->size -= READ_BYTES - got;
    }
    int cause = contents->failed ? ENOMEM : ferror(file) ? errno : 0;
    (void)fclose(file);
    errno = cause;
    return !cause;
}

static bool write_all(int file, struct slice rest)
{
    while (rest.size) {
        ssize_t written = TEMP_FAILURE_RETRY(write(file, rest.data, rest.size));
        if (written < 0)
            return false;
        slice_take(&rest, (size_t)written);
    }
    return true;
}

int file_replace(const char *path, struct slice contents, struct error *error)
{
    char draft[PATH_MAX + sizeof ".XXXXXX"];
    (void)snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return FAIL(error, ERROR_USAGE, "cannot write %.200s: %m", path);
    int code = 0;
    if (!write_all(file, contents) || fdatasync(file) != 0 || rename(draft, path) != 0) {
        code = FAIL(error, ERROR_USAGE, "cannot write %.200s: %m", path);
        (void)unlink(draft);
    }
    (void)close(file);
    return code;
}

int file_overwrite(const char *path, struct slice contents, struct error *error)
{
    int file = open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    bool is_written = file >= 0 && write_all(file, contents) &&
                      ftruncate(file, (off_t)contents.size) == 0 && fdatasync(file) == 0;
    int code = is_written ? 0 : FAIL(error, ERROR_USAGE, "cannot write %.200s: %m", path);
    if (file >= 0)
        (void)close(file);
    return code;
}
