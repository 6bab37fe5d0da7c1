#include "store/overlay.h"

enum { LOWER, HIGHER, NEXT_PENDING = HIGHER };
enum { UNFOLDED_BYTES_MAX = 64 << 20 };

struct partition *overlay_partition(struct overlay *overlay, struct slice name)
{
    if (overlay->last && slice_equal(overlay->last->name, name))
        return overlay->last;
    uint64_t hash = hash_for_table(name);
    struct partition *partition = table_find_hashed(&overlay->partitions, name, hash);
    if (!partition) {
        partition = arena_alloc(&overlay->arena, sizeof *partition);
        *partition = (struct partition){.name = arena_copy(&overlay->arena, name)};
        table_insert_hashed(&overlay->partitions, partition, hash);
    }
    return overlay->last = partition;
}

static inline struct slice place(uint8_t **to, struct slice bytes)
{
    if (bytes.size)
        memcpy(*to, bytes.data, bytes.size);
    *to += bytes.size;
    return slice_of(*to - bytes.size, bytes.size);
}

static struct overlay_entry *new_entry(struct arena *arena, struct slice key, struct slice base,
                                       struct slice current)
{
    struct overlay_entry *entry =
        arena_alloc(arena, sizeof *entry + key.size + base.size + current.size);
    uint8_t *bytes = (uint8_t *)(entry + 1);
    entry->key = place(&bytes, key);
    entry->base = place(&bytes, base);
    entry->current = place(&bytes, current);
    entry->children[LOWER] = entry->children[HIGHER] = NULL;
    return entry;
}

void overlay_add(struct overlay *overlay, const struct edit *edit, bool moves_base)
{
    struct partition *partition = overlay_partition(overlay, edit->partition);
    /* As it would stand if the two sides had agreed on this key until now. */
    struct overlay_entry *entry =
        new_entry(&overlay->arena, edit->key, moves_base ? edit->after : edit->before,
                  moves_base ? edit->before : edit->after);
    entry->moves_base = moves_base;
    entry->priority = overlay->random = overlay->random * 1664525 + 1013904223;
    partition->surplus += (entry->current.size > 0) - (entry->base.size > 0);
    if (partition->first_pending)
        partition->last_pending->children[NEXT_PENDING] = entry;
    else
        partition->first_pending = entry;
    partition->last_pending = entry;
}

/* ---- Each tree is a treap: in key order, with no child above its parent in priority. */

static void remove_at(struct overlay_entry **link)
{
    struct overlay_entry *sides[2] = {(*link)->children[LOWER], (*link)->children[HIGHER]};
    while (sides[LOWER] && sides[HIGHER]) {
        int top = sides[HIGHER]->priority > sides[LOWER]->priority;
        *link = sides[top];
        link = &sides[top]->children[!top];
        sides[top] = *link;
    }
    *link = sides[LOWER] ? sides[LOWER] : sides[HIGHER];
}

/* Puts `entry` at `link`, and splits what was there between its children. */
static void insert_at(struct overlay_entry **link, struct overlay_entry *entry)
{
    struct overlay_entry **ends[2] = {&entry->children[LOWER], &entry->children[HIGHER]};
    for (struct overlay_entry *node = *link; node;) {
        int side = slice_compare(node->key, entry->key) > 0;
        *ends[side] = node;
        ends[side] = &node->children[!side];
        node = *ends[side];
    }
    *ends[LOWER] = *ends[HIGHER] = NULL;
    *link = entry;
}

static void fold_entry(struct partition *partition, struct overlay_entry *entry)
{
    struct overlay_entry **link = &partition->root, **home = NULL;
    for (int order; *link && (order = slice_compare(entry->key, (*link)->key));
         link = &(*link)->children[order > 0])
        if (!home && entry->priority > (*link)->priority)
            home = link;
    struct overlay_entry *known = *link;
    if (!known) {
        insert_at(home ? home : link, entry);
        return;
    }
    if (entry->moves_base)
        known->base = entry->base;
    else
        known->current = entry->current;
    if (slice_equal(known->base, known->current))
        remove_at(link);
}

static void fold(struct partition *partition)
{
    while (partition->first_pending) {
        struct overlay_entry *entry = partition->first_pending;
        partition->first_pending = entry->children[NEXT_PENDING];
        fold_entry(partition, entry);
    }
}

const struct overlay_entry *overlay_tree(struct overlay *overlay, struct slice partition)
{
    struct partition *found = table_find(&overlay->partitions, partition);
    if (!found)
        return NULL;
    fold(found);
    return found->root;
}

const struct overlay_entry *overlay_seek(const struct overlay_entry *tree, struct slice key,
                                         bool descending, bool inclusive)
{
    const struct overlay_entry *nearest = NULL;
    while (tree) {
        int order = slice_compare(tree->key, key);
        if (!order && inclusive)
            return tree;
        bool is_beyond = descending ? order < 0 : order > 0;
        if (is_beyond)
            nearest = tree;
        tree = tree->children[is_beyond == descending];
    }
    return nearest;
}

static struct overlay_entry *copy_tree(struct arena *arena, const struct overlay_entry *tree)
{
    if (!tree)
        return NULL;
    struct overlay_entry *copy = new_entry(arena, tree->key, tree->base, tree->current);
    copy->priority = tree->priority;
    copy->children[LOWER] = copy_tree(arena, tree->children[LOWER]);
    copy->children[HIGHER] = copy_tree(arena, tree->children[HIGHER]);
    return copy;
}

void overlay_compact(struct overlay *overlay)
{
    struct overlay fresh = {.base = overlay->base,
                            .position = overlay->position,
                            .is_selective = overlay->is_selective,
                            .listings = overlay->listings,
                            .random = overlay->random};
    TABLE_EACH (struct partition, partition, &overlay->partitions) {
        fold(partition);
        if (!partition->root && !overlay->is_selective)
            continue;
        struct partition *copy = overlay_partition(&fresh, partition->name);
        copy->surplus = partition->surplus;
        copy->is_listed = partition->is_listed;
        copy->root = copy_tree(&fresh.arena, partition->root);
    }
    fresh.kept_bytes = fresh.arena.size;
    overlay_free(overlay);
    *overlay = fresh;
}

bool overlay_needs_compacting(const struct overlay *overlay)
{
    return overlay->arena.size > 2 * overlay->kept_bytes + UNFOLDED_BYTES_MAX;
}

void overlay_clear(struct overlay *overlay)
{
    table_clear(&overlay->partitions);
    arena_clear(&overlay->arena);
    overlay->last = NULL;
    overlay->listings = 0;
    overlay->base = overlay->position = overlay->kept_bytes = 0;
}

void overlay_free(struct overlay *overlay)
{
    table_free(&overlay->partitions);
    arena_free(&overlay->arena);
    *overlay = (struct overlay){0};
}
