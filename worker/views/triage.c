#include "worker/views/triage.h"

#include "base/memory.h"
#include "base/value/value.h"
#include "proto/definition.h"
#include "query/ir/arguments.h"

enum {
    UNGATED_TRIGGERS_MAX = 4,
    GATES_TRIED_MAX = 8, /* With more attributes than this to ask for, the whole entity is read. */
    GATE_FACTS_MAX = 64, /* An entity with more passes every gate. */
};

/* A root's key is a value or empty, so a marker keeps the two kinds' children apart. */
static struct slice child_key(struct triage *triage, const struct feed *parent, struct slice part)
{
    if (!parent)
        return part;
    buffer_clear(&triage->key);
    buffer_put(&triage->key, parent->key);
    buffer_put_byte(&triage->key, 0);
    buffer_put(&triage->key, part);
    return buffer_slice(&triage->key);
}

static struct slice own_part(const struct feed *feed)
{
    struct slice part = feed->key;
    slice_take(&part, feed->parent->key.size + 1);
    return part;
}

static struct feed *find_child(struct triage *triage, const struct feed *parent, struct slice part)
{
    return table_find(&triage->by_key, child_key(triage, parent, part));
}

static struct feed *feed_of(struct triage *triage, struct feed *parent, struct slice part)
{
    struct slice key = child_key(triage, parent, part);
    struct feed *feed = table_find(&triage->by_key, key);
    if (feed)
        return feed;
    feed = memory_new(sizeof *feed + key.size);
    feed->key = slice_copy_to(feed->bytes, key);
    feed->parent = parent;
    table_insert(&triage->by_key, feed);
    if (parent)
        VECTOR_PUSH(&parent->children, feed);
    return feed;
}

/* Never falls as values rise. */
static uint64_t rank_of(struct slice value)
{
    uint8_t start[sizeof(uint64_t)] = {0};
    memcpy(start, value.data, value.size < sizeof start ? value.size : sizeof start);
    return load_be64(start);
}

static const struct gate_range ALL_VALUES = {0, UINT64_MAX};

static bool is_narrow(struct gate_range range)
{
    return range.low > 0 || range.high < UINT64_MAX;
}

struct gate {
    struct slice attribute; /* Empty for no gate. */
    struct slice value;     /* Empty for any in the range. */
    struct gate_range range;
};

/* What the pattern, and the tests beside it, ask of the entity. */
static struct gate gate_of(const slot_t *terms, const struct conjunction *where,
                           const struct slice *fixed)
{
    struct gate gate = {fixed[terms[TERM_ATTRIBUTE]], fixed[terms[TERM_VALUE]], ALL_VALUES};
    for (size_t i = 0; i < where->count && !gate.value.size; i++) {
        const struct clause *test = where->clauses[i];
        if (test->kind != CLAUSE_TEST || test->test > TEST_AT_LEAST || test->test == TEST_NOT_EQUAL)
            continue;
        bool side = test->terms.items[1] == terms[TERM_VALUE];
        struct slice other = fixed[test->terms.items[!side]];
        if (test->terms.items[side] != terms[TERM_VALUE] || !other.size)
            continue;
        if (test->test == TEST_EQUAL)
            gate = (struct gate){gate.attribute, other, ALL_VALUES};
        else if ((test->test == TEST_LESS || test->test == TEST_AT_MOST) != side)
            gate.range.high = rank_of(other);
        else
            gate.range.low = rank_of(other);
    }
    return gate;
}

/* Lower is better: a value that no one waits for, then a range, then what fewest others wait for.
 */
static size_t score_of(struct triage *triage, const struct feed *root, const struct gate *gate)
{
    if (is_narrow(gate->range))
        return 1;
    const struct feed *feed = find_child(triage, root, gate->attribute);
    if (feed && gate->value.size)
        feed = find_child(triage, feed, gate->value);
    return (feed ? 3 * feed->listeners.count : 0) + (gate->value.size ? 0 : 2);
}

