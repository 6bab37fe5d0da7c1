#include "worker/datalog/arguments.h"

#include "worker/datalog/list.h"

static int put_binding(struct buffer *out, const struct slot *parameter, json_t *bindings,
                       struct error *error)
{
    const char *key = (const char *)parameter->name.data + 1;
    size_t key_size = parameter->name.size - 1;
    const json_t *value = json_object_getn(bindings, key, key_size);
    int code;
    if (!value || json_is_null(value))
        code = FAIL(error, ERROR_QUERY_INVALID, "the binding is %s", value ? "null" : "missing");
    else if (parameter->used_as_list || (json_is_array(value) && !parameter->used_as_value))
        code = list_from_json(value, out, error);
    else
        code = json_to_value(value, out, ERROR_QUERY_INVALID, error);
    if (code)
        return error_locate(error, "bindings.%.*s", (int)(key_size < 80 ? key_size : 80), key);
    json_object_deln(bindings, key, key_size);
    return 0;
}

static int put_all(struct buffer *out, const struct query *query, json_t *bindings,
                   struct error *error)
{
    if (bindings && !json_is_object(bindings))
        return FAIL(error, ERROR_QUERY_INVALID, "\"bindings\" must be an object");
    for (size_t i = 0; i < query->parameter_list.count; i++) {
        const struct slot *parameter = &query->slots[query->parameter_list.items[i]];
        size_t start = out->size;
        buffer_put_le32(out, 0);
        if (!parameter->name.size)
            buffer_put(out, parameter->value);
        else if (put_binding(out, parameter, bindings, error))
            return (int)error->code;
        store_le32(out->data + start, (uint32_t)(out->size - start - 4));
    }
    if (json_object_size(bindings))
        return FAIL(
            error, ERROR_QUERY_INVALID,
            "bindings: \"%.80s\" is not declared in the query's \"in\" (keys have no \"?\")",
            json_object_iter_key(json_object_iter(bindings)));
    return 0;
}

int arguments_put(struct buffer *out, const struct query *query, struct slice bindings,
                  struct error *error)
{
    json_t *json = NULL;
    if (bindings.size && !(json = json_parse(bindings, ERROR_QUERY_INVALID, error)))
        return error_locate(error, "bindings");
    int code = put_all(out, query, json, error);
    json_decref(json);
    return code;
}
