#include "worker/instances/family.h"

#include "base/memory.h"
#include "query/functions/list.h"
#include "query/ir/arguments.h"

enum {
    INSTANCES_SAMPLED = 128,
    SAMPLING_STRIDE = 2147483647 /* A prime: no instance comes twice. */
};

struct family *family_new(struct slice key, struct query *query, struct slot_set keyed,
                          struct statistics *statistics, struct quota *quota)
{
    struct family *family = memory_new(sizeof *family);
    struct arena *arena = &family->plan.trigger_arena;
    family->charge = (struct charge){.quota = quota, .is_temporary = true};
    plan_init(&family->plan, query, keyed, statistics);
    family->key = query->owner ? arena_copy(arena, key) : key;
    family->callees = NEW_ARRAY(arena, struct family *, family->plan.demand.call_count);
    return family;
}

static void drop_indexes(struct family *family)
{
    while (family->indexes) {
        struct instance_index *index = family->indexes;
        family->indexes = index->next;
        charge_set(&index->charge, 0);
        instance_index_destroy(&index);
    }
}

void family_destroy(struct family **family)
{
    charge_set(&(*family)->charge, 0);
    table_free(&(*family)->derived);
    table_free(&(*family)->earlier);
    VECTOR_FREE(&(*family)->changed_calls);
    plan_free(&(*family)->plan);
    free(*family);
    *family = NULL;
}

static void note_differences(struct family *family, const struct instance *instance)
{
    struct slot_list parameters = family->plan.parameter_list;
    struct slice model = buffer_slice(&family->model);
    struct slice own = instance_arguments(instance);
    for (size_t i = 0; i < parameters.count; i++) {
        if (!slice_equal(arguments_take(&model), arguments_take(&own)) &&
            !slots_has(&family->varying, parameters.items[i])) {
            slots_add(&family->varying, parameters.items[i]);
            drop_indexes(family);
        }
    }
}

/* What the instance takes in an index, beyond what it has paid for in advance. Each member of a
 * list has an entry, whose key repeats the other arguments. */
static size_t bytes_in_index(const struct instance_index *index, const struct instance *instance)
{
    const struct instance_key *key = &index->key;
    struct slot_list parameters = instance->family->plan.parameter_list;
    struct slice arguments = instance_arguments(instance), list = {0};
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
static void unindex(struct family *family, struct instance *instance,
                    const struct instance_index *end)
{
    for (struct instance_index *index = family->indexes; index != end; index = index->next) {
        instance_index_remove(index, instance);
        charge_remove(&index->charge, bytes_in_index(index, instance));
    }
}

static bool add_to_index(struct family *family, struct instance_index *index,
                         struct instance *instance)
{
    size_t bytes = bytes_in_index(index, instance);
    if (instance
            ->is_derived) { /* Its readers answer for it, when their tenant is over its share. */
        charge_add(&index->charge, bytes);
    } else if (bytes && !charge_try(&index->charge, index->charge.bytes + bytes, QUOTA_GROWTH)) {
        instance->is_unindexed = family->has_unindexed = true;
        return false;
    }
    instance_index_add(index, instance);
    return true;
}

void family_add(struct family *family, struct instance *instance)
{
    if (family->instances.count == 0)
        buffer_put(&family->model, instance_arguments(instance));
    else
        note_differences(family, instance);
    instance->family = family;
    instance->family_index = (uint32_t)family->instances.count;
    VECTOR_PUSH(&family->instances, instance);
    family->cost += instance->cost;
    struct instance_index *index = family->indexes;
    while (index && add_to_index(family, index, instance))
        index = index->next;
    if (index)
        unindex(family, instance, index);
}

void family_remove(struct family *family, struct instance *instance)
{
    if (!instance->is_unindexed)
        unindex(family, instance, NULL);
    instance->is_unindexed = false;
    struct instance *last = family->instances.items[--family->instances.count];
    family->instances.items[instance->family_index] = last;
    last->family_index = instance->family_index;
    family->cost -= instance->cost;
    instance->family = NULL;
    if (family->instances.count)
        return;
    drop_indexes(family);
    VECTOR_FREE(&family->instances);
    buffer_free(&family->model);
    family->varying = (struct slot_set){0};
}

/* Cuts the next argument off each of the samples. */
static double take_agreement(struct slice *samples, size_t count)
{
    uint64_t hashes[INSTANCES_SAMPLED];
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
    size_t total = family->instances.count,
           count = total < INSTANCES_SAMPLED ? total : INSTANCES_SAMPLED;
    if (!plan_fit_instances(plan, &family->varying, total) || slots_count(family->varying) < 2 ||
        count < 2)
        return;
    struct slice samples[INSTANCES_SAMPLED];
    for (size_t i = 0; i < count; i++)
        samples[i] = instance_arguments(family->instances.items[i * SAMPLING_STRIDE % total]);
    plan->agreement = memory_new(plan->parameter_list.count * sizeof *plan->agreement);
    for (size_t i = 0; i < plan->parameter_list.count; i++)
        plan->agreement[i] = take_agreement(samples, count);
}

static const struct instance_index *index_for(struct family *family, const struct instance_key *key)
{
    struct instance_index *index = family->indexes;
    while (index && memcmp(&index->key, key, sizeof *key) != 0)
        index = index->next;
    if (index)
        return index;
    index = memory_new(sizeof *index);
    index->key = *key;
    index->next = family->indexes;
    index->charge.quota = family->charge.quota;
    VECTOR_EACH (instance, &family->instances)
        if (!(*instance)->is_unindexed && !add_to_index(family, index, *instance))
            unindex(family, *instance, NULL);
    return family->indexes = index;
}

enum flow family_find(struct family *family, const struct instance_key *key, struct run *run,
                      enum flow (*visit)(void *context, struct instance *instance), void *context)
{
    if (family->instances.count == 1 && slots_within(&key->equal, &(struct slot_set){0}))
        return visit(context, family->instances.items[0]);
    return instance_index_find(index_for(family, key), run, visit, context);
}
