/* Closures as graph searches. A node is a value in a state; a search starts at a bound end, goes
 * only as far as it is asked to, and is taken up again by later calls in the same run. */
#include "query/eval/run.h"

#include "base/memory.h"
#include "base/value/value.h"

enum { MEMO_SEARCH = 'S', MEMO_NODE = 'N', NODE_VALUE_AT = 1 + 8 + 1 };

struct node {
    struct slice key; /* MEMO_NODE, the search's address, the state, the value. */
    struct node *next;
};

struct search {
    struct slice key;
    const struct relation *closure;
    bool backward;
    struct node *first; /* All that it has found, in that order. */
    struct node *last;
    struct node *frontier; /* The first whose edges are yet to be followed. */
    /* Its estimated degree. Steps taken add to this, and those of a search it is to meet subtract.
     */
    double debt;
};

static uint8_t node_state(const struct node *node)
{
    return node->key.data[NODE_VALUE_AT - 1];
}

static struct slice node_value(const struct node *node)
{
    return slice_of(node->key.data + NODE_VALUE_AT, node->key.size - NODE_VALUE_AT);
}

static struct slice node_key(struct run *run, const struct search *search, uint8_t state,
                             struct slice value)
{
    buffer_clear(&run->key);
    buffer_put_byte(&run->key, MEMO_NODE);
    buffer_put_le64(&run->key, (uintptr_t)search);
    buffer_put_byte(&run->key, state);
    buffer_put(&run->key, value);
    return buffer_slice(&run->key);
}

static bool has_found(struct run *run, const struct search *search, const struct node *node)
{
    return table_find(&run->memo, node_key(run, search, node_state(node), node_value(node)));
}

static void add_node(struct run *run, struct search *search, uint8_t state, struct slice value)
{
    bool is_new;
    node_key(run, search, state, value);
    struct node *node = run_memo(run, sizeof *node, &is_new);
    if (!is_new)
        return;
    *(search->last ? &search->last->next : &search->first) = node;
    search->last = node;
    if (!search->frontier)
        search->frontier = node;
}

static struct search *search_from(struct run *run, const struct relation *closure, bool backward,
                                  uint8_t state, struct slice value)
{
    bool is_new;
    run_start_key(run, closure, MEMO_SEARCH);
    buffer_put(&run->key, slice_of((uint8_t[]){backward, state}, 2));
    buffer_put(&run->key, value);
    struct search *search = run_memo(run, sizeof *search, &is_new);
    if (is_new) {
        search->closure = closure;
        search->backward = backward;
        for (size_t i = 0; i < closure->body_count; i++)
            search->debt += plan_edge(run->plan, &closure->bodies[i], backward)->estimate.rows;
        add_node(run, search, state, value);
    }
    return search;
}

struct far_end {
    struct search *search;
    slot_t slot;
    uint8_t state;
};

static enum flow take_far_end(struct run *run, void *context)
{
    struct far_end *end = context;
    add_node(run, end->search, end->state, run->slots[end->slot]);
    return FLOW_MORE;
}

/* Follows the edges of one node. False if the budget ran out. */
static bool expand(struct run *run, struct search *search)
{
    const struct relation *closure = search->closure;
    const struct node *node = search->frontier;
    bool near = search->backward;
    struct slice *outer = run->slots;
    run->slots = run_copy_slots(run);
    enum flow flow = FLOW_MORE;
    for (size_t i = 0; flow == FLOW_MORE && i < closure->body_count; i++) {
        const struct rule_body *edge = &closure->bodies[i];
        if (edge->states[near] != node_state(node))
            continue;
        struct far_end end = {search, edge->head.items[!near], edge->states[!near]};
        run->slots[edge->head.items[near]] = node_value(node);
        flow = run_into(run, plan_edge(run->plan, edge, near)->first,
                        (struct sink){take_far_end, &end});
    }
    if (closure->repeats && node_state(node) == !near)
        add_node(run, search, near, node_value(node));
    free(run->slots);
    run->slots = outer;
    if (flow == FLOW_MORE)
        search->frontier = node->next;
    return flow == FLOW_MORE;
}

/* Searches from both ends, always from the one that has cost less, so a leaf or a path to a root
 * settles it quickly however large the other side is, and an end that many pairs share is soon
 * searched to its end. FLOW_FOUND if there is a path. */
