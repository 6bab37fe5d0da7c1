/* From a request to a query: its outer keys, its limits, and what is derived once it is parsed. */
#include "query/bind/parser.h"

#include "base/memory.h"
#include "base/vector.h"
#include "proto/frame.h"
#include "query/functions/list.h"
#include "query/ir/print.h"
#include "query/ir/shape.h"
#include "query/schema/typing.h"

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
    if ((!json_is_array(json) && !json_is_object(json)) || json_is_any_number(json))
        return (bulk->variables += is_variable(json)) <= LOOSE_NAMES_MAX;
    bool modest = depth < NESTING_MAX && ++bulk->containers <= CONTAINERS_MAX;
    for (size_t i = 0; modest && i < json_array_size(json); i++)
        modest = is_modest(json_array_get(json, i), depth + 1, bulk);
    for (void *at = json_object_iter(json); modest && at; at = json_object_iter_next(json, at))
        modest = is_modest(json_object_iter_value(at), depth + 1, bulk);
    return modest;
}

static int parse_object(struct parser *parser, struct slice text, const char *what, json_t **json)
{
    if (!(*json = json_parse_stored(text, ERROR_QUERY_INVALID, parser->error)))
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

static bool is_claim(const json_t *term)
{
    return json_is_string(term) &&
           strncmp(json_string_value(term), CLAIM_PREFIX, strlen(CLAIM_PREFIX)) == 0;
}

static int declare_input(struct parser *parser, const json_t *variable)
{
    struct name name = {.text = json_text(variable)};
    if (slot_new(parser, name.text, &name.slot))
        return (int)parser->error->code;
    parser->query->slots[name.slot].is_claim = is_claim(variable);
    slots_add(&parser->query->parameters, name.slot);
    name_push(parser, &parser->inputs, name);
    return 0;
}

/* Claims need no declaration, so each that is mentioned anywhere gets one. */
static int declare_claims(struct parser *parser, json_t *json)
{
    int code = is_claim(json) && !name_find(parser->inputs, json_text(json))
                   ? declare_input(parser, json)
                   : 0;
    for (size_t i = 0; !code && i < json_array_size(json); i++)
        code = declare_claims(parser, json_array_get(json, i));
    for (void *at = json_object_iter(json); !code && at; at = json_object_iter_next(json, at))
        code = declare_claims(parser, json_object_iter_value(at));
    parser->claims = parser->inputs;
    return code;
}

static int parse_inputs(struct parser *parser, const json_t *inputs)
{
    if (inputs && !json_is_array(inputs))
        return REFUSE(parser, "\"in\" must be an array of variables");
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *input = json_array_get(inputs, i);
        if (is_claim(input))
            continue;
        if (!is_variable(input) || name_find(parser->inputs, json_text(input)))
            return REFUSE(parser, "in[%zu]: expected a variable that is not yet listed", i);
        if (declare_input(parser, input))
            return (int)parser->error->code;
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

static int parse_where(struct parser *parser, const json_t *inner, const json_t *where,
                       const char *place, struct scope *scope)
{
    const json_t *rules = json_object_get(inner, "rules");
    if (parse_inputs(parser, json_object_get(inner, "in")) || (rules && parse_rules(parser, rules)))
        return (int)parser->error->code;
    *scope = (struct scope){.names = parser->inputs};
    if (parse_conjunction(parser, scope, (struct clause_list){where, 0, false}, place,
                          &parser->query->where))
        return (int)parser->error->code;
    if (check_order_exists(parser, &parser->query->where, parser->query->parameters))
        return error_locate(parser->error, "%s[%zu]", place,
                            first_stuck_clause(&parser->query->where, parser->query->parameters));
    return 0;
}

/* A guard shares its query's `in` variables and rules. */
static int parse_guard(struct parser *parser, const json_t *outer, const json_t *allow)
{
    const json_t *inner = json_object_get(outer, "inner");
    struct query *query = parser->query;
    query->is_guard = true;
    query->tuple.items = NEW_ARRAY(&query->arena, slot_t, 1);
    return parse_where(parser, inner ? inner : outer, allow, "allow", &(struct scope){0});
}

static int parse_inner(struct parser *parser, json_t *inner, json_t *window)
{
    static const char *const keys[] = {"in",        "find",      "where",   "rules",
                                       "aggregate", "having",    "orderBy", "limit",
                                       "offset",    "validTime", NULL};
    const json_t *where = json_object_get(inner, "where");
    if (json_check_keys(inner, keys, ERROR_QUERY_INVALID, parser->error))
        return error_locate(parser->error, "query");
    if (!json_is_array(where) || !json_object_get(inner, "find"))
        return REFUSE(parser, "a query needs \"find\", its columns, and \"where\", its clauses");
    struct scope scope;
    if (parse_time(parser, parser->source->request, json_object_get(inner, "validTime")) ||
        parse_where(parser, inner, where, "where", &scope))
        return (int)parser->error->code;
    return parse_output(parser, &scope, inner, window);
}

static int parse_outer(struct parser *parser, json_t *outer, json_t *window)
{
    static const char *const keys[] = {"inner", "filters",      "orderBy", "offset",
                                       "limit", "includeCount", "cursor",  NULL};
    json_t *inner = json_object_get(outer, "inner");
    if (inner && (window || json_object_get(inner, "inner")))
        return REFUSE(parser, "a window cannot wrap another window");
    if (json_check_keys(inner ? outer : window, keys + !inner, ERROR_QUERY_INVALID, parser->error))
        return error_locate(parser->error, "window");
    return parse_inner(parser, inner ? inner : outer, inner ? outer : window);
}

/* A function's definition is its guard, with the variables and rules that the guard needs. */
static int parse_function(struct parser *parser, json_t *definition)
{
    static const char *const keys[] = {"in", "rules", "allow", NULL};
    const json_t *allow = json_object_get(definition, "allow");
    if (json_object_get(definition, "query"))
        return REFUSE(parser, "that name is a named query's; ask for it by \"name\"");
    if (json_check_keys(definition, keys, ERROR_QUERY_INVALID, parser->error))
        return ERROR_QUERY_INVALID;
    if (!json_is_array(allow))
        return REFUSE(parser,
                      "a function's guard must be {\"in\": [variable, …], \"allow\": [clause, …]}");
    return parse_guard(parser, definition, allow);
}

static int parse_definition(struct parser *parser, json_t *definition, json_t *window)
{
    static const char *const keys[] = {"query", "allow", NULL};
    json_t *outer = json_object_get(definition, "query");
    const json_t *allow = json_object_get(definition, "allow");
    if (parser->source->request->is_function)
        return parse_function(parser, definition);
    if (!outer && allow)
        return REFUSE(parser, "that name is a live function's; ask for it by \"function\"");
    if (json_check_keys(definition, keys, ERROR_QUERY_INVALID, parser->error))
        return ERROR_QUERY_INVALID;
    if (!json_is_object(outer) || (allow && !json_is_array(allow)))
        return REFUSE(parser, "a named query must be {\"query\": query, \"allow\": [clause, …]}");
    if (parser->source->part == PART_GUARD)
        return parse_guard(parser, outer, allow);
    parser->query->has_guard = allow;
    return parse_outer(parser, outer, window);
}

static int parse_documents(struct parser *parser, json_t **outer, json_t **window)
{
    const struct query_source *source = parser->source;
    bool is_named = source->definition.size;
    bool has_window = source->request->window.len && source->part != PART_GUARD;
    if (parse_object(parser, is_named ? source->definition : slice_of_wire(source->request->query),
                     "query", outer) ||
        (has_window &&
         parse_object(parser, slice_of_wire(source->request->window), "window", window)) ||
        (source->policies.size && !(parser->policies = json_parse_stored(
                                        source->policies, ERROR_QUERY_INVALID, parser->error))) ||
        declare_claims(parser, *outer) || declare_claims(parser, *window) ||
        declare_claims(parser, parser->policies))
        return (int)parser->error->code;
    return (is_named ? parse_definition : parse_outer)(parser, *outer, *window);
}

struct attributes {
    const struct query *query;
    bool with_policies;
    bool has_any;
    VECTOR(struct slice) names;
};

static void note_attribute(void *context, const struct clause *clause)
{
    struct attributes *read = context;
    if (clause->kind != CLAUSE_PATTERN || (clause->is_policy && !read->with_policies))
        return;
    slot_t slot = clause->terms.items[TERM_ATTRIBUTE];
    if (slots_has(&read->query->constants, slot))
        VECTOR_PUSH(&read->names, read->query->slots[slot].value);
    else
        read->has_any = true;
}

static struct read_set list_reads(struct query *query, bool with_policies)
{
    struct attributes read = {.query = query, .with_policies = with_policies};
    conjunction_walk_deep(&query->where, note_attribute, &read);
    if (read.names.count)
        qsort(read.names.items, read.names.count, sizeof(struct slice), slice_order);
    struct read_set set = {NEW_ARRAY(&query->arena, struct slice, read.names.count), 0,
                           read.has_any};
    VECTOR_EACH (name, &read.names)
        if (name == read.names.items || !slice_equal(name[-1], *name))
            set.attributes[set.count++] = *name;
    VECTOR_FREE(&read.names);
    return set;
}

/* Views are told apart only by the claims that they read, and guards by the bindings. */
static void drop_unread_parameters(struct query *query)
{
    struct slot_set unread = {0};
    for (size_t i = 0; i < query->slot_count; i++) {
        const struct slot *slot = &query->slots[i];
        if ((slot->is_claim || query->is_guard) && slot->name.size && !slot->used_as_list &&
            !slot->used_as_value)
            slots_add(&unread, i);
    }
    query->parameters = slots_without(query->parameters, unread);
}

static void finish(struct parser *parser)
{
    struct query *query = parser->query;
    /* Only a cut keeps rows. */
    if (parser->source->request->snapshots && !query->cut_count && !query->is_guard)
        query->cuts[query->cut_count++] =
            (struct cut_rule){.order = query->order, .limit = NO_LIMIT};
    struct slice slots = slice_of(query->slots, query->slot_count * sizeof *query->slots);
    query->slots = (struct slot *)arena_copy(&query->arena, slots).data;
    drop_unread_parameters(query);
    query->parameter_list = slot_list_of_set(&query->arena, query->parameters);
    query->required = slots_without(conjunction_binds(&query->where),
                                    slots_union(query->nullable, query->parameters));
    query->reads = list_reads(query, true);
    query->own_reads = list_reads(query, false);
    Wire__Shape shape = query_shape(query, &parser->scratch);
    query_label_make(&query->label, slice_of_wire(parser->source->request->name), &shape);
    buffer_clear(&parser->bytes);
    query->page_free_key_size = print_key(&parser->bytes, query);
    query->key = arena_copy(&query->arena, buffer_slice(&parser->bytes));
}

int query_parse(const struct query_source *source, struct query **query, struct error *error)
{
    struct parser parser = {.query = memory_new(sizeof **query), .error = error, .source = source};
    atomic_init(&parser.query->references, 1);
    parser.query->slots = arena_alloc(&parser.scratch, SLOTS_MAX * sizeof(struct slot));
    json_t *outer = NULL;
    json_t *window = NULL;
    int code = parse_documents(&parser, &outer, &window);
    if (!code && source->schema)
        code = typing_bind(parser.query, source, parser.policies, error);
    if (code)
        query_release(&parser.query);
    else
        finish(&parser);
    json_decref(parser.policies);
    json_decref(outer);
    json_decref(window);
    arena_free(&parser.scratch);
    buffer_free(&parser.bytes);
    *query = parser.query;
    return code;
}
