/* Transitive closures that are callees, because their edges are more than patterns and tests.
 *
 * The problem. Asked what `a` reaches, `r(x, y) :- e(x, m), r(m, y)` asks the same of every node on
 * the way, and keeps all their answers: the square of the result.
 *
 * The idea. The rule's pairs are the paths of a graph with two states (query/ir/query.h, struct
 * relation). A second rule lists where one can get from an origin, a step at a time:
 *
 *   path(origin, state, node) :- (state0 = false and node0 = origin, or path(origin, state0,
 * node0)), an edge from (state0, node0) to (state, node). r(origin, node)           :- path(origin,
 * true, node).
 *
 * Only the origin is a key, so there is one instance of each. Such a pair is made for each end from
 * which the rule as written is not already like that, and the planner picks by the ends it knows.
 */
#include "query/bind/binder.h"

enum { ORIGIN, STATE_BEFORE, NODE_BEFORE, STATE, NODE, UNFINISHED, FINISHED, ADDED_SLOTS };
enum { CLAUSES_PER_EDGE = 4, OTHER_CLAUSES = 6 };

/* A body without its calls of the rule. */
struct edge {
    struct conjunction where;
    slot_t ends[2];
    bool extends[2]; /* It is a step at that end of a shorter path. With neither, it is a base. */
};

struct graph {
    const struct query *rule;
    struct arena *arena;
    struct edge *edges;
    size_t edge_count;
    bool repeats; /* A body joins two paths. */
    size_t clause_count;
    size_t recursive_count;
};

static void note_clause(void *context, const struct clause *clause)
{
    struct graph *graph = context;
    graph->recursive_count += clause->is_recursive;
    if (clause->number >= graph->clause_count)
        graph->clause_count = clause->number + 1;
}

/* Whether the edge binds it, and never to null. */
static bool is_node(const struct query *rule, const struct conjunction *where, slot_t slot)
{
    for (size_t i = 0; i < where->count && !slots_has(&rule->parameters, slot); i++) {
        const struct clause *clause = where->clauses[i];
        bool is_fact = clause->kind == CLAUSE_PATTERN && clause->terms.count == TERM_FROM;
        if (slots_has(&clause->binds, slot) && (is_fact || !slots_has(&rule->nullable, slot)))
            return true;
    }
    return false;
}

static bool joins_two_paths(const struct query *rule, const slot_t *first, const slot_t *second)
{
    const slot_t *head = rule->find.items;
    slot_t middle = first[1];
    return first[0] == head[0] && second[1] == head[1] && second[0] == middle &&
           middle != head[0] && middle != head[1] && !slots_has(&rule->parameters, middle) &&
           !slots_has(&rule->constants, middle);
}

/* False if the body is no edge, and does not join two paths. */
static bool add_body(struct graph *graph, const struct conjunction *body)
{
    const struct query *rule = graph->rule;
    struct edge edge = {.where.clauses = NEW_ARRAY(graph->arena, struct clause *, body->count),
                        .ends = {rule->find.items[0], rule->find.items[1]}};
    const slot_t *calls[2] = {NULL, NULL};
    for (size_t i = 0; i < body->count; i++) {
        if (body->clauses[i]->callee == rule && !calls[1]) {
            calls[calls[0] != NULL] = body->clauses[i]->terms.items;
            graph->recursive_count--;
        } else {
            edge.where.clauses[edge.where.count++] = body->clauses[i];
        }
    }
    if (calls[1]) {
        graph->repeats = true;
        return !edge.where.count && (joins_two_paths(rule, calls[0], calls[1]) ||
                                     joins_two_paths(rule, calls[1], calls[0]));
    }
    if (calls[0]) {
        struct slot_set mentions = conjunction_mentions(&edge.where);
        bool kept = calls[0][1] == edge.ends[1] && !slots_has(&mentions, edge.ends[1]);
        if (calls[0][kept] != edge.ends[kept] || slots_has(&mentions, edge.ends[kept]))
            return false;
        edge.ends[kept] = calls[0][!kept];
        edge.extends[!kept] = true;
    }
    graph->edges[graph->edge_count++] = edge;
    return is_node(rule, &edge.where, edge.ends[0]) && is_node(rule, &edge.where, edge.ends[1]) &&
           can_be_ordered(&edge.where, rule->parameters);
}

