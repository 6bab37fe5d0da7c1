/* The least that an SSE server on libevent can do: each byte on a pipe makes it write one burst of
 * ready-made events to every stream, as one chunk. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "bench/peers/brokers.h"
#include "bench/streams.h"

enum { WRITE_BYTES_MAX = 1 << 20 };

struct bare {
    const char *data_line;
    uint64_t last_id;
    size_t count;
    struct evhttp_request *streams[STREAMS];
};

static void hold_stream(struct evhttp_request *request, void *context)
{
    struct bare *bare = context;
    struct bufferevent *socket =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    bufferevent_set_max_single_write(socket, WRITE_BYTES_MAX);
    setsockopt(bufferevent_getfd(socket), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    bare->streams[bare->count++] = request;
    evhttp_send_reply_start(request, HTTP_OK, NULL);
}

static void write_bursts(evutil_socket_t pipe, short what, void *context)
{
    (void)what;
    struct bare *bare = context;
    char bursts[STREAMS_AHEAD];
    struct buffer events = {0};
    for (ssize_t left = read(pipe, bursts, sizeof bursts) * STREAMS_BURST; left > 0; left--)
        buffer_printf(&events, "id: %" PRIu64 "\nevent: delta\n%s\n\n", ++bare->last_id,
                      bare->data_line);
    struct evbuffer *chunk = evbuffer_new();
    for (size_t i = 0; i < bare->count; i++) {
        evbuffer_add(chunk, events.data, events.size);
        evhttp_send_reply_chunk(bare->streams[i], chunk);
    }
    evbuffer_free(chunk);
    buffer_free(&events);
}

_Noreturn static void be_the_server(int port, int pipe, const char *data_line)
{
    static struct bare bare;
    bare.data_line = data_line;
    REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    struct event_base *base = event_base_new();
    struct evhttp *http = evhttp_new(base);
    REQUIRE(evhttp_bind_socket(http, "127.0.0.1", (uint16_t)port) == 0);
    evhttp_set_gencb(http, hold_stream, &bare);
    event_add(event_new(base, pipe, EV_READ | EV_PERSIST, write_bursts, &bare), NULL);
    _exit(event_base_dispatch(base));
}

static void publish(void *pipe)
{
    REQUIRE(write(*(int *)pipe, "", 1) == 1);
}

double libevent_fanout(const char *data_line)
{
    if (!options.peers)
        return 0;
    int port = port_free(), ends[2];
    REQUIRE(pipe(ends) == 0);
    pid_t server = fork();
    REQUIRE(server >= 0);
    if (server == 0)
        be_the_server(port, ends[0], data_line);
    struct streams *streams = streams_new(0);
    for (int i = 0; i < STREAMS; i++)
        streams_add(streams, streams_ask(port, "GET / HTTP/1.1\r\nHost: bench\r\n\r\n"));
    double rate = streams_flood(streams, publish, &ends[1]);
    process_stop(server);
    return rate;
}