/* From the patterns beside the trigger's on the same entity. */
static struct gate choose_gate(struct triage *triage, const struct feed *root,
                               const struct hop *hop, const struct query *query,
                               const struct slice *fixed)
{
    slot_t entity = hop->clause->terms.items[TERM_ENTITY];
    if (fixed[entity].size)
        return (struct gate){value_null(), fixed[entity], ALL_VALUES};
    struct gate best = {.range = ALL_VALUES};
    size_t best_score = SIZE_MAX;
    for (size_t i = 0; i < hop->where->count && best_score; i++) {
        const struct clause *clause = hop->where->clauses[i];
        const slot_t *terms = clause->terms.items;
        if (clause->kind != CLAUSE_PATTERN || terms[TERM_ENTITY] != entity ||
            !slots_has(&query->constants, terms[TERM_ATTRIBUTE]))
            continue;
        struct gate gate = gate_of(terms, hop->where, fixed);
        size_t score = score_of(triage, root, &gate);
        if (score < best_score &&
            (clause != hop->clause || gate.value.size || is_narrow(gate.range))) {
            best_score = score;
            best = gate;
        }
    }
    return best;
}

static struct feed *listen_at(struct triage *triage, struct feed *feed, struct gate gate,
                              struct family *family)
{
    if (gate.attribute.size)
        feed = feed_of(triage, feed, gate.attribute);
    if (gate.value.size)
        feed = feed_of(triage, feed, gate.value);
    VECTOR_PUSH(&feed->listeners, (struct listener){family, gate.range});
    feed->ranged_count += is_narrow(gate.range);
    return feed;
}

static void stop_listening(struct feed *feed, const struct family *family)
{
    struct listener *listener = feed->listeners.items;
    while (listener->family != family)
        listener++;
    feed->ranged_count -= is_narrow(listener->range);
    *listener = feed->listeners.items[--feed->listeners.count];
}

/* Leaves empty each slot that is not the same for all of the family's views. */
static void find_fixed_values(const struct family *family, struct slice *fixed)
{
    const struct query *query = family->plan.query;
    for (size_t slot = 0; slot < query->slot_count; slot++)
        fixed[slot] = query->slots[slot].value;
    arguments_load(buffer_slice(&family->model), query, fixed);
    for (size_t slot = 0; slot < query->slot_count; slot++)
        if (slots_has(&family->varying, slot))
            fixed[slot] = slice_of(NULL, 0);
}

void triage_subscribe(struct triage *triage, struct family *family)
{
    const struct query *query = family->plan.query;
    struct slice fixed[SLOTS_MAX];
    find_fixed_values(family, fixed);
    family->feeds = memory_new(family->plan.triggers.count * sizeof(struct feed *));
    for (size_t i = 0; i < family->plan.triggers.count; i++) {
        const struct trigger *trigger = &family->plan.triggers.items[i];
        slot_t attribute = trigger->pattern->terms.items[TERM_ATTRIBUTE];
        bool is_named = slots_has(&query->constants, attribute);
        struct feed *feed = feed_of(triage, NULL, is_named ? fixed[attribute] : slice_of("", 0));
        struct gate gate = trigger->hop && feed->listeners.count >= UNGATED_TRIGGERS_MAX
                               ? choose_gate(triage, feed, trigger->hop, query, fixed)
                               : (struct gate){.range = ALL_VALUES};
        family->feeds[i] = listen_at(triage, feed, gate, family);
    }
}

static void drop_if_unused(struct triage *triage, struct feed *feed)
{
    if (feed->listeners.count || feed->children.count)
        return;
    VECTOR_EACH (fed, &triage->fed)
        if (*fed == feed)
            *fed = NULL;
    if (feed->parent) {
        VECTOR_REMOVE(&feed->parent->children, feed);
        drop_if_unused(triage, feed->parent);
    }
    table_remove(&triage->by_key, feed->key);
    VECTOR_FREE(&feed->children);
    VECTOR_FREE(&feed->listeners);
    VECTOR_FREE(&feed->changes);
    free(feed);
}

void triage_unsubscribe(struct triage *triage, struct family *family)
{
    for (size_t i = 0; i < family->plan.triggers.count; i++) {
        stop_listening(family->feeds[i], family);
        drop_if_unused(triage, family->feeds[i]);
    }
    free(family->feeds);
    family->feeds = NULL;
}

