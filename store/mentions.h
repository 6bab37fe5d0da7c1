/* Where a stretch of the journal changes each entity: a copy of its envelopes, and a hash table
 * that leads into them. It costs far less than an entry for each fact, and a checkpoint only takes
 * its oldest part away. Empty when zeroed. One thread at a time. */
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "store/fact.h"

struct mentions {
    uint64_t after; /* It holds the positions after this, up to and including `through`. */
    uint64_t through;
    VECTOR(struct mention) all; /* In the journal's order. */
    VECTOR(struct copies) copies;
    struct mention_slot *slots;
    size_t slot_count; /* Zero or a power of two. */
    size_t used_slots;
};

/* Takes the next position, with the changes of its envelope, or none if that is a tick. */
void mentions_add(struct mentions *mentions, struct slice changes);

/* Drops the positions up to and including this one, which may be past `through`. */
void mentions_forget(struct mentions *mentions, uint64_t position);

/* False if it has no change of the entity; true if it almost surely has. */
bool mentions_may_have(const struct mentions *mentions, struct slice entity);

/* Visits the entity's changes in a range of the positions that it holds, oldest first. */
void mentions_visit(const struct mentions *mentions, struct slice entity, uint64_t after,
                    uint64_t through, void (*visit)(void *context, const struct change *change),
                    void *context);

void mentions_free(struct mentions *mentions);
