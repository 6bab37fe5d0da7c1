#include "worker/dispatch.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "proto/journal.pb-c.h"

enum { PARSED_BYTES_MAX = 8 << 20 }; /* Over: all parsed queries are forgotten. */

struct parsed {
    struct slice key;
    struct query *query;
    uint8_t bytes[];
};

void dispatch_init(struct dispatch *dispatch, struct lane *live, const char *name)
{
    dispatch->live = live;
    Wire__Ready ready = WIRE__READY__INIT;
    ready.name = wire_bytes(slice_of_text(name));
    outbox_put(&lane_desk(live)->outbox, FROM_WORKER(READY, ready, &ready));
}

void dispatch_cancel_all(struct dispatch *dispatch)
{
    TABLE_EACH (struct view, view, &dispatch->views)
        atomic_store(&view->cancelled, true);
}

static void forget_queries(struct dispatch *dispatch)
{
    TABLE_EACH (struct parsed, parsed, &dispatch->queries) {
        query_release(&parsed->query);
        free(parsed);
    }
    table_free(&dispatch->queries);
    dispatch->query_bytes = 0;
}

void dispatch_free(struct dispatch *dispatch)
{
    TABLE_EACH (struct view, view, &dispatch->views)
        view_destroy(&view);
    table_free(&dispatch->views);
    forget_queries(dispatch);
    arena_free(&dispatch->arena);
    buffer_free(&dispatch->key);
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        VECTOR_FREE(&dispatch->outgoing[lane]);
}

/* The query is borrowed until the next call. */
static int parse(struct dispatch *dispatch, const Wire__Request *request, struct query **query,
                 struct error *error)
{
    Wire__Request shared = *request;
    shared.bindings.len = shared.max_rows = shared.coalesce_ms = 0;
    buffer_clear(&dispatch->key);
    frame_put(&dispatch->key, &shared.base);
    struct slice key = buffer_slice(&dispatch->key);
    struct parsed *parsed = table_find(&dispatch->queries, key);
    if (parsed) {
        *query = parsed->query;
        return 0;
    }
    if (query_parse(request, query, error))
        return (int)error->code;
    if (dispatch->query_bytes > PARSED_BYTES_MAX)
        forget_queries(dispatch);
    parsed = memory_new(sizeof *parsed + key.size);
    parsed->key = slice_of(memcpy(parsed->bytes, key.data, key.size), key.size);
    parsed->query = *query;
    table_insert(&dispatch->queries, parsed);
    dispatch->query_bytes += key.size + sizeof **query + (*query)->arena.size;
    return 0;
}

static void open_requested(struct dispatch *dispatch, const Wire__Open *open)
{
    struct query *query;
    struct view *view;
    struct error error;
    if (parse(dispatch, open->request, &query, &error) || view_new(open, query, &view, &error)) {
        outbox_failed(&lane_desk(dispatch->live)->outbox, open->view, &error);
        return;
    }
    table_insert(&dispatch->views, view);
    lane_hear(dispatch->live, open->database, open->head, slice_of(NULL, 0));
    lane_accept(dispatch->live, view);
}

static void end_view(struct dispatch *dispatch, struct view *view)
{
    table_remove(&dispatch->views, view->name);
    view_destroy(&view);
}

static void close_requested(struct dispatch *dispatch, uint64_t id)
{
    struct view *view = table_find(&dispatch->views, slice_of(&id, sizeof id));
    if (view && view->is_away) {
        atomic_store(&view->cancelled, true); /* It ends when it comes back. */
    } else if (view) {
        lane_withdraw(dispatch->live, view);
        end_view(dispatch, view);
    }
}

void dispatch_router_frame(struct dispatch *dispatch, struct slice frame)
{
    while (frame.size) {
        const Wire__ToWorker *message =
            frame_take(&frame, &wire__to_worker__descriptor, &dispatch->arena);
        INVARIANT(message);
        if (message->kind_case == WIRE__TO_WORKER__KIND_OPEN)
            open_requested(dispatch, message->open);
        else if (message->kind_case == WIRE__TO_WORKER__KIND_CLOSE)
            close_requested(dispatch, message->close->view);
        arena_clear(&dispatch->arena);
    }
}

void dispatch_publication(struct dispatch *dispatch, struct slice frame)
{
    while (frame.size) {
        const Wire__Publication *message =
            frame_take(&frame, &wire__publication__descriptor, &dispatch->arena);
        INVARIANT(message);
        if (message->kind_case == WIRE__PUBLICATION__KIND_ENVELOPES)
            lane_hear(dispatch->live, message->envelopes->database,
                      message->envelopes->last_position, slice_of_wire(message->envelopes->run));
        else if (message->kind_case == WIRE__PUBLICATION__KIND_HEAD)
            lane_hear(dispatch->live, message->head->database, message->head->position,
                      slice_of(NULL, 0));
        arena_clear(&dispatch->arena);
    }
}

static void route(struct dispatch *dispatch, const view_vector *views)
{
    VECTOR_EACH (each, views) {
        struct view *view = *each;
        view->is_away = view->next_lane != LANE_LIVE;
        if (view->next_lane == LANE_NONE || atomic_load(&view->cancelled))
            end_view(dispatch, view);
        else if (view->is_away)
            VECTOR_PUSH(&dispatch->outgoing[view->next_lane], view);
        else
            lane_accept(dispatch->live, view);
    }
}

void dispatch_parcel(struct dispatch *dispatch, const struct parcel *parcel)
{
    struct desk *desk = lane_desk(dispatch->live);
    outbox_frame(&desk->outbox);
    buffer_put(&desk->outbox.frame, buffer_slice(&parcel->frame));
    desk->counters.evaluations += parcel->counters.evaluations;
    desk->counters.reruns += parcel->counters.reruns;
    desk->counters.sweeps += parcel->counters.sweeps;
    route(dispatch, &parcel->views);
}

static void report_counters(struct dispatch *dispatch, struct desk *desk)
{
    if (memcmp(&dispatch->reported, &desk->counters, sizeof desk->counters) == 0)
        return;
    dispatch->reported = desk->counters;
    Wire__Counters counters = WIRE__COUNTERS__INIT;
    counters.evaluations = desk->counters.evaluations;
    counters.reruns = desk->counters.reruns;
    counters.sweeps = desk->counters.sweeps;
    outbox_put(&desk->outbox, FROM_WORKER(COUNTERS, counters, &counters));
}

int64_t dispatch_work(struct dispatch *dispatch, int64_t now_ms)
{
    struct desk *desk = lane_desk(dispatch->live);
    int64_t deadline = lane_work(dispatch->live, now_ms);
    VECTOR_EACH (view, &desk->departures)
        if ((*view)->next_lane == LANE_LIVE)
            deadline = now_ms;
    route(dispatch, &desk->departures);
    desk->departures.count = 0;
    report_counters(dispatch, desk);
    return deadline;
}

struct parcel *parcel_from_lane(struct lane *lane)
{
    struct desk *desk = lane_desk(lane);
    if (!outbox_frame(&desk->outbox).size && !desk->departures.count)
        return NULL;
    struct parcel *parcel = memory_new(sizeof *parcel);
    *parcel = (struct parcel){desk->outbox.frame, desk->departures, desk->counters};
    desk->outbox.frame = (struct buffer){0};
    desk->departures = (view_vector){0};
    desk->counters = (struct counters){0};
    return parcel;
}

void parcel_destroy(struct parcel **parcel)
{
    if (!*parcel)
        return;
    buffer_free(&(*parcel)->frame);
    VECTOR_FREE(&(*parcel)->views);
    free(*parcel);
    *parcel = NULL;
}
