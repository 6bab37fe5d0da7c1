/* One stream, synced before each reply. Message n has the id 0-(n+1), and a subscriber is a
 * blocking XREAD that is asked again after each reply. */
#include <inttypes.h>

#include "bench/peers/links.h"

enum { LOAD_BATCH = 1000, AHEAD_ON_MANY_CONNECTIONS = 100 };

static void ask(struct link *link, int subscriber)
{
    buffer_printf(&link->out, "XREAD COUNT 1000 BLOCK 0 STREAMS s 0-%" PRId64 "\r\n",
                  link->links->readers[subscriber].rows);
}

static size_t take(struct link *link, struct slice line, struct slice rest)
{
    size_t number = digits_at(line.data + 1);
    size_t taken = line.data[0] == '$' ? number + 2 : 0;
    if (taken > rest.size)
        return taken;
    if (link == link->links->publisher) {
        link->links->replies++;
        return taken;
    }
    if (taken == UPDATE_BYTES + 2)
        links_deliver(link->links, link->first + link->turn, slice_of(rest.data, UPDATE_BYTES));
    link->items_left += (line.data[0] == '*' ? (long)number : 0) - (link->items_left > 0);
    if (link->items_left == 0) {
        ask(link, link->first + link->turn);
        link->turn = (link->turn + 1) % link->count;
    }
    return taken;
}

static void put_publish_heading(struct buffer *out)
{
    buffer_printf(out, "*5\r\n$4\r\nXADD\r\n$1\r\ns\r\n$3\r\n0-*\r\n$1\r\nd\r\n$%d\r\n",
                  UPDATE_BYTES);
}

static struct links *redis_new(void)
{
    static const struct protocol protocol = {take, ask, put_publish_heading};
    int port = port_free();
    return links_new(&protocol, port,
                     ARGUMENTS("redis-server", "--bind", "127.0.0.1", "--port", text("%d", port),
                               "--dir", folder_new(), "--save", "", "--appendonly", "yes",
                               "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"));
}

double redis_fanout(int connections)
{
    if (!options.peers)
        return 0;
    struct links *links = redis_new();
    links_subscribe(links, connections, FANOUT_SUBSCRIBERS);
    /* With a connection each, Redis is faster with less in flight. */
    return links_fanout(links, connections == FANOUT_SUBSCRIBERS ? AHEAD_ON_MANY_CONNECTIONS
                                                                 : FANOUT_AHEAD);
}

double redis_replay(int updates)
{
    if (!options.peers)
        return 0;
    struct links *links = redis_new();
    while (links->published.rows < updates) {
        links_publish(links, LOAD_BATCH);
        while (links->replies < links->published.rows)
            links_pump(links);
    }
    double start = now();
    links_subscribe(links, 1, 1);
    links_await_deliveries(links);
    double rate = (double)links->deliveries / (now() - start);
    links_end(links);
    return rate;
}
