#include "tests/system/schema/schema_story.h"

freshet_client *connect_as_ann(const struct server *server, const char *rights)
{
    struct outcome made = command_run(
        NULL, NULL, WORDS("token", "--data", server->data, "--sub", "ann", "--rights", rights));
    cr_assert_eq(made.status, 0, "%s", made.err);
    return connect_with(server, (freshet_options){.token = strsep(&made.out, "\n")});
}

const char *try_to_define(freshet_client *admin, freshet_definition_kind kind, const char *name,
                          const char *json)
{
    freshet_error error;
    freshet_code code = freshet_define(admin, kind, name, quoted("%s", json), NULL, &error);
    cr_assert(!code || code == FRESHET_QUERY_INVALID, "%s", error.message);
    return code ? scratch_printf("%s", error.message) : "";
}

const char *message_of(const json_t *reply)
{
    cr_assert(json_object_get(reply, "error"), "no error: %s", dump(reply));
    return text_at(json_object_get(reply, "error"), "message");
}
