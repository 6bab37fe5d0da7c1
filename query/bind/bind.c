/* The binder's steps in order, and what is derived from a query once it is bound. */
#include "query/bind/binder.h"

#include "base/memory.h"
#include "proto/frame.h"
#include "query/functions/list.h"
#include "query/ir/print.h"
#include "query/ir/shape.h"
#include "query/schema/typing.h"
#include "query/syntax/from_json.h"

static int read_policies(struct binder *binder)
{
    struct slice text = binder->source->policies;
    if (text.size &&
        !(binder->policies = json_parse_stored(text, ERROR_QUERY_INVALID, binder->error)))
        return (int)binder->error->code;
    size_t count = json_array_size(binder->policies);
    binder->policy_trees = NEW_ARRAY(&binder->scratch, struct syntax_policy, count);
    for (size_t i = 0; i < count; i++) {
        const json_t *policy = json_array_get(binder->policies, i);
        if (json_object_get(policy, "where") &&
            syntax_read_policy(binder->syntax, policy, &binder->policy_trees[i], binder->error))
            return (int)binder->error->code;
    }
    return 0;
}

static int declare_input(struct binder *binder, struct slice name)
{
    struct variable input = {.name = name};
    if (slot_new(binder, name, &input.slot))
        return (int)binder->error->code;
    binder->query->slots[input.slot].is_claim = name_is_claim(name);
    slots_add(&binder->query->parameters, input.slot);
    variable_push(binder, &binder->inputs, input);
    return 0;
}

static int declare_inputs(struct binder *binder, const struct syntax_terms *inputs)
{
    VECTOR_EACH (claim, &binder->syntax->claims)
        if (!variable_find(binder->inputs, claim->text) && declare_input(binder, claim->text))
            return (int)binder->error->code;
    binder->claims = binder->inputs;
    VECTOR_EACH (input, inputs) {
        if (name_is_claim(input->text))
            continue;
        if (variable_find(binder->inputs, input->text)) {
            binder_enter(binder, input->place);
            return REFUSE(binder, "expected a variable that is not yet listed");
        }
        if (declare_input(binder, input->text))
            return (int)binder->error->code;
    }
    return 0;
}

static int bind_time(struct binder *binder, bool reads_all_time)
{
    const Wire__Request *request = binder->source->request;
    if (reads_all_time && request->valid_time_case != WIRE__REQUEST__VALID_TIME__NOT_SET)
        return REFUSE(binder, "the request's \"validTime\" cannot go with a query's \"all\"");
    bool is_fixed = request->valid_time_case == WIRE__REQUEST__VALID_TIME_FIXED_AT;
    binder->query->time_mode = reads_all_time ? TIME_ALL : is_fixed ? TIME_FIXED : TIME_NOW;
    binder->query->fixed_at = is_fixed ? request->fixed_at : 0;
    return 0;
}

static int bind_where(struct binder *binder, const struct syntax_clauses *clauses,
                      struct scope *scope)
{
    struct query *query = binder->query;
    *scope = (struct scope){.variables = binder->inputs};
    if (bind_conjunction(binder, scope, clauses, &query->where))
        return (int)binder->error->code;
    size_t stuck = first_stuck_clause(&query->where, query->parameters);
    if (stuck < clauses->count)
        binder_enter(binder, clauses->items[stuck].place);
    return check_order_exists(binder, &query->where, query->parameters);
}

static int bind_document(struct binder *binder, const struct syntax_document *document)
{
    const struct query_source *source = binder->source;
    struct query *query = binder->query;
    struct scope scope;
    query->is_guard =
        document->guard && (source->part == PART_GUARD || source->request->is_function);
    if (read_policies(binder) || declare_inputs(binder, &document->query.inputs) ||
        bind_rules(binder, &document->rules))
        return (int)binder->error->code;
    if (query->is_guard) {
        query->tuple.items = NEW_ARRAY(&query->arena, slot_t, 1);
        return bind_where(binder, document->guard, &scope);
    }
    query->has_guard = document->guard;
    if (bind_time(binder, document->reads_all_time) ||
        bind_where(binder, &document->query.where, &scope))
        return (int)binder->error->code;
    return bind_output(binder, &scope, &document->query, document->window);
}

struct attribute_reads {
    const struct query *query;
    bool with_policies;
    bool has_any;
    VECTOR(struct slice) names;
};

static void note_attribute(void *context, const struct clause *clause)
{
    struct attribute_reads *read = context;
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
    struct attribute_reads read = {.query = query, .with_policies = with_policies};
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

static void finish(struct binder *binder)
{
    struct query *query = binder->query;
    /* Only a cut keeps rows. */
    if (binder->source->request->snapshots && !query->cut_count && !query->is_guard)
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
    Wire__Shape shape = query_shape(query, &binder->scratch);
    query_label_make(&query->label, slice_of_wire(binder->source->request->name), &shape);
    buffer_clear(&binder->bytes);
    query->page_free_key_size = print_key(&binder->bytes, query);
    query->key = arena_copy(&query->arena, buffer_slice(&binder->bytes));
}

int query_bind(const struct query_source *source, struct syntax *syntax,
               const struct syntax_document *document, struct query **query, struct error *error)
{
    struct binder binder = {
        .query = memory_new(sizeof **query), .error = error, .source = source, .syntax = syntax};
    atomic_init(&binder.query->references, 1);
    binder.query->slots = arena_alloc(&binder.scratch, SLOTS_MAX * sizeof(struct slot));
    int code = bind_document(&binder, document);
    if (code)
        place_locate(binder.place, error);
    else if (source->schema)
        code = typing_bind(binder.query, source, binder.policies, error);
    if (code)
        query_release(&binder.query);
    else
        finish(&binder);
    json_decref(binder.policies);
    arena_free(&binder.scratch);
    buffer_free(&binder.bytes);
    *query = binder.query;
    return code;
}

int query_parse(const struct query_source *source, struct query **query, struct error *error)
{
    const Wire__Request *request = source->request;
    struct syntax syntax = {0};
    struct syntax_document document;
    enum document_kind kind = !source->definition.size ? DOCUMENT_QUERY
                              : request->is_function   ? DOCUMENT_FUNCTION
                                                       : DOCUMENT_NAMED_QUERY;
    *query = NULL;
    int code = syntax_read_document(
        &syntax, kind, kind == DOCUMENT_QUERY ? slice_of_wire(request->query) : source->definition,
        source->part == PART_GUARD ? slice_of(NULL, 0) : slice_of_wire(request->window), &document,
        error);
    if (!code)
        code = query_bind(source, &syntax, &document, query, error);
    arena_free(&syntax.arena);
    return code;
}
