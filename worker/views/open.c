#include "worker/views/open.h"

#include <inttypes.h>

#include "query/ir/shape.h"
#include "query/plan/explain.h"
#include "worker/views/record.h"
#include "worker/views/resolve.h"
#include "worker/views/schema_answer.h"

/* Estimates are rough: an evaluation is passed on untried only if it looks far too long. */
enum { ESTIMATE_MARGIN = 8 };

static void put_first_record(struct buffer *out, struct desk *desk, const struct view *view,
                             int64_t next_boundary)
{
    const struct opening *opening = view->opening;
    bool is_resume =
        opening_goes_on(opening) && (opening->is_pinned || opening->first_kind != UPDATE_INITIAL);
    rows_settle(&desk->rows, &view->query->order, &desk->run.arena);
    record_put(out, view, &desk->run, &desk->rows, opening->first_kind,
               is_resume ? REASON_RESUME : REASON_INITIAL, next_boundary);
}

static void announce_admission(struct desk *desk, const struct view *view)
{
    Wire__Admitted admitted = WIRE__ADMITTED__INIT;
    admitted.view = view->id;
    admitted.scope = view->scope;
    admitted.claims = wire_bytes(buffer_slice(&view->opening->claims));
    admitted.is_guarded = view->query->is_guard;
    admitted.position = view->position;
    admitted.current = admitted.is_guarded && desk->lane == LANE_LIVE;
    admitted.first_kind = view->opening->first_kind;
    outbox_put(&desk->outbox, FROM_WORKER(ADMITTED, admitted, &admitted));
}

void admit_unguarded(struct desk *desk, struct view *view)
{
    announce_admission(desk, view);
    desk_send(desk, view, LANE_NONE);
}

static void announce(struct desk *desk, const struct view *view, int64_t next_boundary)
{
    struct buffer record = {0};
    if (!view->opening->has_basis)
        put_first_record(&record, desk, view, next_boundary);

    Wire__Shape shape = query_shape(view->query, &desk->run.arena);
    Wire__Basis basis = WIRE__BASIS__INIT;
    basis.digest_low = view->digest.low;
    basis.digest_high = view->digest.high;
    basis.row_count = view->row_count;
    Wire__Opened opened = WIRE__OPENED__INIT;
    opened.view = view->id;
    opened.shape = &shape;
    opened.position = view->position;
    opened.basis = &basis;
    opened.record = wire_bytes(buffer_slice(&record));
    opened.current = desk->lane == LANE_LIVE && opening_goes_on(view->opening);
    outbox_put(&desk->outbox, FROM_WORKER(OPENED, opened, &opened));
    buffer_free(&record);
}

static bool looks_too_long(const struct desk *desk, struct plan *plan)
{
    const struct cut_rule *cut = &plan->query->cuts[0];
    return desk->lane == LANE_LIVE && !plan->query->is_guard &&
           !plan_ordered(plan, cut->offset + cut->limit) &&
           plan_whole(plan)->estimate.cost > (double)(ESTIMATE_MARGIN * desk_allowance(desk));
}

/* Evaluates `part`, which is the view or its guard. If that fails, the view departs. */
static bool evaluate(struct desk *desk, struct view *view, struct view *part, struct viewset *set,
                     struct reader *reader)
{
    if (view->opening && refusals_cover(&desk->refusals, view, desk->now_ms)) {
        desk_refuse(desk, view);
        return false;
    }
    struct family *family = viewset_family(set, part);
    struct plan *plan = &family->plan;
    struct work mark = desk_mark(desk);
    desk_begin(desk, plan, reader, part, desk_allowance(desk));
    desk->run.budget.cancelled = &view->cancelled;
    /* The live lane starts nothing that its budget cannot stop, and planning reads too. */
    bool may_overrun = desk->lane == LANE_LIVE && view->opening && !reader_work_is_bounded(reader);
    if (!may_overrun)
        plan_refresh(plan, reader);
    int code = may_overrun || looks_too_long(desk, plan)
                   ? ERROR_TOO_EXPENSIVE
                   : record_evaluate(desk, part, &part->result);
    desk->work += plan_take_steps(plan);
    viewset_recount(set, family);
    if (!resolve_trusts(desk, view, reader))
        return false;
    if (code == ERROR_TOO_EXPENSIVE && !desk->run.budget.lacks_room &&
        (desk->lane == LANE_LIVE || desk->lane == LANE_QUICK)) {
        enum lane_kind slower = desk->lane == LANE_LIVE ? LANE_QUICK : LANE_LONG;
        desk_send(desk, view, view->opening ? slower : LANE_SWEEP);
    } else if (code) {
        desk_fail_evaluation(desk, view, code);
    } else {
        part->cost = budget_steps_since(&desk->run.budget, 0);
        desk->counters.evaluations += !part->query->is_guard;
    }
    desk_charge(desk, view->database, part->query, mark);
    return !code;
}

