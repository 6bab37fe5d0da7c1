#include "tests/broker/gateway/openapi.h"

#include <ctype.h>

#include "tests/support/story.h"

json_t *openapi_document(void)
{
    static json_t *document;
    if (!document)
        document = json_load_file(FRESHET_SOURCE "/broker/gateway/public/openapi.json",
                                  JSON_REJECT_DUPLICATES, NULL);
    cr_assert_not_null(document);
    return document;
}

static json_t *follow(json_t *json)
{
    char group[32], name[32];
    if (sscanf(text_at(json, "$ref"), "#/components/%31[^/]/%31s", group, name) != 2)
        return json;
    json_t *components = json_object_get(openapi_document(), "components");
    json_t *target = json_object_get(json_object_get(components, group), name);
    cr_assert_not_null(target, "%s leads nowhere", text_at(json, "$ref"));
    return target;
}

static bool path_matches(const char *pattern, const char *path)
{
    for (; *pattern; pattern++) {
        if (*pattern == '{') {
            pattern = strchr(pattern, '}');
            path += strcspn(path, "/?");
        } else if (*pattern != *path++) {
            return false;
        }
    }
    return !*path || *path == '?';
}

static json_t *operation_of(const char *request)
{
    char method[8] = "";
    size_t size = strcspn(request, " ");
    for (size_t i = 0; i < size && i < sizeof method - 1; i++)
        method[i] = (char)tolower((unsigned char)request[i]);
    const char *pattern;
    json_t *operations;
    json_object_foreach (json_object_get(openapi_document(), "paths"), pattern, operations)
        if (path_matches(pattern, request + size + 1) && json_object_get(operations, method))
            return json_object_get(operations, method);
    return NULL;
}

json_t *openapi_schema(const char *request, int status)
{
    json_t *operation = operation_of(request);
    if (!operation)
        return NULL;
    json_t *response =
        json_object_get(json_object_get(operation, "responses"), scratch_printf("%d", status));
    cr_assert_not_null(response, "the OpenAPI file has no status %d for %s", status, request);
    json_t *content = json_object_get(follow(response), "content");
    json_t *events = json_object_get(json_object_get(content, "text/event-stream"), "x-data");
    return events ? events
                  : json_object_get(json_object_get(content, "application/json"), "schema");
}

/* `choices` is one value, an array of them, or NULL for any. */
static bool is_among(const json_t *choices, const char *text)
{
    for (size_t i = 0; i < json_array_size(choices); i++)
        if (is_among(json_array_get(choices, i), text))
            return true;
    return !choices || (json_is_string(choices) && strcmp(json_string_value(choices), text) == 0);
}

static bool conforms(json_t *schema, json_t *value);

static bool members_conform(const json_t *schema, json_t *object)
{
    size_t index;
    const char *key;
    json_t *each;
    json_array_foreach(json_object_get(schema, "required"), index,
                       each) if (!json_object_get(object, json_string_value(each))) return false;
    json_object_foreach (object, key, each) {
        json_t *own = json_object_get(json_object_get(schema, "properties"), key);
        if (own ? !conforms(own, each)
                : json_is_false(json_object_get(schema, "additionalProperties")))
            return false;
    }
    return true;
}

static bool conforms(json_t *schema, json_t *value)
{
    static const char *const types[] = {
        [JSON_OBJECT] = "object",   [JSON_ARRAY] = "array", [JSON_STRING] = "string",
        [JSON_INTEGER] = "integer", [JSON_REAL] = "number", [JSON_TRUE] = "boolean",
        [JSON_FALSE] = "boolean",   [JSON_NULL] = "null"};
    schema = follow(schema);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!conforms(json_object_get(schema, "items"), json_array_get(value, i)))
            return false;
    const json_t *type = json_object_get(schema, "type");
    return (is_among(type, types[json_typeof(value)]) ||
            (json_is_integer(value) && is_among(type, "number"))) &&
           (!json_is_string(value) ||
            is_among(json_object_get(schema, "enum"), json_string_value(value))) &&
           members_conform(schema, value);
}

void openapi_check(json_t *schema, json_t *value)
{
    cr_assert(conforms(schema, value), "not a %s of the OpenAPI file: %.1000s", dump(schema),
              dump(value));
}
