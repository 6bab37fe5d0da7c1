/* From a query to its rows: grouping, aggregates, nests, order, cuts and windows. A row here is a
 * list of bindings, in front of the `in` variables. */
#include "tests/naive/facts.h"
#include "tests/naive/naive.h"
#include "tests/naive/solver.h"
#include "tests/naive/values.h"

enum { WINDOW_LIMIT_DEFAULT = 100 };

struct order {
    const json_t *order_by; /* First by these, */
    const json_t *columns;  /* then by these variables, ascending. */
};

static int compare_rows(const void *first, const void *second, void *context)
{
    const struct order *order = context;
    const struct binding *a = *(const struct binding *const *)first;
    const struct binding *b = *(const struct binding *const *)second;
    JSON_EACH (key, order->order_by) {
        json_t *x = term_value(json_object_get(key, "variable"), a);
        json_t *y = term_value(json_object_get(key, "variable"), b);
        bool reverse = naive_is(json_object_get(key, "direction"), "desc") && !json_is_null(x) &&
                       !json_is_null(y);
        if (!json_equal(x, y))
            return reverse ? naive_compare(y, x) : naive_compare(x, y);
    }
    JSON_EACH (column, order->columns) {
        int difference = naive_compare(term_value(column, a), term_value(column, b));
        if (difference)
            return difference;
    }
    return 0;
}

static void sort(struct solutions *rows, struct order order)
{
    if (rows->count)
        qsort_r(rows->items, rows->count, sizeof *rows->items, compare_rows, &order);
}

/* The index after the run of rows that agree with row `first` on `columns`. */
static size_t end_of_run(const struct solutions *rows, size_t first, const json_t *columns)
{
    size_t end = first;
    while (end < rows->count && compare_rows(&rows->items[first], &rows->items[end],
                                             &(struct order){NULL, columns}) == 0)
        end++;
    return end;
}

/* The value of `source` once for each distinct binding of `columns`, whose first it is. So they
 * come in order. */
static json_t *values_per(struct solver *solver, struct solutions *group, json_t *source,
                          const json_t *columns)
{
    json_t *values = solver_keep(solver, json_array());
    sort(group, (struct order){NULL, columns});
    for (size_t at = 0; at < group->count; at = end_of_run(group, at, columns))
        if (!json_is_null(term_value(source, group->items[at])))
            json_array_append(values, term_value(source, group->items[at]));
    return values;
}

static json_t *fold_numbers(struct solver *solver, const json_t *op, const json_t *values,
                            const json_t *options)
{
    json_t *numbers = solver_keep(solver, json_array());
    JSON_EACH (value, values)
        if (naive_is_number(value))
            json_array_append(numbers, value);
    if (!json_array_size(numbers))
        return json_null();
    if (naive_is(op, "stddev"))
        return solver_keep(solver, naive_deviation(numbers));
    if (naive_is(op, "median"))
        return solver_keep(solver, naive_percentile(numbers, solver_keep(solver, json_real(0.5))));
    if (naive_is(op, "percentile"))
        return solver_keep(solver, naive_percentile(numbers, json_object_get(options, "fraction")));
    json_t *sum = solver_keep(solver, naive_sum(numbers));
    if (naive_is(op, "sum") || json_is_null(sum))
        return sum;
    json_t *count = solver_keep(solver, json_integer((json_int_t)json_array_size(numbers)));
    return solver_keep(solver, naive_calculate('/', sum, count));
}

/* `how` is [op, source, target, options]. Options may be missing, and so may count-all's source. */
static json_t *target_of(const json_t *how)
{
    return json_array_get(how, json_is_string(json_array_get(how, 2)) ? 2 : 1);
}

static json_t *aggregate(struct solver *solver, struct solutions *group, const json_t *how)
{
    json_t *op = json_array_get(how, 0);
    json_t *source = naive_is(op, "count-all") ? json_true() : json_array_get(how, 1);
    json_t *options = json_array_get(how, json_array_size(how) - 1);
    json_t *per = json_object_get(options, "per");
    json_t *columns = solver_keep(solver, json_pack("[O]", source));
    if (!naive_is(op, "count min max")) {
        json_array_extend(columns, per);
        for (const struct binding *at = !per && group->count ? group->items[0] : NULL; at;
             at = at->earlier)
            json_array_append(columns, (json_t *)at->variable);
    }
    json_t *values = values_per(solver, group, source, columns);
    size_t count = json_array_size(values);
    if (naive_is(op, "count count-all"))
        return solver_keep(solver, json_integer((json_int_t)count));
    if (naive_is(op, "min max"))
        return count ? json_array_get(values, naive_is(op, "min") ? 0 : count - 1) : json_null();
    return naive_is(op, "collect") ? values : fold_numbers(solver, op, values, options);
}