static bool passes_guard(struct desk *desk, struct view *view, struct view *guard,
                         struct viewset *set, struct reader *reader)
{
    if (!evaluate(desk, view, guard, set, reader))
        return false;
    guard->row_count = (uint32_t)desk->rows.changes.count;
    if (!guard->row_count && guard == view && view->opening->is_pinned) {
        /* The caller had no access where it would resume, but may have now. */
        view->opening->is_pinned = false;
        view->opening->first_kind = UPDATE_REHYDRATE_ACCESS;
        resolve_again(desk, view, reader_head(reader));
    } else if (!guard->row_count) {
        struct error error;
        error_set(&error, ERROR_FORBIDDEN, "the guard does not allow this request");
        desk_fail(desk, view, &error);
    }
    return guard->row_count;
}

static json_t *warn_of_attributes(struct desk *desk, const struct view *view, struct reader *reader)
{
    struct cached_schema *cached =
        schema_cache_get(&desk->schemas, view->database, reader, schema_version(reader));
    return schema_warnings(reader, cached, view->is_restricted, &view->query->own_reads);
}

static void explain(struct desk *desk, struct view *view, struct viewset *set,
                    struct reader *reader)
{
    struct buffer json = {0};
    json_t *warnings = warn_of_attributes(desk, view, reader);
    desk->work += explain_put(&json, view->query, warnings,
                              view->opening->hides_statistics ? NULL : set->statistics, reader);
    if (resolve_trusts(desk, view, reader))
        desk_answer(desk, view, buffer_slice(&json));
    json_decref(warnings);
    buffer_free(&json);
}

/* Progress may have been told at a position within a coalesced burst that changed nothing in the
 * end. The subscriber then resumes there with rows that were never the result there. */
static void check_basis(struct view *view, struct digest held)
{
    if (!view->opening->has_basis || digest_equal(held, view->digest))
        return;
    view->opening->has_basis = false;
    view->opening->first_kind = UPDATE_REHYDRATE_HISTORY;
}

/* Charges for what the view will keep, its plan included if it is the first to keep that, and for
 * a first record of this size. If there is no room, the view departs. */
static bool claim_memory(struct desk *desk, struct view *view, struct viewset *set,
                         size_t record_bytes)
{
    bool has_room = desk_reserve_output(desk, record_bytes);
    if (has_room && opening_goes_on(view->opening)) {
        const struct family *family = viewset_family(set, view);
        size_t bytes = view_bytes(view) + (family->views.count ? 0 : family_bytes(family));
        has_room = charge_try(&view->charge, bytes, view->opening->memory_use);
    }
    if (!has_room)
        desk_fail_evaluation(desk, view, ERROR_BACKPRESSURE);
    return has_room;
}

/* The subscriber's result may be of a history that was lost, or of earlier semantics. */
static void check_expected(struct view *view)
{
    struct opening *opening = view->opening;
    if (!opening->has_expected || (digest_equal(opening->expected_digest, view->digest) &&
                                   opening->expected_page == view_page_origin(view)))
        return;
    opening->has_basis = false;
    opening->first_kind = UPDATE_REHYDRATE_HISTORY;
}

