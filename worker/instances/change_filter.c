#include "worker/instances/change_filter.h"

#include "base/memory.h"
#include "base/value/value.h"
#include "proto/definition.h"

enum {
    UNCONDITIONAL_TRIGGERS_MAX = 4,
    CONDITIONS_TRIED_MAX =
        8, /* With more attributes than this to ask for, the whole entity is read. */
    ENTITY_FACTS_MAX = 64, /* An entity with more passes every condition. */
};

/* A root's key is a value or empty, so a marker keeps the two kinds' children apart. */
static struct slice child_key(struct change_filter *filter, const struct filter_node *parent,
                              struct slice part)
{
    if (!parent)
        return part;
    buffer_clear(&filter->key);
    buffer_put(&filter->key, parent->key);
    buffer_put_byte(&filter->key, 0);
    buffer_put(&filter->key, part);
    return buffer_slice(&filter->key);
}

static struct slice own_part(const struct filter_node *node)
{
    struct slice part = node->key;
    slice_take(&part, node->parent->key.size + 1);
    return part;
}

static struct filter_node *find_child(struct change_filter *filter,
                                      const struct filter_node *parent, struct slice part)
{
    return table_find(&filter->by_key, child_key(filter, parent, part));
}

static struct filter_node *node_of(struct change_filter *filter, struct filter_node *parent,
                                   struct slice part)
{
    struct slice key = child_key(filter, parent, part);
    struct filter_node *node = table_find(&filter->by_key, key);
    if (node)
        return node;
    node = memory_new(sizeof *node + key.size);
    node->key = slice_copy_to(node->bytes, key);
    node->parent = parent;
    table_insert(&filter->by_key, node);
    if (parent)
        VECTOR_PUSH(&parent->children, node);
    return node;
}

/* Never falls as values rise. */
static uint64_t rank_of(struct slice value)
{
    uint8_t start[sizeof(uint64_t)] = {0};
    memcpy(start, value.data, value.size < sizeof start ? value.size : sizeof start);
    return load_be64(start);
}

static const struct rank_range ALL_VALUES = {0, UINT64_MAX};

static bool is_narrow(struct rank_range range)
{
    return range.low > 0 || range.high < UINT64_MAX;
}

struct entity_condition {
    struct slice attribute; /* Empty for no condition. */
    struct slice value;     /* Empty for any in the range. */
    struct rank_range range;
};

/* What the pattern, and the tests beside it, ask of the entity. */
static struct entity_condition condition_of(const slot_t *terms, const struct conjunction *where,
                                            const struct slice *fixed)
{
    struct entity_condition condition = {fixed[terms[TERM_ATTRIBUTE]], fixed[terms[TERM_VALUE]],
                                         ALL_VALUES};
    for (size_t i = 0; i < where->count && !condition.value.size; i++) {
        const struct clause *test = where->clauses[i];
        if (test->kind != CLAUSE_TEST || test->test > TEST_AT_LEAST || test->test == TEST_NOT_EQUAL)
            continue;
        bool side = test->terms.items[1] == terms[TERM_VALUE];
        struct slice other = fixed[test->terms.items[!side]];
        if (test->terms.items[side] != terms[TERM_VALUE] || !other.size)
            continue;
        if (test->test == TEST_EQUAL)
            condition = (struct entity_condition){condition.attribute, other, ALL_VALUES};
        else if ((test->test == TEST_LESS || test->test == TEST_AT_MOST) != side)
            condition.range.high = rank_of(other);
        else
            condition.range.low = rank_of(other);
    }
    return condition;
}

/* Lower is better: a value that no one waits for, then a range, then what fewest others wait for.
 */
static size_t score_of(struct change_filter *filter, const struct filter_node *root,
                       const struct entity_condition *condition)
{
    if (is_narrow(condition->range))
        return 1;
    const struct filter_node *node = find_child(filter, root, condition->attribute);
    if (node && condition->value.size)
        node = find_child(filter, node, condition->value);
    return (node ? 3 * node->listeners.count : 0) + (condition->value.size ? 0 : 2);
}

