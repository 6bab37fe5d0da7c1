#include "worker/views/advance.h"

#include "base/memory.h"
#include "proto/declaration.h"
#include "query/bind/policy_schema.h"
#include "query/ir/arguments.h"
#include "worker/views/hold.h"
#include "worker/views/migration.h"
#include "worker/views/record.h"
#include "worker/views/resolve.h"

enum { SLACK_DOUBLINGS_MAX = 8, LIVE_RERUNS_MAX = 4 /* Allowances in one step, for all views. */ };

struct advance {
    struct viewset *set;
    struct desk *desk;
    struct reader *reader;
    enum update_reason reason;
    uint64_t rerun_steps;
    bool has_revoked;
    const struct step *step;
};

static void fail(struct advance *advance, struct view *view, int code)
{
    viewset_remove(advance->set, view);
    if (resolve_trusts(advance->desk, view, advance->reader))
        desk_fail_evaluation(advance->desk, view, code);
}

/* Sends the hold as of the reader's position, or of the one before. */
static int send_hold(struct advance *advance, struct view *view, bool before)
{
    struct desk *desk = advance->desk;
    struct hold *hold = view->hold;
    desk_begin(desk, &view->family->plan, advance->reader, view, desk_allowance(desk));
    run_look_back(&desk->run, before);
    VECTOR_EACH (change, &hold->rows.changes)
        rows_add(&desk->rows, change->row, change->sign);
    bool is_alone = hold->first_position == reader_position(advance->reader) - before;
    int code =
        record_change(desk, view, hold->page, is_alone ? hold->first_reason : REASON_COALESCED);
    run_look_back(&desk->run, false);
    view_dequeue(view);
    hold_destroy(&view->hold);
    charge_set(&view->charge, view_bytes(view));
    return code;
}

static void hold_change(struct advance *advance, struct view *view, struct page page)
{
    struct desk *desk = advance->desk;
    if (!view->hold) {
        view->hold = memory_new(sizeof *view->hold);
        view->hold->first_position = reader_position(advance->reader);
        view->hold->first_reason = advance->reason;
        view_enqueue(view, &advance->set->holding, (uint64_t)desk->now_ms + view->coalesce_ms);
        outbox_behind(&desk->outbox, view->id, view->hold->first_position - 1);
    }
    view->hold->page = page;
    hold_add(view->hold, &desk->rows);
}

static void end(struct advance *advance, struct view *view, Wire__Failed__Cause cause)
{
    viewset_remove(advance->set, view);
    if (resolve_trusts(advance->desk, view, advance->reader))
        desk_end(advance->desk, view, cause, reader_position(advance->reader));
}

static int charge_growth(struct view *view)
{
    return charge_try(&view->charge, view_bytes(view), QUOTA_GROWTH) ? 0 : ERROR_BACKPRESSURE;
}

/* The desk's `rows` are what the step did to the view. */
static void deliver(struct advance *advance, struct view *view)
{
    struct desk *desk = advance->desk;
    if (view->query->is_guard) { /* It held, so any change is its loss. */
        rows_settle(&desk->rows, &view->query->order, &desk->run.arena);
        if (desk->rows.changes.count) {
            end(advance, view, WIRE__FAILED__CAUSE__REVOKED);
            advance->has_revoked = true;
        }
        return;
    }
    struct page page = result_page(view->result, view->query);
    int code = result_bytes(view->result) > desk->settings->query_bytes ? ERROR_TOO_EXPENSIVE : 0;
    if (!code && view->result)
        code = charge_growth(view);
    if (!code && view->coalesce_ms && advance->set->coalesces) {
        rows_settle(&desk->rows, &(struct order){0}, &desk->run.arena);
        if (view->hold || desk->rows.changes.count || !page_equal(page, view->page))
            hold_change(advance, view, page);
        code = charge_growth(view);
    } else if (!code) {
        code = record_change(desk, view, page, advance->reason);
    }
    if (code)
        fail(advance, view, code);
}

/* The view has not taken this step, and goes to the sweep to take it there. */
static void evict(struct advance *advance, struct view *view)
{
    int code = view->hold ? send_hold(advance, view, true) : 0;
    if (code) {
        fail(advance, view, code);
        return;
    }
    view->position = reader_position(advance->reader) - 1;
    outbox_behind(&advance->desk->outbox, view->id, view->position);
    viewset_remove(advance->set, view);
    if (resolve_trusts(advance->desk, view, advance->reader))
        desk_send(advance->desk, view, LANE_SWEEP);
}

/* Leaves the difference between the two states in the desk's `rows`, or the view untouched. */
static int run_both_states(struct desk *desk, struct view *view)
{
    struct budget *budget = &desk->run.budget;
    run_look_back(&desk->run, true);
    int code = record_list(desk, view);
    run_look_back(&desk->run, false);
    if (code)
        return code;
    struct rows before = desk->rows;
    desk->rows = (struct rows){0};
    uint64_t spent = budget->steps;
    budget->step_limit += spent;
    budget->bytes = 0;
    struct result *result;
    if (!(code = record_evaluate(desk, view, &result))) {
        VECTOR_EACH (change, &before.changes)
            rows_add(&desk->rows, change->row, -1);
        result_destroy(&view->result, view->query);
        view->result = result;
        view->family->cost -= view->cost;
        view->cost = budget_steps_since(budget, spent);
        view->family->cost += view->cost;
    }
    VECTOR_FREE(&before.changes);
    return code;
}

