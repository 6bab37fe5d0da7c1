/* The limits of docs/limits.md that no other suite reaches, each against a real server that has a
 * cap on its memory and CPU time. */
#include <arpa/inet.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zmq.h>

#include "base/bytes.h"
#include "client-lib/common/message.h"
#include "proto/limits.h"
#include "tests/support/story.h"

#define VALUES "{'find': ['?v'], 'where': [['e', ':a', '?v']]}"

enum { MIB = 1 << 20, CPU_SECONDS_MAX = 20, PATIENCE_MS = 30000 };

TestSuite(limits, .timeout = 200);

static struct server *server;
static freshet_client *client;

static void cap(int resource, rlim_t most)
{
    cr_assert_eq(prlimit(server->pid, resource, &(struct rlimit){most, most}, NULL), 0);
}

static void start(const char *const *flags)
{
    server = server_start(flags);
    cap(RLIMIT_CPU, CPU_SECONDS_MAX);
#ifndef __SANITIZE_ADDRESS__ /* Its shadow memory would count. */
    cap(RLIMIT_DATA, (rlim_t)1024 * MIB);
#endif
    client = connect_to(server);
}

static long status_mib(const char *label)
{
    const char *status = scratch_read(scratch_printf("/proc/%d/status", server->pid));
    return strtol(strstr(status, label) + strlen(label), NULL, 10) / 1024;
}

/* The format, with each %1$d a number from 0 to count - 1, joined by commas. */
static const char *listed(const char *format, int count)
{
    struct buffer list = {0};
    for (int i = 0; i < count; i++) {
        buffer_put_text(&list, i ? "," : "");
        buffer_printf(&list, format, i);
    }
    return scratch_keep((char *)buffer_text(&list), free);
}

static const char *commit_outcome(const char *json)
{
    freshet_code code = freshet_transact_json(client, json, NULL, NULL);
    return code ? freshet_code_name(code) : "ok";
}

static const char *define(freshet_definition_kind kind, const char *name, const char *json)
{
    freshet_code code = freshet_define(client, kind, name, json, NULL, NULL);
    return code ? freshet_code_name(code) : "ok";
}

Test(limits, names_ids_and_commits)
{
    start(WORDS("--workers", "1"));
    for (size_t over = 0; over <= 1; over++) {
        const char *name = repeated("x", (64 << 10) + over), *outcome = over ? "too_large" : "ok";
        ASSERT_TEXT(commit_outcome(quoted("{'ops': [['set', '%s', ':a', 1]]}", name)), outcome);
        ASSERT_TEXT(commit_outcome(quoted("{'ops': [['set', 'e', '%s', 1]]}", name)), outcome);
        ASSERT_TEXT(commit_outcome(quoted("{'id': '%s', 'ops': [['set', 'e', ':b', 1]]}",
                                          repeated("x", 256 + over))),
                    outcome);
    }
    freshet_commit *large = freshet_commit_new();
    freshet_value text = freshet_text(repeated("x", MIB));
    for (int i = 0; i < 64; i++)
        freshet_assert(large, "e", ":a", text);
    cr_assert_eq(freshet_transact(client, large, NULL, NULL), FRESHET_TOO_LARGE);
    freshet_commit_free(large);
    ASSERT_TEXT(commit_outcome(repeated("[", 100000)), "commit.invalid");
}

Test(limits, requests_commands_and_definitions)
{
    start(WORDS("--workers", "1"));
    const char *text = scratch_printf("'%s'", repeated("x", MIB));
    ASSERT_ROWS(ask(client, "{'find': ['?v'], 'where': [['in', '?v', [%s]]]}", listed(text, 4)),
                "too_large");
    ASSERT_NEWS(watch(client, "{'query': " VALUES ", 'watchId': '%s'}", repeated("x", 1025)),
                "too_large");
    const char *const too_many[] = {
        quoted("{'find': ['?e'], 'where': [%s]}", listed("['?e', ':a', '?e']", 513)),
        quoted("{'find': ['?e'], 'where': [%s]}", listed("['?e', '?a%1$d', '?v%1$d']", 257)),
        quoted("{'find': ['?e'], 'where': [['r0', '?e', '_']], 'rules': [%s]}",
               listed("{'name': 'r%d', 'body': [['?x', ':a', '?y']]}", 129)),
        quoted("{'find': ['?v0'], 'where': [['r', %1$s]],"
               "'rules': [{'name': 'r', 'args': [%1$s], 'body': [%2$s]}]}",
               listed("'?v%d'", 33), listed("['e', ':a', '?v%d']", 33))};
    for (size_t i = 0; i < COUNT_OF(too_many); i++)
        ASSERT_ROWS(ask(client, "%s", too_many[i]), "query.invalid");

    freshet_event *answer;
    cr_assert_eq(
        freshet_command(client, quoted("{'command': '%s'}", repeated("x", 4 * MIB)), &answer, NULL),
        FRESHET_TOO_LARGE);
    const char *named = quoted("{'query': " VALUES "}");
    ASSERT_TEXT(define(FRESHET_NAMED_QUERY, repeated("x", 128), named), "ok");
    ASSERT_TEXT(define(FRESHET_NAMED_QUERY, repeated("x", 129), named), "query.invalid");
    ASSERT_TEXT(define(FRESHET_NAMED_QUERY, "q",
                       quoted("{'query': {'find': ['?e'], 'where': [['?e', ':a', '%s']]}}",
                              repeated("x", 256 << 10))),
                "too_large");
    for (int count = 64; count <= 65; count++)
        ASSERT_TEXT(
            define(FRESHET_POLICY, "p0",
                   quoted("{'attributes': [%s], 'sensitive': true}", listed("':a%d'", count))),
            count == 64 ? "ok" : "query.invalid");
    const char *policy = quoted("{'attributes': [':b'], 'sensitive': true}");
    for (int i = 1; i <= 256; i++)
        ASSERT_TEXT(define(FRESHET_POLICY, scratch_printf("p%d", i), policy),
                    i < 256 ? "ok" : "too_large");
}

