/* Under any timing of credit, stalls, resumes, merges and lost logs, every subscriber gets each
 * update exactly once and in order, and progress claims no more than was sent. */
#include <inttypes.h>

#include "proto/limits.h"
#include "tests/broker/router/rig.h"
#include "tests/support/random.h"

TestSuite(delivery, .timeout = 120);

enum { CLIENTS = 3, STREAMS = 12, QUERIES = 3, STEPS = 1200, VIEWS_MAX = 4096, NOTHING = -1 };
#define CHECK(condition) ((condition) ? (void)0 : fail_check(#condition, __LINE__))

static struct random draw;
static struct client *clients[CLIENTS];
static uint64_t scanned;

static struct subscriber {
    bool is_open;
    char query;
    int64_t position;   /* Through which it holds the result. */
    int64_t resumed_at; /* If it waits for that result to be repeated. */
    uint64_t asked_head;
    uint64_t ordinal;
    uint64_t credit;
} subscribers[CLIENTS][STREAMS];
static uint64_t subscribes[CLIENTS];
static uint64_t progress_of[CLIENTS];

static struct model_view {
    enum { OPENING, BEHIND, CURRENT, OVER } state;
    uint64_t through;
} views[VIEWS_MAX];

static void fail_check(const char *condition, int line)
{
    cr_assert_fail("seed %" PRIu64 ", line %d: %s", draw.seed, line, condition);
}

static uint64_t mix(char query, uint64_t position)
{
    return random_next(&(struct random){.seed = position * 256 + (uint8_t)query});
}

/* The latest position, up to this one, at which the query's result changed. */
static uint64_t last_change(char query, uint64_t position)
{
    while (position && mix(query, position) % 3)
        position--;
    return position;
}

static struct result result_at(char query, uint64_t position)
{
    uint64_t size = mix(query, position) / 3 % 100;
    return (struct result){.position = position,
                           .state = last_change(query, position) + 1,
                           .row_bytes = size < 3    ? CHUNK_BYTES_MAX + 9000
                                        : size < 30 ? 20000
                                                    : size};
}

static size_t index_of(const struct client *client)
{
    return (size_t)(client->name[0] - 'a');
}

static void check_record(struct client *client, uint32_t stream, struct slice record)
{
    struct subscriber *subscriber = &subscribers[index_of(client)][stream];
    struct update update;
    CHECK(update_decode(record, &update) && subscriber->credit-- > 0);
    CHECK(update.digest.low == last_change(subscriber->query, update.position) + 1);
    if (subscriber->position == NOTHING) {
        CHECK(update.kind == UPDATE_INITIAL);
        CHECK(subscriber->resumed_at == NOTHING
                  ? update.position >= subscriber->asked_head
                  : (int64_t)update.position == subscriber->resumed_at);
    } else {
        CHECK(update.kind == UPDATE_DELTA && (int64_t)update.position > subscriber->position);
        CHECK((int64_t)last_change(subscriber->query, update.position - 1) <= subscriber->position);
    }
    subscriber->position = (int64_t)update.position;
}

static void check_progress(struct client *client, const Wire__Progress *progress)
{
    progress_of[index_of(client)] = progress->position;
    for (size_t stream = 0; stream < STREAMS; stream++) {
        const struct subscriber *subscriber = &subscribers[index_of(client)][stream];
        if (subscriber->is_open && subscriber->ordinal < progress->subscribes_covered)
            CHECK((int64_t)last_change(subscriber->query, progress->position) <=
                  subscriber->position);
    }
}

static void subscribe(size_t client, uint32_t stream)
{
    static const char *const texts[QUERIES] = {"q", "r", "s"};
    struct watch watch = {
        .stream = stream, (uint32_t)random_below(&draw, 4), RANDOM_PICK(&draw, texts)};
    struct subscriber *subscriber = &subscribers[client][stream];
    *subscriber = (struct subscriber){true,         *watch.query,         NOTHING,     NOTHING,
                                      rig.heads[1], subscribes[client]++, watch.credit};
    size_t view = rig.views.count;
    while (view && rig.views.items[view - 1].query != *watch.query)
        view--;
    if (view && random_chance(&draw, 50)) {
        uint64_t through = random_below(&draw, rig.heads[1] + 1);
        uint64_t position = last_change(*watch.query, through);
        watch.resume = worker_token(view, result_at(*watch.query, position));
        watch.have_rows = random_chance(&draw, 50);
        watch.through = through;
        subscriber->position = watch.have_rows ? (int64_t)through : NOTHING;
        subscriber->resumed_at = (int64_t)position;
    }
    client_watch(clients[client], watch);
}

static void send_changes(size_t index, uint64_t through)
{
    char query = rig.views.items[index].query;
    while (views[index].through < through) {
        uint64_t position = ++views[index].through;
        if (last_change(query, position) == position)
            worker_update(index + 1, result_at(query, position));
    }
}

