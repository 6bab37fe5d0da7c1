#include "query/plan/trigger.h"

struct listing {
    struct arena *arena;
    trigger_vector *triggers;
    const struct relation *rerun_for;
    bool reruns[CLAUSES_MAX];
};

static void add_rerun(void *context, const struct clause *clause)
{
    struct listing *listing = context;
    if (clause->kind != CLAUSE_PATTERN || listing->reruns[clause->number])
        return;
    listing->reruns[clause->number] = true;
    VECTOR_PUSH(listing->triggers,
                (struct trigger){TRIGGER_RERUN, clause, .rerun_for = listing->rerun_for});
}

/* An edge can be followed from a fact only through monotone clauses, and only one closure deep:
 * otherwise the fact and the path that it changes need not exist in the same state. */
static const struct relation *obstacle(const struct clause *clause, const struct relation *closure)
{
    if (closure && (clause->kind == CLAUSE_NOT || clause->kind == CLAUSE_CALL))
        return closure;
    return clause->kind == CLAUSE_CALL && !clause->relation->is_closure ? clause->relation : NULL;
}

static void list_below(struct listing *listing, const struct conjunction *where,
                       const struct hop *outer, enum trigger_kind kind,
                       const struct relation *closure);

static void list_clause(struct listing *listing, struct hop here, enum trigger_kind kind,
                        const struct relation *closure)
{
    const struct clause *clause = here.clause;
    size_t below = clause->relation ? clause->relation->body_count : clause->branch_count;
    struct hop *hops = NEW_ARRAY(listing->arena, struct hop, clause->relation ? below : 1);
    if (!clause->relation)
        *hops = here;
    if (clause->kind == CLAUSE_PATTERN)
        VECTOR_PUSH(listing->triggers, (struct trigger){kind, clause, .hop = hops});
    for (size_t i = 0; i < below; i++) {
        if (clause->relation) {
            hops[i] = here;
            hops[i].edge = &clause->relation->bodies[i];
            list_below(listing, &hops[i].edge->where, &hops[i], kind, clause->relation);
        } else {
            list_below(listing, &clause->branches[i], hops,
                       clause->kind == CLAUSE_OR ? kind : TRIGGER_LOOSE, closure);
        }
    }
}

static void list_below(struct listing *listing, const struct conjunction *where,
                       const struct hop *outer, enum trigger_kind kind,
                       const struct relation *closure)
{
    for (size_t i = 0; i < where->count; i++) {
        listing->rerun_for = obstacle(where->clauses[i], closure);
        if (listing->rerun_for)
            conjunction_walk_deep(&(struct conjunction){&where->clauses[i], 1}, add_rerun, listing);
        else
            list_clause(listing, (struct hop){where, where->clauses[i], NULL, outer}, kind,
                        closure);
    }
}

void triggers_list(const struct query *query, struct arena *arena, trigger_vector *triggers)
{
    list_below(&(struct listing){.arena = arena, .triggers = triggers}, &query->where, NULL,
               TRIGGER_EXACT, NULL);
    struct slot_set told =
        slots_union(slots_of_list(query->tuple), slots_union(query->constants, query->parameters));
    VECTOR_EACH (trigger, triggers) {
        struct slot_set terms = slots_of_list(trigger->pattern->terms);
        trigger->is_required = trigger->kind == TRIGGER_EXACT && !trigger->hop->outer;
        trigger->is_decisive = trigger->is_required && slots_within(&terms, &told) &&
                               trigger->pattern->terms.count < PATTERN_TERMS_MAX;
    }
}
