/* Random queries of every form, most of them wrong in some way. One that is accepted must be sound
 * for the planner, must be accepted in any order of its clauses, and must survive printing. */
#include "query/syntax/from_json.h"
#include "query/syntax/to_json.h"
#include "tests/query/bind/bound.h"
#include "tests/support/random.h"

TestSuite(random, .timeout = 120);

static struct random choices;

static const char *variable(void)
{
    static const char *const names[] = {"?a", "?a", "?a", "?b", "?b", "?c", "?d"};
    return RANDOM_PICK(&choices, names);
}

static const char *term(void)
{
    static const char *const others[] = {"text", "?given", "?auth.sub"};
    return random_chance(&choices, 85) ? variable() : RANDOM_PICK(&choices, others);
}

static json_t *clauses(const char *head, int depth);
static json_t *query(int depth);

static json_t *clause(int depth)
{
    switch (random_below(&choices, depth > 0 ? 16 : 11)) {
    case 0:
        return json_pack("[ss[ssi]]", "<", variable(), "+", term(), 1);
    case 1:
        return json_pack("[sss]", "bind", variable(), term());
    case 2:
        return json_pack("[ss[ii]]", "in", variable(), 1, 2);
    case 3:
        return json_pack("[sss]", random_chance(&choices, 50) ? "r" : "s", term(), term());
    case 4:
        return json_pack("[ss]", "now", variable());
    case 11:
        return clauses("not", depth - 1);
    case 12:
    case 13:
        return clauses("optional", depth - 1);
    case 14:
        return json_pack("[s[oo]]", "or", clauses("and", depth - 1), clauses("and", depth - 1));
    case 15:
        return json_pack("[so]", "query", query(depth - 1));
    default:
        return json_pack("[sss]", term(), random_chance(&choices, 50) ? ":open" : ":own", term());
    }
}

static json_t *clauses(const char *head, int depth)
{
    json_t *list = head ? json_pack("[s]", head) : json_pack("[[sss]]", "?a", ":open", "?b");
    for (size_t count = 1 + random_below(&choices, 2); count--;)
        json_array_append_new(list, clause(depth));
    return list;
}

static json_t *query(int depth)
{
    json_t *find = json_pack("[s]", variable());
    json_t *json = json_pack("{soso}", "find", find, "where", clauses(NULL, depth));
    if (random_chance(&choices, 50))
        json_object_set_new(json, "in", json_pack("[s]", variable()));
    if (random_chance(&choices, 25)) {
        json_object_set_new(json, "aggregate", json_pack("[[sss]]", "max", variable(), "?m"));
        json_array_append_new(find, json_string("?m"));
    }
    if (random_chance(&choices, 25))
        json_object_set_new(json, "orderBy", json_pack("[{ss}]", "variable", variable()));
    if (random_chance(&choices, 25))
        json_object_set_new(json, "limit", json_integer(2));
    if (depth > 0 && random_chance(&choices, 20))
        json_array_append_new(find, json_pack("{ssso}", "as", "?nest", "query", query(depth - 1)));
    return json;
}

static json_t *document(void)
{
    json_t *json = scratch_json(query(2)), *rules = json_array();
    json_object_set_new(json, "in", json_pack("[s]", "?given"));
    json_object_set_new(json, "rules", rules);
    for (int i = 0; i < 3; i++)
        json_array_append_new(rules, json_pack("{sss[ss]so}", "name", i ? "r" : "s", "args", "?a",
                                               variable(), "body", clauses(NULL, i == 1)));
    return json;
}

static void reverse_clauses(json_t *json, bool is_list)
{
    const json_t *head = json_array_get(json, 0);
    size_t first =
        json_is_word(head, "and") || json_is_word(head, "not") || json_is_word(head, "optional");
    for (size_t i = 0; i < json_array_size(json); i++)
        reverse_clauses(json_array_get(json, i), false);
    for (size_t i = first + 1; (is_list || first) && i < json_array_size(json); i++) {
        json_array_insert(json, first, json_array_get(json, i));
        json_array_remove(json, i + 1);
    }
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value)
        reverse_clauses(value, strcmp(key, "where") == 0 || strcmp(key, "body") == 0);
}

