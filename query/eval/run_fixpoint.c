/* Relations that are no closure: each cycle of them is computed whole, semi-naively, when first
 * called, and looked up through indexes that are built on demand. */
#include "query/eval/run.h"

#include "base/memory.h"
#include "base/value/value.h"

enum { MEMO_EXTENT = 'E', MEMO_TUPLE = 'T', MEMO_BUCKET = 'B', TUPLE_VALUES_AT = 1 + 8 };

struct tuple {
    struct slice key; /* MEMO_TUPLE, the extent's address, the values. */
    size_t round;
};

/* Lists run from the newest tuple to the oldest, so they can be read while they grow. */
struct link {
    const struct tuple *tuple;
    const struct link *older;
};

struct bucket {
    struct slice key; /* MEMO_BUCKET, the index's address, the values of its columns. */
    const struct link *newest;
};

struct index {
    uint32_t columns;
    struct index *next;
};

enum progress { EXTENT_UNKNOWN, EXTENT_GROWING, EXTENT_COMPLETE };

struct extent {
    struct slice key;
    enum progress progress;
    size_t round; /* Given to the tuples now being added. */
    bool has_grown;
    const struct link *newest;
    struct index *indexes;
};

static struct extent *extent_of(struct run *run, const struct relation *relation)
{
    bool is_new;
    run_start_key(run, relation, MEMO_EXTENT);
    return run_memo(run, sizeof(struct extent), &is_new);
}

static size_t unpack(const struct tuple *tuple, struct slice values[ARITY_MAX])
{
    struct slice rest = tuple->key;
    size_t count = 0;
    for (slice_take(&rest, TUPLE_VALUES_AT); rest.size;)
        values[count++] = value_take(&rest);
    return count;
}

static void start_key(struct run *run, uint8_t kind, const void *owner)
{
    buffer_clear(&run->key);
    buffer_put_byte(&run->key, kind);
    buffer_put_le64(&run->key, (uintptr_t)owner);
}

static void prepend(struct run *run, const struct link **newest, const struct tuple *tuple)
{
    struct link *link = arena_alloc(&run->arena, sizeof *link);
    *link = (struct link){tuple, *newest};
    *newest = link;
    budget_hold(&run->budget, sizeof *link);
}

static void index_tuple(struct run *run, const struct index *index, const struct tuple *tuple)
{
    struct slice values[ARITY_MAX];
    size_t count = unpack(tuple, values);
    start_key(run, MEMO_BUCKET, index);
    for (size_t i = 0; i < count; i++)
        if (index->columns >> i & 1)
            buffer_put(&run->key, values[i]);
    bool is_new;
    struct bucket *bucket = run_memo(run, sizeof *bucket, &is_new);
    prepend(run, &bucket->newest, tuple);
}

static const struct index *index_on(struct run *run, struct extent *extent, uint32_t columns)
{
    struct index *index = extent->indexes;
    while (index && index->columns != columns)
        index = index->next;
    if (index)
        return index;
    index = arena_alloc(&run->arena, sizeof *index);
    *index = (struct index){columns, extent->indexes};
    extent->indexes = index;
    const struct link *oldest = NULL;
    for (const struct link *link = extent->newest; link; link = link->older)
        prepend(run, &oldest, link->tuple);
    for (; oldest; oldest = oldest->older)
        index_tuple(run, index, oldest->tuple);
    return index;
}

struct derivation {
    struct run *run;
    const struct relation *relation;
    const struct rule_body *body;
    struct extent *extent;
    enum flow flow;
};

static enum flow take_tuple(struct run *run, void *context)
{
    struct derivation *derivation = context;
    struct extent *extent = derivation->extent;
    bool is_new;
    start_key(run, MEMO_TUPLE, extent);
    run_put_row(run, derivation->body->head, &run->key);
    struct tuple *tuple = run_memo(run, sizeof *tuple, &is_new);
    if (!is_new)
        return FLOW_MORE;
    tuple->round = extent->round;
    extent->has_grown = true;
    prepend(run, &extent->newest, tuple);
    for (const struct index *index = extent->indexes; index; index = index->next)
        index_tuple(run, index, tuple);
    return FLOW_MORE;
}