Test(limits, a_result_of_few_rows_and_too_many_bytes_is_refused_and_its_memory_given_back)
{
    start(WORDS("--workers", "1"));
    commit(client, "['set', 'e', ':a', '%s']", repeated("x", MIB));
    commit_each(client, RESULT_BYTES_MAX / MIB, "['assert', 'e', ':n', %1$d]");
    ASSERT_ROWS(
        ask(client, "{'find': ['?v', '?n'], 'where': [['e', ':a', '?v'], ['e', ':n', '?n']]}"),
        "query.result_too_large");
#ifndef __SANITIZE_ADDRESS__ /* It holds on to what is freed. */
    for (int waits = 0; status_mib("RssAnon:") > 100; waits++) {
        cr_assert_lt(waits, 500);
        poll(NULL, 0, 10);
    }
#endif
}

/* Planning every way into one of these takes seconds, and would run into the cap. */
Test(limits, a_query_that_is_slow_to_plan_is_explained_and_followed_without_that)
{
    start(WORDS("--workers", "1"));
#ifndef __SANITIZE_ADDRESS__
    cap(RLIMIT_CPU, 5);
#endif
    const char *const wheres[] = {
        listed("['?e%1$d', ':a', '?v%1$d']", 250),
        listed("['or', [['and', ['?e0', ':a', '?w%d'], ['<', '?v0', '?p']], ['?e0', ':b', '?p']]]",
               100)};
    struct feed *feeds[COUNT_OF(wheres)];
    for (size_t i = 0; i < COUNT_OF(wheres); i++) {
        const char *request = quoted("{'bindings': {'p': 2}, 'query': {'in': ['?p'],"
                                     "'find': ['?e0'], 'where': [['?e0', ':a', '?v0'], %s]}}",
                                     wheres[i]);
        freshet_event *answer;
        freshet_error error;
        cr_assert_eq(freshet_explain(client, request, &answer, &error), 0, "%s", error.message);
        freshet_event_free(answer);
        feeds[i] = watch(client, "%s", request);
    }
    commit(client, "['set', 'x', ':a', 1]");
    commit(client, "['retract', 'x']");
    for (size_t i = 0; i < COUNT_OF(wheres); i++)
        ASSERT_NEWS(feeds[i], "initial@0; delta@1 +x; delta@2 -x");
}

Test(limits, many_different_heavy_queries_wait_their_turn_and_hold_up_no_one_else)
{
    start(WORDS("--workers", "1", "--query-steps", "1000000000000000"));
    commit_each(client, 1000, "['set', 'n%1$d', ':n', %1$d]");
    freshet_client *greedy = connect_to(server);
    for (int i = 0; i < 2000; i++)
        feed_open(greedy, quoted("{'find': ['?s%1$d'], 'where': [['_', ':n', '?a'],"
                                 "['_', ':n', '?b'], ['_', ':n', '?c'], ['<', '?s%1$d', 0],"
                                 "['bind', '?s%1$d', ['+', ['+', '?a', '?b'], '?c']]]}",
                                 i));
    struct feed *modest = watch(greedy, VALUES);
    commit(client, "['set', 'e', ':a', 1]");
    feed_await(modest, 2);
    ASSERT_ROWS(ask(client, VALUES), "1");
}

/* ---- Peers that keep no rules */

static void close_socket(void *socket)
{
    close(*(int *)socket);
    free(socket);
}

