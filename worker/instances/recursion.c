/* Recursion: computing the instances of a circle of rules, and keeping them through a step.
 *
 * The problem. Rows of a circle can derive each other. A row that has lost a derivation may still
 * seem to have one, through rows that only it supports, so a recheck alone cannot say that it
 * stays.
 *
 * The idea. Rows are added semi-naively: a new instance is evaluated once, on the rows that there
 * are, and each row that comes later is given to the triggers of the instances that read it. A call
 * within the circle never waits for its callee, so a long chain takes no stack. Each row is given
 * the next *rank* as it is added.
 *
 * In a step, the rows that have lost some derivation are suspects. In the order of their ranks,
 * each is rechecked on the rows below it, which are by then settled. One that fails is removed, and
 * what it helped to derive becomes suspect. When none is left, the removed rows are rechecked on
 * all that remain, as are the rows that the step may have added, and adding goes on from those that
 * hold.
 *
 * The invariant. Each row has a derivation from rows of lower ranks, so none supports itself.
 *
 * An example. From a, the edges a-b, a-c, b-d, c-d and d-b give the rows b, c, d, in that order.
 * The edge a-b goes. No row below b derives it, so it is removed, which makes d suspect. But c
 * derives d, so d stays and nothing beyond it is looked at. Then d derives b, which comes back with
 * a higher rank. The readers see no change. */
#include "worker/instances/derived.h"

/* A row of an instance. One that may be added has only its values. */
struct located_row {
    struct derived *derived;
    struct derived_row *row;
    struct slice values;
};

struct suspect {
    struct tree_node node; /* Its key is the rank. */
    struct located_row at;
};

struct fixpoint {
    struct family_set *set;
    struct run *outer;
    int failure;
    uint64_t rank_limit;
    derived_vector born;
    size_t evaluated_count;
    VECTOR(struct located_row) added;
    size_t passed_count; /* So many of those have gone to their readers. */
    struct tree suspects;
    uint64_t settled_rank; /* The rows through this one can no longer become suspect. */
    VECTOR(struct located_row) candidates; /* To be added if they hold. */
    struct arena arena;                    /* Their values. */
    /* What the last program found, each tuple after its size. Rows cannot be added while it runs.
     */
    struct buffer found;
};

void recursion_postpone(struct fixpoint *fixpoint, struct derived *derived)
{
    VECTOR_PUSH(&fixpoint->born, derived);
}

uint64_t recursion_rank_limit(const struct fixpoint *fixpoint)
{
    return fixpoint->rank_limit;
}

static struct run *enter(struct fixpoint *fixpoint, struct derived *derived)
{
    struct run *run = derived_enter(fixpoint->outer, derived);
    run->fixpoint = fixpoint;
    buffer_clear(&fixpoint->found);
    return run;
}

static enum flow leave(struct fixpoint *fixpoint, const struct run *run, enum flow flow)
{
    run_leave(fixpoint->outer);
    if (flow == FLOW_HALT)
        fixpoint->failure = run->callee_failure ? run->callee_failure : ERROR_TOO_EXPENSIVE;
    return flow;
}

static enum flow take_tuple(struct run *run, void *context)
{
    struct buffer *found = &((struct fixpoint *)context)->found;
    buffer_clear(&run->key);
    run_put_row(run, run->plan->tuple, &run->key);
    buffer_put_le32(found, (uint32_t)run->key.size);
    buffer_put(found, buffer_slice(&run->key));
    return budget_hold(&run->budget, run->key.size + 4) ? FLOW_MORE : FLOW_HALT;
}

static struct derived_row *find_holding(const struct derived *derived, struct slice values)
{
    struct derived_row *row = table_find(&derived->rows, values);
    return row && row->holds[AFTER] ? row : NULL;
}

static void add(struct fixpoint *fixpoint, struct derived *derived, struct slice values)
{
    if (find_holding(derived, values))
        return;
    struct derived_row *row = derived_change(derived, values, 1);
    row->rank = ++fixpoint->set->last_rank;
    VECTOR_PUSH(&fixpoint->added, (struct located_row){derived, row, row->values});
}

