#include "worker/views/family.h"

#include "base/memory.h"
#include "query/functions/list.h"
#include "query/ir/arguments.h"

enum { VIEWS_SAMPLED = 128, SAMPLING_STRIDE = 2147483647 /* A prime: no view comes twice. */ };

struct family *family_new(struct query *query, struct statistics *statistics, struct quota *quota)
{
    struct family *family = memory_new(sizeof *family);
    family->key = query->key;
    family->charge = (struct charge){.quota = quota, .is_temporary = true};
    plan_init(&family->plan, query, statistics);
    return family;
}

static void drop_indexes(struct family *family)
{
    while (family->indexes) {
        struct view_index *index = family->indexes;
        family->indexes = index->next;
        charge_set(&index->charge, 0);
        view_index_destroy(&index);
    }
}

void family_destroy(struct family **family)
{
    charge_set(&(*family)->charge, 0);
    plan_free(&(*family)->plan);
    free(*family);
    *family = NULL;
}

static void note_differences(struct family *family, const struct view *view)
{
    struct slot_list parameters = family->plan.query->parameter_list;
    struct slice model = buffer_slice(&family->model);
    struct slice own = view_arguments(view);
    for (size_t i = 0; i < parameters.count; i++) {
        if (!slice_equal(arguments_take(&model), arguments_take(&own)) &&
            !slots_has(&family->varying, parameters.items[i])) {
            slots_add(&family->varying, parameters.items[i]);
            drop_indexes(family);
        }
    }
}

/* What the view takes in an index, beyond what it has paid for in advance. Each member of a list
 * has an entry, whose key repeats the other arguments. */
static size_t bytes_in_index(const struct view_index *index, const struct view *view)
{
    const struct view_key *key = &index->key;
    struct slot_list parameters = view->query->parameter_list;
    struct slice arguments = view_arguments(view), list = {0};
    size_t entry = INDEX_ENTRY_BYTES;
    for (size_t i = 0; i < parameters.count; i++) {
        struct slice argument = arguments_take(&arguments);
        slot_t slot = parameters.items[i];
        if (slot == key->list)
            list = argument;
        else if (slot == key->low || slots_has(&key->equal, slot))
            entry += argument.size;
    }
    size_t bytes = list.size ? list_count(list) * entry + list.size : entry;
    size_t prepaid = index->next ? 0 : PREPAID_INDEX_BYTES;
    return bytes > prepaid ? bytes - prepaid : 0;
}

/* From the family's indexes before `end`. */
static void unindex(struct family *family, struct view *view, const struct view_index *end)
{
    for (struct view_index *index = family->indexes; index != end; index = index->next) {
        view_index_remove(index, view);
        charge_remove(&index->charge, bytes_in_index(index, view));
    }
}

static bool add_to_index(struct family *family, struct view_index *index, struct view *view)
{
    size_t bytes = bytes_in_index(index, view);
    if (bytes && !charge_try(&index->charge, index->charge.bytes + bytes, QUOTA_GROWTH)) {
        view->is_unindexed = family->has_unindexed = true;
        return false;
    }
    view_index_add(index, view);
    return true;
}

void family_add(struct family *family, struct view *view)
{
    if (family->views.count == 0)
        buffer_put(&family->model, view_arguments(view));
    else
        note_differences(family, view);
    view->family = family;
    view->family_index = (uint32_t)family->views.count;
    VECTOR_PUSH(&family->views, view);
    family->cost += view->cost;
    struct view_index *index = family->indexes;
    while (index && add_to_index(family, index, view))
        index = index->next;
    if (index)
        unindex(family, view, index);
}

void family_remove(struct family *family, struct view *view)
{
    if (!view->is_unindexed)
        unindex(family, view, NULL);
    view->is_unindexed = false;
    struct view *last = family->views.items[--family->views.count];
    family->views.items[view->family_index] = last;
    last->family_index = view->family_index;
    family->cost -= view->cost;
    view->family = NULL;
    if (family->views.count)
        return;
    drop_indexes(family);
    VECTOR_FREE(&family->views);
    buffer_free(&family->model);
    family->varying = (struct slot_set){0};
}

/* Cuts the next argument off each of the samples. */
static double take_agreement(struct slice *samples, size_t count)
{
    uint64_t hashes[VIEWS_SAMPLED];
    size_t equal_pairs = 0;
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_checksum(arguments_take(&samples[i]));
        for (size_t earlier = 0; earlier < i; earlier++)
            equal_pairs += hashes[earlier] == hashes[i];
    }
    return 2 * (double)equal_pairs / (double)(count * (count - 1));
}

void family_fit_plan(struct family *family)
{
    struct plan *plan = &family->plan;
    size_t total = family->views.count, count = total < VIEWS_SAMPLED ? total : VIEWS_SAMPLED;
    if (!plan_fit_views(plan, &family->varying, total) || slots_count(family->varying) < 2 ||
        count < 2)
        return;
    struct slice samples[VIEWS_SAMPLED];
    for (size_t i = 0; i < count; i++)
        samples[i] = view_arguments(family->views.items[i * SAMPLING_STRIDE % total]);
    plan->agreement = memory_new(plan->query->parameter_list.count * sizeof *plan->agreement);
    for (size_t i = 0; i < plan->query->parameter_list.count; i++)
        plan->agreement[i] = take_agreement(samples, count);
}

static const struct view_index *index_for(struct family *family, const struct view_key *key)
{
    struct view_index *index = family->indexes;
    while (index && memcmp(&index->key, key, sizeof *key) != 0)
        index = index->next;
    if (index)
        return index;
    index = memory_new(sizeof *index);
    index->key = *key;
    index->next = family->indexes;
    index->charge.quota = family->charge.quota;
    VECTOR_EACH (view, &family->views)
        if (!(*view)->is_unindexed && !add_to_index(family, index, *view))
            unindex(family, *view, NULL);
    return family->indexes = index;
}

enum flow family_find(struct family *family, const struct view_key *key, struct run *run,
                      enum flow (*visit)(void *context, struct view *view), void *context)
{
    if (family->views.count == 1 && slots_within(&key->equal, &(struct slot_set){0}))
        return visit(context, family->views.items[0]);
    return view_index_find(index_for(family, key), run, visit, context);
}
