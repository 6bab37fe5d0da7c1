#include "worker/dispatch.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "proto/journal.pb-c.h"

enum { LARGE_RESULT_BYTES = 256 << 10 }; /* Over: freeing it would hold up the live lane. */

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

void dispatch_free(struct dispatch *dispatch)
{
    TABLE_EACH (struct view, view, &dispatch->views)
        view_destroy(&view);
    table_free(&dispatch->views);
    arena_free(&dispatch->arena);
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        VECTOR_FREE(&dispatch->outgoing[lane]);
}

static void open_requested(struct dispatch *dispatch, const Wire__Open *open)
{
    struct view *view;
    struct error error;
    if (table_find(&dispatch->views, slice_of(&open->view, sizeof open->view)))
        return; /* No sound router uses a name twice. */
    if (view_new(open, &view, &error)) {
        outbox_failed(&lane_desk(dispatch->live)->outbox, open->view, &error);
        return;
    }
    table_insert(&dispatch->views, view);

    lane_accept(dispatch->live, view);
}

static void end_view(struct dispatch *dispatch, struct view *view)
{
    struct desk *desk = lane_desk(dispatch->live);
    if (view->opening && view->opening->was_refused)
        refusals_add(&desk->refusals, view, desk->now_ms);
    table_remove(&dispatch->views, view->name);
    view_destroy(&view);
}

static void close_requested(struct dispatch *dispatch, uint64_t id)
{
    struct view *view = table_find(&dispatch->views, slice_of(&id, sizeof id));
    if (!view)
        return;
    if (!view->is_away) {
        lane_withdraw(dispatch->live, view);
        if (result_bytes(view->result) <= LARGE_RESULT_BYTES) {
            end_view(dispatch, view);
            return;
        }
        view->is_away = true;
        VECTOR_PUSH(&dispatch->outgoing[LANE_QUICK], view);
    }
    atomic_store(&view->cancelled, true); /* It ends when it comes back. */
}

static void set_ceiling(const Wire__MemoryCeiling *ceiling)
{
    struct quota *quota = quota_open(slice_of_wire(ceiling->tenant_name));
    quota_set_ceiling(quota, ceiling->bytes);
    quota_release(&quota);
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
        else if (message->kind_case == WIRE__TO_WORKER__KIND_MEMORY_CEILING)
            set_ceiling(message->memory_ceiling);
        else if (message->kind_case == WIRE__TO_WORKER__KIND_SURVEY)
            dispatch->is_surveyed = true;
        else if (message->kind_case == WIRE__TO_WORKER__KIND_DISMISSED)
            dispatch->is_dismissed = true;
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
    costs_merge(&desk->costs, &parcel->costs);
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
    if (dispatch->is_surveyed)
        costs_report(&desk->costs, now_ms, &desk->outbox);
    dispatch->is_surveyed = false;
    return deadline;
}

struct parcel *parcel_from_lane(struct lane *lane)
{
    struct desk *desk = lane_desk(lane);
    if (!outbox_frame(&desk->outbox).size && !desk->departures.count)
        return NULL;
    struct parcel *parcel = memory_new(sizeof *parcel);
    *parcel = (struct parcel){desk->outbox.frame, desk->departures, desk->counters,
                              costs_take(&desk->costs)};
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
    costs_free(&(*parcel)->costs);
    free(*parcel);
    *parcel = NULL;
}
