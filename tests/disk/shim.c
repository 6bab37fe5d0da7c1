#include "tests/disk/shim.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

_Atomic unsigned sync_count;
static struct sockaddr_un address = {.sun_family = AF_UNIX};

__attribute__((constructor)) static void find_socket(void)
{
    const char *path = getenv(SYNC_SOCKET);
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s", path ? path : "");
}

static int ask(int file, size_t offset, size_t size)
{
    struct stat about;
    sync_count++;
    if (!*address.sun_path)
        return 0;
    int link = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), answer = 0;
    if (fstat(file, &about) || connect(link, (struct sockaddr *)&address, sizeof address) ||
        send(link, &(struct sync){about.st_ino, offset, size}, sizeof(struct sync), 0) < 0 ||
        recv(link, &answer, sizeof answer, 0) != sizeof answer)
        abort();
    close(link);
    errno = answer;
    return answer ? -1 : 0;
}

EXPORTED int fsync(int fd)
{
    return ask(fd, 0, 0);
}

EXPORTED int fdatasync(int fildes)
{
    return ask(fildes, 0, 0);
}

EXPORTED ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    ssize_t written = syscall(SYS_pwrite64, fd, buf, n, offset);
    bool is_synced = written > 0 && (fcntl(fd, F_GETFL) & O_DSYNC);
    return is_synced && ask(fd, (size_t)offset, (size_t)written) ? -1 : written;
}
