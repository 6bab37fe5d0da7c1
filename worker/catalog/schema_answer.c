#include "worker/catalog/schema_answer.h"

#include <stdlib.h>

#include "base/vector.h"
#include "proto/declaration.h"
#include "query/bind/policy_schema.h"
#include "query/functions/list.h"
#include "query/schema/nearest.h"
#include "query/schema/policy.h"
#include "worker/catalog/catalog.h"

/* A warning suggests a name only if it is this close, and looks at only so many. */
enum { SUGGESTED_DISTANCE_MAX = 3, COMPARED_NAMES_MAX = 20000 };

/* ---- What a writer has recorded */

static bool put_declaration(void *context, const struct fact *fact)
{
    struct buffer *json = context;
    if (json->data[json->size - 1] != '{')
        buffer_put_byte(json, ',');
    json_put_string(json, definition_name(fact->entity));
    buffer_put_byte(json, ':');
    json_put_stored_for_users(json, definition_text(fact->value));
    return true;
}

void schema_put_recorded(struct reader *reader, struct slice name, struct buffer *json)
{
    struct slice attribute = declaration_attribute(LAYER_RECORDED);
    struct buffer entity = {0};
    struct error unused;
    buffer_put_text(json, "{\"declarations\":{");
    if (!name.size) {
        reader_scan_attribute(reader, attribute, &(struct value_range){0}, put_declaration, json);
    } else if (!namespace_check(name, ERROR_USAGE, &unused)) {
        definition_put_entity(&entity, name);
        reader_scan_entity(reader, buffer_slice(&entity), attribute, slice_of(NULL, 0),
                           put_declaration, json);
    }
    buffer_put_text(json, "}}");
    buffer_free(&entity);
}

/* ---- What a caller may know of */

struct audience {
    struct reader *reader;
    struct schema *schema; /* May be NULL. */
    bool is_restricted;
    bool sees_sensitive;
    json_t *policies;           /* In force for the caller. */
    VECTOR(struct slice) names; /* Encoded, once gather_names() has run. */
    size_t names_max;
    struct arena arena;
    struct buffer scratch;
};

static struct audience audience_begin(struct reader *reader, struct cached_schema *cached,
                                      bool is_restricted, bool sees_sensitive)
{
    struct audience audience = {reader, cached ? cached->schema : NULL, is_restricted,
                                .sees_sensitive = sees_sensitive};
    struct error unused; /* They were checked when they were stored. */
    if (is_restricted)
        catalog_policies(reader, &audience.scratch);
    if (audience.scratch.size)
        audience.policies =
            json_parse_stored(schema_cache_policies(cached, buffer_slice(&audience.scratch), false),
                              ERROR_CORRUPT, &unused);
    return audience;
}

static void audience_end(struct audience *audience)
{
    json_decref(audience->policies);
    VECTOR_FREE(&audience->names);
    arena_free(&audience->arena);
    buffer_free(&audience->scratch);
}

static enum sight sight_of(const struct audience *audience, struct slice name)
{
    return policies_sight(audience->policies, name, audience->sees_sensitive);
}

static struct declared find_declared(const struct audience *audience, struct slice name)
{
    return audience->schema ? schema_attribute(audience->schema, name) : (struct declared){0};
}

static bool take_type(void *type, const struct fact *fact)
{
    enum value_tag tag = value_tag(fact->value);
    *(const char **)type = tag == VALUE_NUMBER   ? "number"
                           : tag == VALUE_STRING ? "text"
                                                 : "boolean";
    return false;
}

/* The type of the least or greatest value; NULL if the attribute has no facts. */
static const char *type_at_end(struct reader *reader, struct slice attribute, bool descending)
{
    const char *type = NULL;
    reader_scan_attribute(reader, attribute, &(struct value_range){.descending = descending},
                          take_type, (void *)&type);
    return type;
}

/* That an attribute under a policy has facts is itself a hidden fact. */
static bool take_name(void *context, struct slice attribute)
{
    struct audience *audience = context;
    if (!name_is_reserved(attribute) &&
        sight_of(audience, value_text(attribute, &audience->scratch)) == SIGHT_ALL)
        VECTOR_PUSH(&audience->names, arena_copy(&audience->arena, attribute));
    return audience->names.count <= audience->names_max;
}