/* Like a worker's other thread and its sweep, this takes one view a step further. */
static void step_view(size_t index)
{
    const struct rig_view *open = &rig.views.items[index];
    struct model_view *view = &views[index];
    if (view->state == OPENING && (open->has_at ? open->at : open->head) <= scanned) {
        uint64_t position =
            open->has_at ? open->at : open->head + random_below(&draw, scanned - open->head + 1);
        struct result result = result_at(open->query, position);
        CHECK(!open->has_basis || open->basis == result.state);
        result.has_no_record = open->has_basis;
        result.is_behind = position < scanned;
        *view = (struct model_view){result.is_behind ? BEHIND : CURRENT, position};
        worker_opened(index + 1, result);
    } else if (view->state == BEHIND && view->through + 40 < scanned) {
        send_changes(index, view->through + 40);
        worker_behind(index + 1, view->through);
    } else if (view->state == BEHIND) {
        send_changes(index, scanned);
        view->state = CURRENT;
        worker_current(index + 1);
    }
}

static void step_worker(uint64_t position, unsigned eagerness)
{
    CHECK(rig.views.count <= VIEWS_MAX);
    scanned = position;
    for (size_t i = 0; i < rig.views.count; i++) {
        if (rig.views.items[i].is_closed && random_chance(&draw, 50))
            views[i].state = OVER;
        if (views[i].state == CURRENT)
            send_changes(i, scanned);
        else if (random_chance(&draw, eagerness))
            step_view(i);
    }
    worker_scanned(0, scanned);
}

static void grant(size_t client, uint32_t stream, uint32_t updates)
{
    subscribers[client][stream].credit += updates;
    client_credit(clients[client], stream, updates);
}

static void step_client(size_t client, uint32_t stream)
{
    struct subscriber *subscriber = &subscribers[client][stream];
    size_t choice = random_below(&draw, 100);
    if (choice < 6) {
        clients[client]->link = choice < 2 ? DELIVERY_FULL : DELIVERY_SENT;
    } else if (choice < 20) {
        client_return_bytes(clients[client]);
    } else if (choice < 26) {
        client_ask_progress(clients[client], rig.heads[1]);
    } else if (!subscriber->is_open) {
        subscribe(client, stream);
    } else if (choice < 34 && clients[client]->link == DELIVERY_SENT) {
        client_return_bytes(clients[client]);
        rig_wait(0);
        if (clients[client]->chunks.size)
            return;
        client_unsubscribe(clients[client], stream);
        subscriber->is_open = false;
        rig_turn();
    } else {
        grant(client, stream, (uint32_t)random_below(&draw, choice < 50 ? 60 : 4));
    }
}

/* Once nothing holds them back, all must reach the head. */
static void settle(void)
{
    for (size_t client = 0; client < CLIENTS; client++) {
        clients[client]->link = DELIVERY_SENT;
        for (uint32_t stream = 0; stream < STREAMS; stream++)
            grant(client, stream, PLENTY);
    }
    for (int round = 0; round < 200; round++) {
        step_worker(rig.heads[1], 100);
        for (size_t client = 0; client < CLIENTS; client++)
            client_return_bytes(clients[client]);
        rig_wait(20);
    }
    for (size_t client = 0; client < CLIENTS; client++) {
        CHECK(progress_of[client] == rig.heads[1]);
        check_progress(clients[client], &(Wire__Progress){.position = rig.heads[1],
                                                          .subscribes_covered = UINT64_MAX});
    }
    size_t open_views = 0;
    VECTOR_EACH (view, &rig.views)
        open_views += !view->is_closed;
    CHECK(open_views <= QUERIES);
}

static void run(uint64_t seed)
{
    static const char *const names[CLIENTS] = {"a", "b", "c"};
    draw = (struct random){.seed = seed};
    scanned = 0;
    memset(subscribers, 0, sizeof subscribers);
    memset(subscribes, 0, sizeof subscribes);
    memset(views, 0, sizeof views);
    rig_start((struct rig_options){.workers = 1,
                                   .memory_bytes = seed % 2 ? 30000 : 2 << 20,
                                   .log_bytes = seed % 3 ? 64 << 20 : 4 << 20});
    rig.on_record = check_record;
    rig.on_progress = check_progress;
    for (size_t i = 0; i < CLIENTS; i++)
        clients[i] = CONNECT(names[i], .wants_progress = i > 0);
    for (int step = 0; step < STEPS; step++) {
        size_t choice = random_below(&draw, 100);
        if (choice < 8)
            journal_head(1, rig.heads[1] + 1 + random_below(&draw, 4));
        else if (choice < 25)
            step_worker(scanned + random_below(&draw, rig.heads[1] - scanned + 1), 50);
        else if (choice < 45)
            rig_turn();
        else if (choice < 50)
            rig_wait((int64_t)random_below(&draw, 60));
        else
            step_client(random_below(&draw, CLIENTS), (uint32_t)random_below(&draw, STREAMS));
    }
    settle();
    rig_stop();
}

Test(delivery, every_subscriber_gets_each_update_once_and_in_order)
{
    struct seeds seeds = random_seeds(24);
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++)
        run(seed);
}