static slot_t added(const struct graph *graph, size_t which)
{
    return (slot_t)(graph->rule->slot_count + which);
}

static struct slot_list list_of(struct graph *graph, const slot_t *slots, size_t count)
{
    return (struct slot_list){
        memcpy(NEW_ARRAY(graph->arena, slot_t, count), slots, count * sizeof *slots), count};
}

static struct clause *append(struct graph *graph, struct conjunction *where, struct clause clause)
{
    struct clause *copy = NEW_ARRAY(graph->arena, struct clause, 1);
    *copy = clause;
    copy->number = graph->clause_count++;
    where->clauses =
        syntax_make_room(graph->arena, where->clauses, where->count, sizeof(struct clause *));
    return where->clauses[where->count++] = copy;
}

static void append_equal(struct graph *graph, struct conjunction *where, slot_t target,
                         slot_t source)
{
    struct clause *equal =
        append(graph, where,
               (struct clause){.kind = CLAUSE_TEST,
                               .test = TEST_EQUAL,
                               .is_monotone = true,
                               .terms = list_of(graph, (slot_t[]){target, source}, 2)});
    slots_add(&equal->binds, target);
    if (source < added(graph, UNFINISHED))
        slots_add(&equal->needs, source);
}

static void append_call(struct graph *graph, struct conjunction *where, struct query *path,
                        const slot_t terms[3])
{
    struct clause *call = append(graph, where,
                                 (struct clause){.kind = CLAUSE_QUERY,
                                                 .callee = path,
                                                 .is_recursive = true,
                                                 .arguments = path->parameter_list,
                                                 .needs = path->parameters,
                                                 .terms = list_of(graph, terms, 3)});
    slots_add(&call->needs, terms[0]);
    call->binds =
        slots_without(slots_of_list(call->terms), slots_union(call->needs, path->constants));
}

static struct clause *append_or(struct graph *graph, struct query *path, size_t count,
                                slot_t last_bound)
{
    struct clause *alternatives =
        append(graph, &path->where,
               (struct clause){.kind = CLAUSE_OR,
                               .needs = path->parameters,
                               .branches = NEW_ARRAY(graph->arena, struct conjunction, count),
                               .branch_count = count});
    for (slot_t slot = added(graph, STATE_BEFORE); slot <= last_bound; slot++)
        slots_add(&alternatives->binds, slot);
    return alternatives;
}

static void append_step(struct graph *graph, struct conjunction *step, const struct edge *edge,
                        bool near)
{
    append_equal(graph, step, added(graph, STATE_BEFORE),
                 added(graph, edge->extends[!near] ? FINISHED : UNFINISHED));
    append_equal(graph, step, edge->ends[near], added(graph, NODE_BEFORE));
    for (size_t i = 0; i < edge->where.count; i++) {
        step->clauses =
            syntax_make_room(graph->arena, step->clauses, step->count, sizeof(struct clause *));
        step->clauses[step->count++] = edge->where.clauses[i];
    }
    append_equal(graph, step, added(graph, NODE), edge->ends[!near]);
    append_equal(graph, step, added(graph, STATE),
                 added(graph, edge->extends[near] ? UNFINISHED : FINISHED));
}

