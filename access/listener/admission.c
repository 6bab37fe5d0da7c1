#include "access/listener/admission.h"

#include "access/listener/tcp_peers.h"
#include "base/invariant.h"
#include "base/memory.h"
#include "base/system/clock.h"
#include "base/system/machine.h"
#include "base/system/thread.h"
#include "proto/limits.h"

enum {
    REVIEW_MS = 20,
    /* Looking at every connection is costly, so it happens only when the heap has grown by this. */
    HEAP_GROWTH_BYTES = 64 << 20,
    HEAP_CHECK_MS = 250,
    UNFINISHED_BYTES_MAX = 2 * CLIENT_FRAME_BYTES_MAX, /* Over: cut. */
};

struct admission {
    zsock_t *socket;
    struct thread thread;
    pthread_mutex_t lock;
    VECTOR(int) authenticated; /* Under the lock: descriptors that the thread has yet to take. */

    atomic_bool finished[FINISHED_FLAGS];

    /* The thread's alone. */
    size_t least_heap; /* Since the last review of messages. */
    int64_t heap_check_at;
    zsock_t *arrivals;
    struct tcp_peers peers;
};

/* An event is its number in 16 bits and the descriptor in 32, then the local endpoint. */
static void take_arrivals(struct admission *admission, int64_t now)
{
    void *monitor = zsock_resolve(admission->arrivals);
    uint8_t event[sizeof(uint16_t) + sizeof(int32_t)];
    for (int left = UNAUTHENTICATED_MAX;
         left && zmq_recv(monitor, event, sizeof event, ZMQ_DONTWAIT) > 0; left--) {
        int32_t fd;
        memcpy(&fd, event + sizeof(uint16_t), sizeof fd);
        char *endpoint = zstr_recv(monitor);
        const char *colon = endpoint ? strrchr(endpoint, ':') : NULL;
        if (colon)
            tcp_peers_add(&admission->peers, fd, (uint16_t)strtol(colon + 1, NULL, 10), now);
        zstr_free(&endpoint);
    }
}

static void take_authenticated(struct admission *admission)
{
    pthread_mutex_lock(&admission->lock);
    VECTOR_EACH (fd, &admission->authenticated)
        tcp_peers_authenticate(&admission->peers, *fd);
    admission->authenticated.count = 0;
    pthread_mutex_unlock(&admission->lock);
}

static void watch_heap(struct admission *admission, int64_t now)
{
    if (now < admission->heap_check_at)
        return;
    admission->heap_check_at = now + HEAP_CHECK_MS / 2;
    size_t heap = machine_anonymous_bytes();
    bool has_grown = heap > admission->least_heap + HEAP_GROWTH_BYTES;
    if (has_grown)
        tcp_peers_review_messages(&admission->peers, admission->finished, UNFINISHED_BYTES_MAX);
    if (has_grown || heap < admission->least_heap)
        admission->least_heap = heap;
}

/* While any peer is unauthenticated it works in rounds, so that an arrival wakes no one. */
static void run(void *context)
{
    struct admission *admission = context;
    zmq_pollitem_t items[] = {{NULL, admission->thread.wake, ZMQ_POLLIN, 0},
                              {zsock_resolve(admission->arrivals), 0, ZMQ_POLLIN, 0}};
    while (!admission->thread.is_stopping) {
        bool is_idle = !admission->peers.waiting.count;
        long idle_ms = admission->peers.authenticated.count ? HEAP_CHECK_MS : -1;
        zmq_poll(items, is_idle ? 2 : 1, is_idle ? idle_ms : REVIEW_MS);
        int64_t now = clock_steady_ms();
        take_arrivals(admission, now);
        take_authenticated(admission);
        tcp_peers_review(&admission->peers, now);
        watch_heap(admission, now);
    }
}

struct admission *admission_start(zsock_t *socket)
{
    struct admission *admission = memory_new(sizeof *admission);
    char address[64];
    (void)snprintf(address, sizeof address, "inproc://admission-%p", (void *)admission);
    admission->socket = socket;
    tcp_peers_init(&admission->peers);
    pthread_mutex_init(&admission->lock, NULL);
    admission->arrivals = zsock_new(ZMQ_PAIR);
    INVARIANT(admission->arrivals);
    zsock_set_rcvhwm(admission->arrivals, 0); /* A full monitor would block ZeroMQ's thread. */
    INVARIANT(zmq_socket_monitor(zsock_resolve(socket), address, ZMQ_EVENT_ACCEPTED) == 0);
    INVARIANT(zmq_connect(zsock_resolve(admission->arrivals), address) == 0);
    INVARIANT(thread_init(&admission->thread) &&
              thread_start(&admission->thread, "admission", run, admission));
    return admission;
}

void admission_note_authenticated(struct admission *admission, const zmq_msg_t *message)
{
    int fd = zmq_msg_get(message, ZMQ_SRCFD);
    pthread_mutex_lock(&admission->lock);
    VECTOR_PUSH(&admission->authenticated, fd);
    pthread_mutex_unlock(&admission->lock);
}

void admission_note_finished(struct admission *admission, const zmq_msg_t *message)
{
    unsigned fd = (unsigned)zmq_msg_get(message, ZMQ_SRCFD);
    atomic_store_explicit(&admission->finished[fd % FINISHED_FLAGS], true, memory_order_relaxed);
}

void admission_stop(struct admission **owned)
{
    struct admission *admission = *owned;
    if (!admission)
        return;
    zmq_socket_monitor(zsock_resolve(admission->socket), NULL, 0);
    thread_close(&admission->thread);
    zsock_destroy(&admission->arrivals);
    tcp_peers_free(&admission->peers);
    VECTOR_FREE(&admission->authenticated);
    pthread_mutex_destroy(&admission->lock);
    free(admission);
    *owned = NULL;
}