static int dial(const char *url)
{
    struct sockaddr_in address = {AF_INET,
                                  htons((uint16_t)strtol(strrchr(url, ':') + 1, NULL, 10)),
                                  {htonl(INADDR_LOOPBACK)},
                                  {0}};
    int *fd = scratch_keep(malloc(sizeof *fd), close_socket);
    *fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};
    setsockopt(*fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(*fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    cr_assert_eq(connect(*fd, (struct sockaddr *)&address, sizeof address), 0);
    return *fd;
}

static bool say(int fd, const char *text)
{
    return send(fd, text, strlen(text), MSG_NOSIGNAL) == (ssize_t)strlen(text);
}

static const char *status_line(int fd)
{
    char line[] = "HTTP/1.1 000";
    ssize_t size = recv(fd, line, strlen(line), MSG_WAITALL);
    return scratch_printf("%.*s", size > 0 ? (int)size : 0, line);
}

/* ZMTP 3.1: a greeting, and READY from a DEALER. */
static int dial_as_dealer(void)
{
    static const char greeting[64] = "\xff\0\0\0\0\0\0\0\0\x7f\x03\x01NULL";
    static const char ready[] = "\x04\x1c\x05READY\x0bSocket-Type\0\0\0\x06"
                                "DEALER";
    int fd = dial(server->endpoint);
    send(fd, greeting, sizeof greeting, MSG_NOSIGNAL);
    send(fd, ready, sizeof ready - 1, MSG_NOSIGNAL);
    return fd;
}

Test(limits, connections_that_would_take_the_last_descriptors_are_cut)
{
    enum { DESCRIPTORS = 150 };
    start(WORDS("--workers", "1"));
    cap(RLIMIT_NOFILE, DESCRIPTORS);
    struct pollfd last = {.events = POLLRDHUP};
    for (int i = 0; i < 2 * DESCRIPTORS; i++)
        last.fd = dial_as_dealer();
    cr_assert_eq(poll(&last, 1, PATIENCE_MS), 1);
    commit(client, "['set', 'e', ':a', 1]");
    ASSERT_ROWS(
        ask(connect_with(server, (freshet_options){.connect_retry_ms = PATIENCE_MS}), VALUES), "1");
}

static void close_dealer(void *dealer)
{
    zmq_close(dealer);
}

static void end_context(void *context)
{
    zmq_ctx_term(context);
}

static void send_frame(void *dealer, struct buffer *frame)
{
    cr_assert_gt(zmq_send(dealer, frame->data, frame->size, 0), 0);
    buffer_free(frame);
}

static struct buffer hello_frame(void)
{
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.protocol_version = PROTOCOL_VERSION;
    hello.token = wire_bytes(slice_of_text(server->token));
    hello.session = wire_bytes(slice_of_text(repeated("s", SESSION_BYTES)));
    struct buffer frame = {0};
    PUT_MESSAGE(&frame, HELLO, hello, &hello);
    return frame;
}

/* A bare socket that has been welcomed, and takes in little that it is not asked for. */
static void *greet(void)
{
    void *context = scratch_keep(zmq_ctx_new(), end_context);
    void *dealer = scratch_keep(zmq_socket(context, ZMQ_DEALER), close_dealer);
    zmq_setsockopt(dealer, ZMQ_LINGER, &(int){0}, sizeof(int));
    zmq_setsockopt(dealer, ZMQ_RCVHWM, &(int){1}, sizeof(int));
    zmq_setsockopt(dealer, ZMQ_RCVTIMEO, &(int){PATIENCE_MS}, sizeof(int));
    zmq_connect(dealer, server->endpoint);
    struct buffer frame = hello_frame();
    send_frame(dealer, &frame);
    cr_assert_gt(zmq_recv(dealer, &(char){0}, 1, 0), 0);
    return dealer;
}

Test(limits, a_client_that_grants_endless_credit_and_never_reads_pins_little)
{
    enum { STREAMS = 200 }; /* They are owed 400 MiB. */
    start(WORDS("--workers", "1"));
    void *dealer = greet();
    struct buffer frame = {0};
    Wire__Credit credit = WIRE__CREDIT__INIT;
    credit.bytes = INT64_MAX / 2;
    PUT_MESSAGE(&frame, CREDIT, credit, &credit);
    Wire__Request request = WIRE__REQUEST__INIT;
    request.query = wire_bytes(slice_of_text(quoted(VALUES)));
    Wire__Subscribe subscribe = WIRE__SUBSCRIBE__INIT;
    subscribe.request = &request;
    subscribe.credit = UINT32_MAX;
    for (; subscribe.stream < STREAMS; subscribe.stream++)
        PUT_MESSAGE(&frame, SUBSCRIBE, subscribe, &subscribe);
    send_frame(dealer, &frame);
    cr_assert_gt(zmq_recv(dealer, &(char){0}, 1, 0), 0);
    struct feed *reader = watch(client, VALUES);
    long before = status_mib("VmHWM:");
    commit(client, "['assert', 'e', ':a', '%s']", repeated("x", MIB));
    commit(client, "['assert', 'e', ':a', '%s']", repeated("y", MIB));
    feed_await(reader, 3);
    commit(client, "['set', 'e', ':b', 1]");
    cr_assert_lt(status_mib("VmHWM:") - before, 150);
}

Test(limits, a_client_that_asks_more_than_it_may_is_dismissed)
{
    start(WORDS("--workers", "0"));
    void *dealer = greet();
    struct buffer frame = {0};
    Wire__Request request = WIRE__REQUEST__INIT;
    Wire__Query query = WIRE__QUERY__INIT;
    query.request = &request;
    for (; query.stream <= QUERIES_IN_FLIGHT_MAX; query.stream++)
        PUT_MESSAGE(&frame, QUERY, query, &query);
    send_frame(dealer, &frame);
    char reply[1024] = "";
    for (int pings = 0; !memmem(reply, sizeof reply, "await answers", strlen("await answers"));
         pings++)
        cr_assert(pings < 30 && zmq_recv(dealer, reply, sizeof reply, 0) > 0);
}

enum { ZMTP_MORE = 1, ZMTP_LONG = 2 };

/* False if the connection is cut meanwhile. */
static bool send_part(int fd, uint8_t flags, struct slice part)
{
    uint8_t head[1 + sizeof(uint64_t)] = {flags | ZMTP_LONG};
    store_be64(head + 1, part.size);
    return send(fd, head, sizeof head, MSG_NOSIGNAL) == sizeof head &&
           send(fd, part.data, part.size, MSG_NOSIGNAL) == (ssize_t)part.size;
}

/* As greet(), but without ZeroMQ, which sends nothing of a message until it has the last part. */
static int greet_by_hand(void)
{
    enum { HANDSHAKE_BYTES = 64 + 43 }; /* The greeting, and READY from a ROUTER. */
    char heard[HANDSHAKE_BYTES + 1];
    int fd = dial_as_dealer();
    cr_assert_eq(recv(fd, heard, HANDSHAKE_BYTES, MSG_WAITALL), HANDSHAKE_BYTES);
    struct buffer frame = hello_frame();
    cr_assert(send_part(fd, 0, buffer_slice(&frame)));
    buffer_free(&frame);
    cr_assert_eq(recv(fd, heard, 1, 0), 1);
    return fd;
}

Test(limits, a_frame_over_the_limit_cuts_its_connection)
{
    start(WORDS("--workers", "1"));
    const char *bytes = repeated(repeated("x", MIB), CLIENT_FRAME_BYTES_MAX / MIB);
    cr_assert(send_part(greet_by_hand(), 0, slice_of(bytes, CLIENT_FRAME_BYTES_MAX)));
    cr_assert_not(send_part(greet_by_hand(), 0, slice_of(bytes, CLIENT_FRAME_BYTES_MAX + 1)));
    ASSERT_ROWS(ask(client, VALUES), "");
}

Test(limits, a_message_that_never_ends_is_cut_before_memory_runs_out)
{
    start(WORDS("--workers", "1"));
    int fd = greet_by_hand();
    struct slice part = slice_of_text(repeated("x", MIB));
    int sent = 0;
    for (; send_part(fd, ZMTP_MORE, part); sent++) {
        cr_assert_lt(sent, 900);
        poll(NULL, 0, 2); /* The server looks only so often, so this keeps to a network's pace. */
    }
    cr_assert_geq(sent, 2 * CLIENT_FRAME_BYTES_MAX / MIB);
    ASSERT_ROWS(ask(client, VALUES), "");
}

Test(limits, an_http_client_that_asks_ahead_and_never_reads_is_cut)
{
    start(WORDS("--workers", "1"));
    int fd = dial(server->http);
    const char *requests =
        repeated("GET /openapi.json HTTP/1.1\r\nAuthorization: Bearer x\r\n\r\n", MIB / 64);
    for (int sent = 0; say(fd, requests); sent++)
        cr_assert_lt(sent, 64);
}

Test(limits, an_http_chunk_size_that_never_ends_is_refused)
{
    start(WORDS("--workers", "1", "--http-body-bytes", "64KiB"));
    int fd = dial(server->http);
    say(fd, "POST /v1/query HTTP/1.1\r\nAuthorization: Bearer x\r\n"
            "Transfer-Encoding: chunked\r\n\r\n");
    say(fd, repeated("0", MIB));
    ASSERT_TEXT(status_line(fd), "HTTP/1.1 413");
}