static void suspect(struct fixpoint *fixpoint, struct derived *derived, struct slice values)
{
    struct derived_row *row = find_holding(derived, values);
    uint8_t rank[8];
    if (!row || row->rank <= fixpoint->settled_rank)
        return;
    store_be64(rank, row->rank);
    if (tree_find(&fixpoint->suspects, slice_of(rank, sizeof rank)))
        return;
    struct suspect *suspect = tree_node_new(sizeof *suspect, slice_of(rank, sizeof rank));
    suspect->at = (struct located_row){derived, row, row->values};
    tree_insert(&fixpoint->suspects, &suspect->node);
}

typedef void tuple_handler(struct fixpoint *fixpoint, struct derived *derived, struct slice values);

/* Runs a program of the instance that `run` has entered, leaves it, and handles what it found. */
static void solve(struct fixpoint *fixpoint, struct run *run, const struct program *program,
                  tuple_handler *handle)
{
    struct derived *derived = derived_of(run->caller);
    size_t bytes = fixpoint->set->derived_bytes;
    enum flow flow = run_into(run, program->first, (struct sink){take_tuple, fixpoint});
    if (leave(fixpoint, run, flow) == FLOW_HALT)
        return;
    for (struct slice rest = buffer_slice(&fixpoint->found); rest.size;)
        handle(fixpoint, derived, arguments_take(&rest));
    derived_recount(derived);
    size_t growth = fixpoint->set->derived_bytes > bytes ? fixpoint->set->derived_bytes - bytes : 0;
    if (!budget_hold(&fixpoint->outer->budget, growth))
        fixpoint->failure = ERROR_TOO_EXPENSIVE;
}

/* Handles each tuple of the circle that has a derivation from the row, in the state being read. */
static void follow_row(struct fixpoint *fixpoint, struct located_row at, tuple_handler *handle)
{
    for (size_t i = 0; i < at.derived->readers.count && !fixpoint->failure; i++) {
        struct instance *reader = at.derived->readers.items[i]->reader;
        if (!budget_spend(&fixpoint->outer->budget, 1))
            fixpoint->failure = ERROR_TOO_EXPENSIVE;
        if (reader->query->depth != at.derived->instance.query->depth)
            continue;
        struct family *family = derived_of(reader)->home;
        for (size_t trigger = 0; trigger < family->plan.triggers.count && !fixpoint->failure;
             trigger++) {
            if (!trigger_takes_rows(family, &family->plan.triggers.items[trigger], at.derived))
                continue;
            struct run *run = enter(fixpoint, derived_of(reader));
            run->seed_arguments = at.derived->key;
            run->seed_row = at.values;
            solve(fixpoint, run, plan_trigger(run->plan, trigger), handle);
        }
    }
}

static void evaluate_born(struct fixpoint *fixpoint, struct derived *derived)
{
    if (derived->is_discarded)
        return;
    dependencies_begin(&derived->instance);
    struct run *run = enter(fixpoint, derived);
    run->scope++;
    if (derived_make_fixed(run))
        leave(fixpoint, run, FLOW_HALT);
    else
        solve(fixpoint, run, plan_whole(run->plan), add);
}

static void add_until_complete(struct fixpoint *fixpoint)
{
    while (!fixpoint->failure) {
        if (fixpoint->evaluated_count < fixpoint->born.count)
            evaluate_born(fixpoint, fixpoint->born.items[fixpoint->evaluated_count++]);
        else if (fixpoint->passed_count < fixpoint->added.count)
            follow_row(fixpoint, fixpoint->added.items[fixpoint->passed_count++], add);
        else
            return;
    }
}

static int finish(struct fixpoint *fixpoint, uint64_t steps)
{
    VECTOR_EACH (born, &fixpoint->born) {
        if (fixpoint->failure)
            derived_discard(*born);
        dependencies_set_limit(&(*born)->instance, fixpoint->outer->budget.steps - steps);
    }
    VECTOR_FREE(&fixpoint->born);
    VECTOR_FREE(&fixpoint->added);
    VECTOR_FREE(&fixpoint->candidates);
    tree_free(&fixpoint->suspects);
    arena_free(&fixpoint->arena);
    buffer_free(&fixpoint->found);
    return fixpoint->failure;
}

