#include "tests/naive/random/sight.h"

#include <stdio.h>

#include "tests/naive/facts.h"
#include "tests/naive/naive.h"
#include "tests/naive/random/maker.h"
#include "tests/naive/solver.h"
#include "tests/naive/values.h"

enum { CLAIMS_OF_A_KIND = 2, CLAIM_TEXT_MAX = 100 };

static const json_t *inner_of(const json_t *request)
{
    const json_t *query = json_object_get(request, "query");
    return json_object_get(query, "inner") ? json_object_get(query, "inner") : query;
}

/* Over every fact that holds now, with the viewer's claims as constants. */
static void open_solver(struct solver *solver, const json_t *facts, int64_t now,
                        const json_t *rules, const json_t *bindings, struct viewer viewer)
{
    json_t *current = json_array();
    JSON_EACH (entry, facts)
        if (entry_holds_at(entry, now))
            json_array_append(current, entry);
    json_t *constants = bindings ? naive_normalise(bindings) : json_object();
    const char *name;
    json_t *value;
    json_object_foreach (viewer.claims, name, value) {
        char key[2 * NAME_BYTES];
        snprintf(key, sizeof key, "auth.%s", name);
        json_object_set_new(constants, key, naive_normalise(value));
    }
    json_t *normal_rules = rules ? naive_normalise(rules) : json_array();
    solver_open(solver, current, now, normal_rules, constants);
    solver_keep(solver, normal_rules);
    solver_keep(solver, constants);
}

static bool is_solvable(struct solver *solver, const json_t *clauses, const struct binding *given)
{
    struct solutions solutions =
        solver_solve(solver, solver_keep(solver, naive_normalise(clauses)), 0, given);
    bool has_any = solutions.count > 0;
    VECTOR_FREE(&solutions);
    return has_any;
}

/* `verdicts` remembers the answer for each entity. */
static bool holds_for(struct solver *solver, const json_t *where, json_t *entity, json_t *verdicts)
{
    const char *name = json_string_value(entity);
    size_t size = json_string_length(entity);
    if (!json_object_getn(verdicts, name, size)) {
        json_t *variable = solver_keep(solver, json_string("?entity"));
        const struct binding *given = solver_bind(solver, solver->constants, variable, entity);
        json_object_setn_new(verdicts, name, size, json_boolean(is_solvable(solver, where, given)));
    }
    return json_is_true(json_object_getn(verdicts, name, size));
}

static bool covers(const json_t *policy, const json_t *attribute)
{
    bool is_covered = false;
    JSON_EACH (pattern, json_object_get(policy, "attributes")) {
        const char *text = json_string_value(pattern);
        size_t size = strcspn(text, "*");
        is_covered |=
            strncmp(text, json_string_value(attribute), text[size] ? size : size + 1) == 0;
    }
    return is_covered;
}

static bool hides_all(const json_t *policy, struct viewer viewer)
{
    return json_is_true(json_object_get(policy, "sensitive")) && !viewer.sees_sensitive;
}

json_t *naive_sight(const json_t *facts, const json_t *policies, struct viewer viewer, int64_t now)
{
    json_t *seen = json_copy((json_t *)facts);
    JSON_EACH (policy, policies) {
        const json_t *where = json_object_get(policy, "where");
        struct solver solver;
        open_solver(&solver, facts, now, json_object_get(policy, "rules"), NULL, viewer);
        json_t *verdicts = solver_keep(&solver, json_object());
        for (size_t i = json_array_size(seen); i--;) {
            json_t *entry = json_array_get(seen, i);
            if (covers(policy, json_array_get(entry, ENTRY_ATTRIBUTE)) &&
                (hides_all(policy, viewer) ||
                 (where &&
                  !holds_for(&solver, where, json_array_get(entry, ENTRY_ENTITY), verdicts))))
                json_array_remove(seen, i);
        }
        solver_close(&solver);
    }
    return seen;
}

bool naive_allows(const json_t *facts, const json_t *allow, const json_t *request,
                  struct viewer viewer, int64_t now)
{
    struct solver solver;
    open_solver(&solver, facts, now, json_object_get(inner_of(request), "rules"),
                json_object_get(request, "bindings"), viewer);
    bool allows = is_solvable(&solver, allow, solver.constants);
    solver_close(&solver);
    return allows;
}

json_t *naive_guard_attributes(const json_t *allow, const json_t *request)
{
    json_t *guard = json_pack("{s{sOsO*}sO*}", "query", "where", allow, "rules",
                              json_object_get(inner_of(request), "rules"), "bindings",
                              json_object_get(request, "bindings"));
    json_t *attributes = naive_attributes(guard);
    json_decref(guard);
    return attributes;
}