/* A query with the rule's slots and the added ones, and no clauses yet. */
static struct query *variant_new(struct graph *graph, struct slot_list find, slot_t origin,
                                 char tag)
{
    static const char *const names[] = {"?origin", "?was-finished", "?from", "?finished", "?to"};
    const struct query *rule = graph->rule;
    struct query *query = memcpy(NEW_ARRAY(graph->arena, struct query, 1), rule, sizeof *rule);
    query->slot_count += ADDED_SLOTS;
    query->slots = memcpy(NEW_ARRAY(graph->arena, struct slot, query->slot_count), rule->slots,
                          rule->slot_count * sizeof *rule->slots);
    for (size_t i = 0; i < ADDED_SLOTS; i++) {
        struct slot *slot = &query->slots[added(graph, i)];
        if (i < COUNT_OF(names)) {
            slot->name = slice_of_text(names[i]);
        } else {
            slot->value = value_boolean(i == FINISHED);
            slots_add(&query->constants, added(graph, i));
        }
    }
    for (size_t i = 0; i < graph->edge_count; i++)
        query->nullable = slots_without(query->nullable,
                                        slots_of_list((struct slot_list){graph->edges[i].ends, 2}));
    uint8_t *key = arena_alloc(graph->arena, rule->key.size + 1);
    slice_copy_to(key, rule->key);
    key[rule->key.size] = (uint8_t)tag;
    query->key = slice_of(key, rule->key.size + 1);
    query->where = (struct conjunction){0};
    query->tuple = query->grouping = query->find = find;
    query->required = slots_of_list(find);
    query->is_keyed_by_given = true;
    query->from_end[0] = query->from_end[1] = NULL;
    slots_add(&query->given, origin);
    return query;
}

static struct query *start_from(struct graph graph, bool near)
{
    slot_t origin = added(&graph, ORIGIN), node = added(&graph, NODE);
    slot_t state_before = added(&graph, STATE_BEFORE), node_before = added(&graph, NODE_BEFORE);
    struct query *path =
        variant_new(&graph, list_of(&graph, (slot_t[]){origin, added(&graph, STATE), node}, 3),
                    origin, "pP"[near]);
    struct clause *so_far = append_or(&graph, path, 2 + graph.repeats, node_before);
    slots_add(&so_far->needs, origin);
    append_equal(&graph, &so_far->branches[0], state_before, added(&graph, UNFINISHED));
    append_equal(&graph, &so_far->branches[0], node_before, origin);
    append_call(&graph, &so_far->branches[1], path, (slot_t[]){origin, state_before, node_before});
    if (graph.repeats) { /* A finished path may also be the start of another. */
        append_equal(&graph, &so_far->branches[2], state_before, added(&graph, UNFINISHED));
        append_call(&graph, &so_far->branches[2], path,
                    (slot_t[]){origin, added(&graph, FINISHED), node_before});
    }
    struct clause *step = append_or(&graph, path, graph.edge_count, node);
    for (size_t i = 0; i < graph.edge_count; i++)
        append_step(&graph, &step->branches[i], &graph.edges[i], near);
    const slot_t *ends = graph.rule->find.items;
    struct query *pairs = variant_new(&graph, graph.rule->find, ends[near], "rR"[near]);
    append_call(&graph, &pairs->where, path,
                (slot_t[]){ends[near], added(&graph, FINISHED), ends[!near]});
    return pairs;
}

void add_path_variants(struct query *rule)
{
    const struct clause *bodies = rule->where.count == 1 ? rule->where.clauses[0] : NULL;
    if (!rule->is_recursive || rule->find.count != 2 || slots_count(rule->given) || !bodies ||
        bodies->kind != CLAUSE_OR || rule->slot_count + ADDED_SLOTS > TERMS_MAX)
        return;
    struct graph graph = {.rule = rule, .arena = &rule->owner->arena};
    graph.edges = NEW_ARRAY(graph.arena, struct edge, bodies->branch_count);
    conjunction_walk_deep(&rule->where, note_clause, &graph);
    for (size_t i = 0; i < bodies->branch_count; i++)
        if (!add_body(&graph, &bodies->branches[i]))
            return;
    if (graph.recursive_count || !graph.edge_count ||
        graph.clause_count + CLAUSES_PER_EDGE * bodies->branch_count + OTHER_CLAUSES > CLAUSES_MAX)
        return;
    for (size_t near = 0; near < 2; near++) {
        bool asks_every_node = graph.repeats;
        for (size_t i = 0; i < graph.edge_count; i++)
            asks_every_node |= graph.edges[i].extends[near];
        rule->from_end[near] = asks_every_node ? start_from(graph, near) : NULL;
    }
}
