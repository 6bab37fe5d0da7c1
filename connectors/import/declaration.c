#include "connectors/import/declaration.h"

#include <inttypes.h>

#include "proto/declaration.h"

static json_t *string_of(struct slice text)
{
    return json_stringn((const char *)text.data, text.size);
}

static json_t *true_or_absent(bool truth)
{
    return truth ? json_true() : NULL;
}

static json_t *describe_column(const struct checked_file *file, const struct file_column *column)
{
    static const char *const types[] = {
        [TYPE_TEXT] = "text",    [TYPE_NUMBER] = "number",       [TYPE_BOOLEAN] = "boolean",
        [TYPE_TIME] = "instant", [TYPE_REFERENCE] = "reference", [TYPE_MIXED] = "any",
        [TYPE_EMPTY] = NULL};
    return json_pack("{s:o, s:s*, s:s*, s:o*, s:o*}", "name", string_of(column->attribute), "type",
                     types[column->type], "references", column->target, "required",
                     true_or_absent(column->filled && column->filled_rows == file->row_count),
                     "many", true_or_absent(column->filled > column->filled_rows));
}

static json_t *describe_file(const struct checked_file *file)
{
    const struct file_column *id = file->columns.id;
    json_t *attributes = json_array();
    VECTOR_EACH (column, &file->columns.all)
        if ((*column)->name.size)
            json_array_append_new(attributes, describe_column(file, *column));
    return json_pack("{s:s, s:o, s:o*, s:{s:o}}", "source", "import", "attributes", attributes,
                     "key", id ? json_pack("[o]", string_of(id->name)) : NULL, "private",
                     "entities", json_sprintf("%016" PRIx64, file->subjects_sum));
}

static bool agree(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* Leaves in `known` what also holds for the rows that `added` describes. A column with no type has
 * had no values. */
static void widen(json_t *known, json_t *added)
{
    if (!agree(known, added, "required"))
        json_object_del(known, "required");
    if (json_object_get(added, "many"))
        json_object_set_new(known, "many", json_true());
    if (!json_object_get(added, "type"))
        return;
    if (!json_object_get(known, "type")) {
        json_object_set(known, "type", json_object_get(added, "type"));
        if (json_object_get(added, "references"))
            json_object_set(known, "references", json_object_get(added, "references"));
    }
    if (!agree(known, added, "type"))
        json_object_set_new(known, "type", json_string("any"));
    if (!agree(known, added, "references"))
        json_object_del(known, "references");
}

/* Earlier attributes keep their places, and new ones follow. */
static void merge(json_t *known, json_t *added)
{
    bool has_same_entities = agree(known, added, "private");
    json_t *attributes = json_object_get(known, "attributes");
    json_t *columns = declaration_index(added);
    for (size_t i = 0; i < json_array_size(attributes); i++) {
        json_t *attribute = json_array_get(attributes, i);
        struct slice name = json_text(json_object_get(attribute, "name"));
        json_t *column = json_object_getn(columns, (const char *)name.data, name.size);
        if (column && !has_same_entities)
            widen(attribute, column);
        else if (!has_same_entities)
            json_object_del(attribute, "required");
        json_object_deln(columns, (const char *)name.data, name.size);
        if (column && has_same_entities)
            json_array_set(attributes, i, column);
    }
    for (void *rest = json_object_iter(columns); rest;
         rest = json_object_iter_next(columns, rest)) {
        if (!has_same_entities)
            json_object_del(json_object_iter_value(rest), "required");
        json_array_append(attributes, json_object_iter_value(rest));
    }
    json_decref(columns);
    if (!has_same_entities)
        json_object_del(known, "private");
    if (!has_same_entities && !agree(known, added, "key"))
        json_object_del(known, "key");
}

char *declaration_of_file(const struct checked_file *file, const json_t *earlier)
{
    if (earlier && !json_is_word(json_object_get(earlier, "source"), "import"))
        return NULL;
    json_t *added = describe_file(file);
    json_t *known = earlier ? json_deep_copy(earlier) : json_incref(added);
    if (earlier)
        merge(known, added);
    struct error ignored;
    struct slice name = slice_of_text(file->columns.options->entity);
    bool is_news =
        !json_equal(known, earlier) && !declaration_check(name, known, ERROR_USAGE, &ignored);
    char *text = is_news ? json_format(known) : NULL;
    json_decref(known);
    json_decref(added);
    if (text && strlen(text) > DECLARATION_BYTES_MAX) {
        free(text);
        return NULL;
    }
    return text;
}
