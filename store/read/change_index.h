/* A hash index from an entity to its changes in the journal since the checkpoint. With it, the
 * entity overlay need be made only for the entities that someone reads. It costs far less than an
 * overlay entry for each fact, and a checkpoint only takes its oldest part away.
 *
 * Small envelopes are copied; a large one is fetched from the journal when it is first wanted.
 * Empty when zeroed. One thread at a time. */
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "store/log/fact.h"

struct change_index {
    uint64_t after; /* It holds the positions after this, up to and including `through`. */
    uint64_t through;
    VECTOR(struct change_ref) all; /* In the journal's order. */
    VECTOR(struct slice) changes;  /* By position. No data, until a large envelope is wanted. */
    VECTOR(struct envelope_copies) copies;
    struct change_slot *slots;
    size_t slot_count; /* Zero or a power of two. */
    size_t used_slots;
};

/* Takes the next position, with the changes of its envelope, or none if that is a tick. */
void change_index_add(struct change_index *index, struct slice changes);

/* Prefetches the slot of an entity that will soon be looked for. */
void change_index_prefetch(const struct change_index *index, struct slice entity);

/* Drops the positions up to and including this one, which may be past `through`. */
void change_index_forget(struct change_index *index, uint64_t position);

/* False if it has no change of the entity; true if it almost surely has. */
bool change_index_may_have(const struct change_index *index, struct slice entity);

struct change_visitor {
    void (*visit)(void *context, const struct change *change);
    /* Calls change_index_keep() for a position; false if that cannot be read. */
    bool (*fetch)(void *context, uint64_t position);
    void *context;
};

/* Visits the entity's changes in a range of the positions that it holds, oldest first. False if a
 * fetch fails. */
bool change_index_visit(struct change_index *index, struct slice entity, uint64_t after,
                        uint64_t through, const struct change_visitor *visitor);

/* Copies the changes of a position that it holds. */
void change_index_keep(struct change_index *index, uint64_t position, struct slice changes);

void change_index_free(struct change_index *index);
