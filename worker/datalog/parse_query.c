/* From a request to a query: its outer keys, its limits, and what is derived once it is parsed. */
#include "worker/datalog/parser.h"

#include "base/memory.h"
#include "base/vector.h"
#include "proto/frame.h"
#include "worker/datalog/list.h"
#include "worker/datalog/print.h"

enum {
    NESTING_MAX = 64,       /* Arrays and objects within each other. Over: query.invalid. */
    CONTAINERS_MAX = 4096,  /* Arrays and objects in all. Over: query.invalid. */
    LOOSE_NAMES_MAX = 8192, /* Mentions of variables. Over: query.invalid. */
};

struct bulk {
    size_t containers;
    size_t variables;
};

/* Refuses early what would make the later, quadratic, checks slow. */
static bool is_modest(json_t *json, size_t depth, struct bulk *bulk)
{
    if (!json_is_array(json) && !json_is_object(json))
        return (bulk->variables += is_variable(json)) <= LOOSE_NAMES_MAX;
    bool modest = depth < NESTING_MAX && ++bulk->containers <= CONTAINERS_MAX;
    for (size_t i = 0; modest && i < json_array_size(json); i++)
        modest = is_modest(json_array_get(json, i), depth + 1, bulk);
    for (void *at = json_object_iter(json); modest && at; at = json_object_iter_next(json, at))
        modest = is_modest(json_object_iter_value(at), depth + 1, bulk);
    return modest;
}

static int parse_object(struct parser *parser, ProtobufCBinaryData text, const char *what,
                        json_t **json)
{
    if (!(*json = json_parse(slice_of_wire(text), ERROR_QUERY_INVALID, parser->error)))
        return error_locate(parser->error, "%s", what);
    if (!json_is_object(*json))
        return REFUSE(parser, "the %s must be an object", what);
    if (!is_modest(*json, 0, &(struct bulk){0}))
        return REFUSE(parser,
                      "the %s has more than %d arrays and objects, %d mentions of variables or %d "
                      "levels",
                      what, CONTAINERS_MAX, LOOSE_NAMES_MAX, NESTING_MAX);
    return 0;
}

static int parse_inputs(struct parser *parser, const json_t *inputs)
{
    if (inputs && !json_is_array(inputs))
        return REFUSE(parser, "\"in\" must be an array of variables");
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *input = json_array_get(inputs, i);
        struct name name = {.text = json_text(input)};
        if (!is_variable(input) || name_find(parser->inputs, name.text))
            return REFUSE(parser, "in[%zu]: expected a variable that is not yet listed", i);
        if (slot_new(parser, name.text, &name.slot))
            return (int)parser->error->code;
        slots_add(&parser->query->parameters, name.slot);
        name_push(parser, &parser->inputs, name);
    }
    return 0;
}

static int parse_time(struct parser *parser, const Wire__Request *request, const json_t *mode)
{
    if (mode && !json_is_word(mode, "all"))
        return REFUSE(parser, "a query's \"validTime\" can only be \"all\"; \"now\" and \"fixed\" "
                              "are options of the request");
    if (mode && request->valid_time_case != WIRE__REQUEST__VALID_TIME__NOT_SET)
        return REFUSE(parser, "the request's \"validTime\" cannot go with a query's \"all\"");
    bool is_fixed = request->valid_time_case == WIRE__REQUEST__VALID_TIME_FIXED_AT;
    parser->query->time_mode = mode ? TIME_ALL : is_fixed ? TIME_FIXED : TIME_NOW;
    parser->query->fixed_at = is_fixed ? request->fixed_at : 0;
    return 0;
}

