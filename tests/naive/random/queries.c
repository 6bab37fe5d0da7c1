/* Around random clauses: columns, aggregates, order and nests, for queries and subqueries. */
#include <stdio.h>

#include "tests/naive/random/maker.h"
#include "tests/naive/values.h"

enum { COLUMNS_MAX = 3 };

enum role { ROLE_OUTERMOST, ROLE_CLAUSE, ROLE_NEST };

/* One query, as it is being made. */
struct draft_query {
    struct maker *maker;
    json_t *json;
    struct scope where;
    struct scope columns; /* That are plain variables. */
    json_t *lists;        /* The targets of `collect`. */
};

static json_t *names_of(struct scope scope)
{
    json_t *names = json_array();
    for (size_t i = 0; i < scope.count; i++)
        json_array_append_new(names, json_string(scope.variables[i].name));
    return names;
}

static void set_number(json_t *object, const char *key, size_t number)
{
    json_object_set_new(object, key, json_integer((json_int_t)number));
}

/* ---- Aggregates and order */

static json_t *aggregate(struct draft_query *draft)
{
    enum { PLAIN_OPS = 6 };
    static const char *const ops[] = {"count",  "sum",        "sum",       "avg",
                                      "min",    "max",        "count-all", "count-all",
                                      "median", "percentile", "stddev",    "collect"};
    static const double fractions[] = {0, 0.25, 0.9, 1};
    struct maker *maker = draft->maker;
    bool has_all = world_has(maker->world, FORM_FUNCTIONS);
    json_t *op = json_string(ops[maker_below(maker, has_all ? COUNT_OF(ops) : PLAIN_OPS)]);
    const struct variable *source = maker_pick(maker, &draft->where);
    bool takes_any = naive_is(op, "count min max collect");
    for (int tries = 3; !takes_any && tries && source->domain == DOMAIN_ENTITY; tries--)
        source = maker_pick(maker, &draft->where);
    struct variable *target = maker_declare(
        maker, &draft->columns, naive_is(op, "min max") ? source->domain : DOMAIN_SMALL);
    target->may_be_null = true;
    json_t *how =
        json_pack("[os*s]", op, naive_is(op, "count-all") ? NULL : source->name, target->name);
    json_t *options = json_object();
    if (maker_chance(maker, 30))
        json_object_set_new(options, "per",
                            names_of(maker_some_of(maker, draft->where, !has_all, 2)));
    if (naive_is(op, "percentile"))
        json_object_set_new(options, "fraction", json_real(MAKER_PICK(maker, fractions)));
    if (json_object_size(options))
        json_array_append(how, options);
    json_decref(options);
    if (naive_is(op, "collect")) {
        json_push(draft->lists, json_string(target->name));
        draft->columns.count--;
    }
    return how;
}

static void add_aggregates(struct draft_query *draft, size_t groups_most)
{
    struct maker *maker = draft->maker;
    draft->columns = maker_some_of(maker, draft->where, 0, groups_most);
    json_t *aggregates = json_array();
    for (size_t left = 1 + maker_below(maker, 3); left; left--)
        json_push(aggregates, aggregate(draft));
    while (!draft->columns.count)
        json_push(aggregates, aggregate(draft));
    json_object_set_new(draft->json, "aggregate", aggregates);
    if (maker_chance(maker, 30))
        json_object_set_new(draft->json, "having",
                            json_pack("[o]", maker_condition(maker, &draft->columns)));
    draft->columns = maker_some_of(maker, draft->columns, VARIABLES_MAX, VARIABLES_MAX);
}

void maker_add_order_and_cut(struct maker *maker, const struct scope *choices, json_t *object)
{
    static const char *const directions[] = {NULL, "asc", "desc", "desc"};
    struct scope keys = maker_some_of(maker, *choices, 0, 2);
    json_t *order = json_array();
    for (size_t i = 0; i < keys.count; i++)
        json_array_append_new(order, json_pack("{ssss*}", "variable", keys.variables[i].name,
                                               "direction", MAKER_PICK(maker, directions)));
    json_object_set_new(object, "orderBy", order);
    if (!keys.count)
        json_object_del(object, "orderBy");
    if (maker_chance(maker, 80))
        set_number(object, "limit", 1 + maker_below(maker, 4));
    if (maker_chance(maker, 30))
        set_number(object, "offset", maker_below(maker, 3));
}

