#include <stdio.h>

#include "tests/soak/soak.h"

enum { ONE_SHOTS_PER_TURN = 4 };
enum { SLOTS = 24, CREDIT = 16, STALL_SECONDS_MAX = 25, COMPARISONS_MAX = 200 };

/* Each takes the binding "board". The number makes a query that the server has yet to see. */
// clang-format off
static const char *const shapes[] = {
    JSON({"in": ["?board"], "find": ["?task", "?title"],
          "where": [["?task", "board", "?board"], ["?task", "title", "?title"],
                    ["?task", "priority", "?p"], ["not", ["?task", "done", true]],
                    ["<", "?p", NUMBER]]}),
    JSON({"in": ["?board"], "find": ["?task", "?p", "?other"], "limit": 10,
          "where": [["?task", "board", "?board"], ["?task", "priority", "?p"], ["!=", "?p", NUMBER],
                    ["optional", ["?task", "after", "?other"]]],
          "orderBy": [{"variable": "?p", "direction": "desc"}]}),
    JSON({"in": ["?board"], "find": ["?b", "?tasks", "?sum"],
          "where": [["?task", "board", "?b"], ["?task", "priority", "?p"], ["<=", "?b", "?board"],
                    ["!=", "?p", NUMBER]],
          "aggregate": [["count", "?task", "?tasks"], ["sum", "?p", "?sum"]]}),
    JSON({"in": ["?board"], "find": ["?task"],
          "where": [["?task", "board", "?board"], ["?task", "urgent", true],
                    ["!=", "?task", NUMBER]]}),
    JSON({"in": ["?board"], "find": ["?task", "?other"],
          "where": [["?task", "board", "?board"], ["waits", "?task", "?other"],
                    ["!=", "?task", NUMBER]],
          "rules": [{"name": "waits", "body": [["?x", "after", "?y"]]},
                    {"name": "waits", "body": [["?x", "after", "?z"], ["waits", "?z", "?y"]]}]}),
};
// clang-format on

static const char *const watch_options[] = {"", "", "", ",\"coalesceMs\":50",
                                            ",\"mode\":\"snapshots\""};

struct slot {
    struct stream stream;
    freshet_subscription *subscription; /* NULL while the slot is free. */
    bool is_closing;
    double held_until;
};

/* The first slot of each follows the writer's count, and is never closed or stalled. */
static struct audience {
    freshet_client *client;
    struct slot slots[SLOTS];
} audiences[TENANT_COUNT];

static void on_event(void *context, const freshet_event *event)
{
    struct slot *slot = context;
    if (!freshet_event_is_terminal(event))
        stream_take(&slot->stream, freshet_event_json(event, NULL));
    else if (slot->is_closing && freshet_event_kind_of(event) == FRESHET_EVENT_CLOSED)
        slot->subscription = NULL;
    else
        die("%s ended: %s", slot->stream.request, freshet_event_json(event, NULL));
}

static void choose_request(char request[REQUEST_BYTES])
{
    const char *shape = RANDOM_PICK(&dice, shapes);
    const char *blank = strstr(shape, "NUMBER");
    size_t number = random_chance(&dice, 50) ? PRIORITY_COUNT : random_below(&dice, PRIORITY_COUNT);
    (void)snprintf(request, REQUEST_BYTES, "{\"query\":%.*s%zu%s,\"bindings\":{\"board\":%zu}",
                   (int)(blank - shape), shape, number, blank + strlen("NUMBER"),
                   random_below(&dice, BOARD_COUNT));
}

static void subscribe(struct audience *audience, struct slot *slot)
{
    bool counts = slot == audience->slots;
    *slot = (struct slot){.stream = {"{\"query\":" COUNT_QUERY, counts, .position = -1}};
    if (!counts)
        choose_request(slot->stream.request);
    char request[2 * REQUEST_BYTES];
    (void)snprintf(request, sizeof request, "%s%s}", slot->stream.request,
                   counts ? "" : RANDOM_PICK(&dice, watch_options));
    REQUIRE(!freshet_watch(audience->client, request, on_event, slot, &slot->subscription, NULL));
    tally.subscriptions++;
}