static enum flow connects(struct run *run, const struct relation *closure, const struct slice *ends,
                          const uint8_t *states)
{
    struct search *sides[] = {search_from(run, closure, false, states[0], ends[0]),
                              search_from(run, closure, true, states[1], ends[1])};
    if (has_found(run, sides[0], sides[1]->first) || has_found(run, sides[1], sides[0]->first))
        return FLOW_FOUND;
    while (sides[0]->frontier && sides[1]->frontier) {
        bool side = sides[1]->debt < sides[0]->debt;
        const struct node *known = sides[side]->last;
        uint64_t steps = run->budget.steps;
        if (!expand(run, sides[side]))
            return FLOW_HALT;
        double half = ((double)(run->budget.steps - steps) + 1) / 2;
        sides[side]->debt += half;
        sides[!side]->debt -= half;
        for (const struct node *node = known->next; node; node = node->next)
            if (has_found(run, sides[!side], node))
                return FLOW_FOUND;
    }
    return FLOW_MORE;
}

static enum flow run_if_connected(struct run *run, const struct action *action)
{
    const struct clause *call = action->clause;
    struct slice ends[] = {run->slots[call->terms.items[0]], run->slots[call->terms.items[1]]};
    enum flow flow = connects(run, call->relation, ends, call->states);
    return flow == FLOW_FOUND ? run_actions(run, action->next) : flow;
}

/* Binds the far end to each node in turn, searching on only as they run out. */
static enum flow run_from_end(struct run *run, const struct action *action, bool backward)
{
    const struct clause *call = action->clause;
    struct search *search = search_from(run, call->relation, backward, call->states[backward],
                                        run->slots[call->terms.items[backward]]);
    enum flow flow = FLOW_MORE;
    for (const struct node *node = search->first; node && flow == FLOW_MORE; node = node->next) {
        if (node_state(node) == call->states[!backward]) {
            run->slots[call->terms.items[!backward]] = node_value(node);
            flow = run_actions(run, action->next);
        }
        while (flow == FLOW_MORE && !node->next && search->frontier)
            flow = expand(run, search) ? FLOW_MORE : FLOW_HALT;
    }
    return flow;
}

/* Gathers into `starts`, a search that is never expanded, each node that has an edge. */
static enum flow list_starts(struct run *run, const struct relation *closure, struct search *starts)
{
    struct slice *outer = run->slots;
    run->slots = run_copy_slots(run);
    enum flow flow = FLOW_MORE;
    for (size_t i = 0; flow == FLOW_MORE && i < closure->body_count; i++) {
        const struct rule_body *edge = &closure->bodies[i];
        struct far_end end = {starts, edge->head.items[0], 0};
        if (edge->states[0] == 0)
            flow = run_into(run, plan_edge(run->plan, edge, NEITHER_END)->first,
                            (struct sink){take_far_end, &end});
    }
    free(run->slots);
    run->slots = outer;
    return flow;
}

enum flow run_reach(struct run *run, const struct action *action)
{
    const uint8_t *roles = action->roles;
    if (roles[0] == TERM_LOOKED_UP && roles[1] == TERM_LOOKED_UP)
        return run_if_connected(run, action);
    if (roles[0] == TERM_LOOKED_UP || roles[1] == TERM_LOOKED_UP)
        return run_from_end(run, action, roles[1] == TERM_LOOKED_UP);
    struct search *starts = NEW_ARRAY(&run->arena, struct search, 1);
    enum flow flow = list_starts(run, action->clause->relation, starts);
    for (const struct node *node = starts->first; node && flow == FLOW_MORE; node = node->next) {
        run->slots[action->clause->terms.items[0]] = node_value(node);
        flow = roles[1] == TERM_CHECKED ? run_if_connected(run, action)
                                        : run_from_end(run, action, false);
    }
    return flow;
}

struct edge_list {
    struct slot_list ends;
    struct buffer pairs;
};

static enum flow take_edge(struct run *run, void *context)
{
    struct edge_list *edges = context;
    size_t size = edges->pairs.size;
    run_put_row(run, edges->ends, &edges->pairs);
    return budget_hold(&run->budget, edges->pairs.size - size) ? FLOW_MORE : FLOW_HALT;
}

/* An edge changes no pair if the other state joins its ends anyway. They are gathered first,
 * because the reader cannot turn to that state during a scan. */
enum flow run_edges(struct run *run, const struct action *action)
{
    struct edge_list edges = {.ends = action->edge->head};
    enum flow flow = run_into(run, *action->branches, (struct sink){take_edge, &edges});
    for (struct slice rest = buffer_slice(&edges.pairs); rest.size && flow == FLOW_MORE;) {
        struct slice ends[2];
        for (size_t i = 0; i < 2; i++)
            run->slots[edges.ends.items[i]] = ends[i] = value_take(&rest);
        run_look_back(run, !run->looks_back);
        flow = connects(run, action->clause->relation, ends, action->edge->states);
        run_look_back(run, !run->looks_back);
        if (flow != FLOW_HALT)
            flow = flow == FLOW_FOUND ? FLOW_MORE : run_actions(run, action->next);
    }
    buffer_free(&edges.pairs);
    return flow;
}
