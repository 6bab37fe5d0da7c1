#include "tests/naive/random/scene.h"

#include "tests/naive/naive.h"
#include "tests/naive/values.h"
#include "tests/support/documents.h"
#include "tests/support/scratch.h"

static size_t count_arrays(const json_t *tree)
{
    size_t count = json_is_array(tree);
    JSON_EACH (branch, tree)
        count += count_arrays(branch);
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)tree, key, member)
        count += count_arrays(member);
    return count;
}

/* Large ones are slow to judge, seldom change, and are hard to read when they fail. */
static bool is_too_large(struct world *world, const json_t *tree)
{
    return count_arrays(tree) > (random_chance(&world->random, 90) ? 30 : 80);
}

json_t *scene_requests(struct world *world, const struct moment *sample)
{
    for (;;) {
        json_t *siblings = scratch_json(world_requests(world));
        if (is_too_large(world, json_object_get(json_array_get(siblings, 0), "query")))
            continue;
        json_t *result =
            scratch_json(naive_evaluate(sample->facts, json_array_get(siblings, 0), sample->time));
        if (random_chance(&world->random, 15) || json_array_size(json_object_get(result, "rows")))
            return siblings;
    }
}

json_t *scene_policy(struct world *world, const struct moment *sample, json_t *claims)
{
    for (;;) {
        json_t *policy = scratch_json(world_policy(world));
        struct viewer viewer = {claims, json_object_get(policy, "where") != NULL};
        if (is_too_large(world, policy))
            continue;
        if (!json_object_get(policy, "where") && random_chance(&world->random, 85))
            continue; /* These nearly always hide something, and would crowd out the rest. */
        json_t *alone = scratch_json(json_pack("[O]", policy));
        size_t all = json_array_size(sample->facts);
        size_t seen =
            json_array_size(scratch_json(naive_sight(sample->facts, alone, viewer, sample->time)));
        if (random_chance(&world->random, seen < all && 2 * seen > all ? 100 : 1))
            return policy;
    }
}

json_t *scene_guard(struct world *world, const struct moment *samples, size_t count,
                    const json_t *request, struct viewer viewer)
{
    for (;;) {
        json_t *allow = scratch_json(world_guard(world, request));
        if (is_too_large(world, allow))
            continue;
        size_t holds = 0;
        for (size_t i = 0; i < count; i++)
            holds += naive_allows(samples[i].facts, allow, request, viewer, samples[i].time);
        if (random_chance(&world->random, holds >= count / 2 && holds < count ? 100 : 3))
            return allow;
    }
}

json_t *scene_name(json_t *siblings, const char *name, json_t *allow)
{
    JSON_EACH (request, siblings) {
        json_object_set_new(request, "name", json_string(name));
        if (allow)
            json_object_set(request, "allow", allow);
    }
    json_t *query = json_object_get(json_array_get(siblings, 0), "query");
    return scratch_json(json_pack("{sOsO*}", "query", query, "allow", allow));
}

const char *scene_as_sent(json_t *request)
{
    json_t *copy = scratch_json(json_copy(request));
    json_object_del(copy, "allow");
    if (json_object_get(copy, "name"))
        json_object_del(copy, "query");
    return dump(copy);
}

void scene_open_sight(struct history *seen, const struct history *all, json_t *policies,
                      struct viewer viewer)
{
    history_open(seen, all->seed);
    seen->has_clock = all->has_clock;
    seen->circumstances = scratch_json(json_pack("[OO]", policies, viewer.claims));
    for (size_t at = 1; at <= history_head(all); at++) {
        struct moment moment = all->moments.items[at];
        moment.facts = naive_sight(moment.facts, policies, viewer, moment.time);
        json_incref(moment.ops);
        VECTOR_PUSH(&seen->moments, moment);
    }
}

/* [the attributes that the guard reads, whether it holds at each position] */
static json_t *known_of_guard(const struct history *all, const json_t *request,
                              struct viewer viewer)
{
    json_t *allow = json_object_get(request, "allow");
    json_t *bindings = json_object_get(request, "bindings");
    const char *key =
        scratch_printf("%p %p %p", (void *)allow, (void *)bindings, (void *)viewer.claims);
    if (!json_object_get(all->results, key))
        json_object_set_new(all->results, key,
                            json_pack("[o[]]", naive_guard_attributes(allow, request)));
    return json_object_get(all->results, key);
}

uint64_t scene_guard_fails(const struct history *all, const json_t *request, struct viewer viewer,
                           uint64_t from, uint64_t to)
{
    const json_t *allow = json_object_get(request, "allow");
    if (!allow)
        return to + 1;
    json_t *known = known_of_guard(all, request, viewer);
    json_t *verdicts = json_array_get(known, 1);
    for (; from <= to; from++) {
        const struct moment *moment = &all->moments.items[from];
        if (!history_recall(all, json_array_get(known, 0), verdicts, from))
            json_array_set_new(
                verdicts, from,
                json_boolean(naive_allows(moment->facts, allow, request, viewer, moment->time)));
        if (json_is_false(json_array_get(verdicts, from)))
            return from;
    }
    return to + 1;
}
