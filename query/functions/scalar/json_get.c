/* json-get. */
#include "base/invariant.h"
#include "base/value/json.h"
#include "query/functions/scalar/call.h"

enum { PARSED_BYTES_PER_STEP = 4 };

static const json_t *member(struct scalar_call *call, const json_t *json, struct slice key)
{
    int64_t index;
    if (value_tag(key) == VALUE_STRING && !json_is_any_number(json)) {
        struct slice name = value_text(key, &call->scratch);
        return json_object_getn(json, (const char *)name.data, name.size);
    }
    if (value_tag(key) != VALUE_NUMBER || !value_to_integer(key, &index))
        return NULL;
    return json_array_get(json, (size_t)index + (index < 0 ? json_array_size(json) : 0));
}

static struct slice give_json(struct scalar_call *call, const json_t *json)
{
    struct error ignored;
    if (!json || json_is_null(json))
        return value_null();
    if (json_is_any_number(json) || (!json_is_object(json) && !json_is_array(json)))
        return json_to_value(json, &call->result->text, ERROR_QUERY_INVALID, &ignored)
                   ? value_null()
                   : buffer_slice(&call->result->text);
    char *text = json_format(json);
    INVARIANT(text);
    struct slice value = call_give_text(call, slice_of_text(text));
    free(text);
    return value;
}

struct slice scalar_json_get(struct scalar_call *call)
{
    struct slice text = call_text(call, 0, ""), value = value_null();
    size_t tree_bytes = json_heap_estimate(text);
    if (budget_hold(call->budget, tree_bytes) &&
        budget_spend(call->budget, text.size / PARSED_BYTES_PER_STEP)) {
        json_t *document = json_parse_data(text);
        const json_t *json = document;
        for (size_t i = 1; json && i < call->count; i++)
            json = member(call, json, call->operands[i]);
        value = give_json(call, json);
        json_decref(document);
    }
    call->budget->bytes -= tree_bytes;
    return value;
}