/* Returns what is bound once every clause has run. */
static struct slot_set check_clauses(const struct query *owner, const struct conjunction *where,
                                     struct slot_set known)
{
    for (size_t round = 0; round < where->count; round++)
        for (size_t i = 0; i < where->count; i++)
            if (slots_within(&where->clauses[i]->needs, &known))
                known = slots_union(known, where->clauses[i]->binds);
    bool reads_own = false, has_policy = false;
    for (size_t i = 0; i < where->count; i++) {
        const struct clause *clause = where->clauses[i];
        struct slot_set used =
            slots_union(slots_of_list(clause->terms), slots_of_list(clause->arguments));
        cr_assert(slots_within(&clause->needs, &known) && slots_within(&used, &known));
        cr_assert(!clause->callee ||
                  (clause->arguments.count == clause->callee->parameter_list.count &&
                   clause->callee->depth + !clause->is_recursive <= owner->depth));
        for (size_t at = 0; at < clause->branch_count; at++) {
            struct slot_set inner = check_clauses(owner, &clause->branches[at],
                                                  slots_union(clause->needs, owner->constants));
            cr_assert(slots_within(&clause->binds, &inner));
        }
        reads_own |= clause->kind == CLAUSE_PATTERN && !clause->is_policy &&
                     slice_equal(owner->slots[clause->terms.items[TERM_ATTRIBUTE]].value,
                                 ATTRIBUTE_LITERAL(":own"));
        has_policy |= clause->kind == CLAUSE_OR && clause->branches->clauses[0]->is_policy;
    }
    cr_assert_eq(reads_own, has_policy);
    return known;
}

static void check_query(const struct query *member)
{
    struct slot_set known = check_clauses(
        member, &member->where,
        slots_union(member->given, slots_union(member->parameters, member->constants)));
    struct slot_set tuple = slots_of_list(member->tuple);
    cr_assert(slots_within(&tuple, &known));
    cr_assert(member->cut_count || (!member->hidden_count && member->output == OUTPUT_ROWS));
}

static const char *print_again(const char *text)
{
    struct syntax syntax = {0};
    struct syntax_document tree;
    struct buffer out = {0};
    cr_assert_eq(syntax_read_document(&syntax, DOCUMENT_QUERY, slice_of_text(text),
                                      slice_of(NULL, 0), &tree, &refusal),
                 0);
    syntax_put_json(&out, &tree);
    text = scratch_printf("%s", buffer_text(&out));
    buffer_free(&out);
    arena_free(&syntax.arena);
    return text;
}

Test(random, accepted_queries_are_sound_in_any_order_and_can_be_printed)
{
    set_policies("[{'attributes': [':own'], 'where': [['?entity', ':by', '?auth.sub']]}]");
    struct seeds seeds = random_seeds(3000);
    size_t with_callees = 0;
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++) {
        size_t mark = scratch_mark();
        choices = (struct random){.seed = seed};
        json_t *json = document();
        const char *text = dump(json);
        const struct query *accepted = try_bind(text);
        for (size_t number = 0; accepted && number <= accepted->callee_count; number++)
            check_query(query_numbered(accepted, number));
        with_callees += accepted && accepted->callee_count;
        cr_assert(!accepted || slice_equal(accepted->key, bound(print_again(text))->key), "%s",
                  text);
        reverse_clauses(json, false);
        cr_assert_eq(!accepted, !try_bind(dump(json)), "%s\nfor %s", refusal.message, text);
        scratch_release_to(mark);
    }
    cr_expect_geq(with_callees, (seeds.last - seeds.first) / 50);
}