/* By a variable of `where`, or by a column that is then no longer shown. */
static void add_hidden_order(struct draft_query *draft)
{
    struct maker *maker = draft->maker;
    struct scope *columns = &draft->columns;
    maker_add_order_and_cut(maker, columns, draft->json);
    json_t *order = json_object_get(draft->json, "orderBy");
    if (!order)
        json_object_set_new(draft->json, "orderBy", order = json_array());
    const char *name = columns->count > 1 && maker_chance(maker, 50)
                           ? columns->variables[--columns->count].name
                           : maker_pick(maker, &draft->where)->name;
    JSON_EACH (key, order)
        if (naive_is(json_object_get(key, "variable"), name))
            return;
    json_t *key = json_pack("{ssss}", "variable", name, "direction",
                            maker_chance(maker, 50) ? "asc" : "desc");
    json_array_insert_new(order, maker_below(maker, json_array_size(order) + 1), key);
    if (maker_chance(maker, 40))
        json_object_del(draft->json, "limit");
}

/* ---- Whole queries */

static json_t *inner_query(struct maker *maker, const struct scope *outer, enum role role,
                           struct scope *columns);

static void add_column(struct draft_query *draft, json_t *column)
{
    json_t *find = json_object_get(draft->json, "find");
    json_array_insert_new(find, maker_below(draft->maker, json_array_size(find) + 1), column);
}

static void add_nest(struct draft_query *draft)
{
    struct maker *maker = draft->maker;
    bool sees_where = !json_object_get(draft->json, "aggregate") && maker_chance(maker, 20);
    struct scope outer = sees_where ? draft->where : draft->columns, own = {0};
    outer.depth = draft->where.depth;
    json_t *query = inner_query(maker, &outer, ROLE_NEST, &own);
    json_t *column =
        json_pack("{ssso}", "as", maker_declare(maker, &own, DOMAIN_MIXED)->name, "query", query);
    if (maker_chance(maker, 25))
        json_object_set_new(column, "one", json_true());
    add_column(draft, column);
}

/* Columns that are no plain variables. */
static void add_other_columns(struct draft_query *draft, enum role role)
{
    struct maker *maker = draft->maker;
    json_t *find = json_object_get(draft->json, "find");
    JSON_EACH (list, draft->lists)
        add_column(draft, json_incref(list));
    if (maker_tries(maker, FORM_NESTS, 6)) {
        const char *name = maker_declare(maker, &(struct scope){0}, DOMAIN_SMALL)->name;
        json_t *value = world_value(maker->world, DOMAIN_SMALL);
        add_column(draft, json_pack("{sssO}", "as", name, "value", value));
    }
    if (*draft->where.nest && !json_object_get(draft->json, "aggregate")) {
        json_push(find, json_string(draft->where.nest));
    } else {
        for (unsigned percent = role == ROLE_OUTERMOST ? 55
                                : role == ROLE_NEST    ? 30
                                                       : 8;
             maker->subqueries < SUBQUERIES_MAX && maker_tries(maker, FORM_NESTS, percent);
             percent /= 3)
            add_nest(draft);
    }
    if (role != ROLE_CLAUSE && maker_tries(maker, FORM_NESTS, 50))
        json_object_set_new(draft->json, "key",
                            names_of(maker_some_of(maker, draft->columns, 1, 2)));
}

/* `where` starts with its inputs. */
static json_t *query_over(struct maker *maker, struct scope where, enum role role,
                          struct scope *columns)
{
    struct draft_query draft = {maker, json_object(), where, .lists = json_array()};
    json_object_set_new(draft.json, "where", maker_where(maker, &draft.where));
    if (maker_chance(maker, role == ROLE_CLAUSE ? 45 : 28))
        add_aggregates(&draft, role == ROLE_OUTERMOST ? 2 : 1);
    else
        draft.columns = maker_some_of(maker, draft.where, 1, COLUMNS_MAX);
    if (maker_tries(maker, FORM_HIDDEN_ORDER, 30))
        add_hidden_order(&draft);
    else if (maker_chance(maker, role == ROLE_OUTERMOST ? 28 : 45))
        maker_add_order_and_cut(maker, &draft.columns, draft.json);
    json_object_set_new(draft.json, "find", names_of(draft.columns));
    add_other_columns(&draft, role);
    json_decref(draft.lists);
    *columns = draft.columns;
    return draft.json;
}

json_t *maker_query(struct maker *maker, struct scope *columns)
{
    return query_over(maker, (struct scope){0}, ROLE_OUTERMOST, columns);
}

/* ---- Subqueries */

/* Many queries have these, so that their views share rows. Each takes ?in and gives ?out. No
 * scope has a variable called ?e or ?s. */
static const struct stock_query {
    enum domain domain;
    const char *json;
} stock_queries[] = {
    {DOMAIN_SMALL, "{'where': [['?e', ':r/a', '?in']], 'aggregate': [['count', '?e', '?out']]}"},
    {DOMAIN_SMALL, "{'where': [['?in', ':v/small', '?s']], 'aggregate': [['max', '?s', '?out']]}"},
    {DOMAIN_SMALL, "{'where': [['?in', ':r/b', '?e'], ['?e', ':v/small', '?s']],"
                   " 'aggregate': [['sum', '?s', '?out']]}"},
    {DOMAIN_ENTITY, "{'where': [['?in', ':r/a', '?out']], 'limit': 1}"},
    {DOMAIN_ENTITY, "{'where': [['?out', ':r/b', '?in'], ['optional', ['?out', ':v/small', '?s']]],"
                    " 'orderBy': [{'variable': '?s', 'direction': 'desc'}], 'limit': 2}"},
    {DOMAIN_ENTITY, "{'where': [['?out', ':v/small', '?s'], ['!=', '?out', '?in']],"
                    " 'orderBy': [{'variable': '?s'}], 'offset': 1, 'limit': 2}"},
};