static void ignore_progress(void *context, const freshet_event *event)
{
    (void)context;
    (void)event;
}

static void connect_anew(size_t tenant)
{
    struct audience *audience = &audiences[tenant];
    freshet_close(audience->client);
    audience->client = cluster_connect(tenant, (freshet_options){.credit = CREDIT,
                                                                 .separate_progress = true,
                                                                 .on_progress = ignore_progress});
    for (size_t i = 0; i < SLOTS; i++)
        subscribe(audience, &audience->slots[i]);
}

void watchers_start(void)
{
    for (size_t i = 0; i < TENANT_COUNT; i++)
        connect_anew(i);
}

/* Through its progress rather than its last event, so that a wrong silence shows too. */
static int64_t known_through(const struct slot *slot)
{
    int64_t progress = freshet_progress_of(slot->subscription);
    return progress > slot->stream.position ? progress : slot->stream.position;
}

static void compare(const struct audience *audience, const struct slot *slot)
{
    if (slot->stream.position >= 0)
        stream_compare(&slot->stream, audience->client, known_through(slot));
}

static void disturb(struct audience *audience, struct slot *slot)
{
    if (comparisons_pending() < COMPARISONS_MAX && once_in(2))
        compare(audience, slot);
    if (slot == audience->slots)
        return;
    if (once_in(15)) {
        compare(audience, slot);
        slot->is_closing = true;
        freshet_unsubscribe(slot->subscription);
    } else if (slot->held_until == 0 && once_in(60)) {
        slot->held_until = now() + (double)random_below(&dice, STALL_SECONDS_MAX);
        freshet_hold(slot->subscription, true);
        tally.stalls++;
    }
}

static void on_answer(void *context, const freshet_event *event)
{
    (void)context;
    if (freshet_event_error(event))
        die("a one-shot failed: %s", freshet_event_json(event, NULL));
}

/* Enough of these fill the workers' caches of queries within minutes, so that filling them is over
 * before growth is judged. */
static void ask_something_new(void)
{
    char request[REQUEST_BYTES], whole[2 * REQUEST_BYTES];
    choose_request(request);
    (void)snprintf(whole, sizeof whole, "%s}", request);
    REQUIRE(!freshet_query_async(audiences[0].client, whole, on_answer, NULL, NULL));
}

void watchers_turn(bool may_disturb)
{
    for (struct audience *audience = audiences; audience < audiences + TENANT_COUNT; audience++) {
        for (struct slot *slot = audience->slots; slot < audience->slots + SLOTS; slot++) {
            if (!slot->subscription)
                subscribe(audience, slot);
            if (slot->held_until > 0 && (!may_disturb || now() > slot->held_until)) {
                slot->held_until = 0;
                freshet_hold(slot->subscription, false);
            }
            if (may_disturb && !slot->is_closing)
                disturb(audience, slot);
        }
        freshet_error error;
        if (freshet_process(audience->client, 0, &error))
            die("a subscriber has ended: %s", error.message);
    }
    for (int i = 0; may_disturb && i < ONE_SHOTS_PER_TURN; i++)
        ask_something_new();
    /* The first tenant's connection lasts. The last one's goes without a word to its views. */
    if (may_disturb && !comparisons_pending() && cluster_is_whole() && once_in(20))
        connect_anew(TENANT_COUNT - 1);
}

bool watchers_finish(void)
{
    for (size_t i = 0; i < TENANT_COUNT; i++)
        for (const struct slot *slot = audiences[i].slots; slot < audiences[i].slots + SLOTS;
             slot++)
            if (!slot->subscription || known_through(slot) < (int64_t)writer_head(i))
                return false;
    for (size_t i = 0; i < TENANT_COUNT; i++)
        for (size_t slot = 0; slot < SLOTS; slot++)
            compare(&audiences[i], &audiences[i].slots[slot]);
    return true;
}
