#include "proto/rows/diff.h"

#include "base/table.h"
#include "base/value/value.h"
#include "base/vector.h"

/* The removes with one key that are not yet paired. */
struct key_group {
    struct slice key;
    struct placed_row *first;
};

void place_put(struct buffer *out, uint32_t place)
{
    store_be32(buffer_extend(out, PLACE_BYTES), place);
}

/* Appends the row with null for each cell that is not part of the key. */
static void put_key(struct buffer *out, shape_level level, struct slice row)
{
    for (size_t column = 0; column < level_width(level); column++) {
        struct slice value = value_take(&row);
        buffer_put(out, (*level)->is_key[column] ? value : value_null());
    }
}

/* Rows whose key repeats are paired in their order. */
static void pair_by_key(shape_level level, struct placed_rows removes, struct placed_rows adds,
                        struct arena *arena)
{
    if (!removes.count || !adds.count)
        return;
    struct table groups = {0};
    struct buffer key = {0};
    for (size_t i = removes.count; i--; buffer_clear(&key)) {
        put_key(&key, level, removes.items[i].row);
        struct key_group *group = table_find(&groups, buffer_slice(&key));
        if (!group) {
            group = arena_new(arena, sizeof *group);
            group->key = arena_copy(arena, buffer_slice(&key));
            table_insert(&groups, group);
        }
        removes.items[i].next = group->first;
        group->first = &removes.items[i];
    }
    for (struct placed_row *add = adds.items; add < adds.items + adds.count; add++) {
        buffer_clear(&key);
        put_key(&key, level, add->row);
        struct key_group *group = table_find(&groups, buffer_slice(&key));
        if (group && group->first) {
            add->pair = group->first;
            add->pair->pair = add;
            group->first = add->pair->next;
        }
    }
    table_free(&groups);
    buffer_free(&key);
}

/* Marks a longest run of unchanged rows whose places before rise too. `ends[n]` is the add with the
 * least place before that ends such a run of n + 1. */
static void mark_staying(struct placed_rows adds, struct arena *arena)
{
    struct placed_row **ends = arena_alloc(arena, adds.count * sizeof(struct placed_row *));
    size_t longest = 0;
    VECTOR_EACH (add, &adds) {
        if (!add->pair || !slice_equal(add->row, add->pair->row))
            continue;
        size_t low = 0;
        for (size_t high = longest; low < high;) {
            size_t middle = (low + high) / 2;
            if (ends[middle]->pair->place < add->pair->place)
                low = middle + 1;
            else
                high = middle;
        }
        add->next = low ? ends[low - 1] : NULL;
        ends[low] = add;
        longest += low == longest;
    }
    for (struct placed_row *add = longest ? ends[longest - 1] : NULL; add; add = add->next)
        add->stays = true;
}

static void put_nested_edit(struct buffer *out, shape_level level, struct slice before,
                            struct slice after, struct arena *arena);

static void put_patch(struct buffer *out, shape_level level, const struct placed_row *add,
                      struct arena *arena)
{
    place_put(out, add->pair->place);
    place_put(out, add->place);
    struct slice row_before = add->pair->row, row_after = add->row;
    for (size_t column = 0; column < level_width(level); column++) {
        struct slice before = value_take(&row_before), after = value_take(&row_after);
        shape_level nest = level_of_column(level, column);
        bool is_same = slice_equal(before, after);
        if (is_same && !(*level)->is_key[column])
            buffer_put_byte(out, PATCH_KEPT);
        else if (!is_same && nest && value_tag(before) == VALUE_NEST &&
                 value_tag(after) == VALUE_NEST)
            put_nested_edit(out, nest, before, after, arena);
        else
            buffer_put(out, after);
    }
}

static uint32_t put_unpaired_places(struct buffer *out, struct placed_rows rows)
{
    uint32_t count = 0;
    VECTOR_EACH (row, &rows)
        if (!row->pair) {
            place_put(out, row->place);
            count++;
        }
    return count;
}

static struct edit_counts put_edit(struct buffer *out, shape_level level,
                                   struct placed_rows removes, struct placed_rows adds,
                                   struct arena *arena)
{
    uint32_t patch_count = 0;
    VECTOR_EACH (add, &adds) {
        patch_count += add->pair && !add->stays;
        if (!add->pair)
            buffer_put(out, add->row);
    }
    VECTOR_EACH (remove, &removes)
        if (!remove->pair)
            put_key(out, level, remove->row);
    struct edit_counts counts;
    counts.adds = put_unpaired_places(out, adds);
    counts.removes = put_unpaired_places(out, removes);
    place_put(out, patch_count);
    VECTOR_EACH (add, &adds)
        if (add->pair && !add->stays)
            put_patch(out, level, add, arena);
    return counts;
}

/* The caller frees the items. */
static struct placed_rows split_rows(struct slice values, size_t width, uint32_t first_place)
{
    VECTOR(struct placed_row) rows = {0};
    for (uint32_t place = first_place; values.size; place++)
        VECTOR_PUSH(&rows, (struct placed_row){values_take(&values, width), .place = place});
    return (struct placed_rows){rows.items, rows.count};
}

/* Cuts off the rows that both start with, and gives their number. */
static uint32_t skip_equal_rows(struct slice *before, struct slice *after, size_t width)
{
    uint32_t count = 0;
    for (; before->size && after->size; count++) {
        struct slice rest_before = *before, rest_after = *after;
        if (!slice_equal(values_take(&rest_before, width), values_take(&rest_after, width)))
            break;
        *before = rest_before;
        *after = rest_after;
    }
    return count;
}

static void put_nested_edit(struct buffer *out, shape_level level, struct slice before,
                            struct slice after, struct arena *arena)
{
    before = nest_values(before);
    after = nest_values(after);
    uint32_t skipped = skip_equal_rows(&before, &after, level_width(level));
    struct placed_rows removes = split_rows(before, level_width(level), skipped);
    struct placed_rows adds = split_rows(after, level_width(level), skipped);
    while (removes.count && adds.count &&
           slice_equal(removes.items[removes.count - 1].row, adds.items[adds.count - 1].row)) {
        removes.count--;
        adds.count--;
    }
    pair_by_key(level, removes, adds, arena);
    mark_staying(adds, arena);

    enum { ADDS_AT = PLACE_BYTES, REMOVES_AT = 2 * PLACE_BYTES, HEAD_BYTES = 3 * PLACE_BYTES };
    buffer_put_byte(out, PATCH_EDIT);
    size_t head = out->size;
    buffer_extend(out, HEAD_BYTES);
    struct edit_counts counts = put_edit(out, level, removes, adds, arena);
    store_be32(out->data + head, (uint32_t)(out->size - head - PLACE_BYTES));
    store_be32(out->data + head + ADDS_AT, counts.adds);
    store_be32(out->data + head + REMOVES_AT, counts.removes);
    free(removes.items);
    free(adds.items);
}

struct edit_counts diff_put(struct buffer *out, shape_level level, struct placed_rows removes,
                            struct placed_rows adds, struct arena *arena)
{
    pair_by_key(level, removes, adds, arena);
    return put_edit(out, level, removes, adds, arena);
}
