/* What is decided by a request's head alone: HEAD, where the body ends, and early refusals. */
#include "tests/broker/gateway/visitor.h"

TestSuite(head, .timeout = 120);

#define PAGE "Origin: https://a.test\r\n"
#define ALLOWED "Access-Control-Allow-Origin: https://a.test\r\n"
#define HEALTH "GET /healthz HTTP/1.1\r\n\r\n"

static struct reply *send_raw(const struct server *server, const char *bytes)
{
    struct reply *reply = reply_connect(server);
    reply->request = "RAW /";
    reply_write(reply, bytes);
    return reply;
}

Test(head, the_method_head_gets_what_get_would_without_the_body)
{
    struct server *server = server_with_values(NULL);
    struct visitor admin = visitor_admin(server);
    const char *lease = lease_new(admin, "values", NULL);
    const char *const cases[][2] = {
        {"/healthz", "Content-Length: 15\r\n"},
        {"/readyz", "200 OK"},
        {"/", "text/html"},
        {"/v1/queries/values", "200 OK"},
        {"/v1/nothing", "404"},
        {"/v1/commits", "Allow: POST\r\n"},
        {scratch_printf("%s/stream", lease), "text/event-stream"},
    };
    /* On one connection, where a stray body would spoil the next reply. */
    struct reply *reply = reply_connect(server);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        visit_await(visit_send(reply, admin, scratch_printf("HEAD %s", cases[i][0]), NULL));
        cr_assert_eq(strncmp(reply->head, "HTTP/1.1 ", 9), 0, "%s", reply->head);
        ASSERT_CONTAINS(reply->head, cases[i][1]);
    }
    ASSERT_OUTCOME(visit_await(visit_send(reply, admin, "GET /healthz", NULL)), "200");
    ASSERT_CONTAINS(visit(admin, "PUT /healthz", NULL)->head, "Allow: GET, HEAD\r\n");
}

Test(head, a_request_that_could_be_read_in_two_ways_is_refused_even_if_it_was_sent_ahead)
{
    static const char *const headers[] = {
        "Content-Length: 2\r\nContent-Length: 0",
        "Content-Length: 0\r\ncontent-length: 2",
        "Content-Length: +2",
        "Content-Length: 2, 2",
        "Content-Length : 2",
        "Content-Length: 2\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: gzip, chunked",
        "Transfer-Encoding:\tchunked",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: identity",
        "Other: a\r\n Content-Length: 2",
        "Other: a\rContent-Length: 2",
        "Authorization: Bearer a\r\nAuthorization: Bearer b",
        "Host: a\r\nHost: b",
    };
    struct server *server = server_start(NULL);
    for (size_t i = 0; i < 2 * COUNT_OF(headers); i++) {
        struct reply *reply =
            send_raw(server, scratch_printf("%sGET /healthz HTTP/1.1\r\n%s\r\n\r\n0\r\n\r\n" HEALTH,
                                            i % 2 ? HEALTH : "", headers[i / 2]));
        if (i % 2)
            ASSERT_OUTCOME(visit_await(reply), "200");
        cr_assert_str_eq(outcome_of(visit_await(reply)), "400 usage", "%s", headers[i / 2]);
        cr_assert(!reply->input.size && reply_is_cut(reply), "%s", headers[i / 2]);
    }
    struct reply *reply =
        send_raw(server, "HEAD /healthz HTTP/1.1\r\nContent-Length: 25\r\n\r\n" HEALTH);
    reply->request = "HEAD /";
    cr_assert(visit_await(reply)->status == 400 && !reply->input.size && reply_is_cut(reply));
}

Test(head, sound_requests_may_be_sent_ahead_in_chunks_or_in_pieces)
{
    struct server *server = server_start(NULL);
    struct reply *reply = send_raw(
        server, "GET /healthz HTTP/1.1\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\n{}"
                "GET /healthz HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"
                "GET /healthz HTTP/1.1\r\nContent-Le");
    ASSERT_OUTCOME(visit_await(reply), "200");
    ASSERT_OUTCOME(visit_await(reply), "200");
    reply_write(reply, "ngth: 1\r\n\r\nx" HEALTH);
    ASSERT_OUTCOME(visit_await(reply), "200");
    ASSERT_OUTCOME(visit_await(reply), "200");
}

Test(head, a_page_can_read_each_early_refusal)
{
    enum { BODY_BYTES = 100000 };
    struct server *server =
        server_start(WORDS("--cors-origin", "https://a.test", "--http-body-bytes", "100000"));
    const char *body = repeated(" ", BODY_BYTES);
    const char *post = "POST /v1/commits HTTP/1.1\r\n", *token = "Authorization: Bearer x\r\n";
    const char *const cases[][2] = {
        {scratch_printf("%s%sContent-Length: 100001\r\n" PAGE "\r\n", post, token),
         "413 too_large"},
        {scratch_printf("%s%s" PAGE "Transfer-Encoding: chunked\r\n\r\n%x\r\n%s \r\n0\r\n\r\n",
                        post, token, BODY_BYTES + 1, body),
         "413 too_large"},
        {scratch_printf("%s" PAGE "Content-Length: 100000\r\n\r\n%s", post, body),
         "401 unauthenticated"},
        {scratch_printf("%sPadding: %s\r\n" PAGE "\r\n", post, repeated("x", 40000)), "400 usage"},
        {scratch_printf("%sContent-Length: x\r\n" PAGE "\r\n", post), "400 usage"},
        {"BREW /healthz HTTP/1.1\r\n" PAGE "\r\n", "501 usage"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reply *reply = visit_await(send_raw(server, cases[i][0]));
        ASSERT_CONTAINS(reply->head, ALLOWED);
        ASSERT_OUTCOME(reply, cases[i][1]);
    }
    struct visitor stranger = {server, "x", "Origin: https://b.test\r\n"};
    const struct reply *reply = visit(stranger, "POST /v1/commits", repeated(" ", BODY_BYTES + 1));
    cr_assert(reply->status == 413 && !strstr(reply->head, "Access-Control"));
}
