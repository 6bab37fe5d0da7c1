/* A bound query computes columns and nested results in its `where`, then aggregates, and cuts last.
 * A tree that wants some of that in another order is split in two: an inner query that does what
 * comes first, and an outer one that calls it and does the rest.
 *
 *   {"find": ["?t", {"as": "?labels", "query": …}], "where": […], "limit": 50}
 *
 * becomes this, so that labels are kept for 50 tickets, and not for all:
 *
 *   {"find": ["?t", {"as": "?labels", "query": …}],
 *    "where": [["query", {"find": ["?t"], "where": […], "limit": 50}]]} */
#include "query/bind/binder.h"

static bool has_column(const struct syntax_query *tree, struct slice name)
{
    VECTOR_EACH (column, &tree->find)
        if (slice_equal(column->name, name))
            return true;
    return false;
}

struct split {
    struct syntax *syntax;
    struct syntax_query *inner;
    struct syntax_query *outer;
};

/* The inner query starts with no columns, and the outer with only the call of it as its `where`. */
static struct split split_new(struct syntax *syntax, const struct syntax_query *tree)
{
    struct split split = {syntax, SYNTAX_NEW(syntax, struct syntax_query),
                          SYNTAX_NEW(syntax, struct syntax_query)};
    *split.inner = (struct syntax_query){
        .inputs = tree->inputs, .where = tree->where, .aggregates = tree->aggregates};
    *split.outer = (struct syntax_query){
        .place = tree->place, .inputs = tree->inputs, .cut = tree->cut, .key = tree->key};
    SYNTAX_APPEND(syntax, &split.outer->where,
                  (struct syntax_clause){.kind = SYNTAX_SUBQUERY, .query = split.inner});
    return split;
}

static struct syntax_column column_of(struct slice name, const struct place *place)
{
    return (struct syntax_column){place, name,
                                  .term = {.kind = SYNTAX_VARIABLE, .text = name, .place = place}};
}

static bool show_in_inner(void *context, const struct syntax_term *variable)
{
    struct split *split = context;
    if (!has_column(split->inner, variable->text))
        SYNTAX_APPEND(split->syntax, &split->inner->find,
                      column_of(variable->text, variable->place));
    return false;
}

static void show_sort_variables(struct split *split, const struct syntax_query *tree)
{
    VECTOR_EACH (key, &tree->cut.order)
        if (!has_column(tree, key->variable.text))
            show_in_inner(split, &key->variable);
}

/* The cut goes inside and the nests stay outside. NULL if a nest takes a variable that the inner
 * query would not show: rows that differ only in that may still be one row. */
static const struct syntax_query *cut_before_nests(struct binder *binder,
                                                   const struct syntax_query *tree)
{
    struct split split = split_new(binder->syntax, tree);
    VECTOR_EACH (column, &tree->find) {
        if (!column->query)
            SYNTAX_APPEND(split.syntax, &split.inner->find, *column);
        SYNTAX_APPEND(split.syntax, &split.outer->find,
                      column->query ? *column : column_of(column->name, column->place));
    }
    show_sort_variables(&split, tree);
    VECTOR_EACH (column, &tree->find)
        for (size_t i = 0; column->query && i < column->query->inputs.count; i++) {
            struct slice name = column->query->inputs.items[i].text;
            if (!has_column(split.inner, name) && !syntax_terms_name(&tree->inputs, name) &&
                !variable_find(binder->globals, name))
                return NULL;
        }
    split.inner->having = tree->having;
    split.inner->cut = tree->cut;
    split.outer->cut.offset = 0;
    split.outer->cut.has_limit = false;
    return split.inner->find.count ? split.outer : NULL;
}

/* The aggregates go inside, and all that is computed from them stays outside. */
static const struct syntax_query *aggregate_first(struct binder *binder,
                                                  const struct syntax_query *tree)
{
    struct split split = split_new(binder->syntax, tree);
    VECTOR_EACH (column, &tree->find)
        if (!column->query)
            syntax_term_has(&column->term, show_in_inner, &split);
    show_sort_variables(&split, tree);
    split.outer->find = tree->find;
    split.outer->having = tree->having;
    return split.outer;
}

const struct syntax_query *split_query(struct binder *binder, const struct syntax_query *tree)
{
    bool has_nest = false, computes = false;
    VECTOR_EACH (column, &tree->find) {
        has_nest |= column->query != NULL;
        computes |= !syntax_column_is_variable(column);
    }
    VECTOR_EACH (test, &tree->having)
        computes |= !is_plain_test(test->terms.items);
    const struct syntax_query *split = has_nest && (tree->cut.has_limit || tree->cut.offset)
                                           ? cut_before_nests(binder, tree)
                                           : NULL;
    if (split)
        return split;
    return tree->aggregates.count && computes ? aggregate_first(binder, tree) : tree;
}
