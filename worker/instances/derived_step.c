/* Keeping the rows of a callee's instance equal to its result, and telling its readers. */
#include "worker/instances/derived.h"

enum { SLACK_MIN = 4 };

static void remove_all_rows(struct derived *derived)
{
    TABLE_EACH (struct derived_row, row, &derived->rows)
        if (row->count)
            derived_change(derived, row->values, -(int)row->count);
}

static int renew_nest(struct derived *derived, struct run *run)
{
    buffer_clear(&run->key);
    if (!result_put_nest(derived->instance.result, run->query, &run->key))
        return ERROR_RESULT_TOO_LARGE;
    remove_all_rows(derived);
    derived_change(derived, buffer_slice(&run->key), 1);
    return budget_spend(&run->budget, run->key.size / BYTES_PER_STEP) ? 0 : ERROR_TOO_EXPENSIVE;
}

/* Rows come before any goes, so that no count is ever negative. */
static int take_rows(struct derived *derived, struct run *run, const struct rows *rows)
{
    if (run->query->output != OUTPUT_ROWS)
        return renew_nest(derived, run);
    for (int sign = 1; sign >= -1; sign -= 2)
        VECTOR_EACH (change, &rows->changes)
            if (change->sign * sign > 0)
                derived_change(derived, result_shown_part(run->query, change->row), change->sign);
    return 0;
}

int derived_evaluate(struct run *outer, struct derived *derived)
{
    struct instance *instance = &derived->instance;
    struct run *run = derived_enter(outer, derived);
    struct rows rows = {0};
    instance_drop_state(instance);
    remove_all_rows(derived);
    int code = instance_evaluate(instance, run, NO_LIMIT, SLACK_MIN, &instance->result, &rows);
    if (!code)
        code = take_rows(derived, run, &rows);
    VECTOR_FREE(&rows.changes);
    instance_set_cost(instance, budget_steps_since(&run->budget, outer->budget.steps));
    run_leave(outer);
    derived_recount(derived);
    return code;
}

bool trigger_takes_rows(struct family *family, const struct trigger *trigger,
                        const struct derived *callee)
{
    return trigger->source == SOURCE_CALL && trigger->is_for_null_keys == callee->has_null_key &&
           family_callee(family, demand_call(&family->plan.demand, trigger->clause)) ==
               callee->home;
}

static bool has_net_change(const struct derived *derived)
{
    VECTOR_EACH (row, &derived->changes)
        if ((*row)->holds[BEFORE] != (*row)->holds[AFTER])
            return true;
    return false;
}

/* Readers in its own circle have had the rows already. */
static void announce_changes(struct family_set *set, size_t byte_limit)
{
    for (; set->announced_count < set->changed.count; set->announced_count++) {
        struct derived *derived = set->changed.items[set->announced_count];
        if (derived->bytes > byte_limit)
            derived_discard(derived);
        if (!has_net_change(derived))
            continue;
        VECTOR_EACH (dependency, &derived->readers)
            if ((*dependency)->reader->query->depth != derived->instance.query->depth)
                change_filter_note_call(&set->filter, (*dependency)->reader, derived);
    }
}

/* False if the instance has to be evaluated anew instead. */
static bool apply_touch(const struct touch *touch, struct run *run, struct rows *rows)
{
    struct derived *derived = derived_of(touch->instance);
    bool is_applied =
        touch_apply(touch, run, rows) && (!rows->changes.count || !take_rows(derived, run, rows));
    derived_recount(derived);
    return is_applied;
}

static void advance_without_recursion(struct family *family, struct run *outer)
{
    struct probe *probe = &family->set->probe;
    struct run *run = run_enter(outer, &family->plan);
    instance_vector again = {0};
    struct rows rows = {0};
    if (probe_family(probe, run, family) == PROBE_DONE) {
        run->budget.step_limit = outer->budget.step_limit;
        VECTOR_EACH (touch, &probe->touches)
            if (!apply_touch(touch, run, &rows))
                VECTOR_PUSH(&again, touch->instance);
    } else {
        VECTOR_EACH (instance, &family->instances)
            VECTOR_PUSH(&again, *instance);
    }
    run_leave(outer);
    VECTOR_EACH (instance, &again)
        if (derived_evaluate(outer, derived_of(*instance)))
            derived_discard(derived_of(*instance));
    VECTOR_FREE(&again);
    VECTOR_FREE(&rows.changes);
}

void family_advance_callee(struct family *family, struct run *run)
{
    family->has_advanced = true;
    if (family->plan.query->is_recursive)
        recursion_advance(family->set, family->plan.query->depth, run);
    else
        advance_without_recursion(family, run);
    announce_changes(family->set, run->budget.byte_limit);
    family_recount(family);
}
