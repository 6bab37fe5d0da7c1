#include "worker/views/open.h"

#include "base/value.h"
#include "worker/datalog/explain.h"
#include "worker/views/record.h"

/* Estimates are rough: an evaluation is passed on untried only if it looks far too long. */
enum { ESTIMATE_MARGIN = 8 };

static Wire__Shape shape_of(const struct query *query, struct arena *arena)
{
    Wire__Shape shape = WIRE__SHAPE__INIT;
    shape.columns = NEW_ARRAY(arena, ProtobufCBinaryData, query->find.count);
    for (; shape.n_columns < query->find.count; shape.n_columns++) {
        struct slice name = query->slots[query->find.items[shape.n_columns]].name;
        shape.columns[shape.n_columns] = wire_bytes(slice_of(name.data + 1, name.size - 1));
    }
    shape.order_by = NEW_ARRAY(arena, Wire__Shape__Order *, query->order.count);
    for (; shape.n_order_by < query->order.count; shape.n_order_by++) {
        Wire__Shape__Order *key = NEW_ARRAY(arena, Wire__Shape__Order, 1);
        wire__shape__order__init(key);
        key->column = (uint32_t)query->order.keys[shape.n_order_by].column;
        key->descending = query->order.keys[shape.n_order_by].descending;
        shape.order_by[shape.n_order_by] = key;
    }
    struct buffer scratch = {0};
    shape.read_set = NEW_ARRAY(arena, ProtobufCBinaryData, query->read_count + 1);
    for (; shape.n_read_set < query->read_count; shape.n_read_set++)
        shape.read_set[shape.n_read_set] =
            wire_bytes(arena_copy(arena, value_text(query->read_set[shape.n_read_set], &scratch)));
    if (query->reads_any_attribute)
        shape.read_set[shape.n_read_set++] = wire_bytes(slice_of_text("*"));
    buffer_free(&scratch);
    return shape;
}

static void put_first_record(struct buffer *out, struct desk *desk, const struct view *view)
{
    const struct opening *opening = view->opening;
    bool is_resume = opening->purpose == WIRE__OPEN__PURPOSE__WATCH &&
                     (opening->is_pinned || opening->lost_history);
    rows_settle(&desk->rows, &view->query->order, &desk->run.arena);
    record_put(out, view, &desk->run, &desk->rows,
               opening->lost_history ? UPDATE_REHYDRATE_HISTORY : UPDATE_INITIAL,
               is_resume ? REASON_RESUME : REASON_INITIAL);
}

/* False, with the view failed, if the reader lost its position on the way. */
static bool announce(struct desk *desk, struct view *view)
{
    struct buffer record = {0};
    if (!view->opening->has_basis)
        put_first_record(&record, desk, view);
    struct error error;
    if (reader_check(desk->run.reader, &error)) {
        buffer_free(&record);
        desk_fail(desk, view, &error);
        return false;
    }
    struct digest digest = record_digest(view);
    Wire__Shape shape = shape_of(view->query, &desk->run.arena);
    Wire__Basis basis = WIRE__BASIS__INIT;
    basis.digest_low = digest.low;
    basis.digest_high = digest.high;
    basis.row_count = view->row_count;
    Wire__Opened opened = WIRE__OPENED__INIT;
    opened.view = view->id;
    opened.shape = &shape;
    opened.position = view->position;
    opened.basis = &basis;
    opened.record = wire_bytes(buffer_slice(&record));
    opened.current =
        desk->lane == LANE_LIVE && view->opening->purpose == WIRE__OPEN__PURPOSE__WATCH;
    outbox_put(&desk->outbox, FROM_WORKER(OPENED, opened, &opened));
    buffer_free(&record);
    return true;
}

static bool looks_too_long(const struct desk *desk, struct plan *plan)
{
    const struct cut_rule *cut = &plan->query->cuts[0];
    return desk->lane == LANE_LIVE && !plan_ordered(plan, cut->offset + cut->limit) &&
           plan_whole(plan)->estimate.cost > (double)(ESTIMATE_MARGIN * desk_allowance(desk));
}

static bool evaluate(struct desk *desk, struct view *view, struct plan *plan)
{
    plan_refresh(plan, desk->run.reader);
    int code = looks_too_long(desk, plan) ? ERROR_TOO_EXPENSIVE
                                          : record_evaluate(desk, view, &view->result);
    if (code == ERROR_TOO_EXPENSIVE && (desk->lane == LANE_LIVE || desk->lane == LANE_QUICK)) {
        bool is_behind = !view->opening;
        desk_send(desk, view,
                  is_behind                 ? LANE_SWEEP
                  : desk->lane == LANE_LIVE ? LANE_QUICK
                                            : LANE_LONG);
    } else if (code) {
        desk_fail_evaluation(desk, view, code);
    } else {
        view->cost = budget_steps_since(&desk->run.budget, 0);
        desk->counters.evaluations++;
    }
    return !code;
}

bool open_view(struct desk *desk, struct view *view, struct plan *plan, struct reader *reader)
{
    desk_begin(desk, plan, reader, view, desk_allowance(desk));
    view->position = reader_position(reader);
    if (!view->opening->has_basis || query_keeps_state(view->query)) {
        if (!evaluate(desk, view, plan))
            return false;
        view->digest = (struct digest){0, 0};
        VECTOR_EACH (change, &desk->rows.changes)
            digest_add(&view->digest, change->row);
        view->row_count = (uint32_t)desk->rows.changes.count;
        view->page = result_page(view->result, view->query);
    }
    if (!announce(desk, view))
        return false;
    bool goes_on = view->opening->purpose == WIRE__OPEN__PURPOSE__WATCH;
    free(view->opening);
    view->opening = NULL;
    if (!goes_on)
        desk_send(desk, view, LANE_NONE);
    return goes_on;
}

bool restore_view(struct desk *desk, struct view *view, struct plan *plan, struct reader *reader)
{
    if (view->result || !query_keeps_state(view->query))
        return true;
    desk_begin(desk, plan, reader, view, desk_allowance(desk));
    return evaluate(desk, view, plan);
}

void explain_view(struct desk *desk, struct view *view, struct statistics *statistics,
                  struct reader *reader)
{
    struct buffer json = {0};
    explain_put(&json, view->query, statistics, reader);
    Wire__Explained explained = WIRE__EXPLAINED__INIT;
    explained.view = view->id;
    explained.json = wire_bytes(buffer_slice(&json));
    outbox_put(&desk->outbox, FROM_WORKER(EXPLAINED, explained, &explained));
    buffer_free(&json);
    desk_send(desk, view, LANE_NONE);
}
