/* What becomes of the solutions of `where`: columns, aggregates, order, cuts and the window. */
#include "query/bind/parser.h"

#include <math.h>

#include "base/value/instant.h"
#include "query/syntax/cursor.h"

static int parse_used_variable(struct parser *parser, const struct scope *scope, const json_t *term,
                               slot_t *slot)
{
    if (!is_variable(term))
        return REFUSE(parser, "expected a variable, such as \"?name\"");
    return parse_term(parser, scope, term, USE_OPERAND, slot);
}

static int parse_variables(struct parser *parser, const struct scope *scope, const json_t *json,
                           const char *place, struct slot_list *list)
{
    size_t count = json_array_size(json);
    if (!json_is_array(json) || count > SLOTS_MAX)
        return REFUSE(parser, "\"%s\" must be an array of at most %d variables", place, SLOTS_MAX);
    *list = (struct slot_list){NEW_ARRAY(&parser->query->arena, slot_t, count), count};
    for (size_t i = 0; i < count; i++)
        if (parse_used_variable(parser, scope, json_array_get(json, i), &list->items[i]))
            return error_locate(parser->error, "%s[%zu]", place, i);
    return 0;
}

static int parse_aggregate(struct parser *parser, const struct scope *scope, const json_t *json,
                           struct aggregate *aggregate)
{
    static const char *const keys[] = {"per", NULL};
    int fold = word_index(json_array_get(json, 0), fold_names, FOLD_KINDS);
    const json_t *target = json_array_get(json, 2);
    json_t *options = json_array_get(json, 3);
    if (fold < 0 || !is_variable(target) || json_array_size(json) > 4)
        return REFUSE(parser, "an aggregate must be [op, \"?source\", \"?target\"], with op one of "
                              "count sum avg min max");
    aggregate->fold = (enum fold)fold;
    aggregate->has_per = options;
    if (parse_used_variable(parser, scope, json_array_get(json, 1), &aggregate->source) ||
        json_check_keys(options, keys, ERROR_QUERY_INVALID, parser->error) ||
        (options &&
         parse_variables(parser, scope, json_object_get(options, "per"), "per", &aggregate->per)))
        return (int)parser->error->code;
    return slot_new(parser, json_text(target), &aggregate->target);
}

/* Adds the targets to `columns`, where they hide any variable of the same name. */
static int parse_aggregates(struct parser *parser, const struct scope *scope, const json_t *json,
                            struct scope *columns)
{
    struct query *query = parser->query;
    if (json && !json_is_array(json))
        return REFUSE(parser, "\"aggregate\" must be an array");
    query->aggregate_count = json_array_size(json);
    query->aggregates = NEW_ARRAY(&query->arena, struct aggregate, query->aggregate_count);
    for (size_t i = 0; i < query->aggregate_count; i++) {
        if (parse_aggregate(parser, scope, json_array_get(json, i), &query->aggregates[i]))
            return error_locate(parser->error, "aggregate[%zu]", i);
        slot_t target = query->aggregates[i].target;
        name_push(parser, &columns->names,
                  (struct name){.text = query->slots[target].name, .slot = target});
    }
    return 0;
}

struct unnamed_ends {
    const struct query *query;
    struct slot_set slots;
};

static void note_unnamed_ends(void *context, const struct clause *clause)
{
    struct unnamed_ends *ends = context;
    for (size_t i = TERM_FROM; clause->kind == CLAUSE_PATTERN && i < clause->terms.count; i++)
        if (ends->query->slots[clause->terms.items[i]].name.data[0] == '_')
            slots_add(&ends->slots, clause->terms.items[i]);
}

