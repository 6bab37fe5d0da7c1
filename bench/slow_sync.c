/* Makes a fast disk look like a slow one: each sync takes SLOW_SYNC_US microseconds longer while
 * that variable is set. Servers preload this; the benchmark contains it, for SQLite. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INTERPOSED __attribute__((visibility("default")))

static void delay(void)
{
    const char *microseconds = getenv("SLOW_SYNC_US");
    if (microseconds)
        usleep((useconds_t)strtoul(microseconds, NULL, 10));
}

INTERPOSED int fsync(int fd)
{
    delay();
    return (int)syscall(SYS_fsync, fd);
}

INTERPOSED int fdatasync(int fildes)
{
    delay();
    return (int)syscall(SYS_fdatasync, fildes);
}

/* The second sync of an LMDB commit is a write to a file opened with O_DSYNC. */
INTERPOSED ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    if (getenv("SLOW_SYNC_US") && (fcntl(fd, F_GETFL) & O_DSYNC))
        delay();
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}
