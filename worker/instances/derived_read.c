/* A program's calls: finding or making the callee's instance, and going through its rows. */
#include "base/invariant.h"
#include "worker/instances/derived.h"

enum { SCANNED_ROWS_MAX = 8 }; /* An instance with more gets an index. */

struct run *derived_enter(struct run *outer, struct derived *derived)
{
    struct family *family = derived->home;
    if (family->refreshed_at != reader_position(outer->reader)) {
        family->refreshed_at = reader_position(outer->reader);
        plan_refresh(&family->plan, outer->reader);
    }
    struct run *run = run_enter(outer, &family->plan);
    instance_load(&derived->instance, run);
    return run;
}

static struct slice key_of(struct run *run, const struct planned_call *call)
{
    buffer_clear(&run->key);
    buffer_grow(&run->key, 0);
    for (size_t i = 0; i < call->key.count; i++) {
        struct slice value = run->slots[call->key.items[i]];
        buffer_put_le32(&run->key, (uint32_t)value.size);
        buffer_put(&run->key, value);
    }
    return buffer_slice(&run->key);
}

static bool knows_state(const struct derived *derived, const struct run *run)
{
    return !run->looks_back || !derived->is_new || derived->is_earlier;
}

/* NULL, with `callee_failure`, if its evaluation fails. */
static struct derived *make(struct run *run, const struct planned_call *call, struct family *family,
                            struct slice key)
{
    size_t bytes = family->set->derived_bytes;
    struct derived *derived = derived_new(family, key, run->looks_back);
    int code = 0;
    if (call->clause->is_recursive)
        recursion_postpone(run->fixpoint, derived);
    else if (family->plan.query->is_recursive)
        code = recursion_evaluate(run, derived);
    else
        code = derived_evaluate(run, derived);
    if (!code && !budget_hold(&run->budget, family->set->derived_bytes - bytes))
        code = ERROR_TOO_EXPENSIVE;
    if (code && !call->clause->is_recursive)
        derived_discard(derived);
    run->callee_failure = code;
    return code ? NULL : derived;
}

/* NULL on failure, or if there are no rows to read. */
static struct derived *demand(struct run *run, const struct planned_call *call)
{
    struct family *family = family_callee(family_of_run(run), call);
    struct instance *caller = run->caller;
    struct slice key = key_of(run, call);
    struct derived *derived = table_find(&family->derived, key);
    run->callee_failure = 0;
    if (run->looks_back && (!derived || !knows_state(derived, run))) {
        /* A recursion looks back only for what its rows rested on, and all of that it had read. */
        if (call->clause->is_recursive && !derived_of(caller)->is_earlier)
            return NULL;
        derived = table_find(&family->earlier, key);
    }
    if (!derived && !(derived = make(run, call, family, key)))
        return NULL;
    if (caller->dependencies &&
        (!run->looks_back || (derived->is_earlier && call->clause->is_recursive)))
        dependencies_add(caller, derived);
    return derived;
}

int derived_make_fixed(struct run *run)
{
    const struct demand *calls = &run->plan->demand;
    for (size_t i = 0; i < calls->call_count; i++)
        if (calls->calls[i].is_fixed && !demand(run, &calls->calls[i]) && run->callee_failure)
            return run->callee_failure;
    return 0;
}

static enum flow take_row(struct run *run, const struct action *action,
                          const struct derived *derived, const struct derived_row *row)
{
    if (row->holds[run->looks_back ? BEFORE : AFTER] && !derived->is_discarded &&
        knows_state(derived, run) &&
        (!action->clause->is_recursive || row->rank < recursion_rank_limit(run->fixpoint)))
        return run_callee_row(run, action, derived->key, row->values);
    return budget_spend(&run->budget, 1) ? FLOW_MORE : FLOW_HALT;
}

static bool starts_with(const struct row_entry *entry, struct slice prefix)
{
    return entry && entry->node.key.size >= prefix.size &&
           slice_equal(slice_of(entry->node.key.data, prefix.size), prefix);
}

/* The rest of the program may add entries, so each is found from the one before. */
static enum flow take_indexed(struct run *run, const struct action *action,
                              const struct row_index *index)
{
    const struct tree *entries = &index->entries;
    buffer_clear(&run->key);
    for (uint32_t i = 0, columns = index->columns; columns; i++, columns >>= 1)
        if (columns & 1)
            buffer_put(&run->key, run->slots[action->clause->terms.items[i]]);
    buffer_put_byte(&run->key, 0);
    struct slice prefix = buffer_slice(&run->key);
    INVARIANT(prefix.data);
    const struct row_entry *entry = tree_at(entries, tree_rank(entries, prefix));
    enum flow flow = FLOW_MORE;
    while (flow == FLOW_MORE && starts_with(entry, prefix)) {
        prefix.data = entry->node.key.data;
        flow = take_row(run, action, entry->derived, entry->row);
        entry = tree_at(entries, tree_rank(entries, entry->node.key) + 1);
    }
    return flow;
}

static enum flow take_all(struct run *run, const struct action *action,
                          const struct derived *derived)
{
    enum flow flow = budget_spend(&run->budget, 1) ? FLOW_MORE : FLOW_HALT;
    size_t cursor = 0;
    for (const struct derived_row *row;
         flow == FLOW_MORE && (row = table_next(&derived->rows, &cursor));)
        flow = take_row(run, action, derived, row);
    return flow;
}

static enum flow take_fitting(struct run *run, const struct action *action, struct derived *derived)
{
    if (!action->known_columns || derived->rows.count <= SCANNED_ROWS_MAX)
        return take_all(run, action, derived);
    if (memchr(action->roles, TERM_BOUND, action->terms.count))
        return take_indexed(run, action, derived_index(derived, action->known_columns));
    buffer_clear(&run->key);
    run_put_row(run, action->clause->terms, &run->key);
    const struct derived_row *row = table_find(&derived->rows, buffer_slice(&run->key));
    return row ? take_row(run, action, derived, row) : FLOW_MORE;
}

static enum flow search(struct run *run, const struct action *action)
{
    struct family *family = family_callee(family_of_run(run), action->call);
    if (action->knows_key) {
        struct derived *derived = table_find(&family->derived, key_of(run, action->call));
        return derived ? take_fitting(run, action, derived) : FLOW_MORE;
    }
    if (action->known_columns)
        return take_indexed(run, action, family_row_index(family, action->known_columns));
    enum flow flow = FLOW_MORE;
    for (size_t i = 0; flow == FLOW_MORE && i < family->instances.count; i++)
        flow = take_all(run, action, derived_of(family->instances.items[i]));
    return flow;
}

enum flow instance_read_callee(struct run *run, const struct action *action)
{
    if (action->kind == ACTION_SEARCH)
        return search(run, action);
    struct derived *derived = demand(run, action->call);
    if (!derived)
        return run->callee_failure ? FLOW_HALT : FLOW_MORE;
    return take_fitting(run, action, derived);
}
