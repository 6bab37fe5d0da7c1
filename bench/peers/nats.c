/* Messages are published on subject s. A subscriber's id is its number. */
#include "bench/peers/links.h"

#define CONNECT "CONNECT {\"verbose\": false}\r\n"

/* Fewer than Freshet is given, which favours JetStream: each takes it about 35 KiB. */
enum { CONSUMERS = 5000, CONSUMER_CONNECTIONS = 10, REQUESTS_IN_FLIGHT = 100 };

/* MSG subject id [reply-subject] size */
static size_t take_message(struct link *link, struct slice line, struct slice rest)
{
    const uint8_t *id = (const uint8_t *)rawmemchr(line.data + strlen("MSG "), ' ') + 1;
    size_t size = digits_at((const uint8_t *)memrchr(line.data, ' ', line.size) + 1);
    if (size + 2 > rest.size)
        return size + 2;
    if (link != link->links->publisher)
        links_deliver(link->links, (int)digits_at(id), slice_of(rest.data, size));
    else if (memmem(rest.data, size, "\"error\"", strlen("\"error\"")))
        die("JetStream says: %.*s", (int)size, rest.data);
    else
        link->links->replies++;
    return size + 2;
}

static size_t take(struct link *link, struct slice line, struct slice rest)
{
    if (line.data[0] == 'M')
        return take_message(link, line, rest);
    if (slice_equal(line, slice_of_text("PING\r\n")))
        buffer_put_text(&link->out, "PONG\r\n");
    link->links->replies += slice_equal(line, slice_of_text("PONG\r\n"));
    return 0;
}

static void subscribe(struct link *link, int subscriber, const char *subject)
{
    if (subscriber == link->first)
        buffer_put_text(&link->out, CONNECT);
    buffer_printf(&link->out, "SUB %s %d\r\n", subject, subscriber);
    if (subscriber == link->first + link->count - 1)
        buffer_put_text(&link->out, "PING\r\n");
}

static void subscribe_to_shared(struct link *link, int subscriber)
{
    subscribe(link, subscriber, "s");
}

static void subscribe_to_own(struct link *link, int subscriber)
{
    subscribe(link, subscriber, text("d.%d", subscriber));
}

static void put_publish_heading(struct buffer *out)
{
    buffer_printf(out, "PUB s %d\r\n", UPDATE_BYTES);
}

static const struct protocol shared_subject = {take, subscribe_to_shared, put_publish_heading};
static const struct protocol own_subjects = {take, subscribe_to_own, put_publish_heading};

static void await_replies(struct links *links, int count)
{
    link_flush(links->publisher);
    for (links->replies = 0; links->replies < count;)
        links_pump(links);
}

static struct links *nats_new(const struct protocol *protocol, bool jetstream)
{
    int port = port_free();
    struct links *links =
        links_new(protocol, port,
                  ARGUMENTS("nats-server", "-a", "127.0.0.1", "-p", text("%d", port), "-sd",
                            folder_new(), jetstream ? "-js" : NULL));
    buffer_put_text(&links->publisher->out, CONNECT "SUB reply 1\r\nPING\r\n");
    await_replies(links, 1);
    return links;
}

static void subscribe_all(struct links *links, int connections, int subscribers)
{
    links_subscribe(links, connections, subscribers);
    await_replies(links, connections);
}

double nats_fanout(int connections)
{
    if (!options.peers)
        return 0;
    struct links *links = nats_new(&shared_subject, false);
    subscribe_all(links, connections, FANOUT_SUBSCRIBERS);
    return links_fanout(links, FANOUT_AHEAD);
}

double nats_bytes_per_subscription(int connections, int subscriptions)
{
    if (!options.peers)
        return 0;
    struct links *links = nats_new(&own_subjects, false);
    double before = process_anonymous_bytes(links->server);
    subscribe_all(links, connections, subscriptions);
    double after = process_anonymous_bytes(links->server);
    links_end(links);
    return (after - before) / subscriptions;
}

static void request(struct links *links, const char *subject, const char *json)
{
    buffer_printf(&links->publisher->out, "PUB $JS.API.%s reply %zu\r\n%s\r\n", subject,
                  strlen(json), json);
}

/* What a client does after a restart: it makes its ordered consumer anew, and is up to date once
 * it has the one message in the stream. */
double jetstream_consumers_per_second(void)
{
    if (!options.peers)
        return 0;
    struct links *links = nats_new(&own_subjects, true);
    request(links, "STREAM.CREATE.S", JSON({"name" : "S", "subjects" : ["s"], "storage" : "file"}));
    await_replies(links, 1);
    links_publish(links, 1);
    double start = now();
    subscribe_all(links, CONSUMER_CONNECTIONS, CONSUMERS);
    for (int i = 0; i < CONSUMERS; i++) {
        request(links, "CONSUMER.CREATE.S",
                text("{\"stream_name\": \"S\", \"config\": {\"deliver_subject\": \"d.%d\", "
                     "\"deliver_policy\": \"all\", \"ack_policy\": \"none\", \"max_deliver\": 1, "
                     "\"mem_storage\": true, \"num_replicas\": 1}}",
                     i));
        if ((i + 1) % REQUESTS_IN_FLIGHT == 0)
            await_replies(links, REQUESTS_IN_FLIGHT);
    }
    links_await_deliveries(links);
    double rate = CONSUMERS / (now() - start);
    links_end(links);
    return rate;
}
