#include "access/listener/tcp_peers.h"

#include <fcntl.h>
#include <linux/tcp.h> /* libc's lacks the count of bytes, and czmq.h includes libc's. */
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/invariant.h"
#include "base/system/port.h"

void tcp_peers_init(struct tcp_peers *peers)
{
    *peers = (struct tcp_peers){.blank = eventfd(0, EFD_CLOEXEC), .spare = eventfd(0, EFD_CLOEXEC)};
    INVARIANT(peers->blank >= 0 && peers->spare >= 0);
}

/* Tells a socket from the next to have its descriptor; 0 if there is none. */
static ino_t socket_at(int fd)
{
    struct stat about;
    return fstat(fd, &about) == 0 && S_ISSOCK(about.st_mode) ? about.st_ino : 0;
}

/* A descriptor of our own cannot turn into another socket between the check and the cut. */
static void cut(const struct tcp_peers *peers, const struct tcp_peer *peer)
{
    if (socket_at(dup3(peer->fd, peers->spare, O_CLOEXEC)) == peer->socket)
        shutdown(peers->spare, SHUT_RDWR);
    dup3(peers->blank, peers->spare, O_CLOEXEC);
}

/* With none left, ZeroMQ would try to accept for ever, and the server could open no file.
 * Descriptors are given lowest first, so a number tells how many are in use. */
static bool is_reserved(int fd)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 &&
           (rlim_t)fd + RESERVED_DESCRIPTORS >= files.rlim_cur;
}

void tcp_peers_add(struct tcp_peers *peers, int fd, uint16_t port, int64_t now_ms)
{
    ino_t socket = socket_at(fd);
    union address local = {0};
    socklen_t size = sizeof local;
    if (!socket || getsockname(fd, &local.any, &size) != 0 || address_port(&local) != port)
        return;
    struct tcp_peer peer = {fd, socket, now_ms};
    VECTOR_PUSH(&peers->waiting, peer);
    if (is_reserved(fd))
        cut(peers, &peer);
}

void tcp_peers_authenticate(struct tcp_peers *peers, int fd)
{
    ino_t socket = socket_at(fd);
    if (!socket)
        return;
    while (peers->authenticated.count <= (size_t)fd)
        VECTOR_PUSH(&peers->authenticated, (struct authenticated_peer){0});
    peers->authenticated.items[fd] = (struct authenticated_peer){socket, 0};
}

static bool is_waiting(const struct tcp_peers *peers, const struct tcp_peer *peer)
{
    size_t fd = (size_t)peer->fd;
    return !(fd < peers->authenticated.count &&
             peers->authenticated.items[fd].socket == peer->socket) &&
           socket_at(peer->fd) == peer->socket;
}

static uint64_t bytes_received(int fd)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 ? info.tcpi_bytes_received : 0;
}

/* One that is cut stays listed until ZeroMQ has closed it, in case the cut has failed. */
void tcp_peers_review(struct tcp_peers *peers, int64_t now_ms)
{
    size_t kept = 0;
    VECTOR_EACH (peer, &peers->waiting)
        if (is_waiting(peers, peer))
            peers->waiting.items[kept++] = *peer;
    peers->waiting.count = kept;
    VECTOR_EACH (peer, &peers->waiting)
        if (kept-- > UNAUTHENTICATED_MAX || now_ms - peer->since > UNAUTHENTICATED_MS_MAX ||
            bytes_received(peer->fd) > UNAUTHENTICATED_BYTES_MAX)
            cut(peers, peer);
}

void tcp_peers_review_messages(struct tcp_peers *peers, atomic_bool *finished, uint64_t bytes_max)
{
    for (int fd = 0; (size_t)fd < peers->authenticated.count; fd++) {
        struct authenticated_peer *authenticated = &peers->authenticated.items[fd];
        uint64_t bytes = authenticated->socket ? bytes_received(fd) : 0;
        if (atomic_exchange(&finished[fd % FINISHED_FLAGS], false))
            authenticated->settled_bytes = bytes;
        else if (bytes > authenticated->settled_bytes + bytes_max)
            cut(peers, &(struct tcp_peer){.fd = fd, .socket = authenticated->socket});
    }
}

void tcp_peers_free(struct tcp_peers *peers)
{
    close(peers->blank);
    close(peers->spare);
    VECTOR_FREE(&peers->waiting);
    VECTOR_FREE(&peers->authenticated);
}
