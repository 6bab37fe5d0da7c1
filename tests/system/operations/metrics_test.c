/* The metrics of a real server, in each of their forms, and what refers to them. */
#include "proto/metrics.pb-c.h"
#include "proto/metrics/metric_table.h"
#include "tests/support/story.h"

TestSuite(metrics, .timeout = 60);

static json_t *stats_of(freshet_client *client)
{
    return order(client, "{'command':'stats'}");
}

static const char *prometheus_of(const struct server *server)
{
    struct outcome outcome = command_run(server, NULL, WORDS("stats", "--prometheus"));
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    return outcome.out;
}

static const json_t *row_with(const json_t *stats, const char *topic, const char *key,
                              const char *text)
{
    const json_t *rows = json_object_get(stats, topic);
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (strcmp(text_at(json_array_get(rows, i), key), text) == 0)
            return json_array_get(rows, i);
    cr_assert_fail("no %s is %s in %s", key, text, dump(rows));
    return NULL;
}

Test(metrics, count_what_happened_and_name_no_constant)
{
    struct server *server = server_start(NULL);
    freshet_client *client = connect_to(server);
    order(client, "{'command':'define','kind':'query','name':'by-owner','definition':{'query':"
                  "{'in':['?o'],'find':['?e'],'where':[['?e',':owner','?o']]}}}");
    commit_each(client, 500, "['assert','e%1$d',':owner','hush']");
    struct feed *feed = watch(client, "{'name':'by-owner','bindings':{'o':'hush'}}");
    ask(client, "{'find':['?v'],'where':[['hush',':other','?v']]}");
    ask(client, "{'find':['?unbound'],'where':[]}");
    commit(client, "['assert','x',':owner','hush',{'validTo':%lld}]",
           (long long)number_at(stats_of(client), "time") + 1000);
    feed_await(feed, 3);

    const json_t *stats = stats_of(client);
    const json_t *totals = json_object_get(stats, "server");
    const json_t *journal = json_object_get(stats, "journal");
    cr_assert_eq(number_at(json_object_get(totals, "commitSeconds"), "count"), 2);
    cr_assert_eq(number_at(totals, "updates"), 3 + 1);
    cr_assert_eq(number_at(totals, "views"), 1);
    cr_assert_eq(number_at(journal, "positions"), 4);
    cr_assert_eq(number_at(json_object_get(journal, "syncSeconds"), "count"), 4);
    cr_assert_eq(number_at(json_object_get(journal, "tickLatenessSeconds"), "count"), 1);
    cr_assert_gt(number_at(journal, "journalBytes"), 0);
    cr_assert_eq(number_at(row_with(stats, "refusals", "code", "query.invalid"), "count"), 1);
    cr_assert_eq(number_at(row_with(stats, "databases", "tenant", "default"), "delivered"), 4);
    cr_assert_gt(
        number_at(row_with(stats, "ceilings", "ceiling", "tenant-storage-ceiling"), "used"), 5000);
    const json_t *costliest = json_array_get(json_object_get(stats, "queries"), 0);
    ASSERT_TEXT(text_at(costliest, "query"), "by-owner");
    ASSERT_TEXT(text_at(costliest, "outline"), "?e from :owner");
    cr_assert_eq(text_at(row_with(stats, "queries", "outline", "?v from :other"), "query")[0], '#');
    cr_assert_null(strstr(dump(stats), "hush"));
    cr_assert_null(strstr(prometheus_of(server), ":owner"));
}

Test(metrics, a_tenants_refusals_outlast_its_connections_and_its_name_stays_a_label)
{
    struct server *server = server_start(WORDS("--tenant-storage-ceiling", "1"));
    const char *token = token_for(server, "a\"} 1\\\xc3\xa9", "default");
    cr_assert_eq(command_run(server, quoted("{'ops':[['set','a',':b',1]]}"),
                             WORDS("commit", "--token", token))
                     .status,
                 1);
    ASSERT_CONTAINS(prometheus_of(server),
                    "\nfreshet_ceiling_refusals_total{tenant=\"a\\\"} 1\\\\\xc3\xa9\","
                    "ceiling=\"tenant-storage-ceiling\"} 1\n");
    ASSERT_CONTAINS(command_run(server, NULL, WORDS("stats", "--token", token)).err, "operator");
}

static void close_listener(void *listener)
{
    freshet_metrics_close(listener);
}

static freshet_metrics *listen_to(const char *creds, const char *topic)
{
    freshet_metrics *listener;
    freshet_error error;
    cr_assert_not(
        freshet_metrics_open(&(freshet_options){.creds = creds}, topic, &listener, &error), "%s",
        error.message);
    return scratch_keep(listener, close_listener);
}

Test(metrics, the_socket_publishes_topics_to_operators_only)
{
    struct server *server = server_start(NULL);
    freshet_metrics *all = listen_to(server->creds, NULL);
    freshet_report report;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        cr_assert_not(freshet_metrics_next(all, 10000, &report, NULL));
        ASSERT_TEXT(report.topic, section_table[i].name);
        cr_assert(json_object_get(parse(report.json), report.topic));
    }

    freshet_metrics *workers = listen_to(server->creds, "workers");
    cr_assert_not(freshet_metrics_next(workers, 10000, &report, NULL));
    row_with(parse(report.json), "workers", "worker", "local-0");
    Wire__Report *message = wire__report__unpack(NULL, report.message_size, report.message);
    ASSERT_TEXT(message->rows[0]->figures[0]->name, "worker");
    wire__report__free_unpacked(message, NULL);

    const char *creds = scratch_printf("%s/app.creds", scratch_folder());
    cr_assert_not(command_run(NULL, NULL,
                              WORDS("creds", "app", "--rights", "admin", "--data", server->data,
                                    "--out", creds))
                      .status);
    cr_assert_eq(freshet_metrics_next(listen_to(creds, NULL), 10000, &report, NULL),
                 FRESHET_FORBIDDEN);

    server_stop(server);
    server_restart(server, NULL); /* The socket has another port now. */
    double uptime = 1;
    for (int tries = 0; uptime >= 1 && tries < 100; tries++)
        if (!freshet_metrics_next(all, 10000, &report, NULL) && !strcmp(report.topic, "server"))
            uptime = json_number_value(
                json_object_get(json_object_get(parse(report.json), "server"), "uptimeSeconds"));
    cr_assert_lt(uptime, 1);
}

