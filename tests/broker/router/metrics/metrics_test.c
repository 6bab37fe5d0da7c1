#include "proto/metrics/report.h"
#include "tests/broker/router/rig.h"
#include "tests/support/scratch.h"

TestSuite(metrics, .timeout = 20, .init = rig_start_plain, .fini = rig_stop);

#define STATS "{\"command\":\"stats\"}"
#define NO_COSTS (&(Wire__Costs)WIRE__COSTS__INIT)

static void journal_metrics(void)
{
    Wire__FromJournal message = WIRE__FROM_JOURNAL__INIT;
    message.kind_case = WIRE__FROM_JOURNAL__KIND_METRICS;
    message.metrics = &(Wire__JournalMetrics)WIRE__JOURNAL_METRICS__INIT;
    journal_send(&message);
}

static json_t *take_answer(void)
{
    const char *answer = strstr(rig_take_trace(), "answer ");
    cr_assert(answer);
    return scratch_json(json_loads(answer + strlen("answer "), JSON_DISABLE_EOF_CHECK, NULL));
}

/* With the journal and the first worker answering. */
static json_t *collect(struct client *asker, Wire__Costs *costs)
{
    client_command(asker, STATS);
    rig_wait(101);
    journal_metrics();
    worker_costs(0, costs);
    rig_wait(300);
    return take_answer();
}

static json_t *row_of(const json_t *stats, const char *topic, size_t index)
{
    return json_array_get(json_object_get(stats, topic), index);
}

static double number_of(const json_t *row, const char *key)
{
    cr_assert(json_is_number(json_object_get(row, key)), "no %s", key);
    return json_number_value(json_object_get(row, key));
}

#define ASSERT_WORD(row, key, word) \
    cr_assert_str_eq(json_string_value(json_object_get(row, key)), word)

Test(metrics, are_collected_only_while_someone_listens)
{
    rig_wait(5000);
    EXPECT("");
    router_core_set_listeners(rig.core, true);
    rig_wait(1);
    EXPECT("journal: metrics\nw0: metrics\n");
    journal_metrics();
    worker_costs(0, NO_COSTS);
    rig_wait(900);
    EXPECT("");
    cr_assert(router_core_take_reports(rig.core));
    cr_assert_not(router_core_take_reports(rig.core));
    router_core_set_listeners(rig.core, false);
    rig_wait(5000);
    EXPECT("");
}

Test(metrics, a_silent_worker_is_named_first_and_is_not_asked_again)
{
    struct client *root = CONNECT("root");
    worker_join(1);
    const json_t *first = row_of(collect(root, NO_COSTS), "workers", 0);
    ASSERT_WORD(first, "worker", "w1");
    cr_assert_geq(number_of(first, "silentSeconds"), 0.25);

    client_command(root, STATS);
    rig_wait(1);
    EXPECT("journal: metrics\nw0: metrics\n");
    journal_metrics();
    worker_costs(0, NO_COSTS);
    cr_assert_eq(number_of(row_of(take_answer(), "workers", 1), "silentSeconds"), 0);
}

Test(metrics, tells_a_slow_subscriber_from_a_lagging_worker)
{
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    ESTABLISH(CONNECT("bob"), 1, 2, "r");
    for (uint64_t position = 1; position <= 3; position++)
        UPDATE(2, position, .row_bytes = 40);
    worker_scanned(0, 4);
    journal_head(1, 9);
    const json_t *stats = collect(ann, NO_COSTS);

    const json_t *slow = row_of(stats, "subscribers", 0);
    cr_assert_null(row_of(stats, "subscribers", 1));
    ASSERT_WORD(slow, "sub", "bob");
    ASSERT_WORD(slow, "cause", "no credit");
    cr_assert_eq(number_of(slow, "behind"), 9 - 1);
    cr_assert_eq(number_of(slow, "behindBytes"), 2 * (UPDATE_HEADER_BYTES + 40));
    cr_assert_eq(number_of(row_of(stats, "workers", 0), "lag"), 9 - 4);
    cr_assert_eq(number_of(row_of(stats, "databases", 0), "delivered"), 3);
}

Test(metrics, of_many_tenants_lists_those_nearest_a_ceiling)
{
    struct client *root = CONNECT("root");
    for (uint64_t i = 0; i < 10000; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "t%d", (int)i);
        Wire__Usage usage = WIRE__USAGE__INIT;
        usage.tenant = wire_bytes(slice_of_text(name));
        usage.fact_bytes = i;
        usage.ceilings = &(Wire__Ceilings)WIRE__CEILINGS__INIT;
        if (i == 77) {
            usage.ceilings->has_storage_case = WIRE__CEILINGS__HAS_STORAGE_STORAGE;
            usage.ceilings->storage = 100;
        }
        Wire__FromJournal message = WIRE__FROM_JOURNAL__INIT;
        message.kind_case = WIRE__FROM_JOURNAL__KIND_USAGE;
        message.usage = &usage;
        journal_send(&message);
    }
    const json_t *stats = collect(root, NO_COSTS);
    cr_assert_eq(number_of(json_object_get(stats, "server"), "tenants"), 10001);
    cr_assert_eq(json_array_size(json_object_get(stats, "tenants")), 50);
    ASSERT_WORD(row_of(stats, "tenants", 0), "tenant", "t77");
    ASSERT_WORD(row_of(stats, "tenants", 1), "tenant", "t9999");
}
