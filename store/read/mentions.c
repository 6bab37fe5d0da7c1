#include "store/read/mentions.h"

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

/* Neighbouring changes of one entity in one envelope. */
struct mention {
    uint32_t position; /* Its low bits. */
    uint32_t changes_at;
    uint32_t attribute_at; /* The first one's. */
    uint32_t size;
    uint32_t back; /* How far the last mention with its hash lies before it; 0 if there is none. */
};

struct mention_slot {
    uint32_t hash;
    uint32_t latest; /* An index into `all`, plus one; 0 in an empty slot. */
};

/* Envelopes that are freed together. */
struct copies {
    struct arena arena;
    uint64_t through;
};

static struct mention_slot *slot_for(const struct mentions *mentions, uint32_t hash)
{
    size_t mask = mentions->slot_count - 1, at = hash & mask;
    while (mentions->slots[at].latest && mentions->slots[at].hash != hash)
        at = (at + 1) & mask;
    return &mentions->slots[at];
}

/* Moves to a table of this size, while the first `dropped` mentions leave. */
static void rehash(struct mentions *mentions, size_t slot_count, uint32_t dropped)
{
    struct mention_slot *old = mentions->slots;
    size_t old_count = mentions->slot_count;
    mentions->slots = memory_new_written(slot_count * sizeof *old);
    mentions->slot_count = slot_count;
    mentions->used_slots = 0;
    for (size_t i = 0; i < old_count; i++) {
        if (old[i].latest <= dropped)
            continue;
        *slot_for(mentions, old[i].hash) =
            (struct mention_slot){old[i].hash, old[i].latest - dropped};
        mentions->used_slots++;
    }
    free(old);
}

static void make_room(struct mentions *mentions, size_t more)
{
    size_t slot_count = mentions->slot_count ? mentions->slot_count : SLOTS_MIN;
    while ((mentions->used_slots + more) * 3 > slot_count * 2)
        slot_count *= 2;
    if (slot_count != mentions->slot_count)
        rehash(mentions, slot_count, 0);
}

static uint64_t position_of(const struct mentions *mentions, const struct mention *mention)
{
    return mentions->after + (uint32_t)(mention->position - mentions->after);
}

void mentions_keep(struct mentions *mentions, uint64_t position, struct slice changes)
{
    size_t count = mentions->copies.count;
    if (!count || mentions->copies.items[count - 1].arena.size >= COPIES_BYTES_GOAL)
        VECTOR_PUSH(&mentions->copies, (struct copies){0});
    struct copies *copies = &mentions->copies.items[mentions->copies.count - 1];
    copies->through = mentions->through;
    mentions->changes.items[position - mentions->after - 1] = arena_copy(&copies->arena, changes);
}

PREFETCHER void prefetch_slot(const struct mentions *mentions, uint32_t hash)
{
    if (mentions->slots)
        __builtin_prefetch(&mentions->slots[hash & (mentions->slot_count - 1)]);
}

void mentions_await(const struct mentions *mentions, struct slice entity)
{
    prefetch_slot(mentions, (uint32_t)hash_for_table(entity));
}

/* Leaves each new mention with its hash in `back`, and its slot on the way from memory. */
static void list_mentions(struct mentions *mentions, struct slice changes)
{
    struct change change = {0};
    for (struct slice rest = changes; rest.size;) {
        const uint8_t *start = rest.data, *entity = change.entity.data;
        envelope_take_change(&rest, &change);
        if (change.entity.data != entity) {
            struct mention mention = {(uint32_t)mentions->through, (uint32_t)(start - changes.data),
                                      (uint32_t)(change.attribute.data - changes.data),
                                      .back = (uint32_t)hash_for_table(change.entity)};
            prefetch_slot(mentions, mention.back);
            VECTOR_PUSH(&mentions->all, mention);
        }
        mentions->all.items[mentions->all.count - 1].size += (uint32_t)(rest.data - start);
    }
}

