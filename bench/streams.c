#include "bench/streams.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "base/memory.h"

enum { READ_BYTES = 256 << 10, EVENTS = 256, SILENCE_MS_MAX = 60000 };

struct stream {
    int socket;
    uint64_t last_id;
    size_t rest_size; /* Of a line that has not all come. */
    char rest[STREAM_LINE_BYTES];
};

struct streams {
    int epoll;
    uint64_t first_id;
    uint64_t deliveries;
    size_t count;
    struct stream each[STREAMS];
    char sample[STREAM_LINE_BYTES];
    char input[STREAM_LINE_BYTES + READ_BYTES];
};

struct streams *streams_new(uint64_t last_id)
{
    struct streams *streams = memory_new(sizeof *streams);
    streams->epoll = epoll_create1(EPOLL_CLOEXEC);
    streams->first_id = last_id;
    return streams;
}

int streams_ask(int port, const char *request)
{
    int socket = port_connect(port);
    REQUIRE(write(socket, request, strlen(request)) == (ssize_t)strlen(request));
    return socket;
}

const char *streams_answer(int socket)
{
    static char response[4 * STREAM_LINE_BYTES];
    ssize_t size = read(socket, response, sizeof response - 1);
    REQUIRE(size > 0);
    response[size] = '\0';
    if (strncmp(response, "HTTP/1.1 20", strlen("HTTP/1.1 20")) != 0)
        die("an HTTP request was refused: %s", response);
    return response;
}

void streams_add(struct streams *streams, int socket)
{
    struct stream *stream = &streams->each[streams->count++];
    stream->last_id = streams->first_id;
    stream->socket = socket;
    streams_answer(socket);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = stream};
    REQUIRE(epoll_ctl(streams->epoll, EPOLL_CTL_ADD, stream->socket, &event) == 0);
}

/* A chunk holds whole events, so its framing is only more lines. */
static void take_line(struct streams *streams, struct stream *stream, const char *line, size_t size)
{
    if (strncmp(line, "id: ", 4) == 0) {
        REQUIRE(strtoull(line + 4, NULL, 10) == ++stream->last_id);
    } else if (strncmp(line, "event: ", 7) == 0) {
        REQUIRE(strncmp(line + 7, "delta\n", 6) == 0);
    } else if (strncmp(line, "data: ", 6) == 0) {
        REQUIRE(size < sizeof streams->sample);
        if (!streams->deliveries++)
            memcpy(streams->sample, line, size);
    }
}

static void read_stream(struct streams *streams, struct stream *stream)
{
    char *line = memcpy(streams->input, stream->rest, stream->rest_size);
    ssize_t size = read(stream->socket, line + stream->rest_size, READ_BYTES);
    REQUIRE(size > 0);
    const char *end = line + stream->rest_size + size;
    for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1)
        take_line(streams, stream, line, (size_t)(newline - line));
    stream->rest_size = (size_t)(end - line);
    REQUIRE(stream->rest_size <= sizeof stream->rest);
    memcpy(stream->rest, line, stream->rest_size);
}

static void read_until(struct streams *streams, uint64_t updates)
{
    struct epoll_event events[EVENTS];
    while (streams->deliveries < updates * streams->count) {
        int count = epoll_wait(streams->epoll, events, EVENTS, SILENCE_MS_MAX);
        REQUIRE(count > 0);
        for (int i = 0; i < count; i++)
            read_stream(streams, events[i].data.ptr);
    }
}

double streams_flood(struct streams *streams, void (*publish)(void *context), void *context)
{
    uint64_t sent = 0;
    double start = now();
    for (; now() - start < options.seconds; sent += STREAMS_BURST) {
        if (sent + STREAMS_BURST > STREAMS_AHEAD)
            read_until(streams, sent + STREAMS_BURST - STREAMS_AHEAD);
        publish(context);
    }
    read_until(streams, sent);
    double rate = (double)streams->deliveries / (now() - start);
    for (size_t i = 0; i < streams->count; i++) {
        REQUIRE(streams->each[i].last_id == streams->first_id + sent);
        close(streams->each[i].socket);
    }
    return rate;
}

const char *streams_sample(const struct streams *streams)
{
    return streams->sample;
}