int recursion_evaluate(struct run *outer, struct derived *derived)
{
    struct fixpoint fixpoint = {derived->home->set, outer, .rank_limit = UINT64_MAX};
    struct budget before = outer->budget;
    recursion_postpone(&fixpoint, derived);
    add_until_complete(&fixpoint);
    outer->budget.bytes = before.bytes; /* The caller counts what is kept. */
    return finish(&fixpoint, before.steps);
}

static bool holds(struct fixpoint *fixpoint, struct located_row at)
{
    struct run *run = enter(fixpoint, at.derived);
    return leave(fixpoint, run, run_recheck(run, at.values)) == FLOW_FOUND;
}

static void remove_unsupported(struct fixpoint *fixpoint)
{
    for (struct suspect *first; !fixpoint->failure && (first = tree_at(&fixpoint->suspects, 0));) {
        struct located_row at = first->at;
        free(tree_remove(&fixpoint->suspects, first->node.key));
        fixpoint->rank_limit = fixpoint->settled_rank = at.row->rank;
        bool stays = at.derived->is_discarded || holds(fixpoint, at);
        fixpoint->rank_limit = UINT64_MAX;
        if (stays)
            continue;
        derived_change(at.derived, at.values, -1);
        VECTOR_PUSH(&fixpoint->candidates, at);
        run_look_back(fixpoint->outer, true);
        follow_row(fixpoint, at, suspect);
        run_look_back(fixpoint->outer, false);
    }
}

static void add_candidates(struct fixpoint *fixpoint)
{
    VECTOR_EACH (at, &fixpoint->candidates)
        if (!fixpoint->failure && !at->derived->is_discarded &&
            !find_holding(at->derived, at->values) && holds(fixpoint, *at))
            add(fixpoint, at->derived, at->values);
}

static void sort_tuples(struct fixpoint *fixpoint, const struct touch *touch)
{
    struct derived *derived = derived_of(touch->instance);
    for (const struct candidate *tuple = touch->tuples; tuple; tuple = tuple->next) {
        if (tuple->holds[BEFORE])
            suspect(fixpoint, derived, tuple->tuple);
        else if (!find_holding(derived, tuple->tuple))
            VECTOR_PUSH(
                &fixpoint->candidates,
                (struct located_row){derived, NULL, arena_copy(&fixpoint->arena, tuple->tuple)});
    }
}

/* Follows the changes from outside the circle, while its own rows are still as they were. */
static void probe_member(struct fixpoint *fixpoint, struct family *family)
{
    struct probe *probe = &fixpoint->set->probe;
    struct run *run = run_enter(fixpoint->outer, &family->plan);
    run->fixpoint = fixpoint;
    bool is_done = probe_family(probe, run, family) == PROBE_DONE;
    if (leave(fixpoint, run, is_done ? FLOW_MORE : FLOW_HALT) == FLOW_HALT)
        return;
    VECTOR_EACH (touch, &probe->touches) {
        if (touch->overran)
            derived_discard(derived_of(touch->instance));
        else
            sort_tuples(fixpoint, touch);
    }
}

static bool is_member(const struct family *family, size_t depth)
{
    return family->plan.query->is_recursive && family->plan.query->depth == depth;
}

void recursion_advance(struct family_set *set, size_t depth, struct run *outer)
{
    struct fixpoint fixpoint = {set, outer, .rank_limit = UINT64_MAX};
    size_t count = set->filter.touched.count;
    uint64_t steps = outer->budget.steps;
    for (size_t i = 0; i < count; i++) {
        struct family *family = set->filter.touched.items[i];
        family->has_advanced |= is_member(family, depth);
        if (is_member(family, depth) && family->instances.count && !fixpoint.failure)
            probe_member(&fixpoint, family);
    }
    remove_unsupported(&fixpoint);
    add_candidates(&fixpoint);
    add_until_complete(&fixpoint);
    if (!finish(&fixpoint, steps))
        return;
    for (size_t i = 0; i < count; i++) {
        const struct family *family = set->filter.touched.items[i];
        while (is_member(family, depth) && family->instances.count)
            derived_discard(derived_of(family->instances.items[0]));
    }
}