static bool open_result(struct desk *desk, struct view *view, struct viewset *set,
                        struct reader *reader)
{
    if (view->opening->has_basis && !view->opening->has_expected && !view->coalesce_ms &&
        !query_keeps_state(view->query)) {
        arena_clear(&desk->run.arena);
    } else if (evaluate(desk, view, view, set, reader)) {
        struct digest held = view->digest;
        view->digest = (struct digest){0, 0};
        VECTOR_EACH (change, &desk->rows.changes)
            digest_add(&view->digest, change->row);
        view->row_count = (uint32_t)desk->rows.changes.count;
        view->page = result_page(view->result, view->query);
        check_basis(view, held);
        check_expected(view);
    } else {
        return false;
    }
    int64_t next_boundary = view->opening->has_basis ? 0 : record_next_boundary(&desk->run);
    if (!resolve_trusts(desk, view, reader) ||
        !claim_memory(desk, view, set, view->opening->has_basis ? 0 : desk->rows.bytes))
        return false;
    announce(desk, view, next_boundary);
    if (!opening_goes_on(view->opening))
        desk_send(desk, view, LANE_NONE);
    return opening_goes_on(view->opening);
}

/* Whether `query`, the view's own or its guard's, reads nothing that is withheld at the reader's
 * position. If it does, the view departs. */
static bool may_read(struct desk *desk, struct view *view, const struct query *query,
                     struct viewset *set, struct reader *reader)
{
    const struct opening *opening = view->opening;
    if (opening->sees_withheld)
        return true;
    struct obstacle obstacle = withheld_find(&set->withheld, reader, query,
                                             opening->is_pinned ? INSTANT_PAST : opening->asked_at);
    if (!resolve_trusts(desk, view, reader))
        return false;
    /* A read of the past needs only its access rules to be sound here at the head. */
    if (!obstacle.target || (opening->has_start && !obstacle.is_in_access_rule))
        return true;
    struct error why;
    obstacle_describe(obstacle, query, view->is_restricted, &why);
    if (!opening_goes_on(opening) && opening->is_pinned) {
        why.code = ERROR_HISTORY_UNAVAILABLE;
        error_locate(&why, "at position %" PRIu64, view->position);
        desk_fail(desk, view, &why);
    } else if (opening_goes_on(opening) || obstacle.target->cause == UNAVAILABLE_LOADING) {
        desk_suspend(desk, view, &why, view->position);
    } else {
        desk_fail(desk, view, &why);
    }
    return false;
}

bool open_view(struct desk *desk, struct view *view, struct viewset *set, struct reader *reader)
{
    struct opening *opening = view->opening;
    struct view *guard = view->query->is_guard ? view : opening->guard;
    view->position = reader_position(reader);
    if (opening->is_pinned && !resolve_in_the_past(desk, view, reader))
        return false;
    if (guard && (!may_read(desk, view, guard->query, set, reader) ||
                  !passes_guard(desk, view, guard, set, reader)))
        return false;
    if (opening->purpose == WIRE__OPEN__PURPOSE__EXPLAIN) {
        explain(desk, view, set, reader);
        return false;
    }
    if (guard != view && !may_read(desk, view, view->query, set, reader))
        return false;
    if (opening->has_start) {
        view_pin(view);
        desk_send(desk, view, LANE_LIVE);
        return false;
    }
    if (!(guard == view ? claim_memory(desk, view, set, 0) : open_result(desk, view, set, reader)))
        return false;
    if (guard == view)
        announce_admission(desk, view);
    view_end_opening(view);
    charge_set(&view->charge, view_bytes(view));
    return true;
}

bool restore_view(struct desk *desk, struct view *view, struct viewset *set, struct reader *reader)
{
    if (view->result || !query_keeps_state(view->query))
        return true;
    if (!evaluate(desk, view, view, set, reader))
        return false;
    if (charge_try(&view->charge, view_bytes(view), QUOTA_GROWTH))
        return true;
    desk_refuse(desk, view);
    return false;
}