/* In order. Some may have no facts. False if there are more than `most`. */
static bool gather_names(struct audience *audience, size_t most)
{
    audience->names_max = most;
    reader_scan_attribute_names(audience->reader, take_name, audience);
    if (audience->names.count)
        qsort(audience->names.items, audience->names.count, sizeof(struct slice), slice_order);
    return audience->names.count <= most;
}

/* ---- The listing */

/* Some keys name attributes that may be hidden, or are of use only to an administrator. */
static json_t *copy_for_caller(const struct audience *audience, json_t *declared, bool hides_part)
{
    static const char *const administrators[] = {"formerly", "undecided", "follower"};
    static const char *const naming_columns[] = {"key", "uniqueKeys", "foreignKeys"};
    json_t *copy = json_copy(declared);
    for (size_t i = 0; audience->is_restricted && i < COUNT_OF(administrators); i++)
        json_object_del(copy, administrators[i]);
    for (size_t i = 0; hides_part && i < COUNT_OF(naming_columns); i++)
        json_object_del(copy, naming_columns[i]);
    return copy;
}

static const char *observed_type(struct reader *reader, struct slice attribute)
{
    const char *least = type_at_end(reader, attribute, false);
    const char *greatest = least ? type_at_end(reader, attribute, true) : NULL;
    return greatest && strcmp(least, greatest) != 0 ? "any" : least;
}

static void list_namespace(const struct audience *audience, json_t *name, json_t *listing)
{
    json_t *space = schema_namespace(audience->schema, json_text(name));
    json_t *all = json_object_get(space, "attributes");
    size_t shown = 0;
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        json_t *declared = json_object_iter_value(at);
        if (sight_of(audience, declared_name(declared)) == SIGHT_NONE)
            continue;
        json_t *attribute =
            json_pack("{s:O, s:s}", "name", json_object_get(declared, "name"), "type", "any");
        json_object_update_new(attribute, copy_for_caller(audience, declared, false));
        json_array_append_new(json_object_get(listing, "attributes"), attribute);
        shown++;
    }
    if (audience->is_restricted && !shown)
        return;
    json_t *entry = json_pack("{s:O}", "name", name);
    json_object_update_new(entry, copy_for_caller(audience, space, shown < json_object_size(all)));
    json_object_del(entry, "attributes");
    json_array_append_new(json_object_get(listing, "namespaces"), entry);
}

static void list_undeclared(struct audience *audience, json_t *attributes)
{
    VECTOR_EACH (attribute, &audience->names) {
        struct slice name = value_text(*attribute, &audience->scratch);
        struct declared declared = find_declared(audience, name);
        const char *type = declared.is_closed || declared.attribute
                               ? NULL
                               : observed_type(audience->reader, *attribute);
        if (type)
            json_array_append_new(attributes,
                                  json_pack("{s:s%, s:s, s:s}", "name", name.data, name.size,
                                            "type", type, "source", "facts"));
    }
}

struct problem_search {
    struct schema *schema;
    json_t *problems;
};

static void add_problem(struct problem_search *search, const char *kind, const struct fact *fact,
                        json_t *message)
{
    struct slice name = definition_name(fact->entity);
    json_array_append_new(search->problems,
                          json_pack("{s:s%, s:o}", kind, name.data, name.size, "message", message));
}

static bool check_stored_query(void *context, const struct fact *fact)
{
    struct problem_search *search = context;
    struct error error;
    if (catalog_check_query(definition_text(fact->value), search->schema, &error))
        add_problem(search, "query", fact, json_string(error.message));
    return true;
}

