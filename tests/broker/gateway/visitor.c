#include "tests/broker/gateway/visitor.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/broker/gateway/openapi.h"

enum { PATIENCE_SECONDS = 30, READ_BYTES = 16 << 10, WINDOW_BYTES = 32 << 10, FLAGS_MAX = 16 };

struct visitor visitor_admin(const struct server *server)
{
    return (struct visitor){.gateway = server, .token = server->token};
}

struct visitor visitor_named(const struct server *server, const char *sub, const char *const *flags)
{
    const char *words[FLAGS_MAX] = {"token", "--data",   server->data, "--sub",
                                    sub,     "--rights", "named"};
    for (size_t i = 7; flags && *flags; i++)
        words[i] = *flags++;
    struct outcome made = command_run(NULL, NULL, words);
    cr_assert_eq(made.status, 0, "%s", made.err);
    return (struct visitor){.gateway = server, .token = strsep(&made.out, "\n")};
}

void reply_hang_up(struct reply *reply)
{
    if (reply->socket >= 0)
        close(reply->socket);
    reply->socket = -1;
}

static void release_reply(void *thing)
{
    struct reply *reply = thing;
    reply_hang_up(reply);
    buffer_free(&reply->input);
    buffer_free(&reply->events);
    free(reply);
}

struct reply *reply_connect(const struct server *gateway)
{
    struct reply *reply = scratch_keep(memory_new(sizeof *reply), release_reply);
    long port = strtol(strrchr(gateway->http, ':') + 1, NULL, 10);
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    reply->socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(reply->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    /* So that not reading is soon felt. */
    setsockopt(reply->socket, SOL_SOCKET, SO_RCVBUF, &(int){WINDOW_BYTES}, sizeof(int));
    cr_assert_eq(connect(reply->socket, (struct sockaddr *)&address, sizeof address), 0, "%m");
    return reply;
}

void reply_write(const struct reply *reply, const char *bytes)
{
    cr_assert_eq(send(reply->socket, bytes, strlen(bytes), MSG_NOSIGNAL), (ssize_t)strlen(bytes));
}

bool reply_is_cut(const struct reply *reply)
{
    char byte;
    ssize_t got = TEMP_FAILURE_RETRY(recv(reply->socket, &byte, 1, MSG_PEEK));
    return got == 0 || (got < 0 && errno == ECONNRESET);
}

static void read_more(struct reply *reply)
{
    char bytes[READ_BYTES];
    ssize_t got = TEMP_FAILURE_RETRY(recv(reply->socket, bytes, sizeof bytes, 0));
    if (got <= 0)
        cr_assert_fail("%s: the response stopped short: %s", reply->request,
                       got ? strerror(errno) : "cut");
    buffer_put(&reply->input, slice_of(bytes, (size_t)got));
}

static char *cut_off(struct buffer *buffer, size_t size)
{
    char *front = scratch_keep(memory_copy(buffer->data, size), free);
    buffer->size -= size;
    memmove(buffer->data, buffer->data + size, buffer->size);
    return front;
}

/* How many bytes there are through the first `ending`; 0 if there is none. */
static size_t size_through(const struct buffer *buffer, const char *ending)
{
    const uint8_t *end =
        buffer->size ? memmem(buffer->data, buffer->size, ending, strlen(ending)) : NULL;
    return end ? (size_t)(end - buffer->data) + strlen(ending) : 0;
}

static char *read_through(struct reply *reply, const char *ending)
{
    while (!size_through(&reply->input, ending))
        read_more(reply);
    return cut_off(&reply->input, size_through(&reply->input, ending));
}

static char *read_exactly(struct reply *reply, size_t size)
{
    while (reply->input.size < size)
        read_more(reply);
    return cut_off(&reply->input, size);
}

struct reply *visit_send(struct reply *reply, struct visitor visitor, const char *request,
                         const char *body)
{
    body = body ? quoted("%s", body) : "";
    reply->request = request;
    reply_write(reply,
                scratch_printf("%s HTTP/1.1\r\nHost: test\r\n%s%s%s%sContent-Length: "
                               "%zu\r\n\r\n%s",
                               request, visitor.token ? "Authorization: Bearer " : "",
                               visitor.token ? visitor.token : "", visitor.token ? "\r\n" : "",
                               visitor.headers ? visitor.headers : "", strlen(body), body));
    return reply;
}

struct reply *visit_await(struct reply *reply)
{
    static const char length[] = "Content-Length: ";
    reply->head = read_through(reply, "\r\n\r\n");
    reply->status = (int)strtol(reply->head + strlen("HTTP/1.1 "), NULL, 10);
    reply->schema = openapi_schema(reply->request, reply->status);
    if (strncmp(reply->request, "HEAD ", strlen("HEAD ")) == 0)
        return reply;
    const char *size = strstr(reply->head, length);
    reply->body = size ? read_exactly(reply, strtoul(size + strlen(length), NULL, 10)) : "";
    reply->json = strstr(reply->head, "application/json") ? parse(reply->body) : NULL;
    if (reply->json && reply->schema)
        openapi_check(reply->schema, reply->json);
    return reply;
}

struct reply *visit(struct visitor visitor, const char *request, const char *body)
{
    struct reply *reply =
        visit_await(visit_send(reply_connect(visitor.gateway), visitor, request, body));
    if (!strstr(reply->head, "text/event-stream"))
        reply_hang_up(reply);
    return reply;
}

const char *outcome_of(const struct reply *reply)
{
    const char *code = text_at(json_object_get(reply->json, "error"), "code");
    return scratch_printf("%d%s%s", reply->status, *code ? " " : "", code);
}

static char *next_block(struct reply *stream)
{
    while (!size_through(&stream->events, "\n\n")) {
        size_t size = strtoul(read_through(stream, "\r\n"), NULL, 16);
        buffer_put(&stream->events, slice_of(read_exactly(stream, size + 2), size));
        if (!size) {
            cr_assert_eq(stream->events.size, 0, "the stream ends within an event");
            return NULL;
        }
    }
    return cut_off(&stream->events, size_through(&stream->events, "\n\n"));
}

const char *next_data(struct reply *stream)
{
    char *block;
    if (stream->status != 200)
        cr_assert_fail("%s: %s", stream->request, stream->body);
    while ((block = next_block(stream)) && *block == ':')
        stream->comments++;
    if (!block)
        return NULL;
    stream->last_id = strncmp(block, "id: ", 4) ? -1 : strtoll(strsep(&block, "\n") + 4, NULL, 10);
    const char *name = strsep(&block, "\n");
    const char *data = strsep(&block, "\n");
    if (strncmp(name, "event: ", 7) != 0 || strncmp(data, "data: ", 6) != 0 ||
        strcmp(block, "\n") != 0 || !strstr(data, scratch_printf("\"kind\":\"%s\"", name + 7)))
        cr_assert_fail("a malformed event: %s\n%.300s", name, data);
    return data + 6;
}

static void put_rows(struct buffer *out, const json_t *event, const char *key, const char *sign)
{
    size_t index;
    json_t *row;
    json_array_foreach(json_object_get(event, key), index, row)
    {
        const json_t *value = json_object_iter_value(json_object_iter(row));
        buffer_printf(out, " %s%s", sign,
                      json_is_string(value) ? json_string_value(value) : dump(value));
    }
}

const char *told(const json_t *event)
{
    if (!event)
        return "end";
    if (json_object_get(event, "error"))
        return text_at(json_object_get(event, "error"), "code");
    if (strcmp(text_at(event, "kind"), "closed") == 0)
        return scratch_printf("closed:%s", text_at(event, "cause"));
    struct buffer out = {0};
    buffer_printf(&out, "%s@%" PRId64, text_at(event, "kind"), number_at(event, "position"));
    put_rows(&out, event, "rows", "");
    put_rows(&out, event, "adds", "+");
    put_rows(&out, event, "removes", "-");
    return scratch_keep((char *)buffer_text(&out), free);
}

const char *next_told(struct reply *stream)
{
    for (const char *data; (data = next_data(stream));) {
        json_t *event = parse(data);
        openapi_check(stream->schema, event);
        if (strcmp(text_at(event, "kind"), "progress") != 0)
            return told(event);
    }
    return told(NULL);
}

const char *batch_told(const struct reply *batch)
{
    if (batch->status != 200)
        return outcome_of(batch);
    size_t index;
    json_t *event;
    const char *text = "";
    json_array_foreach(json_object_get(batch->json, "updates"), index, event) text =
        scratch_printf("%s%s; ", text, told(event));
    return scratch_printf("%sthrough %" PRId64, text, number_at(batch->json, "position"));
}

struct server *server_with_values(const char *const *flags)
{
    struct server *server = server_start(flags);
    ASSERT_OUTCOME(visit(visitor_admin(server), "PUT /v1/queries/values", "{'query': " VALUES "}"),
                   "200");
    return server;
}

const char *lease_new(struct visitor visitor, const char *name, const char *body)
{
    struct reply *made =
        visit(visitor, scratch_printf("POST /v1/queries/%s/subscriptions", name), body);
    cr_assert_eq(made->status, 201, "%s", made->body);
    return scratch_printf("/v1/queries/subscriptions/%s", text_at(made->json, "subscriptionId"));
}

struct reply *lease_stream(struct visitor visitor, const char *lease, int64_t cursor)
{
    if (cursor >= 0)
        visitor.headers = scratch_printf("Last-Event-ID: %" PRId64 "\r\n", cursor);
    return visit(visitor, scratch_printf("GET %s/stream", lease), NULL);
}

struct reply *lease_batch(struct visitor visitor, const char *lease, int64_t cursor)
{
    return visit(visitor, scratch_printf("GET %s/updates?since_update_id=%" PRId64, lease, cursor),
                 NULL);
}
