/* `schema`: shows the schema, and makes an administrator's changes to it. */
#include "cli/admin/admin.h"
#include "cli/output/show.h"
#include "proto/declaration.h"

static void put_texts(struct buffer *out, const json_t *texts)
{
    buffer_put(out, json_text(texts));
    for (size_t i = 0; i < json_array_size(texts); i++) {
        buffer_put_text(out, i ? "|" : "");
        buffer_put(out, json_text(json_array_get(texts, i)));
    }
}

/* Such as "required, references customers". */
static json_t *summarise(const json_t *entry)
{
    static const char *const keys[] = {"closed",     "key",    "required", "unique",   "many",
                                       "references", "labels", "absent",   "formerly", "undecided"};
    struct buffer notes = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const json_t *value = json_object_get(entry, keys[i]);
        if (!json_is_true(value) && !json_is_string(value) && !json_array_size(value))
            continue;
        buffer_printf(&notes, "%s%s%s", notes.size ? ", " : "", keys[i],
                      json_is_true(value) ? "" : ": ");
        put_texts(&notes, value);
    }
    json_t *text = json_stringn(buffer_text(&notes), notes.size);
    buffer_free(&notes);
    return text;
}

/* Gives each entry the same few keys, so that they make a table. */
static void tabulate(json_t *entries)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        json_array_set_new(entries, i,
                           json_pack("{s:O, s:O*, s:O, s:o}", "name",
                                     json_object_get(entry, "name"), "type",
                                     json_object_get(entry, "type"), "source",
                                     json_object_get(entry, "source"), "notes", summarise(entry)));
    }
}

static void show_schema(struct buffer *out, struct slice json)
{
    struct error unused; /* What cannot be parsed is shown as that error. */
    json_t *schema = json_parse(json, ERROR_PROTOCOL, &unused);
    tabulate(json_object_get(schema, "attributes"));
    tabulate(json_object_get(schema, "namespaces"));
    char *text = schema ? json_format(schema) : NULL;
    show_document(out, text ? slice_of_text(text) : json);
    free(text);
    json_decref(schema);
}

static int declare(const struct invocation *invocation, const char *file)
{
    struct buffer text = {0};
    struct slice json;
    int status = admin_read_document(invocation, file, SCHEMA_FILE_BYTES_MAX, &text, &json);
    if (!status)
        status = admin_send(
            invocation, json_pack("{ssss%}", "command", "declare", "schema", json.data, json.size),
            show_document);
    buffer_free(&text);
    return status;
}

static int run(const struct invocation *invocation)
{
    const char *file = command_flag(invocation, "declare");
    const char *accepted = command_flag(invocation, "accept");
    const char *forgotten = command_flag(invocation, "forget");
    if ((file != NULL) + (accepted != NULL) + (forgotten != NULL) > 1)
        return command_misused(invocation, "give at most one of --declare, --accept and --forget");
    if (file)
        return declare(invocation, file);
    if (!accepted && !forgotten)
        return admin_send(invocation, json_pack("{ss}", "command", "schema"), show_schema);
    return admin_send(invocation,
                      json_pack("{ssss}", "command", accepted ? "accept" : "forget", "namespace",
                                accepted ? accepted : forgotten),
                      show_document);
}

const struct command schema_command = {
    .name = "schema",
    .summary = "list the attributes and their types, or declare them",
    .details = "An administrator is also shown the policies and named queries that no longer\n"
               "fit the schema. A file is {\"attributes\": [{\"name\": …, \"type\": …}, …]}; with\n"
               "\"closed\": true, no query may name another attribute of its namespaces.\n",
    .examples = "  freshet schema\n"
                "  freshet schema --declare '{\"attributes\": [{\"name\": \":task/due\", \"type\": "
                "\"instant\"}]}'\n"
                "  freshet schema --accept tickets\n",
    .flags =
        (const struct flag[]){
            {"declare", "FILE", "replace what is declared for the namespaces in it; - is stdin"},
            {"accept", "NAMESPACE", "let guards and policies read its changed attributes"},
            {"forget", "NAMESPACE", "stop covering its attributes by their former names"},
            {0},
        },
    .connects = true,
    .run = run,
};