static bool is_declared(const char *exposition, const char *name, size_t size)
{
    static const char *const parts[] = {"_bucket", "_sum", "_count"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        size_t stem = size - strlen(parts[i]);
        if (strncmp(name + stem, parts[i], strlen(parts[i])) == 0)
            return strstr(exposition, scratch_printf("# TYPE %.*s histogram\n", (int)stem, name));
    }
    return strstr(exposition, scratch_printf("# TYPE %.*s ", (int)size, name));
}

static const char *source_file(const char *path)
{
    return scratch_read(scratch_printf(FRESHET_SOURCE "/%s", path));
}

Test(metrics, alerts_dashboard_and_manual_name_only_what_exists)
{
    const char *exposition = prometheus_of(server_start(NULL));
    const char *alerts = source_file("deploy/prometheus/alerts.yml");
    const char *manual = source_file("docs/metrics.md");
    const char *texts[] = {alerts, dump(parse(source_file("deploy/prometheus/grafana.json"))),
                           manual};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        size_t count = 0;
        for (const char *name = texts[i]; (name = strstr(name, "freshet_")); name++) {
            size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz_");
            bool is_c =
                strstr(name, "freshet_metrics") == name || strstr(name, "freshet_report") == name;
            cr_assert(is_c || is_declared(exposition, name, size), "%.*s", (int)size, name);
            count++;
        }
        cr_assert_gt(count, 10);
    }
    for (size_t i = 0; i < METRIC_COUNT; i++)
        ASSERT_CONTAINS(manual, scratch_printf("| `%s` | %s%s", metric_table[i].key,
                                               *metric_table[i].prometheus_name ? "`" : "",
                                               metric_table[i].prometheus_name));
    const char *operations = source_file("docs/operations.md");
    for (const char *name = alerts; (name = strstr(name, "Freshet")); name++)
        ASSERT_CONTAINS(operations, scratch_printf("`%.*s`", (int)strcspn(name, "\n"), name));
}

/* As a follower writes it, having been caught up at `at`. */
static void record_slot(freshet_client *client, const char *slot, long long at)
{
    commit(client,
           "['set','pg_slot:%1$s',':pg_slot/state','current',{'validTo':%3$lld}],"
           "['set','pg_slot:%1$s',':pg_slot/state','stale',{'validFrom':%3$lld}],"
           "['put','pg_slot:%1$s',{':pg_slot/current_at':%2$lld,':pg_slot/lag_bytes':7,"
           "':pg_slot/retained_bytes':9000}]",
           slot, at, at + 600000);
}

Test(metrics, followers_are_read_from_their_facts_even_after_a_restart)
{
    struct server *server = server_start(NULL);
    freshet_client *client = connect_to(server);
    freshet_client *acme =
        connect_with(server, (freshet_options){.token = token_for(server, "acme", "shop")});
    cr_assert_eq(json_array_size(json_object_get(stats_of(client), "followers")), 0);
    long long now = number_at(stats_of(client), "time");
    record_slot(client, "alive", now);
    record_slot(client, "gone", now - 7200000);
    commit(client, "['set','pg_slot:gone',':pg_slot/state','dropped',{}]");
    record_slot(acme, "dead", now - 3600000);
    server_crash(server);
    server_restart(server, NULL);

    const json_t *stats = stats_of(connect_to(server));
    const json_t *worst = json_array_get(json_object_get(stats, "followers"), 0);
    ASSERT_TEXT(text_at(worst, "state"), "stale");
    double lag = json_number_value(json_object_get(worst, "lagSeconds"));
    cr_assert(lag >= 3600 && lag < 3700, "%f", lag);
    ASSERT_TEXT(text_at(row_with(stats, "followers", "slot", "alive"), "state"), "current");
    cr_assert_eq(number_at(row_with(stats, "followers", "slot", "gone"), "lagSeconds"), 0);
    const char *text = prometheus_of(server);
#define DEAD "{tenant=\"acme\",database=\"shop\",slot=\"dead\"}"
    ASSERT_CONTAINS(text, "freshet_follower_stale" DEAD " 1\n");
    ASSERT_CONTAINS(text, "freshet_follower_lag_bytes" DEAD " 7\n");
    ASSERT_CONTAINS(text, "freshet_follower_retained_bytes" DEAD " 9000\n");
    ASSERT_CONTAINS(text, "slot=\"alive\"} 0\n");
}

Test(metrics, one_database_cannot_fill_the_list_of_followers)
{
    freshet_client *client = connect_to(server_start(NULL));
    commit_each(client, 100, "['assert','pg_slot:%1$d',':pg_slot/state','stale',{'validFrom':1}]");
    commit_each(client, 100, "['assert','pg_slot:%1$d',':pg_slot/state','twice',{'validFrom':1}]");
    cr_assert_eq(json_array_size(json_object_get(stats_of(client), "followers")), 16);
}