/* One position can have more to say to all its views than fits in memory. The rest then take it in
 * later turns of the sweep, by when this one's output has gone. */
static bool must_wait(struct desk *desk, const struct view *view)
{
    return !view->query->is_guard && !desk_reserve_more_output(desk);
}

/* The fallback, which is always right. */
static void rerun(struct advance *advance, struct view *view)
{
    struct desk *desk = advance->desk;
    uint64_t allowance = desk_allowance(desk);
    bool is_live = desk->lane == LANE_LIVE;
    if (must_wait(desk, view) ||
        (is_live &&
         (view->cost > allowance || advance->rerun_steps > LIVE_RERUNS_MAX * allowance))) {
        evict(advance, view);
        return;
    }
    desk_begin(desk, &view->family->plan, advance->reader, view, allowance);
    int code = run_both_states(desk, view);
    advance->rerun_steps += desk->run.budget.steps;
    if (code == ERROR_TOO_EXPENSIVE && is_live) {
        evict(advance, view);
        return;
    }
    desk->counters.reruns++;
    if (code)
        fail(advance, view, code);
    else
        deliver(advance, view);
}

/* False if the view has to run again instead. */
static bool apply_touch(struct advance *advance, const struct touch *touch)
{
    struct desk *desk = advance->desk;
    struct view *view = touch->view;
    if (!view->family)
        return true;
    /* Once a run has lacked room, its budget stops whatever else it is asked to do. */
    if (touch->overran || desk->run.budget.lacks_room || must_wait(desk, view))
        return false;
    rows_clear(&desk->rows);
    for (const struct candidate *tuple = touch->tuples; tuple; tuple = tuple->next)
        if (tuple->holds[BEFORE] != tuple->holds[AFTER])
            rows_add(&desk->rows, tuple->tuple, tuple->holds[AFTER] ? 1 : -1);
    if (!desk->rows.changes.count)
        return true;
    arguments_load(view_arguments(view), view->query, desk->run.slots);
    desk->run.budget.step_limit = desk->run.budget.steps + desk->settings->query_steps;
    desk->run.budget.bytes = 0;
    if (view->result && !result_change(view->result, &desk->run, &desk->rows)) {
        result_destroy(&view->result, view->query);
        view->slack_doublings += view->slack_doublings < SLACK_DOUBLINGS_MAX;
        return false;
    }
    deliver(advance, view);
    return true;
}

static void end_unindexed(struct advance *advance, struct family *family)
{
    family->has_unindexed = false;
    for (size_t i = family->views.count; i-- > 0;)
        if (family->views.items[i]->is_unindexed)
            fail(advance, family->views.items[i], ERROR_BACKPRESSURE);
}

static void advance_family(struct advance *advance, struct family *family)
{
    struct viewset *set = advance->set;
    if (!family->views.count)
        return;
    const struct view *first =
        family->views.items[0]; /* It outlives the turn, even if it leaves. */
    struct work mark = desk_mark(advance->desk);
    enum probe_outcome outcome = probe_family(&set->probe, advance->desk, family, advance->reader);
    for (const struct view_index *index = family->indexes; index && advance->step->upcoming_count;
         index = index->next)
        view_index_prefetch(index, &advance->desk->run, advance->step);
    if (family->has_unindexed)
        end_unindexed(advance, family);
    set->reruns.count = 0;
    if (outcome == PROBE_DONE) {
        VECTOR_EACH (touch, &set->probe.touches)
            if (!apply_touch(advance, touch))
                VECTOR_PUSH(&set->reruns, touch->view);
    } else {
        VECTOR_EACH (view, &family->views)
            VECTOR_PUSH(&set->reruns, *view);
    }
    /* These come last, since each begins a run of its own, which ends the probe's tuples. */
    VECTOR_EACH (view, &set->reruns)
        (outcome == PROBE_TOO_LONG ? evict : rerun)(advance, *view);
    viewset_recount(set, family);
    desk_charge(advance->desk, first->database, first->query, mark);
}

static void end_redefined(struct advance *advance, const struct change *change)
{
    struct error unused; /* It was checked when it was stored. */
    json_t *policy = slice_equal(change->attribute, definition_attribute(DEFINITION_POLICY))
                         ? json_parse(definition_text(change->value), ERROR_CORRUPT, &unused)
                         : NULL;
    view_vector views = {0};
    viewset_list(advance->set, &views);
    if (policy && views.count) {
        struct cached_schema *cached =
            schema_cache_get(&advance->desk->schemas, views.items[0]->database, advance->reader,
                             schema_version(advance->reader));
        if (cached)
            policy_extend_cover(policy, cached->schema);
    }
    VECTOR_EACH (view, &views)
        if (view_is_redefined(*view, reader_position(advance->reader), change, policy))
            end(advance, *view, WIRE__FAILED__CAUSE__REDEFINED);
    VECTOR_FREE(&views);
    json_decref(policy);
}

