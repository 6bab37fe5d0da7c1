#include "query/functions/list.h"

#include "base/memory.h"
#include "base/value/value.h"

int slice_order(const void *a, const void *b)
{
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

void list_put_sorted(struct buffer *out, struct slice encoded, size_t count)
{
    struct slice *values = memory_new(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = value_take(&encoded);
    qsort(values, count, sizeof *values, slice_order);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        if (!distinct || !slice_equal(values[i], values[distinct - 1]))
            values[distinct++] = values[i];
    buffer_put_le32(out, (uint32_t)distinct);
    for (size_t i = 0, end = 0; i < distinct; i++)
        buffer_put_le32(out, (uint32_t)(end += values[i].size));
    for (size_t i = 0; i < distinct; i++)
        buffer_put(out, values[i]);
    free(values);
}

int list_from_json(const json_t *array, struct buffer *out, struct error *error)
{
    if (!json_is_array(array))
        return FAIL(error, ERROR_QUERY_INVALID, "\"in\" takes an array of constants");
    struct buffer encoded = {0};
    buffer_grow(&encoded, 0);
    int code = 0;
    for (size_t i = 0; !code && i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        const json_t *quoted = json_object_size(item) == 1 ? json_object_get(item, "value") : NULL;
        code = json_to_value(quoted ? quoted : item, &encoded, ERROR_QUERY_INVALID, error);
    }
    if (!code)
        list_put_sorted(out, buffer_slice(&encoded), json_array_size(array));
    buffer_free(&encoded);
    return code;
}

struct slice list_get(struct slice list, size_t index)
{
    const uint8_t *ends = list.data + 4;
    size_t start = index ? load_le32(ends + 4 * (index - 1)) : 0;
    return slice_of(ends + 4 * list_count(list) + start, load_le32(ends + 4 * index) - start);
}

bool list_has(struct slice list, struct slice value)
{
    for (size_t low = 0, high = list_count(list); low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = slice_compare(value, list_get(list, middle));
        if (order == 0)
            return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}
