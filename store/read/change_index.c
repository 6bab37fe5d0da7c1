#include "store/read/change_index.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "base/prefetch.h"
#include "base/value/value.h"
#include "store/log/envelope.h"

enum {
    COPIED_BYTES_MAX = 16 << 10, /* A larger envelope stays in the journal until it is wanted. */
    COPIES_BYTES_GOAL = 1 << 20,
    SLOTS_MIN = 16,
};

/* Refers to consecutive changes of one entity in one envelope. */
struct change_ref {
    uint32_t position; /* Its low bits. */
    uint32_t changes_at;
    uint32_t attribute_at; /* The first one's. */
    uint32_t size;
    uint32_t back; /* How far the last ref with its hash lies before it; 0 if there is none. */
};

struct change_slot {
    uint32_t hash;
    uint32_t latest; /* An index into `all`, plus one; 0 in an empty slot. */
};

/* Envelopes that are freed together. */
struct envelope_copies {
    struct arena arena;
    uint64_t through;
};

static struct change_slot *slot_for(const struct change_index *index, uint32_t hash)
{
    size_t mask = index->slot_count - 1, at = hash & mask;
    while (index->slots[at].latest && index->slots[at].hash != hash)
        at = (at + 1) & mask;
    return &index->slots[at];
}

/* Moves to a table of this size, while the first `dropped` refs leave. */
static void rehash(struct change_index *index, size_t slot_count, uint32_t dropped)
{
    struct change_slot *old = index->slots;
    size_t old_count = index->slot_count;
    index->slots = memory_new_written(slot_count * sizeof *old);
    index->slot_count = slot_count;
    index->used_slots = 0;
    for (size_t i = 0; i < old_count; i++) {
        if (old[i].latest <= dropped)
            continue;
        *slot_for(index, old[i].hash) = (struct change_slot){old[i].hash, old[i].latest - dropped};
        index->used_slots++;
    }
    free(old);
}

static void make_room(struct change_index *index, size_t more)
{
    size_t slot_count = index->slot_count ? index->slot_count : SLOTS_MIN;
    while ((index->used_slots + more) * 3 > slot_count * 2)
        slot_count *= 2;
    if (slot_count != index->slot_count)
        rehash(index, slot_count, 0);
}

static uint64_t position_of(const struct change_index *index, const struct change_ref *ref)
{
    return index->after + (uint32_t)(ref->position - index->after);
}

void change_index_keep(struct change_index *index, uint64_t position, struct slice changes)
{
    size_t count = index->copies.count;
    if (!count || index->copies.items[count - 1].arena.size >= COPIES_BYTES_GOAL)
        VECTOR_PUSH(&index->copies, (struct envelope_copies){0});
    struct envelope_copies *copies = &index->copies.items[index->copies.count - 1];
    copies->through = index->through;
    index->changes.items[position - index->after - 1] = arena_copy(&copies->arena, changes);
}

PREFETCHER void prefetch_slot(const struct change_index *index, uint32_t hash)
{
    if (index->slots)
        __builtin_prefetch(&index->slots[hash & (index->slot_count - 1)]);
}

void change_index_prefetch(const struct change_index *index, struct slice entity)
{
    prefetch_slot(index, (uint32_t)hash_for_table(entity));
}

/* Appends a ref for each entity of an envelope, and prefetches its slot. Until the caller links the
 * ref into the table, `back` holds the entity's hash. */
static void add_refs(struct change_index *index, struct slice changes)
{
    struct change change = {0};
    for (struct slice rest = changes; rest.size;) {
        const uint8_t *start = rest.data, *entity = change.entity.data;
        envelope_take_change(&rest, &change);
        if (change.entity.data != entity) {
            struct change_ref ref = {(uint32_t)index->through, (uint32_t)(start - changes.data),
                                     (uint32_t)(change.attribute.data - changes.data),
                                     .back = (uint32_t)hash_for_table(change.entity)};
            prefetch_slot(index, ref.back);
            VECTOR_PUSH(&index->all, ref);
        }
        index->all.items[index->all.count - 1].size += (uint32_t)(rest.data - start);
    }
}

