#include "cli/requests/attribute_check.h"

#include "cli/command/command.h"
#include "cli/command/terminal.h"

enum { EXPLAINED_MAX = 64 }; /* Later requests are no person's typing. */

static void say_warnings(void *context, const freshet_event *event)
{
    struct attribute_check *attribute_check = context;
    struct error unused;
    size_t size;
    const char *text = freshet_event_json(event, &size);
    json_t *answer = text ? json_parse(slice_of(text, size), ERROR_PROTOCOL, &unused) : NULL;
    const json_t *warnings = json_object_get(answer, "attributeWarnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *warning = json_string_value(json_array_get(warnings, i));
        if (!warning || json_object_get(attribute_check->said, warning))
            continue;
        json_object_set_new(attribute_check->said, warning, json_null());
        struct buffer line = {0};
        buffer_put_text(&line, "warning: ");
        terminal_put_text(&line, slice_of_text(warning));
        command_say(buffer_text(&line));
        buffer_free(&line);
    }
    json_decref(answer);
    attribute_check->open--;
}

/* Without the options that only a watch takes. The caller frees it. NULL if it is malformed. */
static char *as_one_shot(const char *request)
{
    static const char *const options[] = {"watchId",  "mode",    "coalesceMs", "resume",
                                          "haveRows", "through", "rehydrate"};
    struct error unused;
    json_t *json = json_parse(slice_of_text(request), ERROR_USAGE, &unused);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        json_object_del(json, options[i]);
    char *text = json ? json_format(json) : NULL;
    json_decref(json);
    return text;
}

void attribute_check_ask(struct attribute_check *attribute_check, freshet_client *client,
                         const char *request)
{
    if (attribute_check->asked++ >= EXPLAINED_MAX)
        return;
    if (!attribute_check->said)
        attribute_check->said = json_object();
    char *text = as_one_shot(request);
    if (text && !freshet_explain_async(client, text, say_warnings, attribute_check, NULL))
        attribute_check->open++;
    free(text);
}

void attribute_check_free(struct attribute_check *attribute_check)
{
    json_decref(attribute_check->said);
}
