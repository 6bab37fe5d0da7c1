#include "worker/catalog/withheld.h"

#include "proto/declaration.h"

static const struct value_range everything = {0};
static const struct slice any_value = {0};

/* ---- Reading it */

struct target_scan {
    struct withheld *withheld;
    struct reader *reader;
    int64_t now;
    json_t *overdue; /* The followers' entities, as keys. */
    struct buffer scratch;
};

static struct slice keep_text(struct target_scan *scan, struct slice value)
{
    return arena_copy(&scan->withheld->arena, value_text(value, &scan->scratch));
}

static void add_target(struct target_scan *scan, enum unavailability cause, struct slice entity,
                       struct slice reason)
{
    struct slice name = keep_text(scan, entity);
    slice_take(&name, 1); /* The mark of a reserved name. */
    VECTOR_PUSH(&scan->withheld->targets, (struct withheld_target){cause, name, reason});
}

static bool take_mark(void *context, const struct fact *fact)
{
    struct slice reason = keep_text(context, fact->value);
    bool is_loading = slice_take(&reason, 1).data[0] == WITHHELD_LOADING;
    add_target(context, is_loading ? UNAVAILABLE_LOADING : UNAVAILABLE_SET_ASIDE, fact->entity,
               reason);
    return true;
}

static bool take_listed(void *context, const struct fact *fact)
{
    const struct target_scan *scan = context;
    return reader_scan_entity(scan->reader, fact->value, ATTRIBUTE_WITHHELD, any_value, take_mark,
                              context);
}

static bool take_overdue(void *context, const struct fact *fact)
{
    struct target_scan *scan = context;
    struct slice follower = value_text(fact->entity, &scan->scratch);
    if (spans_hold_at(fact->spans, scan->now))
        json_object_setn_new(scan->overdue, (const char *)follower.data, follower.size,
                             json_null());
    return true;
}

static bool take_declaration(void *context, const struct fact *fact)
{
    struct target_scan *scan = context;
    struct error unused; /* It was checked when it was stored. */
    json_t *declaration = json_parse(definition_text(fact->value), ERROR_CORRUPT, &unused);
    struct slice follower = json_text(json_object_get(declaration, "follower"));
    if (follower.size &&
        json_object_getn(scan->overdue, (const char *)follower.data, follower.size))
        add_target(scan, UNAVAILABLE_OVERDUE, fact->entity, slice_of("", 0));
    json_decref(declaration);
    return true;
}

static void read_targets(struct withheld *withheld, struct reader *reader, int64_t now)
{
    struct target_scan scan = {withheld, reader, now, .overdue = json_object()};
    withheld->targets.count = 0;
    arena_free(&withheld->arena);
    reader_scan_entity(reader, WITHHELD_LIST, ATTRIBUTE_LISTS_WITHHELD, any_value, take_listed,
                       &scan);
    if (reader_has_intervals(reader)) /* A follower's `overdue` always has a start. */
        reader_scan_attribute(reader, ATTRIBUTE_OVERDUE, &everything, take_overdue, &scan);
    if (json_object_size(scan.overdue))
        reader_scan_attribute(reader, declaration_attribute(LAYER_RECORDED), &everything,
                              take_declaration, &scan);
    json_decref(scan.overdue);
    buffer_free(&scan.scratch);
    struct error failure;
    withheld->is_known = now == reader_time(reader) && !reader_check(reader, &failure);
    withheld->from = withheld->through = reader_position(reader);
}

void withheld_keep_exact(struct reader *reader)
{
    const struct slice attributes[] = {ATTRIBUTE_WITHHELD, ATTRIBUTE_LISTS_WITHHELD,
                                       ATTRIBUTE_OVERDUE, declaration_attribute(LAYER_RECORDED)};
    reader_restrict(reader, attributes, COUNT_OF(attributes));
}

