/* Named queries and policies: each call is a command. */
#include "base/json.h"
#include "client-lib/client.h"

/* The definition travels as text, so that the server's errors name places in it as it was given. */
static freshet_code run(freshet_client *client, const char *verb, freshet_definition_kind kind,
                        const char *name, const char *json, freshet_event **answer,
                        freshet_error *error)
{
    struct buffer command = {0};
    buffer_printf(&command, "{\"command\":\"%s\",\"kind\":\"%s\"", verb,
                  kind == FRESHET_POLICY ? "policy" : "query");
    if (name) {
        buffer_put_text(&command, ",\"name\":");
        json_put_string(&command, slice_of_text(name));
    }
    if (json) {
        buffer_put_text(&command, ",\"definition\":");
        json_put_string(&command, slice_of_text(json));
    }
    buffer_put_byte(&command, '}');
    struct error cause;
    const char *text = buffer_text(&command);
    *answer = NULL;
    if (!text)
        error_no_memory(&cause);
    freshet_code code =
        text ? freshet_command(client, text, answer, error) : error_export(&cause, error);
    buffer_free(&command);
    return code;
}

static freshet_code change(freshet_client *client, const char *verb, freshet_definition_kind kind,
                           const char *name, const char *json, freshet_receipt *receipt,
                           freshet_error *error)
{
    freshet_event *answer;
    freshet_code code = run(client, verb, kind, name, json, &answer, error);
    if (answer && receipt) {
        struct error cause;
        json_t *fields = json_parse(answer->answer, ERROR_PROTOCOL, &cause);
        *receipt = (freshet_receipt){
            .position = (uint64_t)json_integer_value(json_object_get(fields, "position")),
            .time = json_integer_value(json_object_get(fields, "time"))};
        code = fields ? FRESHET_OK : error_export(&cause, error);
        json_decref(fields);
    }
    freshet_event_free(answer);
    return code;
}

freshet_code freshet_define(freshet_client *client, freshet_definition_kind kind, const char *name,
                            const char *json, freshet_receipt *receipt, freshet_error *error)
{
    return change(client, "define", kind, name, json, receipt, error);
}

freshet_code freshet_undefine(freshet_client *client, freshet_definition_kind kind,
                              const char *name, freshet_receipt *receipt, freshet_error *error)
{
    return change(client, "undefine", kind, name, NULL, receipt, error);
}

freshet_code freshet_show_definition(freshet_client *client, freshet_definition_kind kind,
                                     const char *name, freshet_event **answer, freshet_error *error)
{
    return run(client, "show", kind, name, NULL, answer, error);
}

freshet_code freshet_list_definitions(freshet_client *client, freshet_definition_kind kind,
                                      freshet_event **answer, freshet_error *error)
{
    return run(client, "list", kind, NULL, NULL, answer, error);
}
