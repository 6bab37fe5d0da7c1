#include "worker/views/triage.h"

#include "base/memory.h"
#include "worker/datalog/arguments.h"

enum {
    UNGATED_TRIGGERS_MAX = 16,
    GATE_FACTS_MAX = 64, /* An entity with more passes every gate. */
    GATE_ENTITY = 'E',
    GATE_FACT = 'F',
};

static struct feed *feed_of(struct triage *triage, struct slice key, struct feed *ungated)
{
    struct feed *feed = table_find(&triage->by_key, key);
    if (feed)
        return feed;
    feed = memory_new(sizeof *feed + key.size);
    feed->key = slice_copy_to(feed->bytes, key);
    feed->ungated = ungated;
    table_insert(&triage->by_key, feed);
    if (ungated)
        VECTOR_PUSH(&ungated->gated, feed);
    return feed;
}

/* The gate is an entity, or an attribute and perhaps its value. */
static struct slice gate_key(struct triage *triage, const struct feed *ungated, uint8_t kind,
                             struct slice name, struct slice value)
{
    buffer_clear(&triage->key);
    buffer_put(&triage->key, ungated->key);
    buffer_put_byte(&triage->key, kind);
    buffer_put(&triage->key, name);
    buffer_put(&triage->key, value);
    return buffer_slice(&triage->key);
}

/* Of the patterns beside the trigger's on the same entity, the one that fewest others wait for. */
static struct feed *choose_gate(struct triage *triage, struct feed *ungated, const struct hop *hop,
                                const struct query *query, const struct slice *fixed)
{
    slot_t entity = hop->clause->terms.items[TERM_ENTITY];
    if (fixed[entity].size)
        return feed_of(triage,
                       gate_key(triage, ungated, GATE_ENTITY, fixed[entity], slice_of(NULL, 0)),
                       ungated);
    const slot_t *best = NULL;
    size_t best_score = SIZE_MAX;
    for (size_t i = 0; i < hop->where->count; i++) {
        const struct clause *clause = hop->where->clauses[i];
        const slot_t *terms = clause->terms.items;
        if (clause->kind != CLAUSE_PATTERN || terms[TERM_ENTITY] != entity ||
            !slots_has(&query->constants, terms[TERM_ATTRIBUTE]) ||
            (clause == hop->clause && !fixed[terms[TERM_VALUE]].size))
            continue;
        const struct feed *feed = table_find(&triage->by_key, gate_key(triage, ungated, GATE_FACT,
                                                                       fixed[terms[TERM_ATTRIBUTE]],
                                                                       fixed[terms[TERM_VALUE]]));
        size_t score = (feed ? 2 * feed->families.count : 0) + !fixed[terms[TERM_VALUE]].size;
        if (score < best_score) {
            best_score = score;
            best = terms;
        }
    }
    return best ? feed_of(triage,
                          gate_key(triage, ungated, GATE_FACT, fixed[best[TERM_ATTRIBUTE]],
                                   fixed[best[TERM_VALUE]]),
                          ungated)
                : ungated;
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
        struct feed *feed = feed_of(triage, is_named ? fixed[attribute] : slice_of("", 0), NULL);
        if (trigger->hop && feed->families.count >= UNGATED_TRIGGERS_MAX)
            feed = choose_gate(triage, feed, trigger->hop, query, fixed);
        VECTOR_PUSH(&feed->families, family);
        family->feeds[i] = feed;
    }
}

static void drop_if_unused(struct triage *triage, struct feed *feed)
{
    if (feed->families.count || feed->gated.count)
        return;
    VECTOR_EACH (fed, &triage->fed)
        if (*fed == feed)
            *fed = NULL;
    if (feed->ungated) {
        VECTOR_REMOVE(&feed->ungated->gated, feed);
        drop_if_unused(triage, feed->ungated);
    }
    table_remove(&triage->by_key, feed->key);
    VECTOR_FREE(&feed->gated);
    VECTOR_FREE(&feed->families);
    VECTOR_FREE(&feed->changes);
    free(feed);
}

void triage_unsubscribe(struct triage *triage, struct family *family)
{
    for (size_t i = 0; i < family->plan.triggers.count; i++) {
        VECTOR_REMOVE(&family->feeds[i]->families, family);
        drop_if_unused(triage, family->feeds[i]);
    }
    free(family->feeds);
    family->feeds = NULL;
}

static void feed_change(struct triage *triage, struct feed *feed, const struct change *change)
{
    if (!feed ||
        (feed->changes.count && feed->changes.items[feed->changes.count - 1].change == change))
        return;
    VECTOR_PUSH(&feed->changes, (struct fed_change){change, triage->group});
    feed->growth += (change->after.size > 0) - (change->before.size > 0);
    if (feed->changes.count > 1)
        return;
    VECTOR_PUSH(&triage->fed, feed);
    VECTOR_EACH (family, &feed->families) {
        if (!(*family)->is_touched)
            VECTOR_PUSH(&triage->touched, *family);
        (*family)->is_touched = true;
    }
}

struct gating {
    struct triage *triage;
    const struct feed *ungated;
    const struct change *change;
    size_t fact_count;
};

static void pass_gate(struct gating *gating, uint8_t kind, struct slice name, struct slice value)
{
    struct slice key = gate_key(gating->triage, gating->ungated, kind, name, value);
    feed_change(gating->triage, table_find(&gating->triage->by_key, key), gating->change);
}

static bool pass_fact_gates(void *context, const struct fact *fact)
{
    struct gating *gating = context;
    pass_gate(gating, GATE_FACT, fact->attribute, slice_of(NULL, 0));
    pass_gate(gating, GATE_FACT, fact->attribute, fact->value);
    return ++gating->fact_count < 2 * GATE_FACTS_MAX;
}

static void feed_through_gates(struct triage *triage, struct reader *reader, struct feed *feed,
                               const struct change *change)
{
    feed_change(triage, feed, change);
    if (!feed->gated.count)
        return;
    struct gating gating = {triage, feed, change, 0};
    bool saw_all = true;
    pass_gate(&gating, GATE_ENTITY, change->entity, slice_of(NULL, 0));
    for (int before = 1; before >= 0; before--) {
        reader_look_back(reader, before);
        saw_all &= reader_scan_entity(reader, change->entity, slice_of(NULL, 0), slice_of(NULL, 0),
                                      pass_fact_gates, &gating);
    }
    for (size_t i = 0; !saw_all && i < feed->gated.count; i++)
        feed_change(triage, feed->gated.items[i], change);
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
        if (any)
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