static int choose_tuple(struct parser *parser)
{
    struct query *query = parser->query;
    struct slot_set grouping = slots_of_list(query->find);
    if (query->find.count == 0 || slots_count(grouping) != query->find.count)
        return REFUSE(parser, "\"find\" must name at least one variable, and none twice");
    for (size_t i = 0; i < query->aggregate_count; i++) {
        struct slot_list target = {&query->aggregates[i].target, 1};
        if (!slots_has(&grouping, *target.items))
            return REFUSE(parser, "aggregate[%zu]: its target must be in \"find\", and its own", i);
        grouping = slots_without(grouping, slots_of_list(target));
    }
    query->grouping = slot_list_of_set(&query->arena, grouping);
    /* An end of an interval that has no name does not tell two solutions apart. */
    struct unnamed_ends ends = {query, query->parameters};
    conjunction_walk(&query->where, note_unnamed_ends, &ends);
    struct slot_set solution = slots_without(conjunction_binds(&query->where), ends.slots);
    query->tuple = query->aggregate_count ? slot_list_of_set(&query->arena, solution) : query->find;
    return 0;
}

/* After `find`, only the columns and the `in` variables can be named. */
static struct scope scope_of_columns(struct parser *parser)
{
    struct query *query = parser->query;
    struct scope scope = {.names = parser->inputs};
    for (size_t i = 0; i < query->find.count; i++) {
        slot_t slot = query->find.items[i];
        name_push(parser, &scope.names,
                  (struct name){.text = query->slots[slot].name, .slot = slot});
    }
    return scope;
}

static int find_column(struct parser *parser, const json_t *variable, size_t *column)
{
    const struct query *query = parser->query;
    if (!is_variable(variable))
        return REFUSE(parser, "expected one of the \"find\" variables");
    for (*column = 0; *column < query->find.count; ++*column)
        if (slice_equal(query->slots[query->find.items[*column]].name, json_text(variable)))
            return 0;
    return REFUSE(parser, "%.*s is not in \"find\"", QUOTED(json_text(variable)));
}

static int parse_order_key(struct parser *parser, json_t *json, struct order_key *key)
{
    static const char *const keys[] = {"variable", "direction", NULL};
    const json_t *direction = json_object_get(json, "direction");
    if (!json_is_object(json))
        return REFUSE(parser, "expected {\"variable\": \"?name\", \"direction\": \"asc\"}");
    if (json_check_keys(json, keys, ERROR_QUERY_INVALID, parser->error))
        return ERROR_QUERY_INVALID;
    key->descending = json_is_word(direction, "desc");
    if (direction && !key->descending && !json_is_word(direction, "asc"))
        return REFUSE(parser, "\"direction\" must be \"asc\" or \"desc\"");
    return find_column(parser, json_object_get(json, "variable"), &key->column);
}

/* Leaves the query's order alone if `owner` gives none. */
static int parse_order(struct parser *parser, const json_t *owner)
{
    const json_t *json = json_object_get(owner, "orderBy");
    size_t count = json_array_size(json);
    if (!json)
        return 0;
    if (!json_is_array(json) || count > SLOTS_MAX)
        return REFUSE(parser, "\"orderBy\" must be an array of at most %d keys", SLOTS_MAX);
    struct order *order = &parser->query->order;
    *order = (struct order){NEW_ARRAY(&parser->query->arena, struct order_key, count), count};
    for (size_t i = 0; i < count; i++)
        if (parse_order_key(parser, json_array_get(json, i), &order->keys[i]))
            return error_locate(parser->error, "orderBy[%zu]", i);
    return 0;
}

static int parse_count(struct parser *parser, const json_t *owner, const char *key, int64_t most,
                       uint64_t *count)
{
    const json_t *json = json_object_get(owner, key);
    double number = json_number_value(json);
    if (!json)
        return 0;
    if (!json_is_number(json) || number < 0 || number > (double)most || number != floor(number))
        return REFUSE(parser, "\"%s\" must be a whole number from 0 to %lld", key, (long long)most);
    *count = (uint64_t)number;
    return 0;
}

static int parse_filter(struct parser *parser, const struct scope *scope, json_t *json,
                        struct clause **test)
{
    static const char *const keys[] = {"column", "op", "value", NULL};
    size_t column;
    if (json_check_keys(json, keys, ERROR_QUERY_INVALID, parser->error) ||
        find_column(parser, json_object_get(json, "column"), &column))
        return ERROR_QUERY_INVALID;
    json_t *predicate = json_pack("[O?OO*]", json_object_get(json, "op"),
                                  json_object_get(json, "column"), json_object_get(json, "value"));
    int code = parse_test(parser, scope, predicate, test);
    json_decref(predicate);
    return code;
}