void mentions_add(struct mentions *mentions, struct slice changes)
{
    mentions->through++;
    VECTOR_PUSH(&mentions->changes, slice_of(NULL, 0));
    if (!changes.size)
        return;
    if (changes.size <= COPIED_BYTES_MAX)
        mentions_keep(mentions, mentions->through, changes);
    size_t first = mentions->all.count;
    list_mentions(mentions, changes);
    INVARIANT(mentions->all.count < UINT32_MAX);
    make_room(mentions, mentions->all.count - first);
    for (uint32_t index = (uint32_t)first; index < mentions->all.count; index++) {
        struct mention *mention = &mentions->all.items[index];
        struct mention_slot *slot = slot_for(mentions, mention->back);
        uint32_t hash = mention->back;
        mention->back = slot->latest ? index + 1 - slot->latest : 0;
        mentions->used_slots += !slot->latest;
        *slot = (struct mention_slot){hash, index + 1};
    }
}

#define DROP_FIRST(vector, dropped)                               \
    do {                                                          \
        if ((dropped) && ((vector)->count -= (dropped)))          \
            memmove((vector)->items, (vector)->items + (dropped), \
                    (vector)->count * sizeof *(vector)->items);   \
    } while (0)

void mentions_forget(struct mentions *mentions, uint64_t position)
{
    if (position <= mentions->after)
        return;
    if (position >= mentions->through) {
        mentions_free(mentions);
        mentions->after = mentions->through = position;
        return;
    }
    size_t dropped = 0, freed = 0;
    while (dropped < mentions->all.count &&
           position_of(mentions, &mentions->all.items[dropped]) <= position)
        dropped++;
    if (dropped)
        rehash(mentions, mentions->slot_count, (uint32_t)dropped);
    while (freed < mentions->copies.count && mentions->copies.items[freed].through <= position)
        arena_free(&mentions->copies.items[freed++].arena);
    DROP_FIRST(&mentions->all, dropped);
    DROP_FIRST(&mentions->copies, freed);
    DROP_FIRST(&mentions->changes, position - mentions->after);
    mentions->after = position;
}

static const struct mention *latest_for(const struct mentions *mentions, struct slice entity)
{
    if (!mentions->used_slots)
        return NULL;
    uint32_t latest = slot_for(mentions, (uint32_t)hash_for_table(entity))->latest;
    return latest ? &mentions->all.items[latest - 1] : NULL;
}

static const struct mention *earlier(const struct mentions *mentions, const struct mention *mention)
{
    bool is_there = mention->back && mention->back <= mention - mentions->all.items;
    return is_there ? mention - mention->back : NULL;
}

bool mentions_may_have(const struct mentions *mentions, struct slice entity)
{
    return latest_for(mentions, entity);
}

static bool visit_mention(struct mentions *mentions, const struct mention *mention,
                          struct slice entity, const struct mention_visitor *visitor)
{
    uint64_t position = position_of(mentions, mention);
    const struct slice *changes = &mentions->changes.items[position - mentions->after - 1];
    if (!changes->data && !visitor->fetch(visitor->context, position))
        return false;
    INVARIANT(changes->data);
    struct slice names =
        slice_of(changes->data + mention->attribute_at, changes->size - mention->attribute_at);
    struct change change = {.attribute = value_take(&names)};
    for (struct slice rest = slice_of(changes->data + mention->changes_at, mention->size);
         rest.size;) {
        envelope_take_change(&rest, &change);
        if (!slice_equal(change.entity, entity))
            break;
        visitor->visit(visitor->context, &change);
    }
    return true;
}

bool mentions_visit(struct mentions *mentions, struct slice entity, uint64_t after,
                    uint64_t through, const struct mention_visitor *visitor)
{
    VECTOR(const struct mention *) chain = {0};
    for (const struct mention *mention = latest_for(mentions, entity);
         mention && position_of(mentions, mention) > after; mention = earlier(mentions, mention))
        if (position_of(mentions, mention) <= through)
            VECTOR_PUSH(&chain, mention);
    bool is_read = true;
    while (is_read && chain.count)
        is_read = visit_mention(mentions, chain.items[--chain.count], entity, visitor);
    VECTOR_FREE(&chain);
    return is_read;
}

void mentions_free(struct mentions *mentions)
{
    VECTOR_EACH (copies, &mentions->copies)
        arena_free(&copies->arena);
    VECTOR_FREE(&mentions->copies);
    VECTOR_FREE(&mentions->changes);
    VECTOR_FREE(&mentions->all);
    free(mentions->slots);
    *mentions = (struct mentions){0};
}
