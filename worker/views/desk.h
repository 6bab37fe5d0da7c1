/* What one lane works with, whichever view or database is at hand. */
#pragma once

#include "base/system/settings.h"
#include "worker/views/costs.h"
#include "worker/views/outbox.h"
#include "worker/views/query_cache.h"
#include "worker/views/refusals.h"
#include "worker/views/schema_cache.h"
#include "worker/views/view.h"

struct counters {
    uint64_t evaluations;
    uint64_t reruns;
    uint64_t sweeps;
};

struct desk {
    enum lane_kind lane;
    const struct settings *settings;
    const atomic_bool *stopping;
    int64_t now_ms; /* Steady. */
    struct run run;
    struct rows rows; /* Scratch. */
    uint64_t work;    /* Steps of finished runs. */
    struct outbox outbox;
    view_vector departures; /* Each with its next_lane. They are in no viewset or queue. */
    struct counters counters;
    struct costs costs;

    /* What this turn holds for its tenant. */
    struct charge scratch;
    struct charge output;
    size_t earlier_output;    /* The outbox's size when the turn began. */
    struct refusals refusals; /* The live lane's. */

    /* For resolving. */
    struct query_cache queries;
    struct schema_cache schemas;
    struct arena unpacked;
    struct buffer definition;
    struct buffer policies;
    struct buffer bytes;
};

/* Steps that one evaluation may take in this lane. */
uint64_t desk_allowance(const struct desk *desk);

static inline uint64_t desk_work(const struct desk *desk)
{
    return desk->work + desk->run.budget.steps;
}

/* A turn that begins now ends with the first job or position that takes the work this far. */
static inline uint64_t desk_turn_end(const struct desk *desk)
{
    return desk_work(desk) + desk->settings->live_steps;
}

/* The work so far. What is done after it can be charged to a view's query. */
static inline struct work desk_mark(const struct desk *desk)
{
    return (struct work){desk_work(desk), desk->counters.evaluations, desk->counters.reruns};
}

void desk_charge(struct desk *desk, uint32_t database, const struct query *query, struct work mark);

/* Begins a turn of this tenant's, which desk_rest() ends. */
void desk_serve(struct desk *desk, struct quota *quota);

/* Each is false if the tenant has no room: to parse a request, or for the turn's
 * output with a further record of this size. */
bool desk_reserve_parsing(struct desk *desk, struct slice request);
bool desk_reserve_output(struct desk *desk, size_t bytes);

/* Reserves as much output again as the turn has made. If that fails, further views should wait. */
bool desk_reserve_more_output(struct desk *desk);

/* Begins a run with the view's arguments, or with none, and empties `rows`. */
void desk_begin(struct desk *desk, struct plan *plan, struct reader *reader,
                const struct view *view, uint64_t step_limit);

void desk_send(struct desk *desk, struct view *view, enum lane_kind next_lane);
void desk_fail(struct desk *desk, struct view *view, const struct error *error);

/* Fails the view for lack of room in its tenant's quota. */
void desk_refuse(struct desk *desk, struct view *view);
/* The view stands through the position before this one. */
void desk_fail_at(struct desk *desk, struct view *view, const struct error *error,
                  uint64_t position);

void desk_end(struct desk *desk, struct view *view, Wire__Failed__Cause cause, uint64_t position);
/* The view may not read something at `position`. The router opens it again after a release. */
void desk_suspend(struct desk *desk, struct view *view, const struct error *why, uint64_t position);
void desk_answer(struct desk *desk, struct view *view, struct slice json);

/* Words a code from result_build(), or ERROR_BACKPRESSURE, and fails the view with it. */
void desk_fail_evaluation(struct desk *desk, struct view *view, int code);

/* Between turns: frees what a large evaluation has left, as the next may be long in coming. */
void desk_rest(struct desk *desk);

void desk_free(struct desk *desk);
