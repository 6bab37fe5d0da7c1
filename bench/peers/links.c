#include "bench/peers/links.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/hash.h"
#include "base/memory.h"

enum { READ_BYTES = 256 << 10, EVENTS = 256 };

static void link_open(struct link *link, struct links *links)
{
    link->links = links;
    link->fd = port_connect(links->port);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = link};
    REQUIRE(epoll_ctl(links->epoll, EPOLL_CTL_ADD, link->fd, &event) == 0);
}

struct links *links_new(const struct protocol *protocol, int port, const char *const *arguments)
{
    struct links *links = memory_new(sizeof *links);
    links->protocol = protocol;
    links->port = port;
    links->server = process_start((struct command){.arguments = arguments, .noisy = true});
    links->epoll = epoll_create1(EPOLL_CLOEXEC);
    links->publisher = memory_new(sizeof *links->publisher);
    link_open(links->publisher, links);
    return links;
}

void links_subscribe(struct links *links, int count, int subscribers)
{
    struct link *all = memory_new((size_t)count * sizeof *all);
    links->readers = memory_new((size_t)subscribers * sizeof *links->readers);
    links->reader_count = subscribers;
    for (int i = 0; i < count; i++) {
        struct link *link = &all[i];
        link_open(link, links);
        link->count = subscribers / count;
        link->first = i * link->count;
        for (int j = 0; j < link->count; j++)
            links->protocol->subscribe(link, link->first + j);
        link_flush(link);
    }
}

void link_flush(struct link *link)
{
    if (link->out.size)
        REQUIRE(write(link->fd, link->out.data, link->out.size) == (ssize_t)link->out.size);
    buffer_clear(&link->out);
}

static void link_read(struct link *link)
{
    size_t kept = link->in.size;
    uint8_t *room = buffer_extend(&link->in, READ_BYTES);
    ssize_t size = read(link->fd, room, READ_BYTES);
    REQUIRE(size > 0);
    link->in.size = kept + (size_t)size;
    struct slice rest = buffer_slice(&link->in);
    for (const uint8_t *end; (end = memchr(rest.data, '\n', rest.size));) {
        struct slice after = rest;
        struct slice line = slice_take(&after, (size_t)(end + 1 - rest.data));
        if (line.data[0] == '-')
            die("a peer says: %.*s", (int)line.size, line.data);
        size_t taken = link->links->protocol->take(link, line, after);
        if (taken > after.size)
            break;
        slice_take(&rest, line.size + taken);
    }
    buffer_drop_first(&link->in, link->in.size - rest.size);
    link_flush(link);
}

void links_pump(struct links *links)
{
    struct epoll_event events[EVENTS];
    int count = epoll_wait(links->epoll, events, EVENTS, -1);
    for (int i = 0; i < count; i++)
        link_read(events[i].data.ptr);
}

void links_publish(struct links *links, int count)
{
    struct buffer *out = &links->publisher->out;
    for (int i = 0; i < count; i++) {
        uint64_t sequence = (uint64_t)links->published.rows;
        links->protocol->put_publish_heading(out);
        uint8_t *message = memset(buffer_extend(out, UPDATE_BYTES), 'x', UPDATE_BYTES);
        store_le64(message, sequence);
        fold_row(&links->published, hash_checksum(slice_of(message, UPDATE_BYTES)), 1);
        buffer_put_text(out, "\r\n");
    }
    link_flush(links->publisher);
}

void links_deliver(struct links *links, int subscriber, struct slice message)
{
    struct fold *reader = &links->readers[subscriber];
    REQUIRE(load_le64(message.data) == (uint64_t)reader->rows);
    fold_row(reader, hash_checksum(message), 1);
    links->deliveries++;
}

void links_await_deliveries(struct links *links)
{
    while (links->deliveries < links->published.rows * links->reader_count)
        links_pump(links);
}

void links_end(struct links *links)
{
    for (int i = 0; i < links->reader_count; i++)
        REQUIRE(fold_equal(links->readers[i], links->published));
    process_stop(links->server);
}

double links_fanout(struct links *links, int ahead)
{
    int step = ahead / 4;
    double start = now();
    while (now() - start < options.seconds) {
        while (links->published.rows + step - ahead <= links->deliveries / links->reader_count)
            links_publish(links, step);
        links_pump(links);
    }
    links_await_deliveries(links);
    double rate = (double)links->deliveries / (now() - start);
    links_end(links);
    return rate;
}