/* Gives each `_` that `where` itself binds a name, so that aggregates can tell its values apart. */
static void name_blanks(const struct solver *solver, json_t *clause, int *count)
{
    enum clause_kind kind = solver_kind(solver, clause);
    json_t *terms = json_is_object(clause) ? json_object_get(clause, "pattern") : clause;
    JSON_EACH (term, terms) {
        if (kind == CLAUSE_OPTIONAL && term_index)
            name_blanks(solver, term, count);
        else if (naive_is(term, "_"))
            json_array_set_new(terms, term_index, json_sprintf("? %d", ++*count));
    }
}

static void add_grouping(json_t *grouping, const json_t *query, json_t *variable)
{
    JSON_EACH (how, json_object_get(query, "aggregate"))
        if (json_equal(target_of(how), variable))
            return;
    json_array_append(grouping, variable);
}

/* The variables of `where` that decide a row. */
static json_t *grouping_of(struct solver *solver, const json_t *query)
{
    json_t *grouping = solver_keep(solver, json_array());
    JSON_EACH (column, json_object_get(query, "find")) {
        if (is_variable(column))
            add_grouping(grouping, query, column);
        if (!json_object_get(query, "aggregate"))
            json_array_extend(grouping, json_object_get(json_object_get(column, "query"), "in"));
    }
    JSON_EACH (key, json_object_get(query, "orderBy"))
        add_grouping(grouping, query, json_object_get(key, "variable"));
    return grouping;
}

static struct solutions find_rows(struct solver *solver, const json_t *query,
                                  const struct binding *inputs)
{
    int blanks = 0;
    JSON_EACH (clause, json_object_get(query, "where"))
        name_blanks(solver, clause, &blanks);
    struct solutions all = solver_solve(solver, json_object_get(query, "where"), 0, inputs);
    json_t *grouping = grouping_of(solver, query);
    bool has_a_row = json_object_get(query, "aggregate") && !json_array_size(grouping);
    sort(&all, (struct order){NULL, grouping});
    struct solutions rows = {0};
    for (size_t at = 0; at < all.count || (!rows.count && has_a_row);) {
        struct solutions group = {all.count ? &all.items[at] : NULL,
                                  end_of_run(&all, at, grouping) - at, 0};
        const struct binding *row = group.count ? group.items[0] : inputs;
        JSON_EACH (how, json_object_get(query, "aggregate"))
            row = solver_bind(solver, row, target_of(how), aggregate(solver, &group, how));
        VECTOR_PUSH(&rows, row);
        at += group.count;
    }
    VECTOR_FREE(&all);
    return rows;
}

/* Frees the rows, and returns them as an array of objects. */
static json_t *show_rows(struct solutions *rows, const json_t *query)
{
    json_t *objects = json_array();
    VECTOR_EACH (row, rows) {
        json_t *object = json_object();
        JSON_EACH (column, json_object_get(query, "find"))
            json_object_set(object, json_string_value(column_name(column)) + 1,
                            term_value(column_name(column), *row));
        json_array_append_new(objects, object);
    }
    VECTOR_FREE(rows);
    return objects;
}

/* Of a column that is a constant or a nest. */
static json_t *value_of_column(struct solver *solver, json_t *column, const struct binding *row)
{
    json_t *query = json_object_get(column, "query");
    if (!query)
        return json_object_get(column, "value");
    struct solutions rows = solver_subquery(solver, query, row);
    json_t *nest = solver_keep(solver, show_rows(&rows, query));
    if (!json_is_true(json_object_get(column, "one")))
        return nest;
    return json_array_size(nest) ? json_array_get(nest, 0) : json_null();
}

