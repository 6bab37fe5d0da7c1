#include "worker/instances/instance_index.h"

#include "base/memory.h"
#include "base/prefetch.h"
#include "base/value/value.h"
#include "query/functions/list.h"
#include "worker/instances/family.h"

enum { ID_BYTES = 1 + 8, PREFETCHED_BUCKETS_MIN = 256 };

struct instance_bucket {
    struct slice key;
    struct instance
        *sole; /* Its one instance, if there is no range: the usual case skips the tree. */
    struct tree entries;
    uint8_t bytes[];
};

struct instance_entry {
    struct tree_node node; /* Its key is the low end, if any, a zero, and the instance's id. */
    struct instance *instance;
    struct slice high;
    struct slice highest; /* In this subtree. */
};

static void summarise(struct tree_node *node)
{
    struct instance_entry *entry = (struct instance_entry *)node;
    entry->highest = entry->high;
    for (size_t side = 0; side < 2; side++) {
        const struct instance_entry *child = (struct instance_entry *)node->child[side];
        if (child && slice_compare(child->highest, entry->highest) > 0)
            entry->highest = child->highest;
    }
}

static void put_equal_part(struct buffer *out, const struct instance_key *key,
                           const struct plan *plan, const struct slice *slots)
{
    buffer_clear(out);
    buffer_put_byte(out, 0); /* So that the key is never empty. */
    for (size_t i = 0; i < plan->parameter_list.count; i++)
        if (slots_has(&key->equal, plan->parameter_list.items[i]))
            buffer_put(out, slots[plan->parameter_list.items[i]]);
}

struct placement {
    struct instance *instance;
    struct slice bucket_key;
    struct slice entry_key;
    struct slice high;
};

static void note_sole_instance(const struct instance_index *index, struct instance_bucket *bucket)
{
    bool is_sole = tree_size(&bucket->entries) == 1 && index->key.point == NO_SLOT;
    bucket->sole = is_sole ? ((struct instance_entry *)bucket->entries.root)->instance : NULL;
}

static void place(struct instance_index *index, const struct placement *placement)
{
    struct slice key = placement->bucket_key;
    struct instance_bucket *bucket = table_find(&index->buckets, key);
    if (!bucket) {
        bucket = memory_new(sizeof *bucket + key.size);
        bucket->key = slice_copy_to(bucket->bytes, key);
        bucket->entries.summarise = summarise;
        table_insert(&index->buckets, bucket);
    }
    struct instance_entry *entry = tree_node_new(sizeof *entry, placement->entry_key);
    entry->instance = placement->instance;
    entry->high = placement->high;
    tree_insert(&bucket->entries, &entry->node);
    note_sole_instance(index, bucket);
}

static void unplace(struct instance_index *index, const struct placement *placement)
{
    struct instance_bucket *bucket = table_find(&index->buckets, placement->bucket_key);
    free(tree_remove(&bucket->entries, placement->entry_key));
    note_sole_instance(index, bucket);
    if (bucket->entries.root)
        return;
    free(table_remove(&index->buckets, placement->bucket_key));
    table_shrink(&index->buckets);
}

static void each_placement(struct instance_index *index, struct instance *instance,
                           void (*apply)(struct instance_index *, const struct placement *))
{
    const struct instance_key *key = &index->key;
    struct slice slots[SLOTS_MAX];
    struct buffer bucket_key = {0}, entry_key = {0};
    plan_load_arguments(&instance->family->plan, instance_arguments(instance), slots);
    put_equal_part(&bucket_key, key, &instance->family->plan, slots);
    if (key->low != NO_SLOT)
        buffer_put(&entry_key, slots[key->low]);
    buffer_put_byte(&entry_key, 0); /* The id could pass for more of a number. */
    buffer_put_le64(&entry_key, instance->id);
    struct slice high = key->high != NO_SLOT ? slots[key->high] : value_null();
    size_t equal_size = bucket_key.size;
    for (size_t i = 0; i < (key->list != NO_SLOT ? list_count(slots[key->list]) : 1); i++) {
        bucket_key.size = equal_size;
        if (key->list != NO_SLOT)
            buffer_put(&bucket_key, list_get(slots[key->list], i));
        apply(index, &(struct placement){instance, buffer_slice(&bucket_key),
                                         buffer_slice(&entry_key), high});
    }
    buffer_free(&bucket_key);
    buffer_free(&entry_key);
}

