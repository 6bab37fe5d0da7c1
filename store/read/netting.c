#include "store/read/netting.h"

#include "base/hash.h"
#include "base/memory.h"

enum { HELD_CHANGES = 512, HELD_BYTES_MAX = 1024 };

struct netting {
    void (*take)(void *context, const struct change *change);
    void *context;
    struct change held[HELD_CHANGES]; /* By a hash of the fact. One with no entity is free. */
};

struct netting *netting_new(void (*take)(void *context, const struct change *change), void *context)
{
    struct netting *netting = memory_new(sizeof *netting);
    netting->take = take;
    netting->context = context;
    return netting;
}

static bool is_of_same_fact(const struct change *a, const struct change *b)
{
    return slice_equal(a->entity, b->entity) && slice_equal(a->value, b->value) &&
           slice_equal(a->attribute, b->attribute);
}

void netting_add(struct netting *netting, const struct change *change)
{
    /* What is held is not yet counted against any limit. */
    if (change->entity.size + change->attribute.size + change->value.size > HELD_BYTES_MAX) {
        netting->take(netting->context, change);
        return;
    }
    uint64_t hash = hash_checksum(change->value) + 3 * hash_checksum(change->entity);
    struct change *held = &netting->held[hash % HELD_CHANGES];
    if (!is_of_same_fact(held, change)) {
        if (held->entity.size)
            netting->take(netting->context, held);
        *held = *change;
    } else if (slice_equal(held->before, change->after)) {
        held->entity.size = 0;
    } else {
        held->after = change->after;
    }
}

void netting_end(struct netting **netting)
{
    for (size_t i = 0; *netting && i < HELD_CHANGES; i++)
        if ((*netting)->held[i].entity.size)
            (*netting)->take((*netting)->context, &(*netting)->held[i]);
    free(*netting);
    *netting = NULL;
}