static void end_if_unfit(struct advance *advance, struct migration *migration, struct view *view)
{
    struct error error;
    enum fit fit = migration_judge(migration, view, &error);
    advance->has_revoked |= fit != FIT_SAME && view->query->is_guard;
    if (fit == FIT_REBOUND) {
        end(advance, view, WIRE__FAILED__CAUSE__REDEFINED);
    } else if (fit == FIT_INVALID) {
        viewset_remove(advance->set, view);
        desk_fail_at(advance->desk, view, &error, reader_position(advance->reader));
    }
}

/* Guards go first, as in any step. If the reader fails, the station loses every view. */
static void follow_migration(struct advance *advance)
{
    struct migration migration;
    struct error error;
    view_vector views = {0};
    viewset_list(advance->set, &views);
    migration_begin(&migration, advance->desk, views.items[0]->database, advance->reader,
                    advance->step);
    for (int guards = 1; guards >= 0 && !reader_check(advance->reader, &error); guards--)
        VECTOR_EACH (view, &views)
            if ((*view)->query->is_guard == guards)
                end_if_unfit(advance, &migration, *view);
    migration_end(&migration);
    VECTOR_FREE(&views);
}

static void take_reserved_change(struct advance *advance, const struct change *change)
{
    if (slice_equal(change->attribute, definition_attribute(DEFINITION_QUERY)) ||
        slice_equal(change->attribute, definition_attribute(DEFINITION_POLICY)))
        end_redefined(advance, change);
    else if (slice_equal(change->attribute, SCHEMA_VERSION) && change->after.size &&
             advance->set->view_count)
        follow_migration(advance);
}

/* Guards go first, as in any step. */
static void suspend_readers_of_withheld(struct advance *advance)
{
    view_vector views = {0};
    viewset_list(advance->set, &views);
    for (int guards = 1; guards >= 0; guards--) {
        const struct query *query = NULL; /* The views of one query are listed together. */
        struct obstacle obstacle = {0};
        VECTOR_EACH (each, &views) {
            struct view *view = *each;
            if (view->query->is_guard != guards)
                continue;
            if (view->query != query)
                obstacle = withheld_find(&advance->set->withheld, advance->reader, view->query,
                                         INSTANT_PAST);
            query = view->query;
            if (!obstacle.target)
                continue;
            struct error why;
            obstacle_describe(obstacle, query, view->is_restricted, &why);
            viewset_remove(advance->set, view);
            if (resolve_trusts(advance->desk, view, advance->reader))
                desk_suspend(advance->desk, view, &why, reader_position(advance->reader));
        }
    }
    VECTOR_FREE(&views);
}

static void send_holds(struct advance *advance, int64_t deadline, bool before)
{
    for (struct view *view;
         (view = queue_first(&advance->set->holding)) && (int64_t)view_rank(view) <= deadline;) {
        if (deadline != INT64_MAX && !desk_reserve_more_output(advance->desk))
            return; /* The next turn sends the rest. */
        int code = send_hold(advance, view, before);
        if (code)
            fail(advance, view, code);
        else
            outbox_current(&advance->desk->outbox, view->id);
    }
}

void advance_views(struct viewset *set, struct desk *desk, struct reader *reader,
                   const struct step *step)
{
    struct advance advance = {set, desk, reader, step->is_tick ? REASON_TIME : REASON_COMMIT,
                              .step = step};
    desk->work += 1 + step->change_count;
    bool may_withhold = withheld_follow(&set->withheld, reader, step);
    if (!set->view_count)
        return;
    for (size_t i = 0; i < step->change_count; i++)
        if (name_is_reserved(step->changes[i].attribute))
            take_reserved_change(&advance, &step->changes[i]);
    if (may_withhold)
        suspend_readers_of_withheld(&advance);
    triage_fill(&set->triage, reader, step);
    /* Guards go first, so the router hears of a loss of access before the rows of that position. */
    for (int guards = 1; guards >= 0; guards--) {
        VECTOR_EACH (family, &set->triage.touched)
            if ((*family)->plan.query->is_guard == guards)
                advance_family(&advance, *family);
        /* Who has lost access is still owed what came before, so that is not merged with this. */
        if (guards && advance.has_revoked)
            send_holds(&advance, INT64_MAX, true);
    }
    triage_empty(&set->triage);
    if (step->is_tick)
        release_holds(set, desk, reader, INT64_MAX);
}

void release_holds(struct viewset *set, struct desk *desk, struct reader *reader, int64_t deadline)
{
    send_holds(&(struct advance){.set = set, .desk = desk, .reader = reader}, deadline, false);
}