void instance_index_add(struct instance_index *index, struct instance *instance)
{
    each_placement(index, instance, place);
}

void instance_index_remove(struct instance_index *index, struct instance *instance)
{
    each_placement(index, instance, unplace);
}

void instance_index_destroy(struct instance_index **index)
{
    TABLE_EACH (struct instance_bucket, bucket, &(*index)->buckets) {
        tree_free(&bucket->entries);
        free(bucket);
    }
    table_free(&(*index)->buckets);
    free(*index);
    *index = NULL;
}

/* The attribute of a required pattern whose value is the parameter; empty if there is none. */
static struct slice attribute_giving(const struct plan *plan, slot_t parameter)
{
    VECTOR_EACH (trigger, &plan->triggers) {
        const slot_t *terms = trigger->clause->terms.items;
        if (trigger->is_required && terms[TERM_VALUE] == parameter &&
            slots_has(&plan->query->constants, terms[TERM_ATTRIBUTE]))
            return plan->query->slots[terms[TERM_ATTRIBUTE]].value;
    }
    return slice_of(NULL, 0);
}

/* False unless the entity has a value for each of the key's parameters. */
static bool guess_slots(const struct instance_key *key, const struct plan *plan, struct run *run,
                        struct slice entity)
{
    struct slot_list parameters = plan->parameter_list;
    for (const slot_t *slot = parameters.items; slot < parameters.items + parameters.count;
         slot++) {
        if (!slots_has(&key->equal, *slot))
            continue;
        struct slice attribute = attribute_giving(plan, *slot);
        if (!attribute.size ||
            reader_get_value(run->reader, entity, attribute, &run->slots[*slot]) != LOOKUP_ONE)
            return false;
    }
    return true;
}

void instance_index_prefetch(const struct instance_index *index, struct run *run,
                             const struct step *step)
{
    if (index->buckets.count < PREFETCHED_BUCKETS_MIN || index->key.list != NO_SLOT)
        return;
    uint64_t hashes[READ_AHEAD_MAX];
    const struct instance_bucket *buckets[READ_AHEAD_MAX];
    size_t count = 0;
    for (size_t i = 0; i < step->upcoming_count; i++) {
        if (!guess_slots(&index->key, run->plan, run, step->upcoming[i]))
            continue;
        put_equal_part(&run->key, &index->key, run->plan, run->slots);
        hashes[count] = hash_for_table(buffer_slice(&run->key));
        table_prefetch(&index->buckets, hashes[count++]);
    }
    for (size_t i = 0; i < count; i++)
        prefetch(buckets[i] = table_guess(&index->buckets, hashes[i]), 2 * CACHE_LINE_BYTES);
    for (size_t i = 0; i < count; i++)
        prefetch(buckets[i] ? buckets[i]->sole : NULL, INSTANCE_HOT_BYTES + CACHE_LINE_BYTES);
}

struct stab {
    struct slice point; /* Empty if there is no range, which lies within every entry. */
    enum flow (*visit)(void *context, struct instance *instance);
    void *context;
};

static enum flow visit_around(const struct stab *stab, const struct tree_node *node)
{
    const struct instance_entry *entry = (const struct instance_entry *)node;
    if (!node || slice_compare(entry->highest, stab->point) < 0)
        return FLOW_MORE;
    enum flow flow = visit_around(stab, node->child[0]);
    struct slice low = slice_of(node->key.data, node->key.size - ID_BYTES);
    if (flow != FLOW_MORE || slice_compare(low, stab->point) > 0)
        return flow;
    if (slice_compare(entry->high, stab->point) >= 0)
        flow = stab->visit(stab->context, entry->instance);
    return flow == FLOW_MORE ? visit_around(stab, node->child[1]) : flow;
}

enum flow instance_index_find(const struct instance_index *index, struct run *run,
                              enum flow (*visit)(void *context, struct instance *instance),
                              void *context)
{
    const struct instance_key *key = &index->key;
    put_equal_part(&run->key, key, run->plan, run->slots);
    if (key->list != NO_SLOT)
        buffer_put(&run->key, run->slots[key->member]);
    const struct instance_bucket *bucket = table_find(&index->buckets, buffer_slice(&run->key));
    if (bucket && bucket->sole)
        return visit(context, bucket->sole);
    struct stab stab = {key->point != NO_SLOT ? run->slots[key->point] : slice_of(NULL, 0), visit,
                        context};
    return bucket ? visit_around(&stab, bucket->entries.root) : FLOW_MORE;
}
