#include "tests/support/documents.h"

#include <criterion/criterion.h>

#include "base/value/json.h"
#include "tests/support/scratch.h"

json_t *parse(const char *json)
{
    struct error error;
    json_t *parsed = json_parse(slice_of_text(json), ERROR_USAGE, &error);
    cr_assert(json_is_object(parsed) || json_is_array(parsed), "not JSON: %.500s", json);
    return scratch_json(parsed);
}

const char *dump(const json_t *json)
{
    return json ? scratch_keep(json_format(json), free) : "nothing";
}

const char *double_quoted(const char *text)
{
    char *copy = scratch_printf("%s", text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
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