static int parse_inner(struct parser *parser, const Wire__Request *request, json_t *inner,
                       json_t *window)
{
    static const char *const keys[] = {"in",        "find",      "where",   "rules",
                                       "aggregate", "having",    "orderBy", "limit",
                                       "offset",    "validTime", NULL};
    struct query *query = parser->query;
    const json_t *where = json_object_get(inner, "where");
    const json_t *rules = json_object_get(inner, "rules");
    if (json_check_keys(inner, keys, ERROR_QUERY_INVALID, parser->error))
        return error_locate(parser->error, "query");
    if (!json_is_array(where) || !json_object_get(inner, "find"))
        return REFUSE(parser, "a query needs \"find\", its columns, and \"where\", its clauses");
    if (parse_time(parser, request, json_object_get(inner, "validTime")) ||
        parse_inputs(parser, json_object_get(inner, "in")) || (rules && parse_rules(parser, rules)))
        return (int)parser->error->code;
    struct scope scope = {.names = parser->inputs};
    if (parse_conjunction(parser, &scope, (struct clause_list){where, 0, false}, "where",
                          &query->where))
        return (int)parser->error->code;
    if (check_order_exists(parser, &query->where, query->parameters))
        return error_locate(parser->error, "where[%zu]",
                            first_stuck_clause(&query->where, query->parameters));
    return parse_output(parser, &scope, inner, window);
}

static int parse_documents(struct parser *parser, const Wire__Request *request, json_t *outer,
                           json_t *window)
{
    static const char *const keys[] = {"inner", "filters",      "orderBy", "offset",
                                       "limit", "includeCount", "cursor",  NULL};
    json_t *inner = json_object_get(outer, "inner");
    if (inner && (window || json_object_get(inner, "inner")))
        return REFUSE(parser, "a window cannot wrap another window");
    if (json_check_keys(inner ? outer : window, keys + !inner, ERROR_QUERY_INVALID, parser->error))
        return error_locate(parser->error, "window");
    return parse_inner(parser, request, inner ? inner : outer, inner ? outer : window);
}

struct attributes {
    struct query *query;
    VECTOR(struct slice) names;
};

static void note_attribute(void *context, const struct clause *clause)
{
    struct attributes *read = context;
    if (clause->kind != CLAUSE_PATTERN)
        return;
    slot_t slot = clause->terms.items[TERM_ATTRIBUTE];
    if (slots_has(&read->query->constants, slot))
        VECTOR_PUSH(&read->names, read->query->slots[slot].value);
    else
        read->query->reads_any_attribute = true;
}

static void list_read_set(struct query *query)
{
    struct attributes read = {.query = query};
    conjunction_walk_deep(&query->where, note_attribute, &read);
    if (read.names.count)
        qsort(read.names.items, read.names.count, sizeof(struct slice), slice_order);
    query->read_set = NEW_ARRAY(&query->arena, struct slice, read.names.count);
    VECTOR_EACH (name, &read.names)
        if (name == read.names.items || !slice_equal(name[-1], *name))
            query->read_set[query->read_count++] = *name;
    VECTOR_FREE(&read.names);
}

static void finish(struct parser *parser, bool snapshots)
{
    struct query *query = parser->query;
    if (snapshots && !query->cut_count) /* Only a cut keeps rows. */
        query->cuts[query->cut_count++] =
            (struct cut_rule){.order = query->order, .limit = NO_LIMIT};
    struct slice slots = slice_of(query->slots, query->slot_count * sizeof *query->slots);
    query->slots = (struct slot *)arena_copy(&query->arena, slots).data;
    query->parameter_list = slot_list_of_set(&query->arena, query->parameters);
    query->required = slots_without(conjunction_binds(&query->where),
                                    slots_union(query->nullable, query->parameters));
    list_read_set(query);
    buffer_clear(&parser->bytes);
    query->page_free_key_size = print_key(&parser->bytes, query);
    query->key = arena_copy(&query->arena, buffer_slice(&parser->bytes));
}

int query_parse(const Wire__Request *request, struct query **query, struct error *error)
{
    struct parser parser = {.query = memory_new(sizeof **query), .error = error};
    atomic_init(&parser.query->references, 1);
    parser.query->slots = arena_alloc(&parser.scratch, SLOTS_MAX * sizeof(struct slot));
    json_t *outer = NULL;
    json_t *window = NULL;
    int code = parse_object(&parser, request->query, "query", &outer);
    if (!code && request->window.len)
        code = parse_object(&parser, request->window, "window", &window);
    if (!code)
        code = parse_documents(&parser, request, outer, window);
    if (code)
        query_release(&parser.query);
    else
        finish(&parser, request->snapshots);
    json_decref(outer);
    json_decref(window);
    arena_free(&parser.scratch);
    buffer_free(&parser.bytes);
    *query = parser.query;
    return code;
}