/* Ties go by the plain columns, and only then by the nests. */
static struct order order_of(struct solver *solver, const json_t *query)
{
    json_t *columns = solver_keep(solver, json_array()), *nests = solver_keep(solver, json_array());
    JSON_EACH (column, json_object_get(query, "find"))
        json_array_append(json_object_get(column, "query") ? nests : columns, column_name(column));
    json_array_extend(columns, nests);
    return (struct order){json_object_get(query, "orderBy"), columns};
}

static void sort_without_repeats(struct solutions *rows, struct order order)
{
    sort(rows, order);
    size_t kept = 0;
    VECTOR_EACH (row, rows)
        if (!kept || compare_rows(&rows->items[kept - 1], row, &order))
            rows->items[kept++] = *row;
    rows->count = kept;
}

static void keep_if(struct solver *solver, struct solutions *rows, json_t *condition)
{
    size_t kept = 0;
    VECTOR_EACH (row, rows)
        if (condition_holds(solver, condition, *row))
            rows->items[kept++] = *row;
    rows->count = kept;
}

/* Applies the `offset` and `limit` of a query or window; true if rows followed the limit. */
static bool cut(struct solutions *rows, const json_t *keys, size_t limit)
{
    size_t at = (size_t)json_integer_value(json_object_get(keys, "offset"));
    if (json_object_get(keys, "limit"))
        limit = (size_t)json_integer_value(json_object_get(keys, "limit"));
    size_t kept = 0;
    while (at < rows->count && kept < limit)
        rows->items[kept++] = rows->items[at++];
    bool more = at < rows->count;
    rows->count = kept;
    return more;
}

struct solutions solver_subquery(struct solver *solver, const json_t *query,
                                 const struct binding *outer)
{
    const struct binding *inputs = solver->constants;
    JSON_EACH (input, json_object_get(query, "in"))
        inputs = solver_bind(solver, inputs, input, term_value(input, outer));
    struct solutions rows = find_rows(solver, query, inputs);
    JSON_EACH (column, json_object_get(query, "find"))
        for (size_t i = 0; json_is_object(column) && i < rows.count; i++)
            rows.items[i] = solver_bind(solver, rows.items[i], column_name(column),
                                        value_of_column(solver, column, rows.items[i]));
    JSON_EACH (condition, json_object_get(query, "having"))
        keep_if(solver, &rows, condition);
    sort_without_repeats(&rows, order_of(solver, query));
    cut(&rows, query, SIZE_MAX);
    return rows;
}

static void apply_window(struct solver *solver, struct solutions *rows, const json_t *window,
                         struct order order, json_t *result)
{
    JSON_EACH (filter, json_object_get(window, "filters"))
        keep_if(solver, rows,
                solver_keep(solver, json_pack("[OOO*]", json_object_get(filter, "op"),
                                              json_object_get(filter, "column"),
                                              json_object_get(filter, "value"))));
    if (json_object_get(window, "orderBy"))
        order.order_by = json_object_get(window, "orderBy");
    sort(rows, order);
    if (json_is_true(json_object_get(window, "includeCount")))
        json_object_set_new(result, "totalCount", json_integer((json_int_t)rows->count));
    json_object_set_new(result, "more", json_boolean(cut(rows, window, WINDOW_LIMIT_DEFAULT)));
}

static json_t *inner_query(const json_t *request)
{
    json_t *query = json_object_get(request, "query");
    return json_object_get(query, "inner") ? json_object_get(query, "inner") : query;
}

static json_t *visible_facts(const json_t *facts, const json_t *request, int64_t now)
{
    json_t *fixed = json_object_get(json_object_get(request, "validTime"), "at");
    bool all_time = naive_is(json_object_get(inner_query(request), "validTime"), "all");
    json_t *visible = json_array();
    JSON_EACH (entry, facts)
        if (all_time || entry_holds_at(entry, fixed ? json_integer_value(fixed) : now))
            json_array_append(visible, entry);
    return visible;
}

/* Returns the solver's own copy of the request. */
static json_t *open_request(struct solver *solver, json_t *facts, const json_t *request,
                            int64_t now)
{
    json_t *copy = naive_normalise(request);
    solver_open(solver, facts, now, json_object_get(inner_query(copy), "rules"),
                json_object_get(copy, "bindings"));
    return solver_keep(solver, copy);
}

