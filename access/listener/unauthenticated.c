#include "access/listener/unauthenticated.h"

#include <fcntl.h>
#include <linux/tcp.h> /* libc's lacks the count of bytes, and czmq.h includes libc's. */
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/invariant.h"
#include "base/system/port.h"

void strangers_init(struct strangers *strangers)
{
    *strangers =
        (struct strangers){.blank = eventfd(0, EFD_CLOEXEC), .spare = eventfd(0, EFD_CLOEXEC)};
    INVARIANT(strangers->blank >= 0 && strangers->spare >= 0);
}

/* Tells a socket from the next to have its descriptor; 0 if there is none. */
static ino_t socket_at(int fd)
{
    struct stat about;
    return fstat(fd, &about) == 0 && S_ISSOCK(about.st_mode) ? about.st_ino : 0;
}

/* A descriptor of our own cannot turn into another socket between the check and the cut. */
static void cut(const struct strangers *strangers, const struct stranger *stranger)
{
    if (socket_at(dup3(stranger->fd, strangers->spare, O_CLOEXEC)) == stranger->socket)
        shutdown(strangers->spare, SHUT_RDWR);
    dup3(strangers->blank, strangers->spare, O_CLOEXEC);
}

/* With none left, ZeroMQ would try to accept for ever, and the server could open no file.
 * Descriptors are given lowest first, so a number tells how many are in use. */
static bool is_reserved(int fd)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 &&
           (rlim_t)fd + RESERVED_DESCRIPTORS >= files.rlim_cur;
}

void strangers_add(struct strangers *strangers, int fd, uint16_t port, int64_t now_ms)
{
    ino_t socket = socket_at(fd);
    union address local = {0};
    socklen_t size = sizeof local;
    if (!socket || getsockname(fd, &local.any, &size) != 0 || address_port(&local) != port)
        return;
    struct stranger stranger = {fd, socket, now_ms};
    VECTOR_PUSH(&strangers->waiting, stranger);
    if (is_reserved(fd))
        cut(strangers, &stranger);
}

void strangers_vouch(struct strangers *strangers, int fd)
{
    ino_t socket = socket_at(fd);
    if (!socket)
        return;
    while (strangers->vouched.count <= (size_t)fd)
        VECTOR_PUSH(&strangers->vouched, (struct vouched){0});
    strangers->vouched.items[fd] = (struct vouched){socket, 0};
}

static bool is_waiting(const struct strangers *strangers, const struct stranger *stranger)
{
    size_t fd = (size_t)stranger->fd;
    return !(fd < strangers->vouched.count &&
             strangers->vouched.items[fd].socket == stranger->socket) &&
           socket_at(stranger->fd) == stranger->socket;
}

static uint64_t bytes_received(int fd)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 ? info.tcpi_bytes_received : 0;
}

/* One that is cut stays listed until ZeroMQ has closed it, in case the cut has failed. */
void strangers_review(struct strangers *strangers, int64_t now_ms)
{
    size_t kept = 0;
    VECTOR_EACH (stranger, &strangers->waiting)
        if (is_waiting(strangers, stranger))
            strangers->waiting.items[kept++] = *stranger;
    strangers->waiting.count = kept;
    VECTOR_EACH (stranger, &strangers->waiting)
        if (kept-- > STRANGERS_MAX || now_ms - stranger->since > STRANGER_MS_MAX ||
            bytes_received(stranger->fd) > STRANGER_BYTES_MAX)
            cut(strangers, stranger);
}

void strangers_review_messages(struct strangers *strangers, atomic_bool *finished,
                               uint64_t bytes_max)
{
    for (int fd = 0; (size_t)fd < strangers->vouched.count; fd++) {
        struct vouched *vouched = &strangers->vouched.items[fd];
        uint64_t bytes = vouched->socket ? bytes_received(fd) : 0;
        if (atomic_exchange(&finished[fd % FINISHED_FLAGS], false))
            vouched->settled_bytes = bytes;
        else if (bytes > vouched->settled_bytes + bytes_max)
            cut(strangers, &(struct stranger){.fd = fd, .socket = vouched->socket});
    }
}

void strangers_free(struct strangers *strangers)
{
    close(strangers->blank);
    close(strangers->spare);
    VECTOR_FREE(&strangers->waiting);
    VECTOR_FREE(&strangers->vouched);
}
