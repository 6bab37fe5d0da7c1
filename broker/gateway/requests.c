/* Requests with one answer: commits, one-shot queries, named queries and the schema. */
#include "broker/gateway/state.h"

/* The client library takes C strings, and would not see what follows a NUL. */
static const char *body_text(struct call *call, enum error_code code)
{
    struct slice body = http_body(call->exchange);
    const uint8_t *nul = memchr(body.data, 0, body.size);
    if (nul)
        call_refuse(call, code, "the body must be JSON in UTF-8, but byte %td is a NUL",
                    nul - body.data);
    return nul ? NULL : (const char *)body.data;
}

static void begin_commit(struct call *call)
{
    const char *json = body_text(call, ERROR_COMMIT_INVALID);
    if (!json)
        return;
    freshet_commit *commit = freshet_commit_new();
    freshet_commit_parse(commit, json);
    call_commit(call, commit);
    freshet_commit_free(commit);
}

static void begin_query(struct call *call)
{
    const char *request = body_text(call, ERROR_QUERY_INVALID);
    if (request && call_may_parse(call, http_body(call->exchange)))
        call_query(call, request, call_relay);
}

static void begin_explain(struct call *call)
{
    const char *request = body_text(call, ERROR_QUERY_INVALID);
    if (request)
        call_explain(call, request, call_relay);
}

static const char *first_present(const json_t *object, const char *const *keys)
{
    while (keys && *keys && !json_object_get(object, *keys))
        keys++;
    return keys ? *keys : NULL;
}

json_t *named_request(struct call *call, const char *const *barred)
{
    static const char *const subjects[] = {"name",  "query", "function", "find",
                                           "where", "inner", NULL};
    json_t *request = call_read_body(call);
    if (!request)
        return NULL;
    const char *key = first_present(request, subjects);
    key = key ? key : first_present(request, barred);
    if (json_is_object(request) && !key) {
        json_object_set_new(request, "name", json_string(http_path_parameter(call->exchange)));
        return request;
    }
    if (key)
        call_refuse(call, ERROR_QUERY_INVALID, "%s: this route does not take it", key);
    else
        call_refuse(call, ERROR_QUERY_INVALID, "the body must be an object");
    json_decref(request);
    return NULL;
}

static void begin_named_query(struct call *call)
{
    json_t *request = named_request(call, NULL);
    if (!request)
        return;
    char *text = json_format(request);
    call_query(call, text, call_relay);
    free(text);
    json_decref(request);
}

static json_t *definition_command(const struct call *call, const char *verb)
{
    return json_pack("{s:s, s:s, s:s}", "command", verb, "kind", "query", "name",
                     http_path_parameter(call->exchange));
}

static void begin_define(struct call *call)
{
    json_t *definition = call_read_body(call);
    if (!definition)
        return;
    json_t *command = definition_command(call, "define");
    json_object_set_new(command, "definition", definition);
    call_command(call, command, call_relay);
}

static void begin_show(struct call *call)
{
    call_command(call, definition_command(call, "show"), call_relay);
}

static void begin_undefine(struct call *call)
{
    call_command(call, definition_command(call, "undefine"), call_relay);
}

static void begin_schema(struct call *call)
{
    call_command(call, json_pack("{s:s}", "command", "schema"), call_relay);
}

const struct call_kind commit_call = {.begin = begin_commit};
const struct call_kind query_call = {.begin = begin_query};
const struct call_kind explain_call = {.begin = begin_explain};
const struct call_kind named_query_call = {.begin = begin_named_query};
const struct call_kind define_call = {.begin = begin_define};
const struct call_kind show_call = {.begin = begin_show};
const struct call_kind undefine_call = {.begin = begin_undefine};
const struct call_kind schema_call = {.begin = begin_schema};