/* From the patterns beside the trigger's on the same entity. */
static struct entity_condition choose_condition(struct change_filter *filter,
                                                const struct filter_node *root,
                                                const struct hop *hop, const struct query *query,
                                                const struct slice *fixed)
{
    slot_t entity = hop->clause->terms.items[TERM_ENTITY];
    if (fixed[entity].size)
        return (struct entity_condition){value_null(), fixed[entity], ALL_VALUES};
    struct entity_condition best = {.range = ALL_VALUES};
    size_t best_score = SIZE_MAX;
    for (size_t i = 0; i < hop->where->count && best_score; i++) {
        const struct clause *clause = hop->where->clauses[i];
        const slot_t *terms = clause->terms.items;
        if (clause->kind != CLAUSE_PATTERN || terms[TERM_ENTITY] != entity ||
            !slots_has(&query->constants, terms[TERM_ATTRIBUTE]))
            continue;
        struct entity_condition condition = condition_of(terms, hop->where, fixed);
        size_t score = score_of(filter, root, &condition);
        if (score < best_score &&
            (clause != hop->clause || condition.value.size || is_narrow(condition.range))) {
            best_score = score;
            best = condition;
        }
    }
    return best;
}

static struct filter_node *listen_at(struct change_filter *filter, struct filter_node *node,
                                     struct entity_condition condition, struct family *family)
{
    if (condition.attribute.size)
        node = node_of(filter, node, condition.attribute);
    if (condition.value.size)
        node = node_of(filter, node, condition.value);
    VECTOR_PUSH(&node->listeners, (struct listener){family, condition.range});
    node->ranged_count += is_narrow(condition.range);
    return node;
}

static void stop_listening(struct filter_node *node, const struct family *family)
{
    struct listener *listener = node->listeners.items;
    while (listener->family != family)
        listener++;
    node->ranged_count -= is_narrow(listener->range);
    *listener = node->listeners.items[--node->listeners.count];
}

/* Leaves empty each slot that is not the same for all of the family's instances. */
static void find_fixed_values(const struct family *family, struct slice *fixed)
{
    const struct query *query = family->plan.query;
    for (size_t slot = 0; slot < query->slot_count; slot++)
        fixed[slot] = query->slots[slot].value;
    plan_load_arguments(&family->plan, buffer_slice(&family->model), fixed);
    for (size_t slot = 0; slot < query->slot_count; slot++)
        if (slots_has(&family->varying, slot))
            fixed[slot] = slice_of(NULL, 0);
}

void change_filter_subscribe(struct change_filter *filter, struct family *family)
{
    const struct query *query = family->plan.query;
    struct slice fixed[SLOTS_MAX];
    find_fixed_values(family, fixed);
    family->filter_nodes =
        memory_new((family->plan.triggers.count + 1) * sizeof(struct filter_node *));
    for (size_t i = 0; i < family->plan.triggers.count; i++) {
        const struct trigger *trigger = &family->plan.triggers.items[i];
        if (trigger->source != SOURCE_FACT)
            continue;
        slot_t attribute = trigger->clause->terms.items[TERM_ATTRIBUTE];
        bool is_named = slots_has(&query->constants, attribute);
        struct filter_node *node =
            node_of(filter, NULL, is_named ? fixed[attribute] : slice_of("", 0));
        struct entity_condition condition =
            node->listeners.count >= UNCONDITIONAL_TRIGGERS_MAX
                ? choose_condition(filter, node, trigger->hop, query, fixed)
                : (struct entity_condition){.range = ALL_VALUES};
        family->filter_nodes[i] = listen_at(filter, node, condition, family);
    }
}

static void drop_if_unused(struct change_filter *filter, struct filter_node *node)
{
    if (node->listeners.count || node->children.count)
        return;
    VECTOR_EACH (filtered, &filter->filled)
        if (*filtered == node)
            *filtered = NULL;
    if (node->parent) {
        VECTOR_REMOVE(&node->parent->children, node);
        drop_if_unused(filter, node->parent);
    }
    table_remove(&filter->by_key, node->key);
    VECTOR_FREE(&node->children);
    VECTOR_FREE(&node->listeners);
    VECTOR_FREE(&node->changes);
    free(node);
}

void change_filter_unsubscribe(struct change_filter *filter, struct family *family)
{
    for (size_t i = 0; i < family->plan.triggers.count; i++) {
        if (!family->filter_nodes[i])
            continue;
        stop_listening(family->filter_nodes[i], family);
        drop_if_unused(filter, family->filter_nodes[i]);
    }
    free(family->filter_nodes);
    family->filter_nodes = NULL;
}

void change_filter_touch(struct change_filter *filter, struct family *family)
{
    if (!family->is_touched)
        VECTOR_PUSH(&filter->touched, family);
    family->is_touched = true;
}

void change_filter_note_call(struct change_filter *filter, struct instance *reader,
                             const struct derived *callee)
{
    VECTOR_PUSH(&reader->family->changed_calls, (struct changed_call){reader, callee});
    change_filter_touch(filter, reader->family);
}