enum reach naive_reach(const json_t *request, const json_t *policies, struct viewer viewer)
{
    json_t *attributes = naive_named_attributes(request);
    enum reach reach = REACH_FREE;
    JSON_EACH (policy, policies)
        JSON_EACH (attribute, attributes) {
            bool is_named = json_is_string(attribute);
            if (is_named && !covers(policy, attribute))
                continue;
            if (is_named && hides_all(policy, viewer))
                reach = REACH_FORBIDDEN;
            else if (!reach && (hides_all(policy, viewer) || json_object_get(policy, "where")))
                reach = REACH_UNDER_POLICY;
        }
    json_decref(attributes);
    return reach;
}

/* ---- Random ones */

static void name_claim(char name[NAME_BYTES], struct parameter kind, size_t index)
{
    snprintf(name, NAME_BYTES, "%s%u_%u", kind.is_list ? "list" : "one", (unsigned)kind.domain % 10,
             (unsigned)(index % CLAIMS_OF_A_KIND));
}

/* Puts claims in the place of the maker's `in` variables, from ?p<first> on. */
static void use_claims(const struct maker *maker, json_t *tree, size_t first)
{
    const char *text = json_string_value(tree);
    if (text && strncmp(text, "?p", 2) == 0 && (size_t)(text[2] - '0') >= first) {
        char variable[2 * NAME_BYTES] = "?auth.";
        size_t index = (size_t)(text[2] - '0');
        name_claim(variable + strlen(variable), maker->parameters[index], index);
        json_string_set(tree, variable);
    }
    JSON_EACH (branch, tree)
        use_claims(maker, branch, first);
    const char *key;
    json_t *member;
    json_object_foreach (tree, key, member)
        use_claims(maker, member, first);
}

json_t *world_policy(struct world *world)
{
    static const char *const patterns[] = {":r/a",      ":r/b",    ":*",     ":r*",      ":r/*",
                                           ":v/*",      ":v/s*",   "*",      ":r/",      ":v/small",
                                           ":v/number", ":v/text", ":v/_e*", ":v/mixed*"};
    struct maker maker = {.world = world, .rules = json_array()};
    json_t *policy = json_pack("{s[]}", "attributes");
    do
        json_array_append_new(json_object_get(policy, "attributes"),
                              json_string(RANDOM_PICK(&world->random, patterns)));
    while (maker_chance(&maker, 30));
    bool is_sensitive = maker_chance(&maker, 20);
    if (is_sensitive)
        json_object_set_new(policy, "sensitive", json_true());
    if (!is_sensitive || maker_chance(&maker, 30)) {
        struct scope scope = {{{"?entity", .domain = DOMAIN_ENTITY}}, .count = 1};
        json_object_set_new(policy, "where", maker_conditions(&maker, &scope));
    }
    if (json_array_size(maker.rules))
        json_object_set(policy, "rules", maker.rules);
    use_claims(&maker, policy, 0);
    json_decref(maker.rules);
    return policy;
}

/* A call of one of the query's rules, whose body a policy filters in the query but not here. */
static json_t *call_of(const json_t *rule)
{
    json_t *call = json_pack("[O]", json_object_get(rule, "name"));
    const json_t *arguments = json_object_get(rule, "args");
    for (size_t left = arguments ? json_array_size(arguments) : 2; left; left--)
        json_array_append_new(call, json_string("_"));
    return call;
}

json_t *world_guard(struct world *world, const json_t *request)
{
    struct maker maker = {.world = world, .rules_begun = RULES_MAX};
    const json_t *rule = json_array_get(json_object_get(inner_of(request), "rules"), 0);
    json_t *allow = maker_conditions(&maker, &(struct scope){0});
    bool shares_binding =
        maker.parameter_count && maker.parameters[0].domain == DOMAIN_ENTITY &&
        !maker.parameters[0].is_list &&
        json_is_string(json_object_get(json_object_get(request, "bindings"), "p0"));
    use_claims(&maker, allow, shares_binding);
    const char *name = json_string_value(json_object_get(rule, "name"));
    if (name && strncmp(name, "rule", 4) == 0 && maker_chance(&maker, 50))
        json_array_append_new(allow, call_of(rule));
    return allow;
}

/* A token holds no NUL, and is short. */
static bool fits_token(const json_t *value)
{
    size_t size = json_string_length(value);
    return !size || (size <= CLAIM_TEXT_MAX && strlen(json_string_value(value)) == size);
}

json_t *world_claims(struct world *world)
{
    json_t *claims = json_object();
    size_t domains = world_has_time(world) ? DOMAIN_COUNT : DOMAIN_INSTANT;
    for (enum domain domain = 0; domain < domains; domain++)
        for (size_t index = 0; index < CLAIMS_OF_A_KIND; index++) {
            json_t *list = json_array();
            for (size_t left = 1 + random_below(&world->random, 4); left; left--) {
                json_t *value = world_value(world, domain);
                if (fits_token(value))
                    json_array_append(list, value);
            }
            char name[NAME_BYTES];
            name_claim(name, (struct parameter){domain, false}, index);
            json_object_set_new(claims, name,
                                json_array_size(list) ? json_incref(json_array_get(list, 0))
                                                      : json_string("e"));
            name_claim(name, (struct parameter){domain, true}, index);
            json_object_set_new(claims, name, list);
        }
    return claims;
}