/* NULL if there is no entity to give it. */
static json_t *stock_query(struct maker *maker, const struct scope *outer, struct scope *columns)
{
    const struct stock_query *stock = &MAKER_PICK(maker, stock_queries);
    json_t *input = maker_operand(maker, outer, DOMAIN_ENTITY);
    if (!input)
        return NULL;
    struct variable *column = maker_declare(maker, columns, stock->domain);
    column->may_be_null = true;
    json_t *query = json_renamed(json_renamed(json_of_quoted(stock->json), "?out", column->name),
                                 "?in", json_string_value(input));
    json_object_set_new(query, "in", json_pack("[o]", input));
    json_object_set_new(query, "find", names_of(*columns));
    return query;
}

static json_t *inner_query(struct maker *maker, const struct scope *outer, enum role role,
                           struct scope *columns)
{
    maker->subqueries++;
    json_t *query = maker_chance(maker, 35) ? stock_query(maker, outer, columns) : NULL;
    if (query)
        return query;
    struct scope inputs = maker_some_of(maker, *outer, 0, 1);
    json_t *entity = maker_chance(maker, 80) ? maker_operand(maker, outer, DOMAIN_ENTITY) : NULL;
    if (entity && !scope_has(&inputs, json_string_value(entity)))
        scope_add(&inputs, json_string_value(entity), DOMAIN_ENTITY);
    json_decref(entity);
    inputs.depth = outer->depth + 1;
    for (size_t i = 0; i < inputs.count; i++)
        inputs.variables[i].is_reserved = false;
    query = query_over(maker, inputs, role, columns);
    if (inputs.count)
        json_object_set_new(query, "in", names_of(inputs));
    if (inputs.count && maker->parameter_count && maker_chance(maker, 20)) /* As it need not. */
        json_push(json_object_get(query, "in"), json_string("?p0"));
    return query;
}

static bool has_name(const json_t *tree, const char *name)
{
    char *text = json_dumps(tree, JSON_COMPACT), quoted[NAME_BYTES + 2];
    snprintf(quoted, sizeof quoted, "\"%s\"", name);
    bool has = strstr(text, quoted);
    free(text);
    return has;
}

/* Gives one of the query's own variables the name of one outside. A column then joins with that,
 * and any other variable must not. */
static json_t *share_name(struct maker *maker, const struct scope *outer, json_t *query,
                          struct scope *columns)
{
    const struct variable *column = maker_pick(maker, columns);
    json_t *other = maker_known(maker, outer, column->domain);
    char own[NAME_BYTES];
    snprintf(own, sizeof own, "?v%u", maker->names);
    if (maker_chance(maker, 70))
        memcpy(own, column->name, sizeof own);
    size_t index = scope_index(columns, own);
    if (other && !scope_has(outer, own) && !has_name(query, json_string_value(other)) &&
        (index < columns->count || !has_name(json_object_get(query, "find"), own))) {
        query = json_renamed(query, own, json_string_value(other));
        if (index < columns->count)
            columns->variables[index] = columns->variables[--columns->count];
    }
    json_decref(other);
    return query;
}

json_t *maker_subquery(struct maker *maker, struct scope *outer)
{
    struct scope columns = {0};
    json_t *query = inner_query(maker, outer, ROLE_CLAUSE, &columns);
    if (maker_chance(maker, 35))
        query = share_name(maker, outer, query, &columns);
    for (const struct variable *at = columns.variables; at < columns.variables + columns.count;
         at++)
        if (!scope_has(outer, at->name))
            scope_add(outer, at->name, at->domain)->may_be_null = at->may_be_null;
    JSON_EACH (column, json_object_get(query, "find"))
        if (json_object_get(column, "query"))
            snprintf(outer->nest, NAME_BYTES, "%s",
                     json_string_value(json_object_get(column, "as")));
    return json_pack("[so]", "query", query);
}

json_t *maker_subquery_binding(struct maker *maker, const struct scope *outer, const char *name)
{
    for (;;) {
        struct scope columns = {0};
        json_t *query = inner_query(maker, outer, ROLE_CLAUSE, &columns);
        const char *own = maker_pick(maker, &columns)->name;
        if (!scope_has(outer, own) && !has_name(query, name))
            return json_pack("[so]", "query", json_renamed(query, own, name));
        json_decref(query);
    }
}
