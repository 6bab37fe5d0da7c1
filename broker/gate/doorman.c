#include "broker/gate/doorman.h"

#include "base/clock.h"
#include "base/invariant.h"
#include "base/memory.h"
#include "broker/gate/strangers.h"

enum { REVIEW_MS = 20 };

struct doorman {
    zsock_t *socket;
    zactor_t *actor;
    pthread_mutex_t lock;
    VECTOR(int) vouched; /* Under the lock: descriptors that the actor has yet to take. */

    /* The actor's alone. */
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
        zmq_poll(items, is_idle ? 2 : 1, is_idle ? -1 : REVIEW_MS);
        int64_t now = clock_steady_ms();
        take_arrivals(doorman, now);
        take_vouched(doorman);
        strangers_review(&doorman->strangers, now);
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
