#include "query/plan/statistics.h"

#include "base/buffer.h"
#include "base/memory.h"

enum {
    VALUES_SAMPLED = 24,
    ENTITIES_SAMPLED = 6,
    RUN_COUNTED_MAX = 200,
    NEGLIGIBLE_FACTS = 16,
    ATTRIBUTES_KEPT_MAX = 4096, /* Over: all are forgotten. */
};

struct sample {
    struct slice attribute;
    uint64_t count;
    struct spread spread;
    uint8_t bytes[];
};

/* The facts that share the first value of a scan. */
struct value_run {
    struct buffer value;
    struct buffer entity;
    size_t length;
};

static bool extend_run(void *context, const struct fact *fact)
{
    struct value_run *run = context;
    if (run->length == 0) {
        buffer_put(&run->value, fact->value);
        buffer_put(&run->entity, fact->entity);
    } else if (!slice_equal(fact->value, buffer_slice(&run->value))) {
        return false;
    }
    return ++run->length < RUN_COUNTED_MAX;
}

static bool count_fact(void *context, const struct fact *fact)
{
    (void)fact;
    return ++*(size_t *)context < RUN_COUNTED_MAX;
}

/* Hops from each of the lowest values to the next. */
static struct spread measure(struct reader *reader, struct slice attribute, uint64_t count)
{
    struct spread guess = {.facts = (double)count + 1};
    if (reader_guess_spread(reader, attribute, &guess.per_value, &guess.per_entity))
        return guess;
    struct buffer low = {0};
    size_t values = 0, value_facts = 0, entities = 0, entity_facts = 0;
    for (; values < VALUES_SAMPLED; values++) {
        struct value_run run = {0};
        reader_scan_attribute(reader, attribute,
                              &(struct value_range){.low = buffer_slice(&low), .is_sample = true},
                              extend_run, &run);
        if (run.length == 0)
            break;
        value_facts += run.length;
        if (values % (VALUES_SAMPLED / ENTITIES_SAMPLED) == 0) {
            size_t facts = 0;
            reader_scan_entity(reader, buffer_slice(&run.entity), attribute, slice_of(NULL, 0),
                               count_fact, &facts);
            entities++;
            entity_facts += facts ? facts : 1; /* A sample may be out of date. */
        }
        buffer_free(&run.entity);
        buffer_free(&low);
        low = run.value;
        buffer_put_byte(&low, UINT8_MAX);
    }
    buffer_free(&low);
    if (values == 0)
        return (struct spread){1, 1, 1};
    /* Having seen every value, the count says more than runs that were cut short. */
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
    struct sample *sample = table_find(&statistics->attributes, attribute);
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
    TABLE_EACH (struct sample, sample, &statistics->attributes)
        free(sample);
    table_free(&statistics->attributes);
}
