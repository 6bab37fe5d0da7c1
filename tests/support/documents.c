#include "tests/support/documents.h"

#include <criterion/criterion.h>

#include "tests/support/scratch.h"

json_t *parse(const char *json)
{
    json_t *parsed = json_loads(json, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    cr_assert_not_null(parsed, "not JSON: %.500s", json);
    return scratch_json(parsed);
}

const char *dump(const json_t *json)
{
    return json ? scratch_keep(json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY), free) : "nothing";
}

int64_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

json_t *request_with(json_t *request, const char *key, json_t *value)
{
    json_t *copy = scratch_json(json_copy(request));
    json_object_set_new(copy, key, value);
    return copy;
}

bool is_kind(const json_t *event, const char *kind)
{
    return strcmp(text_at(event, "kind"), kind) == 0;
}