static void derive(struct derivation *derivation, const struct clause *newest)
{
    struct run *run = derivation->run;
    run->newest = newest;
    if (derivation->flow == FLOW_MORE)
        derivation->flow = run_into(run, plan_body(run->plan, derivation->body, newest)->first,
                                    (struct sink){take_tuple, derivation});
}

static void derive_from_call(void *context, const struct clause *clause)
{
    struct derivation *derivation = context;
    if (clause->relation && relation_in_cycle(derivation->relation, clause->relation))
        derive(derivation, clause);
}

/* Marks each extent of the cycle, opens a new round in it, and says if the last one added any. */
static bool mark_cycle(struct run *run, const struct relation *first, enum progress progress)
{
    bool has_grown = false;
    const struct relation *relation = first;
    do {
        struct extent *extent = extent_of(run, relation);
        has_grown |= extent->has_grown;
        extent->has_grown = false;
        extent->progress = progress;
        extent->round++;
    } while ((relation = relation->next_in_cycle) != first);
    return has_grown;
}

/* After the first round, whatever is new uses something that the round before added. */
static enum flow run_round(struct run *run, const struct relation *first, bool is_first_round)
{
    struct derivation derivation = {.run = run, .relation = first, .flow = FLOW_MORE};
    do {
        derivation.extent = extent_of(run, derivation.relation);
        for (size_t i = 0; i < derivation.relation->body_count; i++) {
            derivation.body = &derivation.relation->bodies[i];
            if (is_first_round)
                derive(&derivation, NULL);
            else
                conjunction_walk(&derivation.body->where, derive_from_call, &derivation);
        }
    } while ((derivation.relation = derivation.relation->next_in_cycle) != first);
    return derivation.flow;
}

static enum flow compute_cycle(struct run *run, const struct relation *relation)
{
    struct slice *outer_slots = run->slots;
    const struct clause *outer_newest = run->newest;
    run->slots = run_copy_slots(run);
    mark_cycle(run, relation, EXTENT_GROWING);
    enum flow flow = run_round(run, relation, true);
    while (flow == FLOW_MORE && mark_cycle(run, relation, EXTENT_GROWING))
        flow = run_round(run, relation, false);
    mark_cycle(run, relation, flow == FLOW_MORE ? EXTENT_COMPLETE : EXTENT_UNKNOWN);
    free(run->slots);
    run->slots = outer_slots;
    run->newest = outer_newest;
    return flow;
}

static const struct link *look_up(struct run *run, struct extent *extent,
                                  const struct action *action)
{
    struct slot_list terms = action->clause->terms;
    uint32_t columns = 0;
    for (size_t i = 0; i < terms.count; i++)
        columns |= (uint32_t)(action->roles[i] == TERM_LOOKED_UP) << i;
    if (!columns)
        return extent->newest;
    start_key(run, MEMO_BUCKET, index_on(run, extent, columns));
    for (size_t i = 0; i < terms.count; i++)
        if (columns >> i & 1)
            buffer_put(&run->key, run->slots[terms.items[i]]);
    const struct bucket *bucket = table_find(&run->memo, buffer_slice(&run->key));
    return bucket ? bucket->newest : NULL;
}

enum flow run_call(struct run *run, const struct action *action)
{
    const struct relation *relation = action->clause->relation;
    struct extent *extent = extent_of(run, relation);
    enum flow flow = extent->progress == EXTENT_UNKNOWN ? compute_cycle(run, relation) : FLOW_MORE;
    size_t first_round = action->clause == run->newest ? extent->round - 1 : 0;
    for (const struct link *link = flow == FLOW_MORE ? look_up(run, extent, action) : NULL;
         link && flow == FLOW_MORE && link->tuple->round >= first_round; link = link->older) {
        struct slice values[ARITY_MAX];
        unpack(link->tuple, values);
        if (run_unify(run, action, values))
            flow = run_actions(run, action->next);
        else if (!budget_spend(&run->budget, 1))
            flow = FLOW_HALT;
    }
    return flow;
}