static bool check_stored_policy(void *context, const struct fact *fact)
{
    struct problem_search *search = context;
    struct error error;
    json_t *policy = json_parse_stored(definition_text(fact->value), ERROR_CORRUPT, &error);
    if (policy_check_clauses(policy, search->schema, &error))
        add_problem(search, "policy", fact,
                    json_sprintf("it hides all that it covers: %s", error.message));
    json_t *renamed = policy_renamed_attributes(policy, search->schema);
    for (size_t i = 0; i < json_array_size(renamed); i++)
        add_problem(
            search, "policy", fact,
            json_sprintf("it knows \"%s\" only by a former name, and so %s",
                         json_string_value(json_array_get(renamed, i)),
                         json_object_get(policy, "where") ? "hides it" : "keeps it sensitive"));
    json_decref(renamed);
    json_decref(policy);
    return true;
}

static json_t *list_problems(const struct audience *audience)
{
    struct problem_search search = {audience->schema, json_array()};
    if (audience->schema) {
        reader_scan_attribute(audience->reader, definition_attribute(DEFINITION_POLICY),
                              &(struct value_range){0}, check_stored_policy, &search);
        reader_scan_attribute(audience->reader, definition_attribute(DEFINITION_QUERY),
                              &(struct value_range){0}, check_stored_query, &search);
    }
    return search.problems;
}

int schema_put_listing(struct reader *reader, struct cached_schema *cached,
                       const Wire__Caller *caller, struct buffer *json, struct error *error)
{
    struct audience audience = audience_begin(reader, cached, caller && !caller->is_admin,
                                              caller && caller->sees_sensitive);
    if (!gather_names(&audience, LISTED_ATTRIBUTES_MAX)) {
        audience_end(&audience);
        return FAIL(error, ERROR_TOO_LARGE, "the database has over %d attributes, too many to list",
                    LISTED_ATTRIBUTES_MAX);
    }
    json_t *listing = json_pack("{s:[], s:[]}", "attributes", "namespaces");
    json_t *names = audience.schema ? schema_namespace_names(audience.schema) : NULL;
    for (size_t i = 0; i < json_array_size(names); i++)
        list_namespace(&audience, json_array_get(names, i), listing);
    list_undeclared(&audience, json_object_get(listing, "attributes"));
    if (!audience.is_restricted)
        json_object_set_new(listing, "problems", list_problems(&audience));
    char *text = json_format(listing);
    buffer_put_text(json, text);
    free(text);
    json_decref(names);
    json_decref(listing);
    audience_end(&audience);
    return 0;
}

/* ---- Warnings */

static json_t *describe_empty(struct audience *audience, struct slice name,
                              size_t *comparisons_left)
{
    struct nearest nearest = {.wanted = name};
    struct buffer scratch = {0};
    if (!audience->names_max)
        gather_names(audience, COMPARED_NAMES_MAX);
    for (size_t i = 0; i < audience->names.count && *comparisons_left; i++, --*comparisons_left) {
        struct nearest trial = nearest;
        nearest_offer(&trial, value_text(audience->names.items[i], &scratch));
        if (trial.distance <= SUGGESTED_DISTANCE_MAX && strcmp(trial.name, nearest.name) != 0 &&
            type_at_end(audience->reader, audience->names.items[i], false))
            nearest = trial;
    }
    buffer_clear(&scratch);
    buffer_put_text(&scratch, "the attribute ");
    json_put_string(&scratch, name);
    buffer_put_text(&scratch, " has no facts");
    if (*nearest.name)
        buffer_printf(&scratch, "; the nearest that has some is \"%s\"", nearest.name);
    json_t *text = json_stringn((const char *)scratch.data, scratch.size);
    buffer_free(&scratch);
    return text;
}

json_t *schema_warnings(struct reader *reader, struct cached_schema *cached, bool is_restricted,
                        const struct read_set *reads)
{
    struct audience audience = audience_begin(reader, cached, is_restricted, false);
    struct buffer scratch = {0};
    size_t comparisons_left = COMPARED_NAMES_MAX;
    json_t *warnings = json_array();
    for (size_t i = 0; i < reads->count; i++) {
        struct slice name = value_text(reads->attributes[i], &scratch);
        if (!find_declared(&audience, name).is_closed && sight_of(&audience, name) == SIGHT_ALL &&
            !type_at_end(reader, reads->attributes[i], false))
            json_array_append_new(warnings, describe_empty(&audience, name, &comparisons_left));
    }
    buffer_free(&scratch);
    audience_end(&audience);
    return warnings;
}
