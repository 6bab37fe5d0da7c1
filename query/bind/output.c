/* What becomes of the solutions of `where`: columns, aggregates, order, cuts and the window. */
#include "query/bind/binder.h"

static int bind_variables(struct binder *binder, const struct scope *scope,
                          const struct syntax_terms *terms, struct slot_list *list)
{
    *list =
        (struct slot_list){NEW_ARRAY(&binder->query->arena, slot_t, terms->count), terms->count};
    int code = 0;
    for (size_t i = 0; !code && i < terms->count; i++)
        code = bind_term(binder, scope, &terms->items[i], USE_OPERAND, &list->items[i]);
    return code;
}

static int bind_aggregate(struct binder *binder, const struct scope *scope,
                          const struct syntax_aggregate *tree, struct aggregate *aggregate)
{
    const struct place *before = binder_enter(binder, tree->place);
    int fold = name_index(tree->function, fold_names, FOLD_KINDS);
    if (fold < 0 || tree->operands.count != 1)
        return REFUSE(binder, "expected an aggregate of one variable");
    aggregate->fold = (enum fold)fold;
    aggregate->has_per = tree->has_per;
    if (bind_term(binder, scope, tree->operands.items, USE_OPERAND, &aggregate->source) ||
        bind_variables(binder, scope, &tree->per, &aggregate->per))
        return (int)binder->error->code;
    return binder_leave(binder, before, slot_new(binder, tree->target.text, &aggregate->target));
}

/* In `find`, the aggregates' targets hide any variable of the same name. */
static int bind_columns(struct binder *binder, const struct scope *scope,
                        const struct syntax_query *tree)
{
    struct query *query = binder->query;
    struct scope columns = *scope;
    query->aggregate_count = tree->aggregates.count;
    query->aggregates = NEW_ARRAY(&query->arena, struct aggregate, query->aggregate_count);
    for (size_t i = 0; i < query->aggregate_count; i++) {
        if (bind_aggregate(binder, scope, &tree->aggregates.items[i], &query->aggregates[i]))
            return (int)binder->error->code;
        slot_t target = query->aggregates[i].target;
        variable_push(binder, &columns.variables,
                      (struct variable){.name = query->slots[target].name, .slot = target});
    }
    query->find.items = NEW_ARRAY(&query->arena, slot_t, tree->find.count);
    VECTOR_EACH (column, &tree->find)
        if (bind_term(binder, &columns, &column->term, USE_OPERAND,
                      &query->find.items[query->find.count++]))
            return (int)binder->error->code;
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

static int choose_tuple(struct binder *binder)
{
    struct query *query = binder->query;
    struct slot_set grouping = slots_of_list(query->find);
    if (query->find.count == 0 || slots_count(grouping) != query->find.count)
        return REFUSE(binder, "\"find\" must name at least one variable, and none twice");
    for (size_t i = 0; i < query->aggregate_count; i++) {
        struct slot_list target = {&query->aggregates[i].target, 1};
        if (!slots_has(&grouping, *target.items))
            return REFUSE(binder, "aggregate[%zu]: its target must be in \"find\", and its own", i);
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
static struct scope scope_of_columns(struct binder *binder)
{
    struct query *query = binder->query;
    struct scope scope = {.variables = binder->inputs};
    for (size_t i = 0; i < query->find.count; i++) {
        slot_t slot = query->find.items[i];
        variable_push(binder, &scope.variables,
                      (struct variable){.name = query->slots[slot].name, .slot = slot});
    }
    return scope;
}

static int find_column(struct binder *binder, const struct syntax_term *variable, size_t *column)
{
    const struct query *query = binder->query;
    for (*column = 0; *column < query->find.count; ++*column)
        if (slice_equal(query->slots[query->find.items[*column]].name, variable->text))
            return 0;
    binder_enter(binder, variable->place);
    return REFUSE(binder, "%.*s is not in \"find\"", QUOTED(variable->text));
}

/* Leaves the query's order alone if the tree gives none. */
static int bind_cut(struct binder *binder, const struct syntax_cut *tree, struct cut_rule *cut)
{
    struct order *order = &binder->query->order;
    size_t count = tree->order.count;
    if (tree->has_order)
        *order = (struct order){NEW_ARRAY(&binder->query->arena, struct order_key, count), count};
    for (size_t i = 0; i < count; i++) {
        order->keys[i].descending = tree->order.items[i].descending;
        if (find_column(binder, &tree->order.items[i].variable, &order->keys[i].column))
            return (int)binder->error->code;
    }
    cut->order = *order;
    cut->offset = tree->offset;
    cut->limit = tree->has_limit ? tree->limit : NO_LIMIT;
    return 0;
}

/* Tests on rows run as early as they can: within `where` they narrow scans and the views' index. */
static struct conjunction *earliest_tests(struct query *query)
{
    if (query->cut_count)
        return &query->cuts[query->cut_count].filters;
    return query->aggregate_count ? &query->having : &query->where;
}

static int bind_row_tests(struct binder *binder, const struct syntax_clauses *tests,
                          bool are_filters)
{
    struct scope scope = scope_of_columns(binder);
    VECTOR_EACH (tree, tests) {
        const struct place *before = binder_enter(binder, tree->place);
        struct clause *test;
        size_t column;
        if ((are_filters && find_column(binder, tree->terms.items->operands.items, &column)) ||
            bind_test(binder, &scope, tree->terms.items, &test))
            return (int)binder->error->code;
        conjunction_append(binder, earliest_tests(binder->query), test);
        binder_leave(binder, before, 0);
    }
    return 0;
}

static int bind_window(struct binder *binder, const struct syntax_window *window)
{
    struct query *query = binder->query;
    struct cut_rule *cut = &query->cuts[query->cut_count];
    if (bind_row_tests(binder, &window->filters, true) || bind_cut(binder, &window->cut, cut))
        return (int)binder->error->code;
    query->cut_count++;
    query->is_window = true;
    query->includes_count = window->includes_count;
    query->has_cursor = window->has_cursor;
    query->cursor_position = window->cursor.position;
    query->cursor_seal = window->cursor.seal;
    if (window->has_cursor)
        cut->offset = window->cursor.offset;
    return 0;
}

int bind_output(struct binder *binder, const struct scope *scope, const struct syntax_query *tree,
                const struct syntax_window *window)
{
    struct query *query = binder->query;
    struct cut_rule cut = {0};
    if (bind_columns(binder, scope, tree) || choose_tuple(binder) ||
        bind_row_tests(binder, &tree->having, false) || bind_cut(binder, &tree->cut, &cut))
        return (int)binder->error->code;
    if (cut.offset || cut.limit != NO_LIMIT)
        query->cuts[query->cut_count++] = cut;
    return window ? bind_window(binder, window) : 0;
}
