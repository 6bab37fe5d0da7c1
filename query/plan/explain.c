#include "query/plan/explain.h"

#include "base/value/json.h"
#include "base/value/value.h"
#include "query/ir/print.h"

enum { SHOWN_GUESSES_MAX = 5 * PLAN_GUESSES_FREE, VIEWS_ASSUMED = 1000, INDENT = 2 };

struct explanation {
    struct plan plan;
    struct printer printer;
    struct buffer line;
    json_t *warnings;
    bool is_per_view; /* Of the program being described. */
};

static void put_text(struct explanation *explanation, const char *text)
{
    buffer_put_text(&explanation->line, text);
}

static json_t *take_line(struct explanation *explanation)
{
    json_t *line = json_stringn((const char *)explanation->line.data, explanation->line.size);
    buffer_clear(&explanation->line);
    return line;
}

static void put_slots(struct explanation *explanation, const char *before, struct slot_set slots)
{
    for (size_t slot = 0; slot < explanation->plan.query->slot_count; slot++) {
        if (slots_has(&slots, slot)) {
            put_text(explanation, before);
            print_slot(&explanation->printer, (slot_t)slot);
            before = " ";
        }
    }
}

static void describe_views(struct explanation *explanation, const struct view_key *key)
{
    struct slot_set list = {0}, range = {0};
    if (key->list != NO_SLOT)
        slots_add(&list, key->list);
    if (key->low != NO_SLOT)
        slots_add(&range, key->low);
    if (key->high != NO_SLOT)
        slots_add(&range, key->high);
    bool is_indexed = slots_count(slots_union(key->equal, slots_union(list, range)));
    put_text(explanation, is_indexed ? "find the views" : "take every view");
    put_slots(explanation, " by ", key->equal);
    put_slots(explanation, " by the list ", list);
    put_slots(explanation, " by the range of ", range);
    explanation->is_per_view |= !is_indexed && slots_count(explanation->plan.varying);
}

static const char *scan_verb(const struct action *action)
{
    if (action->roles[TERM_ENTITY] == TERM_LOOKED_UP)
        return "look up by entity ";
    if (action->roles[TERM_VALUE] == TERM_LOOKED_UP)
        return "look up by value ";
    return action->bound_count ? "scan a range of " : "scan all of ";
}

static const char *reach_verb(const struct action *action)
{
    static const char *const verbs[2][2] = {{"search from every node for ", "search back for "},
                                            {"search forward for ", "search from both ends for "}};
    return verbs[action->roles[0] == TERM_LOOKED_UP][action->roles[1] == TERM_LOOKED_UP];
}

static void describe_action(struct explanation *explanation, const struct action *action)
{
    static const char *const verbs[ACTION_EMIT + 1] = {
        [ACTION_SEED] = "start from the changed ",
        [ACTION_TEST] = "test ",
        [ACTION_COPY] = "bind by ",
        [ACTION_EACH] = "take each of ",
        [ACTION_BIND] = "compute ",
        [ACTION_NOT] = "require no solution of:",
        [ACTION_ANY] = "require a solution of one of:",
        [ACTION_OR] = "take each alternative:",
        [ACTION_OPTIONAL] = "take, or else leave null:",
        [ACTION_CALL] = "compute whole, then look up ",
        [ACTION_EDGES] = "take the changed edges whose ends no other path joins:",
        [ACTION_ONCE] = "skip what has come this far with the same values",
        [ACTION_FIRST] = "stop at the first solution of the rest",
    };
    if (action->kind == ACTION_VIEWS)
        describe_views(explanation, action->view_key);
    else
        put_text(explanation, action->kind == ACTION_SCAN || action->kind == ACTION_READ
                                  ? scan_verb(action)
                              : action->kind == ACTION_REACH ? reach_verb(action)
                                                             : verbs[action->kind]);
    if (action->clause && !action->branch_count)
        print_clause(&explanation->printer, action->clause);
}

static void describe_actions(struct explanation *explanation, const struct action *action,
                             const struct action *end, int depth, json_t *lines)
{
    for (; action != end && action->kind != ACTION_EMIT && action->kind != ACTION_FOUND &&
           action->kind != ACTION_MATCHED;
         action = action->next) {
        buffer_printf(&explanation->line, "%*s", depth * INDENT, "");
        describe_action(explanation, action);
        json_array_append_new(lines, take_line(explanation));
        for (size_t i = 0; i < action->branch_count; i++) {
            if (i)
                json_array_append_new(lines, json_sprintf("%*sor:", depth * INDENT, ""));
            describe_actions(explanation, action->branches[i], action->next, depth + 1, lines);
        }
        if (!action->next)
            return;
    }
}

static json_t *describe_program(struct explanation *explanation, const struct program *program)
{
    json_t *lines = json_array();
    explanation->is_per_view = false;
    describe_actions(explanation, program->first, NULL, 0, lines);
    return lines;
}