void change_index_add(struct change_index *index, struct slice changes)
{
    index->through++;
    VECTOR_PUSH(&index->changes, slice_of(NULL, 0));
    if (!changes.size)
        return;
    if (changes.size <= COPIED_BYTES_MAX)
        change_index_keep(index, index->through, changes);
    size_t first = index->all.count;
    add_refs(index, changes);
    INVARIANT(index->all.count < UINT32_MAX);
    make_room(index, index->all.count - first);
    for (uint32_t at = (uint32_t)first; at < index->all.count; at++) {
        struct change_ref *ref = &index->all.items[at];
        struct change_slot *slot = slot_for(index, ref->back);
        uint32_t hash = ref->back;
        ref->back = slot->latest ? at + 1 - slot->latest : 0;
        index->used_slots += !slot->latest;
        *slot = (struct change_slot){hash, at + 1};
    }
}

void change_index_forget(struct change_index *index, uint64_t position)
{
    if (position <= index->after)
        return;
    if (position >= index->through) {
        change_index_free(index);
        index->after = index->through = position;
        return;
    }
    size_t dropped = 0, freed = 0;
    while (dropped < index->all.count && position_of(index, &index->all.items[dropped]) <= position)
        dropped++;
    if (dropped)
        rehash(index, index->slot_count, (uint32_t)dropped);
    while (freed < index->copies.count && index->copies.items[freed].through <= position)
        arena_free(&index->copies.items[freed++].arena);
    VECTOR_DROP_FIRST(&index->all, dropped);
    VECTOR_DROP_FIRST(&index->copies, freed);
    VECTOR_DROP_FIRST(&index->changes, position - index->after);
    index->after = position;
}

static const struct change_ref *latest_for(const struct change_index *index, struct slice entity)
{
    if (!index->used_slots)
        return NULL;
    uint32_t latest = slot_for(index, (uint32_t)hash_for_table(entity))->latest;
    return latest ? &index->all.items[latest - 1] : NULL;
}

static const struct change_ref *earlier(const struct change_index *index,
                                        const struct change_ref *ref)
{
    bool is_there = ref->back && ref->back <= ref - index->all.items;
    return is_there ? ref - ref->back : NULL;
}

bool change_index_may_have(const struct change_index *index, struct slice entity)
{
    return latest_for(index, entity);
}

static bool visit_ref(struct change_index *index, const struct change_ref *ref, struct slice entity,
                      const struct change_visitor *visitor)
{
    uint64_t position = position_of(index, ref);
    const struct slice *changes = &index->changes.items[position - index->after - 1];
    if (!changes->data && !visitor->fetch(visitor->context, position))
        return false;
    INVARIANT(changes->data);
    struct slice names =
        slice_of(changes->data + ref->attribute_at, changes->size - ref->attribute_at);
    struct change change = {.attribute = value_take(&names)};
    for (struct slice rest = slice_of(changes->data + ref->changes_at, ref->size); rest.size;) {
        envelope_take_change(&rest, &change);
        if (!slice_equal(change.entity, entity))
            break;
        visitor->visit(visitor->context, &change);
    }
    return true;
}

bool change_index_visit(struct change_index *index, struct slice entity, uint64_t after,
                        uint64_t through, const struct change_visitor *visitor)
{
    VECTOR(const struct change_ref *) chain = {0};
    for (const struct change_ref *ref = latest_for(index, entity);
         ref && position_of(index, ref) > after; ref = earlier(index, ref))
        if (position_of(index, ref) <= through)
            VECTOR_PUSH(&chain, ref);
    bool is_read = true;
    while (is_read && chain.count)
        is_read = visit_ref(index, chain.items[--chain.count], entity, visitor);
    VECTOR_FREE(&chain);
    return is_read;
}

void change_index_free(struct change_index *index)
{
    VECTOR_EACH (copies, &index->copies)
        arena_free(&copies->arena);
    VECTOR_FREE(&index->copies);
    VECTOR_FREE(&index->changes);
    VECTOR_FREE(&index->all);
    free(index->slots);
    *index = (struct change_index){0};
}
