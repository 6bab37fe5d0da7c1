/* Applies a delta that has places, and perhaps patches, as docs/queries.md tells a client to. */
#include "tests/naive/naive.h"
#include "tests/naive/values.h"

static size_t index_at(const json_t *json)
{
    return json_is_integer(json) ? (size_t)json_integer_value(json) : SIZE_MAX;
}

static bool has_cells(const json_t *row, json_t *cells)
{
    const char *name;
    json_t *value;
    json_object_foreach (cells, name, value)
        if (!naive_same(json_object_get(row, name), value))
            return false;
    return json_is_object(row) && json_is_object(cells);
}

/* NULL if the edit changes nothing, or does not fit. */
static json_t *edit_nest(json_t *nest, const json_t *edit)
{
    json_t *before = json_is_array(nest) ? json_incref(nest) : json_pack("[O*]", nest);
    json_t *after = naive_apply_edit(before, edit);
    json_t *edited = json_is_array(nest) ? after : json_array_get(after, 0);
    bool fits =
        after && !naive_same(before, after) && (json_is_array(nest) || json_array_size(after) == 1);
    json_incref(fits ? edited : NULL);
    json_decref(before);
    json_decref(after);
    return fits ? edited : NULL;
}

/* NULL if the patch names a cell that does not change, or does not fit. */
static json_t *patched(json_t *row, const json_t *patch)
{
    json_t *copy = json_copy(row);
    bool fits = has_cells(row, json_object_get(patch, "key"));
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(patch, "set"), name, value)
        fits = fits && json_object_get(row, name) &&
               !naive_same(json_object_get(row, name), value) &&
               !json_object_set(copy, name, value);
    json_object_foreach (json_object_get(patch, "nests"), name, value)
        fits =
            fits && !json_object_set_new(copy, name, edit_nest(json_object_get(row, name), value));
    if (!fits)
        json_decref(copy);
    return fits ? copy : NULL;
}

/* Puts the row, which it takes, at a place that is still null. */
static bool put(json_t *rows, const json_t *place, json_t *row)
{
    bool fits = row && json_is_null(json_array_get(rows, index_at(place)));
    if (fits)
        json_array_set(rows, index_at(place), row);
    json_decref(row);
    return fits;
}

json_t *naive_apply_edit(const json_t *rows, const json_t *edit)
{
    json_t *adds = json_object_get(edit, "adds"), *removes = json_object_get(edit, "removes");
    json_t *patches = json_object_get(edit, "patches"), *places = json_object_get(edit, "places");
    json_t *staying = json_copy((json_t *)rows), *after = json_array();
    while (json_array_size(after) + json_array_size(removes) <
           json_array_size(rows) + json_array_size(adds))
        json_array_append(after, json_null());
    bool fits = true;
    JSON_EACH (gone, removes) {
        size_t from = index_at(json_array_get(json_object_get(places, "removes"), gone_index));
        json_t *row = json_array_get(staying, from);
        fits = fits && (patches ? has_cells(row, gone) : naive_same(row, gone));
        json_array_set(staying, from, json_null());
    }
    JSON_EACH (patch, patches) {
        size_t from = index_at(json_object_get(patch, "from"));
        fits = fits && put(after, json_object_get(patch, "to"),
                           patched(json_array_get(staying, from), patch));
        json_array_set(staying, from, json_null());
    }
    JSON_EACH (row, adds)
        fits = fits && put(after, json_array_get(json_object_get(places, "adds"), row_index),
                           json_incref(row));
    size_t free_place = 0;
    JSON_EACH (row, staying) {
        while (json_is_object(json_array_get(after, free_place)))
            free_place++;
        if (!json_is_null(row))
            json_array_set(after, free_place, row);
    }
    json_decref(staying);
    if (!fits)
        json_decref(after);
    return fits ? after : NULL;
}