/* `met` is a value that the entity has of the gate's attribute, or all if that is unknown. */
static void feed_change(struct triage *triage, struct feed *feed, const struct change *change,
                        struct gate_range met)
{
    if (!feed)
        return;
    size_t count = feed->changes.count;
    if (!count || feed->changes.items[count - 1].change != change) {
        VECTOR_PUSH(&feed->changes, (struct fed_change){change, triage->group});
        feed->growth += (change->after.size > 0) - (change->before.size > 0);
    }
    if (!count)
        VECTOR_PUSH(&triage->fed, feed);
    else if (!feed->ranged_count)
        return;
    VECTOR_EACH (listener, &feed->listeners) {
        if (listener->range.low > met.high || listener->range.high < met.low ||
            listener->family->is_touched)
            continue;
        VECTOR_PUSH(&triage->touched, listener->family);
        listener->family->is_touched = true;
    }
}

static void feed_all(struct triage *triage, struct feed *feed, const struct change *change)
{
    feed_change(triage, feed, change, ALL_VALUES);
    VECTOR_EACH (child, &feed->children)
        feed_all(triage, *child, change);
}

struct gating {
    struct triage *triage;
    struct reader *reader;
    const struct change *change;
    struct feed *from; /* A root, or one of its children. */
    size_t fact_count;
};

static void pass_gate(const struct gating *gating, struct feed *gate, struct slice value)
{
    if (!gate)
        return;
    uint64_t rank = gate->ranged_count ? rank_of(value) : 0;
    feed_change(gating->triage, gate, gating->change, (struct gate_range){rank, rank});
    if (gate->children.count)
        feed_change(gating->triage, find_child(gating->triage, gate, value), gating->change,
                    ALL_VALUES);
}

static bool pass_fact(void *context, const struct fact *fact)
{
    struct gating *gating = context;
    struct feed *from = gating->from;
    pass_gate(gating, from->parent ? from : find_child(gating->triage, from, fact->attribute),
              fact->value);
    return ++gating->fact_count < 2 * GATE_FACTS_MAX;
}

/* Passes the gates under `from` that the entity opens, before the step or after it. */
static void pass_facts(struct gating *gating, struct feed *from)
{
    const struct slice any = {0};
    bool saw_all = true;
    gating->from = from;
    gating->fact_count = 0;
    for (int before = 1; before >= 0; before--) {
        reader_look_back(gating->reader, before);
        saw_all &= reader_scan_entity(gating->reader, gating->change->entity,
                                      from->parent ? own_part(from) : any, any, pass_fact, gating);
    }
    if (!saw_all)
        feed_all(gating->triage, from, gating->change);
}

static void feed_through_gates(struct triage *triage, struct reader *reader, struct feed *root,
                               const struct change *change)
{
    feed_change(triage, root, change, ALL_VALUES);
    struct gating gating = {triage, reader, change, NULL, 0};
    if (root->children.count > GATES_TRIED_MAX) {
        pass_gate(&gating, find_child(triage, root, value_null()), change->entity);
        pass_facts(&gating, root);
        return;
    }
    VECTOR_EACH (gate, &root->children) {
        if (value_tag(own_part(*gate)) == VALUE_NULL)
            pass_gate(&gating, *gate, change->entity);
        else
            pass_facts(&gating, *gate);
    }
}

void triage_fill(struct triage *triage, struct reader *reader, const struct step *step)
{
    struct feed *any = table_find(&triage->by_key, slice_of("", 0));
    struct feed *feed = NULL;
    triage->group = 0;
    for (size_t i = 0; i < step->change_count; i++) {
        const struct change *change = &step->changes[i];
        triage->group += i > 0 && !slice_equal(change->entity, change[-1].entity);
        if (i == 0 || !slice_equal(change->attribute, change[-1].attribute))
            feed = table_find(&triage->by_key, change->attribute);
        if (feed)
            feed_through_gates(triage, reader, feed, change);
        if (any && !name_is_reserved(change->attribute))
            feed_through_gates(triage, reader, any, change);
    }
}

void triage_empty(struct triage *triage)
{
    VECTOR_EACH (feed, &triage->fed)
        if (*feed)
            (*feed)->changes.count = (*feed)->growth = 0;
    VECTOR_EACH (family, &triage->touched)
        (*family)->is_touched = false;
    triage->touched.count = triage->fed.count = 0;
}

void triage_free(struct triage *triage)
{
    table_free(&triage->by_key);
    buffer_free(&triage->key);
    VECTOR_FREE(&triage->fed);
    VECTOR_FREE(&triage->touched);
}