static void warn(struct explanation *explanation, const struct clause *pattern, const char *effect)
{
    put_text(explanation, "a change to ");
    print_clause(&explanation->printer, pattern);
    put_text(explanation, effect);
    json_array_append_new(explanation->warnings, take_line(explanation));
}

static json_t *describe_trigger(struct explanation *explanation, size_t index)
{
    static const char *const ways[] = {
        [TRIGGER_EXACT] = "from the changed fact",
        [TRIGGER_LOOSE] = "from the changed fact, then by rechecking the rows it could affect",
        [TRIGGER_RERUN] = "by running the whole query again"};
    const struct trigger *trigger = &explanation->plan.triggers.items[index];
    bool reruns = trigger->kind == TRIGGER_RERUN;
    bool is_shown = explanation->plan.guesses < SHOWN_GUESSES_MAX;
    explanation->is_per_view = false;
    json_t *steps = reruns ? json_array()
                    : !is_shown
                        ? json_pack("[s]", "not shown: the query is too large")
                        : describe_program(explanation, plan_trigger(&explanation->plan, index));
    bool is_per_view = reruns || explanation->is_per_view;
    if (reruns)
        warn(explanation, trigger->pattern,
             trigger->rerun_for->is_closure
                 ? " re-runs every view: it is under a not or another rule in a closure's edge"
                 : " re-runs every view: its rule is too large to write out, or recursive but no "
                   "transitive closure");
    else if (is_per_view)
        warn(explanation, trigger->pattern,
             " costs a check per view: no index on the bindings helps");
    print_clause(&explanation->printer, trigger->pattern);
    return json_pack("{sosssbsbso}", "clause", take_line(explanation), "kept", ways[trigger->kind],
                     "rerun", reruns, "perView", is_per_view, "steps", steps);
}

static json_t *describe_state(struct explanation *explanation)
{
    const struct query *query = explanation->plan.query;
    bool has_slack =
        query->cut_count && !query->aggregate_count && query->cuts[0].limit != NO_LIMIT;
    if (has_slack)
        json_array_append_new(explanation->warnings,
                              json_string("a view re-runs when rows leaving it use up its slack"));
    if (query->aggregate_count)
        return json_string("exact sums and counted values for each group");
    return json_string(has_slack          ? "the rows up to the limit, and some slack"
                       : query->cut_count ? "all rows"
                                          : "no rows: a digest and a count");
}

static json_t *describe_read_set(const struct query *query)
{
    json_t *names = json_array();
    struct buffer scratch = {0};
    for (size_t i = 0; i < query->own_reads.count; i++) {
        struct slice name = value_text(query->own_reads.attributes[i], &scratch);
        json_array_append_new(names, json_stringn((const char *)name.data, name.size));
    }
    if (query->own_reads.has_any)
        json_array_append_new(names, json_string("*"));
    buffer_free(&scratch);
    return names;
}

static struct slot_set named_parameters(const struct query *query)
{
    struct slot_set named = {0};
    for (size_t i = 0; i < query->parameter_list.count; i++)
        if (query->slots[query->parameter_list.items[i]].name.size)
            slots_add(&named, query->parameter_list.items[i]);
    return named;
}

uint64_t explain_put(struct buffer *out, struct query *query, json_t *attribute_warnings,
                     struct statistics *statistics, struct reader *reader)
{
    struct explanation explanation = {.warnings = json_copy(attribute_warnings)};
    struct plan *plan = &explanation.plan;
    explanation.printer = (struct printer){&explanation.line, query, false};
    plan_init(plan, query, statistics);
    plan->reader = reader;
    struct slot_set varying = named_parameters(query);
    plan_fit_views(plan, &varying, slots_count(varying) ? VIEWS_ASSUMED : 1);

    const struct program *ordered =
        plan_ordered(plan, query->cuts[0].offset + query->cuts[0].limit);
    json_t *steps = describe_program(&explanation, ordered ? ordered : plan_whole(plan));
    if (ordered)
        json_array_append_new(steps, json_string("stop once enough rows have come in order"));
    json_t *live = json_array();
    for (size_t i = 0; i < plan->triggers.count; i++)
        json_array_append_new(live, describe_trigger(&explanation, i));
    json_t *json = json_pack("{sososososo sO}", "plan", steps, "readSet", describe_read_set(query),
                             "state", describe_state(&explanation), "live", live, "warnings",
                             explanation.warnings, "attributeWarnings", attribute_warnings);
    char *text = json_dumps(json, JSON_COMPACT);
    buffer_put_text(out, text);
    free(text);
    json_decref(json);
    buffer_free(&explanation.line);
    uint64_t guesses = plan->guesses;
    plan_free(plan);
    return guesses;
}