json_t *naive_evaluate(const json_t *facts, const json_t *request, int64_t now)
{
    struct solver solver;
    request = open_request(&solver, visible_facts(facts, request, now), request, now);
    json_t *query = inner_query(request);
    struct solutions rows = solver_subquery(&solver, query, solver.constants);
    struct order order = order_of(&solver, query);
    json_t *result = json_pack("{s[]}", "rows");
    if (query != json_object_get(request, "query"))
        apply_window(&solver, &rows, json_object_get(request, "query"), order, result);
    else if (json_object_get(request, "window"))
        apply_window(&solver, &rows, json_object_get(request, "window"), order, result);
    json_object_set_new(result, "rows", show_rows(&rows, query));
    solver_close(&solver);
    return result;
}

static void add_called_leaves(struct solver *solver, const json_t *name, json_t *uncalled,
                              json_t *leaves)
{
    for (size_t i = json_array_size(uncalled); i-- > 0;) {
        json_t *rule = json_array_get(uncalled, i);
        if (!json_equal(json_object_get(rule, "name"), name))
            continue;
        json_array_extend(leaves, solver_leaves(solver, json_object_get(rule, "body")));
        json_array_remove(uncalled, i);
    }
}

/* Opens the solver, and returns the request's leaves with those of the rules that it calls. */
static json_t *open_leaves(struct solver *solver, const json_t *request, bool with_uncalled_rules)
{
    json_t *query = inner_query(open_request(solver, json_array(), request, 0));
    json_t *leaves = solver_leaves(solver, query);
    json_t *uncalled = solver_keep(solver, json_copy(json_object_get(query, "rules")));
    if (with_uncalled_rules)
        JSON_EACH (rule, json_object_get(query, "rules"))
            add_called_leaves(solver, json_object_get(rule, "name"), uncalled, leaves);
    JSON_EACH (leaf, leaves) {
        json_t *clause = json_array_get(leaf, 0);
        if (solver_kind(solver, clause) == CLAUSE_CALL)
            add_called_leaves(solver, json_array_get(clause, 0), uncalled, leaves);
    }
    return leaves;
}

static json_t *attributes_of(const json_t *request, bool with_uncalled_rules)
{
    struct solver solver;
    json_t *leaves = open_leaves(&solver, request, with_uncalled_rules);
    json_t *attributes = json_array();
    JSON_EACH (leaf, leaves) {
        json_t *clause = json_array_get(leaf, 0);
        json_t *terms = json_is_object(clause) ? json_object_get(clause, "pattern") : clause;
        if (solver_kind(&solver, clause) != CLAUSE_PATTERN)
            continue;
        json_t *attribute = term_value(json_array_get(terms, ENTRY_ATTRIBUTE), NULL);
        json_array_append(attributes, attribute ? attribute : json_null());
    }
    solver_close(&solver);
    return attributes;
}

int64_t naive_clock_unit(const json_t *request)
{
    struct solver solver;
    json_t *leaves = open_leaves(&solver, request, false);
    int64_t finest = 0;
    JSON_EACH (leaf, leaves) {
        json_t *clause = json_array_get(leaf, 0);
        if (solver_kind(&solver, clause) == CLAUSE_NOW &&
            (!finest || clock_unit_ms(clause) < finest))
            finest = clock_unit_ms(clause);
    }
    solver_close(&solver);
    return finest;
}

json_t *naive_attributes(const json_t *request)
{
    return attributes_of(request, false);
}

json_t *naive_named_attributes(const json_t *request)
{
    return attributes_of(request, true);
}

json_t *naive_entries_of(const json_t *facts, const json_t *attributes)
{
    json_t *entries = json_array();
    JSON_EACH (entry, facts) {
        bool is_read = false;
        JSON_EACH (attribute, attributes)
            is_read = is_read || json_is_null(attribute) ||
                      json_equal(attribute, json_array_get(entry, ENTRY_ATTRIBUTE));
        if (is_read)
            json_array_append(entries, entry);
    }
    return entries;
}

int64_t naive_next_boundary(const json_t *facts, int64_t now)
{
    int64_t next = INT64_MAX;
    JSON_EACH (entry, facts) {
        struct span span = entry_span(entry);
        int64_t boundary = span.from > now ? span.from : span.to;
        if (boundary > now && boundary < next)
            next = boundary;
    }
    return next;
}
