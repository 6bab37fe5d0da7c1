/* The addresses that servers listen on, and ports and folders that are taken. */
#include <poll.h>
#include <unistd.h>

#include "base/slice.h"
#include "base/system/port.h"
#include "tests/support/story.h"

TestSuite(network, .timeout = 120);

#define ON_IPV6 \
    "--listen", "tcp://[::1]:0", "--http", "[::1]:0", "--metrics-listen", "tcp://[::1]:0"
#define VALUES "{'find': ['?v'], 'where': [['e', ':a', '?v']]}"

static void need_ipv6(void)
{
    union address address;
    cr_assert(address_parse("tcp://[::1]:0", &address));
    int probe = socket(AF_INET6, SOCK_STREAM, 0);
    bool has_ipv6 = bind(probe, &address.any, sizeof address.v6) == 0;
    close(probe);
    if (!has_ipv6)
        cr_skip_test("this machine has no IPv6 loopback");
}

static int connect_plainly(const char *endpoint)
{
    union address address;
    cr_assert(address_parse(endpoint, &address), "%s", endpoint);
    int peer = socket(address.any.sa_family, SOCK_STREAM, 0);
    cr_assert_eq(connect(peer, &address.any, sizeof address), 0, "%s: %m", endpoint);
    return peer;
}

static bool is_encrypted(const struct server *server)
{
    return json_is_true(json_object_get(parse(scratch_read(server->creds)), "encrypted"));
}

static void assert_metrics_arrive(const char *creds)
{
    freshet_metrics *metrics;
    freshet_error error;
    freshet_report report;
    cr_assert_eq(
        freshet_metrics_open(&(freshet_options){.creds = creds}, "server", &metrics, &error), 0,
        "%s", error.message);
    cr_assert_eq(freshet_metrics_next(metrics, 60000, &report, &error), 0, "%s", error.message);
    freshet_metrics_close(metrics);
}

Test(network, clients_workers_gateways_and_metrics_all_work_over_ipv6)
{
    need_ipv6();
    struct server *server = server_start(WORDS(ON_IPV6, "--workers", "0"));
    ASSERT_CONTAINS(server->endpoint, "tcp://[::1]:");
    cr_assert_not(is_encrypted(server));
    remote_worker_start(server);
    freshet_client *client = connect_to(server);
    commit(client, "['set', 'e', ':a', 6]");
    ASSERT_ROWS(ask(client, VALUES), "6");
    assert_metrics_arrive(server->creds);

    const char *url = remote_gateway_start(server, WORDS("--http", "[::1]:0"))->http;
    int peer = connect_plainly(scratch_printf("tcp%s", url + strlen("http")));
    char reply[sizeof "HTTP/1.1 200"] = "";
    cr_assert_gt(dprintf(peer, "GET /readyz HTTP/1.1\r\n\r\n"), 0);
    cr_assert_gt(recv(peer, reply, sizeof reply - 1, MSG_WAITALL), 0);
    ASSERT_TEXT(reply, "HTTP/1.1 200");
    close(peer);
}

Test(network, a_creds_file_may_name_an_ipv6_address)
{
    need_ipv6();
    struct server *server = server_start(WORDS(ON_IPV6, "--encrypt-loopback", "1"));
    static const char *const hosts[] = {"::1", "[::1]", "::1]", "[::1]:7410"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        const char *path = scratch_printf("%s/creds", scratch_folder());
        struct outcome made =
            command_run(NULL, NULL,
                        WORDS("creds", scratch_printf("service%zu", i), "--data", server->data,
                              "--rights", "operator", "--host", hosts[i], "--out", path));
        cr_assert_eq(made.status, i < 2 ? 0 : 2, "%s: %s", hosts[i], made.err);
        if (!made.status)
            assert_metrics_arrive(path);
    }
}

Test(network, a_name_that_has_no_ipv4_address_is_reached_by_ipv6)
{
    need_ipv6();
    struct server *server = server_start(WORDS(ON_IPV6, "--encrypt-loopback", "1"));
    /* No name is sure to be so on every machine, but without brackets this is looked up like one.
     */
    json_t *creds = parse(scratch_read(server->creds));
    static const char *const keys[] = {"endpoint", "metrics"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_object_set_new(creds, keys[i],
                            json_sprintf("tcp://0::1%s", strrchr(text_at(creds, keys[i]), ':')));
    struct server named = {.creds = scratch_printf("%s/creds", scratch_folder())};
    cr_assert_eq(json_dump_file(creds, named.creds, 0), 0);
    freshet_client *client;
    cr_assert_eq(freshet_connect(&(freshet_options){.creds = named.creds}, &client, NULL), 0);
    freshet_close(client);
    assert_metrics_arrive(named.creds);
    remote_worker_start(&named);
}

Test(network, a_peer_with_no_token_is_cut_over_ipv6_too)
{
    /* ZMTP 3.1: a greeting, and READY from a DEALER. After them ZeroMQ itself would wait for ever.
     */
    static const char greeting[64] = "\xff\0\0\0\0\0\0\0\0\x7f\x03\x01NULL";
    static const char ready[] = "\x04\x1c\x05READY\x0bSocket-Type\0\0\0\x06"
                                "DEALER\x02\0\0\0\0\0\x40\0\0";
    static const char part[40 << 10];
    need_ipv6();
    int peer = connect_plainly(server_start(WORDS(ON_IPV6))->endpoint);
    cr_assert(write(peer, greeting, sizeof greeting) > 0 &&
              write(peer, ready, sizeof ready - 1) > 0 && write(peer, part, sizeof part) > 0);
    cr_assert_eq(poll(&(struct pollfd){peer, POLLRDHUP, 0}, 1, 60000), 1);
    close(peer);
}

/* Status 2 is final to a supervisor, and these may pass. */
Test(network, a_port_or_folder_that_is_taken_gives_status_1)
{
    struct server *server = server_start(NULL);
    const char *port = strrchr(server->endpoint, ':') + 1, *http = server->http + strlen("http://");
    const char *data = scratch_printf("%s/data", scratch_folder());
#define SERVE "serve", "--data", data, "--listen", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"
    const char *const *const commands[] = {
        WORDS(SERVE, "--listen", server->endpoint),
        WORDS(SERVE, "--http", http),
        WORDS(SERVE, "--worker-port", port),
        WORDS(SERVE, "--metrics-listen", server->endpoint),
        WORDS("gateway", "--join", server->creds, "--http", http),
        WORDS(SERVE, "--data", server->data),
        WORDS("worker", "--join", server->creds, "--data", remote_worker_start(server)->data),
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct outcome outcome = command_run(NULL, NULL, commands[i]);
        cr_expect(outcome.status == 1 && strstr(outcome.err, "unavailable"), "case %zu: %d, %s", i,
                  outcome.status, outcome.err);
    }
    commit(connect_to(server), "['set', 'e', ':a', 1]");
}

Test(network, names_that_differ_have_metric_labels_that_differ)
{
    struct server *server = server_start(NULL);
    static const char *const tenants[] = {"a\x01", "a\\x01"};
    for (size_t i = 0; i < COUNT_OF(tenants); i++)
        commit(connect_with(server,
                            (freshet_options){.token = token_for(server, tenants[i], "default")}),
               "['set', 'e', ':a', 1]");
    const char *text = command_run(server, NULL, WORDS("stats", "--prometheus")).out;
    ASSERT_CONTAINS(text, "{tenant=\"a\\\\x01\"}");
    ASSERT_CONTAINS(text, "{tenant=\"a\\\\x5cx01\"}");
}
