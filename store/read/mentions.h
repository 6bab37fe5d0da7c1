/* Where a stretch of the journal changes each entity: a hash table that leads into its envelopes.
 * It costs far less than an entry for each fact, and a checkpoint only takes its oldest part away.
 * Empty when zeroed. One thread at a time. */
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "store/log/fact.h"

struct mentions {
    uint64_t after; /* It holds the positions after this, up to and including `through`. */
    uint64_t through;
    VECTOR(struct mention) all;   /* In the journal's order. */
    VECTOR(struct slice) changes; /* By position. No data, until a large envelope is wanted. */
    VECTOR(struct copies) copies;
    struct mention_slot *slots;
    size_t slot_count; /* Zero or a power of two. */
    size_t used_slots;
};

/* Takes the next position, with the changes of its envelope, or none if that is a tick. */
void mentions_add(struct mentions *mentions, struct slice changes);

/* For speed alone: the entity will soon be looked for. */
void mentions_await(const struct mentions *mentions, struct slice entity);

/* Drops the positions up to and including this one, which may be past `through`. */
void mentions_forget(struct mentions *mentions, uint64_t position);

/* False if it has no change of the entity; true if it almost surely has. */
bool mentions_may_have(const struct mentions *mentions, struct slice entity);

struct mention_visitor {
    void (*visit)(void *context, const struct change *change);
    /* Calls mentions_keep() for a position; false if that cannot be read. */
    bool (*fetch)(void *context, uint64_t position);
    void *context;
};

/* Visits the entity's changes in a range of the positions that it holds, oldest first. False if a
 * fetch fails. */
bool mentions_visit(struct mentions *mentions, struct slice entity, uint64_t after,
                    uint64_t through, const struct mention_visitor *visitor);
void mentions_keep(struct mentions *mentions, uint64_t position, struct slice changes);

void mentions_free(struct mentions *mentions);