/* `met` is a value that the entity has of the condition's attribute, or all if that is unknown. */
static void add_change(struct change_filter *filter, struct filter_node *node,
                       const struct change *change, struct rank_range met)
{
    if (!node)
        return;
    size_t count = node->changes.count;
    if (!count || node->changes.items[count - 1].change != change) {
        VECTOR_PUSH(&node->changes, (struct filtered_change){change, filter->group});
        node->growth += (change->after.size > 0) - (change->before.size > 0);
    }
    if (!count)
        VECTOR_PUSH(&filter->filled, node);
    else if (!node->ranged_count)
        return;
    VECTOR_EACH (listener, &node->listeners)
        if (listener->range.low <= met.high && listener->range.high >= met.low)
            change_filter_touch(filter, listener->family);
}

static void add_to_subtree(struct change_filter *filter, struct filter_node *node,
                           const struct change *change)
{
    add_change(filter, node, change, ALL_VALUES);
    VECTOR_EACH (child, &node->children)
        add_to_subtree(filter, *child, change);
}

struct entity_match {
    struct change_filter *filter;
    struct reader *reader;
    const struct change *change;
    struct filter_node *from; /* A root, or one of its children. */
    size_t fact_count;
};

static void match_value(const struct entity_match *match, struct filter_node *condition,
                        struct slice value)
{
    if (!condition)
        return;
    uint64_t rank = condition->ranged_count ? rank_of(value) : 0;
    add_change(match->filter, condition, match->change, (struct rank_range){rank, rank});
    if (condition->children.count)
        add_change(match->filter, find_child(match->filter, condition, value), match->change,
                   ALL_VALUES);
}

static bool match_fact(void *context, const struct fact *fact)
{
    struct entity_match *match = context;
    struct filter_node *from = match->from;
    match_value(match, from->parent ? from : find_child(match->filter, from, fact->attribute),
                fact->value);
    return ++match->fact_count < 2 * ENTITY_FACTS_MAX;
}

/* Passes the conditions under `from` that the entity opens, before the step or after it. */
static void match_facts(struct entity_match *match, struct filter_node *from)
{
    const struct slice any = {0};
    bool saw_all = true;
    match->from = from;
    match->fact_count = 0;
    for (int before = 1; before >= 0; before--) {
        reader_look_back(match->reader, before);
        saw_all &= reader_scan_entity(match->reader, match->change->entity,
                                      from->parent ? own_part(from) : any, any, match_fact, match);
    }
    if (!saw_all)
        add_to_subtree(match->filter, from, match->change);
}

static void filter_change(struct change_filter *filter, struct reader *reader,
                          struct filter_node *root, const struct change *change)
{
    add_change(filter, root, change, ALL_VALUES);
    struct entity_match match = {filter, reader, change, NULL, 0};
    if (root->children.count > CONDITIONS_TRIED_MAX) {
        match_value(&match, find_child(filter, root, value_null()), change->entity);
        match_facts(&match, root);
        return;
    }
    VECTOR_EACH (condition, &root->children) {
        if (value_tag(own_part(*condition)) == VALUE_NULL)
            match_value(&match, *condition, change->entity);
        else
            match_facts(&match, *condition);
    }
}

void change_filter_fill(struct change_filter *filter, struct reader *reader,
                        const struct step *step)
{
    struct filter_node *any = table_find(&filter->by_key, slice_of("", 0));
    struct filter_node *node = NULL;
    filter->group = 0;
    for (size_t i = 0; i < step->change_count; i++) {
        const struct change *change = &step->changes[i];
        filter->group += i > 0 && !slice_equal(change->entity, change[-1].entity);
        if (i == 0 || !slice_equal(change->attribute, change[-1].attribute))
            node = table_find(&filter->by_key, change->attribute);
        if (node)
            filter_change(filter, reader, node, change);
        if (any && !name_is_reserved(change->attribute))
            filter_change(filter, reader, any, change);
    }
}

void change_filter_empty(struct change_filter *filter)
{
    VECTOR_EACH (node, &filter->filled)
        if (*node)
            (*node)->changes.count = (*node)->growth = 0;
    VECTOR_EACH (family, &filter->touched) {
        (*family)->is_touched = (*family)->has_ticked = (*family)->has_advanced = false;
        (*family)->changed_calls.count = 0;
    }
    filter->touched.count = filter->filled.count = 0;
}

void change_filter_free(struct change_filter *filter)
{
    table_free(&filter->by_key);
    buffer_free(&filter->key);
    VECTOR_FREE(&filter->filled);
    VECTOR_FREE(&filter->touched);
}
