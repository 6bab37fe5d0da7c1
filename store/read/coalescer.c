#include "store/read/coalescer.h"

#include "base/hash.h"
#include "base/memory.h"

enum { PENDING_CHANGES = 512, PENDING_BYTES_MAX = 1024 };

struct coalescer {
    void (*take)(void *context, const struct change *change);
    void *context;
    struct change pending[PENDING_CHANGES]; /* By a hash of the fact. One with no entity is free. */
};

struct coalescer *coalescer_new(void (*take)(void *context, const struct change *change),
                                void *context)
{
    struct coalescer *coalescer = memory_new(sizeof *coalescer);
    coalescer->take = take;
    coalescer->context = context;
    return coalescer;
}

static bool is_of_same_fact(const struct change *a, const struct change *b)
{
    return slice_equal(a->entity, b->entity) && slice_equal(a->value, b->value) &&
           slice_equal(a->attribute, b->attribute);
}

void coalescer_add(struct coalescer *coalescer, const struct change *change)
{
    /* Pending changes count against no memory limit, so large ones are passed on at once. */
    if (change->entity.size + change->attribute.size + change->value.size > PENDING_BYTES_MAX) {
        coalescer->take(coalescer->context, change);
        return;
    }
    uint64_t hash = hash_checksum(change->value) + 3 * hash_checksum(change->entity);
    struct change *pending = &coalescer->pending[hash % PENDING_CHANGES];
    if (!is_of_same_fact(pending, change)) {
        if (pending->entity.size)
            coalescer->take(coalescer->context, pending);
        *pending = *change;
    } else if (slice_equal(pending->before, change->after)) {
        pending->entity.size = 0;
    } else {
        pending->after = change->after;
    }
}

void coalescer_end(struct coalescer **coalescer)
{
    for (size_t i = 0; *coalescer && i < PENDING_CHANGES; i++)
        if ((*coalescer)->pending[i].entity.size)
            (*coalescer)->take((*coalescer)->context, &(*coalescer)->pending[i]);
    free(*coalescer);
    *coalescer = NULL;
}
