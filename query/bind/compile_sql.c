#include "query/bind/compile_sql.h"

#include "proto/frame.h"
#include "query/bind/bind.h"
#include "query/syntax/to_json.h"

/* Until query/sql/translate/sql.h is there. */
struct sql_source {
    struct slice text;
    struct syntax_terms inputs;
    struct schema *schema;
    const struct place *place;
};
#define sql_read_query(syntax, source, document, error) \
    ((void)(source), FAIL(error, ERROR_QUERY_INVALID, "SQL cannot be compiled yet"))
#define sql_read_condition(syntax, source, table, clauses, rules, error) \
    sql_read_query(syntax, source, NULL, error)

static struct sql_source source_of(const struct query_source *source, struct syntax *syntax,
                                   const struct syntax_sql *sql)
{
    syntax->has_sql = true;
    return (struct sql_source){
        .text = sql->text, .inputs = sql->inputs, .schema = source->schema, .place = sql->place};
}

int compile_sql_document(const struct query_source *source, struct syntax *syntax,
                         struct syntax_document *document, struct error *error)
{
    bool is_guard = document->guard && (source->part == PART_GUARD || source->request->is_function);
    const struct syntax_sql *sql = is_guard ? document->guard_sql : document->query_sql;
    if (!sql)
        return 0;
    struct sql_source text = source_of(source, syntax, sql);
    if (!is_guard)
        return sql_read_query(syntax, &text, document, error);
    int code = sql_read_condition(syntax, &text, slice_of("", 0), document->guard, &document->rules,
                                  error);
    return code && source->is_restricted
               ? FAIL(error, ERROR_QUERY_INVALID,
                      "the guard no longer fits the schema; `freshet schema` tells an "
                      "administrator why")
               : code;
}

int compile_sql_policy(const struct query_source *source, struct syntax *syntax,
                       const json_t *policy, struct syntax_policy *tree, struct error *error)
{
    if (!tree->sql)
        return 0;
    const json_t *attributes = json_object_get(policy, "attributes");
    struct slice table = attribute_namespace(json_text(json_array_get(attributes, 0)));
    for (size_t i = 0; i < json_array_size(attributes); i++)
        if (!table.size ||
            !slice_equal(table, attribute_namespace(json_text(json_array_get(attributes, i)))))
            return FAIL(error, ERROR_QUERY_INVALID,
                        "attributes[%zu]: a policy in SQL covers columns of one table, as "
                        "\":tickets/*\" does",
                        i);
    struct sql_source text = source_of(source, syntax, tree->sql);
    return sql_read_condition(syntax, &text, table, &tree->where, &tree->rules, error);
}