/* A follower that keeps up moves the start of its `overdue` on, which changes nothing now. */
static bool matters(const struct change *change, const struct step *step, struct reader *reader)
{
    if (name_is_reserved(change->attribute))
        return slice_equal(change->attribute, ATTRIBUTE_WITHHELD) ||
               slice_equal(change->attribute, declaration_attribute(LAYER_RECORDED));
    if (!slice_equal(change->attribute, ATTRIBUTE_OVERDUE))
        return false;
    int64_t now = reader_time(reader);
    return step->is_tick || spans_hold_at(change->before, now) != spans_hold_at(change->after, now);
}

bool withheld_follow(struct withheld *withheld, struct reader *reader, const struct step *step)
{
    for (size_t i = 0; i < step->change_count; i++)
        if (matters(&step->changes[i], step, reader))
            return true;
    withheld->through += withheld->through + 1 == reader_position(reader);
    return false;
}

/* ---- Checking a query */

struct obstacle_search {
    const struct withheld *withheld;
    const struct query *query;
    struct obstacle found;
};

/* What a guard or policy reads comes first, and then what would not go away by waiting. */
static int severity(struct obstacle obstacle)
{
    if (!obstacle.target)
        return 0;
    return 1 + 2 * obstacle.is_in_access_rule + (obstacle.target->cause != UNAVAILABLE_LOADING);
}

static void check_pattern(void *context, const struct clause *clause)
{
    struct obstacle_search *search = context;
    const struct query *query = search->query;
    if (clause->kind != CLAUSE_PATTERN)
        return;
    slot_t attribute = clause->terms.items[TERM_ATTRIBUTE];
    VECTOR_EACH (target, &search->withheld->targets) {
        struct obstacle obstacle = {target, clause->is_policy || query_outermost(query)->is_guard};
        if (severity(obstacle) > severity(search->found) &&
            (obstacle.is_in_access_rule || target->cause != UNAVAILABLE_OVERDUE) &&
            (!slots_has(&query->constants, attribute) ||
             withheld_covers(target->name, query->slots[attribute].value)))
            search->found = obstacle;
    }
}

struct obstacle withheld_find(struct withheld *withheld, struct reader *reader,
                              const struct query *query, int64_t asked_at)
{
    uint64_t position = reader_position(reader);
    int64_t now = reader_time(reader);
    if (reader_next_boundary(reader, ATTRIBUTE_OVERDUE, now) <= asked_at)
        read_targets(withheld, reader, asked_at);
    else if (!withheld->is_known || position < withheld->from || position > withheld->through)
        read_targets(withheld, reader, now);
    struct obstacle_search search = {withheld, query, {0}};
    for (size_t number = 0; withheld->targets.count && number <= query->callee_count; number++) {
        search.query = query_numbered(query, number);
        conjunction_walk_deep(&search.query->where, check_pattern, &search);
    }
    return search.found;
}

void obstacle_describe(struct obstacle obstacle, const struct query *query, bool is_restricted,
                       struct error *error)
{
    static const char *const states[] = {
        [UNAVAILABLE_LOADING] = "being loaded",
        [UNAVAILABLE_SET_ASIDE] = "set aside",
        [UNAVAILABLE_OVERDUE] = "stale, as the follower of PostgreSQL has not caught up"};
    const struct withheld_target *target = obstacle.target;
    const char *state = states[target->cause];
    struct slice reason = is_restricted ? slice_of("", 0) : target->reason;
    if (obstacle.is_in_access_rule)
        error_set(error, ERROR_UNAVAILABLE,
                  "access cannot be decided: it rests on facts that are %s", state);
    else if (is_restricted && query->own_reads.has_any)
        error_set(error, ERROR_UNAVAILABLE, "the query may read facts that are %s", state);
    else
        error_set(error, ERROR_UNAVAILABLE, "\"%.*s\" is %s%s%.*s", (int)target->name.size,
                  (const char *)target->name.data, state, reason.size ? ": " : "", (int)reason.size,
                  (const char *)reason.data);
}

void withheld_free(struct withheld *withheld)
{
    VECTOR_FREE(&withheld->targets);
    arena_free(&withheld->arena);
}
