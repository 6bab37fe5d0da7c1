#include "worker/views/desk.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/value/json.h"
#include "proto/limits.h"
#include "query/ir/arguments.h"

enum {
    QUICK_TURNS = 250, /* The quick lane's allowance, in turns of the live lane. */
    KEPT_ROWS_MAX = 4096,
    KEPT_RUN_BYTES_MAX = 4 << 20,
    GIVEN_BACK_BYTES_MIN = 32 << 20,
    UNCHARGED_OUTPUT_BYTES = 256 << 10,
    OUTPUT_COPIES = 6, /* Of a record on its way: in lanes, queues, the router and a gateway. */
};

uint64_t desk_allowance(const struct desk *desk)
{
    uint64_t most = desk->settings->query_steps;
    uint64_t own = desk->lane == LANE_LIVE    ? desk->settings->live_steps
                   : desk->lane == LANE_QUICK ? QUICK_TURNS * desk->settings->live_steps
                                              : most;
    return own < most ? own : most;
}

void desk_serve(struct desk *desk, struct quota *quota)
{
    desk->scratch = desk->output = (struct charge){.quota = quota, .is_temporary = true};
    desk->earlier_output = outbox_size(&desk->outbox);
}

static bool reserve(struct charge *charge, size_t bytes)
{
    return bytes <= charge->bytes || charge_try(charge, bytes, QUOTA_TEMPORARY);
}

bool desk_reserve_parsing(struct desk *desk, struct slice request)
{
    size_t bytes = json_heap_estimate(request);
    return bytes <= UNCHARGED_BYTES || reserve(&desk->scratch, bytes);
}

static size_t turn_output(const struct desk *desk)
{
    return outbox_size(&desk->outbox) - desk->earlier_output;
}

bool desk_reserve_output(struct desk *desk, size_t bytes)
{
    bytes += turn_output(desk);
    return bytes <= UNCHARGED_OUTPUT_BYTES || reserve(&desk->output, OUTPUT_COPIES * bytes);
}

bool desk_reserve_more_output(struct desk *desk)
{
    return desk_reserve_output(desk, turn_output(desk));
}

void desk_begin(struct desk *desk, struct plan *plan, struct reader *reader,
                const struct view *view, uint64_t step_limit)
{
    desk->work = desk_work(desk);
    run_begin(&desk->run, plan, reader,
              (struct budget){.step_limit = step_limit,
                              .byte_limit = desk->settings->query_bytes,
                              .bytes_granted = UNCHARGED_BYTES,
                              .scratch = &desk->scratch,
                              .cancelled = view ? &view->cancelled : desk->stopping});
    if (view)
        arguments_load(view_arguments(view), plan->query, desk->run.slots);
    if (desk->rows.changes.capacity > KEPT_ROWS_MAX)
        VECTOR_FREE(&desk->rows.changes);
    rows_clear(&desk->rows);
}

void desk_rest(struct desk *desk)
{
    size_t held = desk->run.arena.size;
    if (held > KEPT_RUN_BYTES_MAX) {
        arena_free(&desk->run.arena);
        table_free(&desk->run.memo);
        VECTOR_FREE(&desk->rows.changes);
    }
    if (quota_take_large_release() || held > GIVEN_BACK_BYTES_MIN)
        memory_give_back();
    charge_set(&desk->scratch, 0);
    charge_set(&desk->output, 0);
    refusals_expire(&desk->refusals, desk->now_ms);
}

void desk_charge(struct desk *desk, uint32_t database, const struct query *query, struct work mark)
{
    struct work now = desk_mark(desk);
    costs_charge(&desk->costs, database, &query->label,
                 (struct work){now.steps - mark.steps, now.evaluations - mark.evaluations,
                               now.reruns - mark.reruns});
}

void desk_send(struct desk *desk, struct view *view, enum lane_kind next_lane)
{
    view_dequeue(view);
    if (next_lane == LANE_NONE) /* Here, as the live lane may have no time for a large one. */
        result_destroy(&view->result, view->query);
    charge_set(&view->charge, next_lane == LANE_NONE ? 0 : view_bytes(view));
    view->next_lane = (uint8_t)next_lane;
    view->is_swept = desk->lane == LANE_SWEEP;
    VECTOR_PUSH(&desk->departures, view);
}