/* Adds the predicates or filters under `key` to those that `tests` already holds. */
static int append_tests(struct parser *parser, const json_t *owner, const char *key,
                        struct conjunction *tests)
{
    const json_t *json = json_object_get(owner, key);
    if (json && !json_is_array(json))
        return REFUSE(parser, "\"%s\" must be an array", key);
    struct scope scope = scope_of_columns(parser);
    struct clause **clauses =
        NEW_ARRAY(&parser->query->arena, struct clause *, tests->count + json_array_size(json));
    for (size_t i = 0; i < tests->count; i++)
        clauses[i] = tests->clauses[i];
    tests->clauses = clauses;
    for (size_t i = 0; i < json_array_size(json); i++) {
        json_t *item = json_array_get(json, i);
        struct clause **test = &clauses[tests->count++];
        if (strcmp(key, "filters") == 0 ? parse_filter(parser, &scope, item, test)
                                        : parse_test(parser, &scope, item, test))
            return error_locate(parser->error, "%s[%zu]", key, i);
    }
    return 0;
}

/* Tests on rows run as early as they can: within `where` they narrow scans and the views' index. */
static struct conjunction *earliest_tests(struct query *query)
{
    if (query->cut_count)
        return &query->cuts[query->cut_count].filters;
    return query->aggregate_count ? &query->having : &query->where;
}

static int parse_cursor(struct parser *parser, const json_t *json, struct cut_rule *cut)
{
    struct query *query = parser->query;
    struct cursor cursor;
    if (!json || json_is_null(json))
        return 0;
    if (!json_is_string(json) || !cursor_parse(json_text(json), &cursor) ||
        cursor.offset > INSTANT_MAX)
        return REFUSE(parser, "\"cursor\" must be the nextCursor of an earlier result");
    query->has_cursor = true;
    query->cursor_position = cursor.position;
    query->cursor_seal = cursor.seal;
    cut->offset = cursor.offset;
    return 0;
}

static int parse_window(struct parser *parser, const json_t *window)
{
    struct query *query = parser->query;
    struct cut_rule *cut = &query->cuts[query->cut_count];
    const json_t *include_count = json_object_get(window, "includeCount");
    if (include_count && !json_is_boolean(include_count))
        return REFUSE(parser, "\"includeCount\" must be true or false");
    cut->limit = WINDOW_LIMIT_DEFAULT;
    if (append_tests(parser, window, "filters", earliest_tests(query)) ||
        parse_order(parser, window) ||
        parse_count(parser, window, "offset", INSTANT_MAX, &cut->offset) ||
        parse_count(parser, window, "limit", WINDOW_LIMIT_MAX, &cut->limit) ||
        parse_cursor(parser, json_object_get(window, "cursor"), cut))
        return (int)parser->error->code;
    cut->order = query->order;
    query->cut_count++;
    query->is_window = true;
    query->includes_count = json_is_true(include_count);
    return 0;
}

int parse_output(struct parser *parser, const struct scope *scope, json_t *inner, json_t *window)
{
    struct query *query = parser->query;
    struct scope columns = *scope;
    struct cut_rule cut = {.limit = NO_LIMIT};
    if (parse_aggregates(parser, scope, json_object_get(inner, "aggregate"), &columns) ||
        parse_variables(parser, &columns, json_object_get(inner, "find"), "find", &query->find) ||
        choose_tuple(parser) || append_tests(parser, inner, "having", earliest_tests(query)) ||
        parse_order(parser, inner) ||
        parse_count(parser, inner, "offset", INSTANT_MAX, &cut.offset) ||
        parse_count(parser, inner, "limit", INSTANT_MAX, &cut.limit))
        return (int)parser->error->code;
    cut.order = query->order;
    if (cut.offset || cut.limit != NO_LIMIT)
        query->cuts[query->cut_count++] = cut;
    if (window && parse_window(parser, window))
        return error_locate(parser->error, "window");
    return 0;
}
