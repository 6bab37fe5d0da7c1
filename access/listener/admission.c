#include "access/listener/admission.h"

#include "access/listener/unauthenticated.h"
#include "base/invariant.h"
#include "base/memory.h"
#include "base/system/clock.h"
#include "proto/limits.h"

enum {
    REVIEW_MS = 20,
    /* Looking at every connection is costly, so it happens only when the heap has grown by this. */
    HEAP_GROWTH_BYTES = 64 << 20,
    HEAP_CHECK_MS = 250,
    UNFINISHED_BYTES_MAX = 2 * CLIENT_FRAME_BYTES_MAX, /* Over: cut. */
};

struct doorman {
    zsock_t *socket;
    zactor_t *actor;
    pthread_mutex_t lock;
    VECTOR(int) vouched; /* Under the lock: descriptors that the actor has yet to take. */

    atomic_bool finished[FINISHED_FLAGS];

    /* The actor's alone. */
    size_t least_heap; /* Since the last review of messages. */
    int64_t heap_check_at;
    zsock_t *arrivals;
    struct strangers strangers;
};

/* An event is its number in 16 bits and the descriptor in 32, then the local endpoint. */
static void take_arrivals(struct doorman *doorman, int64_t now)
{
    void *monitor = zsock_resolve(doorman->arrivals);
    uint8_t event[sizeof(uint16_t) + sizeof(int32_t)];
    for (int left = STRANGERS_MAX; left && zmq_recv(monitor, event, sizeof event, ZMQ_DONTWAIT) > 0;
         left--) {
        int32_t fd;
        memcpy(&fd, event + sizeof(uint16_t), sizeof fd);
        char *endpoint = zstr_recv(monitor);
        const char *colon = endpoint ? strrchr(endpoint, ':') : NULL;
        if (colon)
            strangers_add(&doorman->strangers, fd, (uint16_t)strtol(colon + 1, NULL, 10), now);
        zstr_free(&endpoint);
    }
}

static void take_vouched(struct doorman *doorman)
{
    pthread_mutex_lock(&doorman->lock);
    VECTOR_EACH (fd, &doorman->vouched)
        strangers_vouch(&doorman->strangers, *fd);
    doorman->vouched.count = 0;
    pthread_mutex_unlock(&doorman->lock);
}

static size_t anonymous_bytes(void)
{
    char text[128] = "";
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    char *rest = size > 0 ? strchr(text, ' ') : NULL; /* After the size of the address space. */
    if (!rest)
        return 0;
    size_t resident = strtoull(rest, &rest, 10);
    return (resident - strtoull(rest, NULL, 10)) * (size_t)getpagesize();
}

static void watch_heap(struct doorman *doorman, int64_t now)
{
    if (now < doorman->heap_check_at)
        return;
    doorman->heap_check_at = now + HEAP_CHECK_MS / 2;
    size_t heap = anonymous_bytes();
    bool has_grown = heap > doorman->least_heap + HEAP_GROWTH_BYTES;
    if (has_grown)
        strangers_review_messages(&doorman->strangers, doorman->finished, UNFINISHED_BYTES_MAX);
    if (has_grown || heap < doorman->least_heap)
        doorman->least_heap = heap;
}

/* While any stranger waits it works in rounds, so that an arrival wakes no one. */
static void run(zsock_t *pipe, void *context)
{
    struct doorman *doorman = context;
    zmq_pollitem_t items[] = {{zsock_resolve(pipe), 0, ZMQ_POLLIN, 0},
                              {zsock_resolve(doorman->arrivals), 0, ZMQ_POLLIN, 0}};
    (void)pthread_setname_np(pthread_self(), "doorman");
    zsock_signal(pipe, 0);
    while (!items[0].revents) {
        bool is_idle = !doorman->strangers.waiting.count;
        long idle_ms = doorman->strangers.vouched.count ? HEAP_CHECK_MS : -1;
        zmq_poll(items, is_idle ? 2 : 1, is_idle ? idle_ms : REVIEW_MS);
        int64_t now = clock_steady_ms();
        take_arrivals(doorman, now);
        take_vouched(doorman);
        strangers_review(&doorman->strangers, now);
        watch_heap(doorman, now);
    }
}

struct doorman *doorman_start(zsock_t *socket)
{
    struct doorman *doorman = memory_new(sizeof *doorman);
    char address[64];
    (void)snprintf(address, sizeof address, "inproc://doorman-%p", (void *)doorman);
    doorman->socket = socket;
    strangers_init(&doorman->strangers);
    pthread_mutex_init(&doorman->lock, NULL);
    doorman->arrivals = zsock_new(ZMQ_PAIR);
    INVARIANT(doorman->arrivals);
    zsock_set_rcvhwm(doorman->arrivals, 0); /* A full monitor would block ZeroMQ's thread. */
    INVARIANT(zmq_socket_monitor(zsock_resolve(socket), address, ZMQ_EVENT_ACCEPTED) == 0);
    INVARIANT(zmq_connect(zsock_resolve(doorman->arrivals), address) == 0);
    doorman->actor = zactor_new(run, doorman);
    INVARIANT(doorman->actor);
    return doorman;
}

void doorman_vouch(struct doorman *doorman, const zmq_msg_t *message)
{
    int fd = zmq_msg_get(message, ZMQ_SRCFD);
    pthread_mutex_lock(&doorman->lock);
    VECTOR_PUSH(&doorman->vouched, fd);
    pthread_mutex_unlock(&doorman->lock);
}

void doorman_note_finished(struct doorman *doorman, const zmq_msg_t *message)
{
    unsigned fd = (unsigned)zmq_msg_get(message, ZMQ_SRCFD);
    atomic_store_explicit(&doorman->finished[fd % FINISHED_FLAGS], true, memory_order_relaxed);
}

void doorman_stop(struct doorman **owned)
{
    struct doorman *doorman = *owned;
    if (!doorman)
        return;
    zmq_socket_monitor(zsock_resolve(doorman->socket), NULL, 0);
    zactor_destroy(&doorman->actor);
    zsock_destroy(&doorman->arrivals);
    strangers_free(&doorman->strangers);
    VECTOR_FREE(&doorman->vouched);
    pthread_mutex_destroy(&doorman->lock);
    free(doorman);
    *owned = NULL;
}