void desk_fail(struct desk *desk, struct view *view, const struct error *error)
{
    outbox_failed(&desk->outbox, view->id, error);
    desk_send(desk, view, LANE_NONE);
}

void desk_refuse(struct desk *desk, struct view *view)
{
    struct error error;
    quota_refuse(view->charge.quota, &error);
    desk_fail(desk, view, &error);
}

void desk_fail_at(struct desk *desk, struct view *view, const struct error *error,
                  uint64_t position)
{
    Wire__Error wire = error_to_wire(error);
    Wire__Failed failed = WIRE__FAILED__INIT;
    failed.view = view->id;
    failed.error = &wire;
    failed.position = position;
    outbox_put(&desk->outbox, FROM_WORKER(FAILED, failed, &failed));
    desk_send(desk, view, LANE_NONE);
}

void desk_end(struct desk *desk, struct view *view, Wire__Failed__Cause cause, uint64_t position)
{
    Wire__Failed failed = WIRE__FAILED__INIT;
    failed.view = view->id;
    failed.cause = cause;
    failed.position = position;
    outbox_put(&desk->outbox, FROM_WORKER(FAILED, failed, &failed));
    desk_send(desk, view, LANE_NONE);
}

void desk_suspend(struct desk *desk, struct view *view, const struct error *why, uint64_t position)
{
    Wire__Error error = error_to_wire(why);
    Wire__Failed failed = WIRE__FAILED__INIT;
    failed.view = view->id;
    failed.cause = WIRE__FAILED__CAUSE__WITHHELD;
    failed.error = &error;
    failed.position = position;
    outbox_put(&desk->outbox, FROM_WORKER(FAILED, failed, &failed));
    desk_send(desk, view, LANE_NONE);
}

void desk_answer(struct desk *desk, struct view *view, struct slice json)
{
    Wire__Explained explained = WIRE__EXPLAINED__INIT;
    explained.view = view->id;
    explained.json = wire_bytes(json);
    outbox_put(&desk->outbox, FROM_WORKER(EXPLAINED, explained, &explained));
    desk_send(desk, view, LANE_NONE);
}

void desk_fail_evaluation(struct desk *desk, struct view *view, int code)
{
    if (code == ERROR_BACKPRESSURE ||
        (code == ERROR_TOO_EXPENSIVE && desk->run.budget.lacks_room)) {
        if (view->opening) {
            view->opening->was_refused = true;
            view->opening->refused_room = quota_room(view->charge.quota, QUOTA_TEMPORARY) +
                                          desk->scratch.bytes + desk->output.bytes;
        }
        desk_refuse(desk, view);
        return;
    }
    struct error error;
    if (code == ERROR_RESULT_TOO_LARGE)
        error_set(&error, ERROR_RESULT_TOO_LARGE,
                  "the result has more than %" PRIu32
                  " rows (maxRows) or %d MiB; narrow the query, "
                  "give it a window, or raise maxRows up to %d",
                  view->max_rows, RESULT_BYTES_MAX >> 20, MAX_ROWS_MAX);
    else
        error_set(&error, ERROR_TOO_EXPENSIVE,
                  "the query needs more than %" PRIu64 " steps (query-steps) or %" PRIu64
                  " bytes (query-bytes); `freshet explain` shows its plan",
                  desk->settings->query_steps, desk->settings->query_bytes);
    desk_fail(desk, view, &error);
}

void desk_free(struct desk *desk)
{
    run_free(&desk->run);
    VECTOR_FREE(&desk->rows.changes);
    outbox_free(&desk->outbox);
    costs_free(&desk->costs);
    refusals_free(&desk->refusals);
    VECTOR_FREE(&desk->departures);
    query_cache_free(&desk->queries);
    schema_cache_free(&desk->schemas);
    arena_free(&desk->unpacked);
    buffer_free(&desk->definition);
    buffer_free(&desk->policies);
    buffer_free(&desk->bytes);
}
