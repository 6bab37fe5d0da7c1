/* The commands for named queries and policies. A worker checks a definition, or reads one back; the
 * journal stores it. */
#include "broker/router/state.h"
#include "proto/definition.h"

static int read_subject(const json_t *command, Wire__Definition *definition, struct error *error)
{
    const json_t *kind = json_object_get(command, "kind");
    const json_t *name = json_object_get(command, "name");
    definition->is_policy = json_is_word(kind, "policy");
    definition->name = wire_bytes(json_text(name));
    if (!definition->is_policy && !json_is_word(kind, "query"))
        return FAIL(error, ERROR_USAGE, "\"kind\" must be query or policy");
    return name ? definition_check_name(json_text(name), error) : 0;
}

static int define(struct router_core *core, struct connection *connection, uint32_t stream,
                  Wire__Definition definition, const json_t *json, struct error *error)
{
    if (!json)
        return FAIL(error, ERROR_USAGE, "define needs a \"definition\"");
    char *dumped = json_is_string(json) ? NULL : json_format(json);
    definition.json = wire_bytes(dumped ? slice_of_text(dumped) : json_text(json));
    subscription_consult(core, connection, NULL, stream, PURPOSE_CHECK, &definition);
    free(dumped);
    return 0;
}

int definitions_run(struct router_core *core, struct connection *connection, uint32_t stream,
                    const json_t *command, struct error *error)
{
    const json_t *verb = json_object_get(command, "command");
    Wire__Definition definition = WIRE__DEFINITION__INIT;
    if (read_subject(command, &definition, error))
        return (int)error->code;
    if (json_is_word(verb, "define"))
        return define(core, connection, stream, definition, json_object_get(command, "definition"),
                      error);
    if (json_is_word(verb, "undefine"))
        commits_define(core, connection, stream, &definition);
    else
        subscription_consult(core, connection, NULL, stream, PURPOSE_DESCRIBE, &definition);
    return 0;
}

void definitions_checked(struct router_core *core, const struct subscription *check,
                         ProtobufCBinaryData json)
{
    Wire__Definition *definition = topic_terms(check->topic, &core->arena).definition;
    definition->json = json;
    if (!check->connection->is_leaving)
        commits_define(core, check->connection, check->stream, definition);
}
