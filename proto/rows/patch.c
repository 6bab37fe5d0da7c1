#include "proto/rows/patch.h"

#include "base/memory.h"
#include "base/value/value.h"
#include "base/vector.h"

struct slice values_take(struct slice *rest, size_t count)
{
    struct slice all = *rest;
    while (count--)
        value_take(rest);
    return slice_of(all.data, all.size - rest->size);
}

static void read_body(struct list_edit *edit, struct slice body)
{
    edit->adds = values_take(&body, edit->add_count * edit->width);
    edit->removes = values_take(&body, edit->remove_count * edit->width);
    edit->add_places = slice_take(&body, (size_t)edit->add_count * PLACE_BYTES);
    edit->remove_places = slice_take(&body, (size_t)edit->remove_count * PLACE_BYTES);
    edit->patch_count = body.size ? place_take(&body) : 0;
    edit->patches = body;
}

struct list_edit edit_of_update(const struct update *delta, const Wire__Shape *shape)
{
    struct list_edit edit = {shape_top(shape), shape->n_columns, .add_count = delta->add_count,
                             .remove_count = delta->remove_count};
    read_body(&edit, delta->rows);
    return edit;
}

struct list_edit edit_of_cell(struct slice cell, shape_level level)
{
    struct list_edit edit = {level, .width = level_width(level)};
    slice_take(&cell, 1 + PLACE_BYTES);
    edit.add_count = place_take(&cell);
    edit.remove_count = place_take(&cell);
    read_body(&edit, cell);
    return edit;
}

struct slice patch_take_cell(struct slice *cells)
{
    if (cells->data[0] == PATCH_EDIT)
        return slice_take(cells, 1 + PLACE_BYTES + (size_t)load_be32(cells->data + 1));
    return cells->data[0] == PATCH_KEPT ? slice_take(cells, 1) : value_take(cells);
}

struct patch patch_take(struct slice *patches, size_t width)
{
    struct patch patch;
    patch.from = place_take(patches);
    patch.to = place_take(patches);
    patch.cells = *patches;
    while (width--)
        patch_take_cell(patches);
    patch.cells.size -= patches->size;
    return patch;
}

static int by_place(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

bool edit_list_leaving(const struct list_edit *edit, size_t row_count, uint32_t *places)
{
    size_t count = 0;
    for (struct slice rest = edit->remove_places; rest.size;)
        places[count++] = place_take(&rest);
    for (struct slice rest = edit->patches; rest.size;)
        places[count++] = patch_take(&rest, edit->width).from;
    if (count > 1)
        qsort(places, count, sizeof *places, by_place);
    for (size_t i = 0; i < count; i++)
        if (places[i] >= (i + 1 < count ? places[i + 1] : row_count))
            return false;
    return true;
}

static uint32_t next_add_place(const struct list_edit *edit)
{
    return edit->add_places.size ? load_be32(edit->add_places.data) : UINT32_MAX;
}

uint32_t edit_next_place(const struct list_edit *edit)
{
    uint32_t patched =
        edit->patches.size ? load_be32(edit->patches.data + PLACE_BYTES) : UINT32_MAX;
    return patched < next_add_place(edit) ? patched : next_add_place(edit);
}

static struct slice row_in_array(const void *rows, uint32_t place)
{
    return ((const struct slice *)rows)[place];
}

/* `leaving` has room for what edit_list_leaving() writes. */
static bool merge(struct list_edit *edit, const struct slice *rows, size_t count, uint32_t *leaving,
                  struct buffer *out)
{
    if (!edit_list_leaving(edit, count, leaving))
        return false;
    const uint32_t *leaving_end = leaving + edit->remove_count + edit->patch_count;
    size_t old = 0;
    for (uint32_t place = 0;; place++) {
        for (; leaving < leaving_end && *leaving == old; leaving++)
            old++;
        if (edit_next_place(edit) == place) {
            if (!edit_put_next(edit, row_in_array, rows, out))
                return false;
        } else if (old < count) {
            buffer_put(out, rows[old++]);
        } else {
            return !edit->add_places.size && !edit->patches.size;
        }
    }
}

static bool put_edited_nest(struct list_edit edit, struct slice nest, struct buffer *out)
{
    if (value_tag(nest) != VALUE_NEST)
        return false;
    VECTOR(struct slice) rows = {0};
    uint32_t *leaving =
        memory_new(((size_t)edit.remove_count + edit.patch_count + 1) * sizeof *leaving);
    struct slice rest = nest_values(nest);
    while (rest.size && VECTOR_RESERVE(&rows, rows.count + 1))
        rows.items[rows.count++] = values_take(&rest, edit.width);
    out->failed |= !leaving || rest.size;
    size_t start = value_begin_nest(out);
    bool fits = !leaving || rest.size ||
                (merge(&edit, rows.items, rows.count, leaving, out) && value_end_nest(out, start));
    VECTOR_FREE(&rows);
    free(leaving);
    return fits;
}

bool edit_put_next(struct list_edit *edit, row_at_fn *row_at, const void *context,
                   struct buffer *out)
{
    if (edit_next_place(edit) == next_add_place(edit)) {
        place_take(&edit->add_places);
        buffer_put(out, values_take(&edit->adds, edit->width));
        return true;
    }
    struct patch patch = patch_take(&edit->patches, edit->width);
    struct slice before = row_at(context, patch.from);
    for (size_t column = 0; column < edit->width; column++) {
        struct slice old = value_take(&before), cell = patch_take_cell(&patch.cells);
        if (cell.data[0] != PATCH_EDIT)
            buffer_put(out, cell.data[0] == PATCH_KEPT ? old : cell);
        else if (!put_edited_nest(edit_of_cell(cell, level_of_column(edit->level, column)), old,
                                  out))
            return false;
    }
    return true;
}
