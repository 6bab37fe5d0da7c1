#include "store/read/statistics.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "store/read/reader_state.h"

enum {
    VALUES_SAMPLED = 24,
    ENTITIES_SAMPLED = 6,
    GROUP_COUNTED_MAX = 200,
    NEGLIGIBLE_FACTS = 16,
    ATTRIBUTES_KEPT_MAX = 4096, /* Over: all are forgotten. */
};

struct attribute_sample {
    struct slice attribute;
    uint64_t count;
    struct spread spread;
    uint8_t bytes[];
};

/* The facts that share the first value of a scan. */
struct value_group {
    struct buffer value;
    struct buffer entity;
    size_t length;
};

static bool extend_group(void *context, const struct fact *fact)
{
    struct value_group *group = context;
    if (group->length == 0) {
        buffer_put(&group->value, fact->value);
        buffer_put(&group->entity, fact->entity);
    } else if (!slice_equal(fact->value, buffer_slice(&group->value))) {
        return false;
    }
    return ++group->length < GROUP_COUNTED_MAX;
}

static bool count_fact(void *context, const struct fact *fact)
{
    (void)fact;
    return ++*(size_t *)context < GROUP_COUNTED_MAX;
}

/* Succeeds only if most of the attribute has come since the checkpoint, so that a sample would have
 * to sort it all first. */
static bool estimate_from_sketches(struct reader *reader, struct slice attribute, double *per_value,
                                   double *per_entity)
{
    if (reader_snapshot_is_fair_sample(reader, attribute) || !reader->has_position ||
        !reader_has_many_unindexed(reader, attribute))
        return false;
    const struct partition *partition =
        table_find(&reader->overlays[ORDER_ATTRIBUTE].partitions, attribute);
    const struct new_facts *new_facts = partition->new_facts;
    if (!new_facts)
        return false;
    *per_value = fmax(1, (double)new_facts->facts / sketch_count(&new_facts->values));
    *per_entity = fmax(1, (double)new_facts->facts / sketch_count(&new_facts->entities));
    return true;
}

/* Hops from each of the lowest values to the next. */
static struct spread measure(struct reader *reader, struct slice attribute, uint64_t count)
{
    struct spread guess = {.facts = (double)count + 1};
    if (estimate_from_sketches(reader, attribute, &guess.per_value, &guess.per_entity))
        return guess;
    struct buffer low = {0};
    size_t values = 0, value_facts = 0, entities = 0, entity_facts = 0;
    for (; values < VALUES_SAMPLED; values++) {
        struct value_group group = {0};
        reader_sample_attribute(reader, attribute, buffer_slice(&low), extend_group, &group);
        if (group.length == 0)
            break;
        value_facts += group.length;
        if (values % (VALUES_SAMPLED / ENTITIES_SAMPLED) == 0) {
            size_t facts = 0;
            reader_scan_entity(reader, buffer_slice(&group.entity), attribute, slice_of(NULL, 0),
                               count_fact, &facts);
            entities++;
            entity_facts += facts ? facts : 1; /* A sample may be out of date. */
        }
        buffer_free(&group.entity);
        buffer_free(&low);
        low = group.value;
        buffer_put_byte(&low, UINT8_MAX);
    }
    buffer_free(&low);
    if (values == 0)
        return (struct spread){1, 1, 1};
    /* Having seen every value, the count says more than groups that were cut short. */
    double covered = (double)(values < VALUES_SAMPLED && count ? count : value_facts);
    return (struct spread){(double)count + 1, covered / (double)values,
                           (double)entity_facts / (double)entities};
}

bool counts_differ_much(uint64_t a, uint64_t b)
{
    return a > 2 * b + NEGLIGIBLE_FACTS || b > 2 * a + NEGLIGIBLE_FACTS;
}

struct spread statistics_spread(struct statistics *statistics, struct reader *reader,
                                struct slice attribute)
{
    uint64_t count = reader_count(reader, attribute);
    struct attribute_sample *sample = table_find(&statistics->attributes, attribute);
    if (sample && !counts_differ_much(sample->count, count))
        return sample->spread;
    if (!sample) {
        if (statistics->attributes.count == ATTRIBUTES_KEPT_MAX)
            statistics_free(statistics);
        sample = memory_new(sizeof *sample + attribute.size);
        sample->attribute = slice_copy_to(sample->bytes, attribute);
        table_insert(&statistics->attributes, sample);
    }
    sample->count = count;
    sample->spread = measure(reader, attribute, count);
    return sample->spread;
}

void statistics_free(struct statistics *statistics)
{
    TABLE_EACH (struct attribute_sample, sample, &statistics->attributes)
        free(sample);
    table_free(&statistics->attributes);
}
