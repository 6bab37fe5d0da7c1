#include "query/bind/policy_schema.h"

#include <stdlib.h>

#include "proto/declaration.h"
#include "proto/frame.h"
#include "query/bind/bind.h"
#include "query/schema/policy.h"

/* By joining it into a query that reads everything. */
static int check_clauses(const json_t *policy, struct schema *schema, bool may_read_undecided,
                         struct error *error)
{
    Wire__Request request = WIRE__REQUEST__INIT;
    request.query =
        wire_bytes(slice_of_text("{\"find\":[\"?e\"],\"where\":[[\"?e\",\"_\",\"_\"]]}"));
    json_t *policies = json_pack("[O]", policy);
    char *text = json_format_stored(policies);
    struct query *query;
    int code = query_parse(&(struct query_source){.request = &request,
                                                  .policies = slice_of_text(text),
                                                  .sees_sensitive = true,
                                                  .schema = schema,
                                                  .may_read_undecided = may_read_undecided},
                           &query, error);
    query_release(&query);
    free(text);
    json_decref(policies);
    return code;
}

int policy_check_clauses(const json_t *policy, struct schema *schema, struct error *error)
{
    return check_clauses(policy, schema, false, error);
}

int policy_check_replacement(const json_t *policy, struct schema *schema, struct error *error)
{
    return check_clauses(policy, schema, true, error);
}

/* A former name that the policy covers; empty if there is none. An array's literal lists the array
 * among those, which is no renaming. */
static struct slice covered_former_name(const json_t *policy, const json_t *attribute)
{
    const json_t *formerly = json_object_get(attribute, "formerly");
    for (size_t i = 0; i < json_array_size(formerly); i++) {
        const json_t *name = json_array_get(formerly, i);
        if (!json_equal(name, json_object_get(attribute, "literalOf")) &&
            policy_covers_text(policy, json_text(name)))
            return json_text(name);
    }
    return slice_of("", 0);
}

/* ":tickets/" of ":tickets/subject". */
static struct slice namespace_prefix(struct slice attribute)
{
    return slice_of(attribute.data, attribute_namespace(attribute).size + 2);
}

static bool names_part_of(const json_t *policy, struct slice prefix)
{
    const json_t *attributes = json_object_get(policy, "attributes");
    for (size_t i = 0; i < json_array_size(attributes); i++) {
        struct slice name = json_text(json_array_get(attributes, i));
        if (name.size >= prefix.size && slice_equal(slice_of(name.data, prefix.size), prefix))
            return true;
    }
    return false;
}

/* Adds to a set of names one that has taken the place of `covered`. If the policy covered that
 * one's whole table, and knows nothing of this one's, it stands for its whole table, and so for any
 * column that is added to it. */
static void add_uncovered(json_t *names, const json_t *policy, struct slice name,
                          struct slice covered)
{
    struct buffer pattern = {0};
    struct slice prefix = namespace_prefix(name);
    bool is_whole =
        policy_covers_text(policy, namespace_prefix(covered)) && !names_part_of(policy, prefix);
    buffer_put(&pattern, is_whole ? prefix : name);
    buffer_put_text(&pattern, is_whole ? "*" : "");
    json_object_setn_new(names, (const char *)pattern.data, pattern.size, json_null());
    buffer_free(&pattern);
}

static void add_former_names(json_t *names, const json_t *policy, const json_t *attribute,
                             struct slice covered)
{
    const json_t *formerly = json_object_get(attribute, "formerly");
    for (size_t i = 0; i < json_array_size(formerly); i++)
        if (!policy_covers_text(policy, json_text(json_array_get(formerly, i))))
            add_uncovered(names, policy, json_text(json_array_get(formerly, i)), covered);
}

static json_t *list_uncovered(const json_t *policy, struct schema *schema, bool for_the_past)
{
    const json_t *marked = schema_marked(schema);
    json_t *names = json_object();
    for (size_t i = 0; i < json_array_size(marked); i++) {
        const json_t *attribute = json_array_get(marked, i);
        struct slice name = declared_name(attribute);
        struct slice array = json_text(json_object_get(attribute, "literalOf"));
        bool is_covered =
            policy_covers_text(policy, name) || (array.size && policy_covers_text(policy, array));
        struct slice former = covered_former_name(policy, attribute);
        if (!former.size && array.size)
            former = covered_former_name(policy, schema_attribute(schema, array).attribute);
        if (former.size && !is_covered)
            add_uncovered(names, policy, name, former);
        if (for_the_past && (is_covered || former.size))
            add_former_names(names, policy, attribute, is_covered ? name : former);
    }
    json_t *list = json_array();
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at))
        json_array_append_new(list,
                              json_stringn(json_object_iter_key(at), json_object_iter_key_len(at)));
    json_decref(names);
    return list;
}

json_t *policy_renamed_attributes(const json_t *policy, struct schema *schema)
{
    return list_uncovered(policy, schema, false);
}

static void cover_literals(json_t *policy, struct schema *schema)
{
    const json_t *marked = schema_marked(schema);
    for (size_t i = 0; i < json_array_size(marked); i++) {
        const json_t *attribute = json_array_get(marked, i);
        struct slice array = json_text(json_object_get(attribute, "literalOf"));
        if (array.size && policy_covers_text(policy, array) &&
            !policy_covers_text(policy, declared_name(attribute)))
            json_array_append(json_object_get(policy, "attributes"),
                              json_object_get(attribute, "name"));
    }
}

void policy_extend_cover(json_t *policy, struct schema *schema)
{
    json_t *renamed = policy_renamed_attributes(policy, schema);
    cover_literals(policy, schema);
    json_array_extend(json_object_get(policy, "attributes"), renamed);
    json_decref(renamed);
}

void policies_put_in_force(struct buffer *out, struct slice stored, struct schema *schema,
                           bool for_the_past)
{
    struct error error;
    if (!stored.size)
        return;
    json_t *policies = json_parse_stored(stored, ERROR_CORRUPT, &error);
    for (size_t i = 0, count = json_array_size(policies); i < count; i++) {
        json_t *policy = json_array_get(policies, i);
        bool filters = json_object_get(policy, "where") && !policy_hides_all(policy);
        json_t *uncovered = list_uncovered(policy, schema, for_the_past);
        if (json_array_size(uncovered)) {
            json_t *added = json_pack("{s:O, s:O*}", "attributes", uncovered, "sensitive",
                                      json_object_get(policy, "sensitive"));
            if (json_object_get(policy, "where"))
                policy_hide_all(added);
            json_array_append_new(policies, added);
        }
        json_decref(uncovered);
        if (filters && policy_check_clauses(policy, schema, &error))
            policy_hide_all(policy);
        cover_literals(policy, schema);
    }
    char *text = policies ? json_format_stored(policies) : NULL;
    buffer_put(out, text ? slice_of_text(text) : stored); /* The binder refuses what is damaged. */
    free(text);
    json_decref(policies);
}
