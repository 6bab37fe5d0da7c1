/* One thread's connections to a broker. It speaks the wire protocols itself, so that no client
 * library is what limits a peer. */
#pragma once

#include "bench/harness.h"
#include "bench/peers/brokers.h"

struct link {
    struct links *links;
    int fd;
    struct buffer in;
    struct buffer out;
    int first; /* Its subscribers are first, first + 1, and so on. */
    int count;
    /* For Redis: */
    int turn;        /* Whose reply comes next. */
    long items_left; /* Of that reply. */
};

struct protocol {
    /* Takes one item, whose first line is `line` and whose data, if any, starts `rest`. Gives the
     * bytes of `rest` that it takes, which exceed rest.size if it must wait for more. */
    size_t (*take)(struct link *link, struct slice line, struct slice rest);
    void (*subscribe)(struct link *link, int subscriber);
    void (*put_publish_heading)(struct buffer *out);
};

struct links {
    const struct protocol *protocol;
    pid_t server;
    int port;
    int epoll;
    struct link *publisher;
    struct fold *readers; /* What each subscriber has got. */
    int reader_count;
    struct fold published;
    int64_t deliveries;
    int64_t replies; /* What counts as one is up to the protocol. */
};

/* Starts the server, which must listen on `port`, and connects the publisher. */
struct links *links_new(const struct protocol *protocol, int port, const char *const *arguments);

/* Makes `count` links, and shares the subscribers out among them. Call once. */
void links_subscribe(struct links *links, int count, int subscribers);

void link_flush(struct link *link);
void links_pump(struct links *links); /* Waits for input, and takes it. */
void links_publish(struct links *links, int count);
void links_deliver(struct links *links, int subscriber, struct slice message);
void links_await_deliveries(struct links *links);
void links_end(struct links *links);

/* Publishes for one timed window, ends the server, and gives deliveries a second. */
double links_fanout(struct links *links, int ahead);

/* Faster than strtol, which would show in the peers' figures. */
static inline size_t digits_at(const uint8_t *digit)
{
    size_t number = 0;
    for (; *digit >= '0' && *digit <= '9'; digit++)
        number = number * 10 + (size_t)(*digit - '0');
    return number;
}
