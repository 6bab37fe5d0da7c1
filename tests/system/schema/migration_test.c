/* What a change of schema does to watches, guards and policies, live and in the past. */
#include <inttypes.h>

#include "tests/support/random.h"
#include "tests/system/schema/schema_story.h"

TestSuite(migration, .timeout = 3600); /* Long, for FRESHET_SEEDS; no single wait is. */

#define BODY COLUMN(":c/body", "text")
#define INTERNAL COLUMN(":c/internal", "boolean")
#define BODIES "{'find': ['?b'], 'where': [['_', ':c/body', '?b']]}"
#define FLAGS "{'find': ['?f'], 'where': [['_', ':c/internal', '?f']]}"
#define VALUES "{'find': ['?v'], 'where': [['_', '?a', '?v']]}"
#define OTHERS "{'find': ['?v'], 'where': [['_', ':other/v', '?v']]}"
#define NOT_INTERNAL(name) \
    "{'attributes': [':c/*'], 'where': [['not', ['?entity', '" name "', true]]]}"
#define RENAME_INTERNAL                                                    \
    DECLARE("c", BODY "," RENAMED(":c/private", "boolean", ":c/internal")) \
    ", ['put', 'c:2', {':c/internal': null, ':c/private': true}]"

static struct server *server;
static freshet_client *admin, *ann;

/* Ends at position 1. */
static void start(const char *const *flags)
{
    server = server_start(flags);
    admin = connect_to(server);
    ann = connect_as_ann(server, "query,history");
    commit(admin,
           DECLARE("c",
                   BODY "," INTERNAL) ", ['set', 'c:1', ':c/body', 'hello'],"
                                      "['put', 'c:2', {':c/body': 'secret', ':c/internal': true}],"
                                      "['set', 'o', ':other/v', 'other']");
}

static const char *to_the_end(struct feed *feed)
{
    feed_await(feed, SIZE_MAX);
    return news_of(feed);
}

static struct feed *resume(freshet_client *client, const char *query, const struct feed *feed)
{
    const char *token = text_at(json_array_get(feed->events, 0), "resume");
    return feed_open(client,
                     quoted("{'query': %s, 'resume': '%s', 'haveRows': true}", query, token));
}

Test(migration, a_watch_ends_where_its_attribute_goes_and_others_go_on)
{
    start(NULL);
    struct feed *flags = watch(admin, FLAGS), *bodies = watch(admin, BODIES);
    commit(admin, RENAME_INTERNAL ", ['set', 'c:3', ':c/body', 'new']");
    ASSERT_TEXT(to_the_end(flags), "initial@1 true; query.invalid");
    ASSERT_CONTAINS(message_of(last_event(flags)), "it is now \":c/private\"");
    ASSERT_NEWS(bodies, "initial@1 hello secret; delta@2 +new");
    ASSERT_TEXT(to_the_end(resume(admin, FLAGS, flags)), "query.invalid");
}

Test(migration, a_replay_ends_where_the_attribute_went_though_it_is_back)
{
    start(NULL);
    struct feed *flags = watch(admin, FLAGS);
    commit(admin, "['set', 'c:1', ':c/internal', false]");
    commit(admin, DECLARE("c", BODY) ", ['retract', 'c:2', ':c/internal']");
    commit(admin, DECLARE("c", BODY "," INTERNAL));
    ASSERT_TEXT(to_the_end(resume(admin, FLAGS, flags)), "delta@2 +false; query.invalid");
    ASSERT_ROWS(ask(admin, "{'query': " FLAGS ", 'at': 2}"), "false true");
    ASSERT_CONTAINS(message_of(ask(admin, "{'query': " FLAGS ", 'at': 3}")), "at position 3");
}

Test(migration, a_watch_ends_where_its_attribute_changes_type)
{
    start(NULL);
    struct feed *flags = watch(admin, FLAGS);
    commit(admin, DECLARE("c", BODY "," COLUMN(":c/internal",
                                               "text")) ", ['set', 'c:2', ':c/internal', 'yes']");
    ASSERT_TEXT(to_the_end(flags), "initial@1 true; query.invalid");
    ASSERT_CONTAINS(message_of(last_event(flags)), "from boolean to text");
    ASSERT_ROWS(ask(admin, FLAGS), "yes");
}

Test(migration, a_first_declaration_disturbs_only_what_it_binds_differently)
{
    server = server_start(NULL);
    admin = connect_to(server);
    DEFINE_POLICY(admin, "p", NOT_INTERNAL(":c/internal"));
    struct feed *bodies = watch(connect_as_ann(server, "query"), BODIES);
    const char *since =
        "{'find': ['?c'], 'where': [['?c', ':c/at', '?at'], ['>', '?at', '1970-01-01']]}";
    struct feed *recent = watch(admin, "%s", since);
    commit(admin, DECLARE("c", BODY "," INTERNAL "," COLUMN(
                                   ":c/at",
                                   "instant")) ","
                                               "['put', 'c:1', {':c/body': 'hello', ':c/at': 5}]");
    ASSERT_NEWS(bodies, "initial@1; delta@2 +hello");
    ASSERT_TEXT(to_the_end(recent), "initial@1; closed:query.redefined");
    struct feed *again = resume(admin, since, recent);
    feed_await(again, 1);
    ASSERT_NEWS(again, "rehydrate@2 c:1");
}

Test(migration, a_policy_whose_attribute_goes_hides_all_that_it_covers)
{
    start(NULL);
    DEFINE_POLICY(admin, "p", NOT_INTERNAL(":c/internal"));
    struct feed *bodies = watch(ann, BODIES), *others = watch(ann, OTHERS);
    commit(admin, RENAME_INTERNAL);
    ASSERT_TEXT(to_the_end(bodies), "initial@2 hello; closed:query.redefined");
    ASSERT_NEWS(others, "initial@2 other");
    ASSERT_ROWS(ask(ann, BODIES), "");
    ASSERT_ROWS(ask(ann, VALUES), "other");
    ASSERT_CONTAINS(dump(json_object_get(order(admin, "{'command': 'schema'}"), "problems")),
                    "it hides all that it covers");

    struct feed *hidden = watch(ann, BODIES);
    commit(admin,
           DECLARE("c", BODY
                   "," INTERNAL) ", ['put', 'c:2', {':c/private': null, ':c/internal': true}]");
    ASSERT_TEXT(to_the_end(hidden), "initial@3; closed:query.redefined");
    ASSERT_ROWS(ask(ann, BODIES), "hello");
    ASSERT_ROWS(ask(ann, "{'query': " BODIES ", 'at': 3}"), "");
    ASSERT_TEXT(to_the_end(resume(ann, BODIES, bodies)), "closed:query.redefined");
}

Test(migration, a_policy_for_the_new_name_shows_nothing_of_the_time_before_it)
{
    start(
        WORDS("--rewind-positions", "1")); /* The past is then read through a restricted reader. */
    commit(admin, RENAME_INTERNAL);
    DEFINE_POLICY(admin, "p", NOT_INTERNAL(":c/private"));
    commit(admin, "['set', 'o', ':other/v', 2]");
    ASSERT_ROWS(ask(ann, "{'query': " BODIES ", 'at': 2}"), "hello");
    ASSERT_ROWS(ask(ann, "{'query': " BODIES ", 'at': 1}"), "");
}

Test(migration, a_renamed_attribute_stays_covered_until_its_policy_is_redefined)
{
    start(NULL);
    DEFINE_POLICY(admin, "p", NOT_INTERNAL(":c/internal"));
    commit(admin, DECLARE("c", "") "," DECLARE(
                      "d", RENAMED(":d/body", "text", ":c/body") "," COLUMN(
                               ":d/new", "text")) ","
                                                  "['retract', 'c:1'], ['retract', 'c:2'], ['put', "
                                                  "'d:2', {':d/body': 'secret', ':d/new': 'too'}]");
    ASSERT_ROWS(ask(ann, VALUES), "other");
    struct feed *feed = watch(ann, "{'find': ['?b'], 'where': [['_', ':d/body', '?b']]}");
    order(admin, "{'command': 'undefine', 'kind': 'policy', 'name': 'p'}");
    ASSERT_TEXT(to_the_end(feed), "initial@3; closed:query.redefined");
    ASSERT_ROWS(ask(ann, VALUES), "other secret too");
}

Test(migration, a_sensitive_attribute_stays_so_under_all_its_names)
{
    start(NULL);
    DEFINE_POLICY(admin, "p", "{'attributes': [':c/body'], 'sensitive': true}");
    struct feed *values = watch(ann, VALUES);
    commit(admin, DECLARE("c", RENAMED(":c/text", "text",
                                       ":c/body") ", {'name': ':c/text[]', 'literalOf': "
                                                  "':c/text'}") ","
                                                                "['retract', 'c:1'], ['retract', "
                                                                "'c:2'], ['put', 'c:2', "
                                                                "{':c/text': 'secret', "
                                                                "':c/text[]': '{secret}'}]");
    ASSERT_TEXT(to_the_end(values), "initial@2 true other; closed:query.redefined");
    ASSERT_ROWS(ask(ann, "{'find': ['?b'], 'where': [['_', ':c/text', '?b']]}"), "forbidden");
    ASSERT_ROWS(ask(ann, VALUES), "other");
    ASSERT_ROWS(ask(connect_as_ann(server, "query,sensitive"), VALUES), "other secret {secret}");

    DEFINE_POLICY(admin, "p", "{'attributes': [':c/text'], 'sensitive': true}");
    ASSERT_ROWS(ask(ann, VALUES), "other");
    ASSERT_ROWS(ask(ann, "{'query': " VALUES ", 'at': 1}"), "true other");
}

Test(migration, a_change_of_type_awaits_the_administrator)
{
    start(NULL);
    DEFINE_POLICY(
        admin, "p",
        "{'attributes': [':c/body'], 'where': [['not', ['?entity', ':c/internal', '_']]]}");
    DEFINE_QUERY(admin, "q", "{'query': " OTHERS ", 'allow': [['_', ':c/internal', '_']]}");
    struct feed *guarded = watch(ann, "{'name': 'q'}");
    const char *retyped = DECLARE("c", BODY "," COLUMN(":c/internal", "number"));
    commit(admin, "%s, ['set', 'c:2', ':c/internal', 1], ['set', 'o', ':other/v', 'later']",
           retyped);
    ASSERT_TEXT(to_the_end(guarded), "initial@3 other; forbidden");
    commit(admin, "%s", retyped); /* Declaring it again decides nothing. */
    ASSERT_ROWS(ask(ann, BODIES), "");
    ASSERT_ROWS(ask(ann, "{'name': 'q'}"), "forbidden");
    order(admin, "{'command': 'accept', 'namespace': 'c'}");
    ASSERT_ROWS(ask(ann, BODIES), "hello");
    ASSERT_ROWS(ask(ann, "{'name': 'q'}"), "later");
}

/* Otherwise the old text would be in force from the acceptance until it is replaced. */
Test(migration, a_guard_or_policy_can_be_mended_before_the_change_is_accepted)
{
    start(NULL);
    const char *format =
        "{'attributes': [':c/body'], 'where': [['not', ['?entity', ':c/internal', %s]]]}";
    DEFINE_POLICY(admin, "p", scratch_printf(format, "'_'"));
    DEFINE_QUERY(admin, "q", "{'query': " OTHERS ", 'allow': [['_', ':c/internal', '_']]}");
    commit(
        admin,
        DECLARE(
            "c",
            BODY "," COLUMN(
                ":c/internal",
                "number")) ", ['set', 'c:1', ':c/internal', 0], ['set', 'c:2', ':c/internal', 1]");

    const char *mended = scratch_printf(format, "1");
    ASSERT_CONTAINS(try_to_define(admin, FRESHET_POLICY, "new", mended), "--accept c");
    ASSERT_CONTAINS(try_to_define(admin, FRESHET_POLICY, "p", scratch_printf(format, "true")),
                    "can never match");
    DEFINE_POLICY(admin, "p", mended);
    DEFINE_QUERY(admin, "q", "{'query': " OTHERS ", 'allow': [['_', ':c/internal', 0]]}");
    ASSERT_ROWS(ask(ann, BODIES), "");
    ASSERT_ROWS(ask(ann, "{'name': 'q'}"), "forbidden");
    order(admin, "{'command': 'accept', 'namespace': 'c'}");
    ASSERT_ROWS(ask(ann, BODIES), "hello");
    ASSERT_ROWS(ask(ann, "{'name': 'q'}"), "other");
}

#define AUTHOR_AND_LEVEL(table, labels)                                                      \
    DECLARE("c", BODY ", {'name': ':c/by', 'type': 'reference', 'references': '" table "'}," \
                      "{'name': ':c/level', 'type': 'text', 'labels': [" labels "]}")

Test(migration, so_does_a_renamed_label_or_parent_but_not_a_new_label)
{
    start(NULL);
    commit(admin, AUTHOR_AND_LEVEL(
                      "users",
                      "'open', 'shut'") ","
                                        "['put', 'c:2', {':c/by': 'users:1', ':c/level': 'shut'}]");
    DEFINE_POLICY(
        admin, "p",
        "{'attributes': [':c/body'], 'where': [['not', ['?entity', ':c/level', 'shut']]]}");
    commit(admin, AUTHOR_AND_LEVEL("users", "'open', 'ajar', 'shut'"));
    ASSERT_ROWS(ask(ann, BODIES), "hello");
    commit(admin, AUTHOR_AND_LEVEL(
                      "users", "'shut', 'ajar', 'open'") ", ['set', 'c:2', ':c/level', 'open']");
    ASSERT_ROWS(ask(ann, BODIES), "");

    DEFINE_POLICY(
        admin, "p",
        "{'attributes': [':c/body'], 'where': [['not', ['?entity', ':c/by', 'users:1']]]}");
    ASSERT_ROWS(ask(ann, BODIES), "hello");
    commit(admin, AUTHOR_AND_LEVEL(
                      "people", "'shut', 'ajar', 'open'") ", ['set', 'c:2', ':c/by', 'people:1']");
    ASSERT_ROWS(ask(ann, BODIES), "");
}

Test(migration, a_guard_whose_attribute_goes_refuses_without_naming_it)
{
    start(NULL);
    DEFINE_QUERY(admin, "q",
                 "{'query': " OTHERS ", 'allow': [['not', ['c:1', ':c/internal', true]]]}");
    struct feed *guarded = watch(ann, "{'name': 'q', 'coalesceMs': 5}");
    commit(admin, RENAME_INTERNAL ", ['set', 'o', ':other/v', 'later']");
    ASSERT_TEXT(to_the_end(guarded), "initial@2 other; query.invalid");
    cr_assert(!strstr(message_of(last_event(guarded)), ":c/"));
    cr_assert(!strstr(message_of(ask(ann, "{'name': 'q'}")), ":c/"));
}

Test(migration, a_policy_that_hides_all_does_not_open_a_named_querys_not)
{
    start(NULL);
    commit(admin, "['set', 'o', ':block/ed', true]");
    DEFINE_POLICY(admin, "p", "{'attributes': [':block/*'], 'where': [['_', ':c/internal', '_']]}");
    DEFINE_QUERY(admin, "q",
                 "{'query': {'find': ['?v'], 'where': [['?o', ':other/v', '?v'],"
                 " ['not', ['?o', ':block/ed', true]]]}}");
    ASSERT_ROWS(ask(ann, "{'name': 'q'}"), "");
    commit(admin, RENAME_INTERNAL);
    ASSERT_ROWS(ask(ann, "{'name': 'q'}"), "query.invalid");
}

Test(migration, a_claim_that_cannot_match_reveals_nothing_of_the_policy)
{
    start(NULL);
    DEFINE_POLICY(
        admin, "p",
        "{'attributes': [':c/body'], 'where': [['not', ['?entity', ':c/internal', '?auth.sub']]]}");
    ASSERT_TEXT(message_of(ask(ann, BODIES)),
                "the token's claim sub can never match what a policy compares it with");
    ASSERT_ROWS(ask(ann, OTHERS), "other");
}

/* ---- Random migrations ----
 *
 * A model of one table whose columns keep their identity while they are renamed, swapped, retyped
 * and dropped, and while the table is renamed. It declares as a follower must. Each cell of a text
 * column has a value of its own, so whatever names lead to a cell, a leak shows as that value. */

enum { COLUMNS = 5, FLAG_COLUMNS = 2, ROWS = 4, MIGRATIONS = 6, NAMES = 7 };

struct column {
    size_t name;
    bool is_dropped;
    bool is_retyped; /* A flag's boolean has become a number. */
    bool is_undecided;
    json_t *formerly;
};

struct model {
    struct random random;
    size_t table;
    struct column columns[COLUMNS];
    bool was_used[NAMES];
    bool flags[ROWS][FLAG_COLUMNS];
};

static const char *attribute_of(const struct model *model, size_t column)
{
    return scratch_printf(":t%zu/c%zu", model->table, model->columns[column].name);
}

static json_t *cell_of(const struct model *model, size_t row, size_t column)
{
    if (column >= FLAG_COLUMNS)
        return json_sprintf("cell-%zu-%zu", row, column);
    bool flag = model->flags[row][column];
    return model->columns[column].is_retyped ? json_integer(flag) : json_boolean(flag);
}

/* One commit takes the facts and the declarations from `old_table` to the model's state. */
static uint64_t commit_model(freshet_client *writer, struct model *model, size_t old_table)
{
    json_t *ops = scratch_json(json_array());
    json_t *attributes = json_array();
    for (size_t row = 0; row < ROWS; row++)
        json_array_append_new(
            ops, json_pack("[so]", "retract", json_sprintf("t%zu:%zu", old_table, row)));
    for (size_t i = 0; i < COLUMNS; i++) {
        struct column *column = &model->columns[i];
        if (column->is_dropped)
            continue;
        const char *type = i >= FLAG_COLUMNS ? "text" : column->is_retyped ? "number" : "boolean";
        json_array_append_new(attributes,
                              json_pack("{ss ss sO ss*}", "name", attribute_of(model, i), "type",
                                        type, "formerly", column->formerly, "undecided",
                                        column->is_undecided ? "another column" : NULL));
        for (size_t row = 0; row < ROWS; row++)
            json_array_append_new(ops, json_pack("[soso]", "set",
                                                 json_sprintf("t%zu:%zu", model->table, row),
                                                 attribute_of(model, i), cell_of(model, row, i)));
    }
    if (old_table != model->table)
        json_array_append_new(
            ops, json_pack("[so{sb}]", "declare", json_sprintf("t%zu", old_table), "closed", 1));
    json_array_append_new(ops,
                          json_pack("[so{sb so}]", "declare", json_sprintf("t%zu", model->table),
                                    "closed", 1, "attributes", attributes));
    freshet_receipt receipt;
    freshet_error error;
    cr_assert_eq(
        freshet_transact_json(writer, scratch_printf("{\"ops\": %s}", dump(ops)), &receipt, &error),
        FRESHET_OK, "%s", error.message);
    return receipt.position;
}

static void note_former_name(struct model *model, size_t column)
{
    json_array_append_new(model->columns[column].formerly,
                          json_string(attribute_of(model, column)));
}

/* If another column has the name, the two swap. */
static void rename_column(struct model *model, size_t column, size_t name)
{
    size_t old_name = model->columns[column].name;
    for (size_t i = 0; i < COLUMNS; i++) {
        struct column *each = &model->columns[i];
        if (i == column || each->name == name) {
            note_former_name(model, i);
            each->name = i == column ? name : old_name;
            each->is_undecided |= model->was_used[each->name];
        }
    }
    model->was_used[name] = true;
}

static uint64_t migrate_at_random(freshet_client *writer, struct model *model)
{
    size_t old_table = model->table, column = random_below(&model->random, COLUMNS);
    size_t choice = random_below(&model->random, 10);
    if (choice < 6) {
        rename_column(model, column, random_below(&model->random, NAMES));
    } else if (choice < 8) {
        model->columns[column % FLAG_COLUMNS].is_retyped ^= true;
    } else if (choice < 9) {
        model->columns[column].is_dropped = true;
    } else {
        for (size_t i = 0; i < COLUMNS; i++)
            note_former_name(model, i);
        model->table++;
    }
    return commit_model(writer, model, old_table);
}

static const char *random_policy(struct model *model)
{
    static const char *const rules[] = {
        "'where': [['not', ['?entity', 'FLAG', true]]]",
        "'where': [['?entity', 'FLAG', true]]",
        "'where': [['not', ['?entity', 'FLAG', '?f'], ['!=', '?f', false]]]",
        "'where': [['not', ['?entity', ':t0/c0', '?f'], ['?entity', 'FLAG', '?f']]]",
        "'sensitive': true, 'where': [['?entity', 'FLAG', '_']]",
    };
    const char *rule = RANDOM_PICK(&model->random, rules);
    const char *hole = strstr(rule, "FLAG");
    size_t covered = FLAG_COLUMNS + random_below(&model->random, COLUMNS - FLAG_COLUMNS);
    return scratch_printf(
        "{'attributes': ['%s'], %.*s%s%s}",
        random_chance(&model->random, 30) ? ":t0/*" : attribute_of(model, covered),
        (int)(hole - rule), rule, attribute_of(model, random_below(&model->random, FLAG_COLUMNS)),
        hole + strlen("FLAG"));
}

/* Returns how many cells the JSON has. */
static size_t assert_no_other_cells(const json_t *json, const char *allowed, uint64_t seed)
{
    size_t count = 0;
    for (const char *at = dump(json); (at = strstr(at, "cell-")); at++, count++)
        cr_assert(memmem(allowed, strlen(allowed), at, strlen("cell-0-0")),
                  "seed %" PRIu64 " shows %.8s, but at first only: %s", seed, at, allowed);
    return count;
}

/* Returns how many cells were still shown after migrations. */
static size_t run_seed(uint64_t seed)
{
    struct model model = {.random.seed = seed};
    const char *database = scratch_printf("seed%" PRIu64, seed);
    freshet_client *writer =
        connect_with(server, (freshet_options){.token = token_for(server, "default", database)});
    char *token = command_run(NULL, NULL,
                              WORDS("token", "--data", server->data, "--database", database,
                                    "--sub", "ann", "--rights", "query,history"))
                      .out;
    freshet_client *reader = connect_with(server, (freshet_options){.token = strsep(&token, "\n")});
    for (size_t i = 0; i < COLUMNS; i++) {
        model.columns[i] = (struct column){.name = i, .formerly = scratch_json(json_array())};
        model.was_used[i] = true;
    }
    for (size_t i = 0; i < (size_t)ROWS * FLAG_COLUMNS; i++)
        model.flags[i / FLAG_COLUMNS][i % FLAG_COLUMNS] = random_chance(&model.random, 50);
    commit_model(writer, &model, 0);
    DEFINE_POLICY(writer, "one", random_policy(&model));
    DEFINE_POLICY(writer, "two", random_policy(&model));

    struct feed *feeds[2 * MIGRATIONS];
    const char *allowed = dump(ask(reader, VALUES));
    size_t shown = 0;
    for (size_t i = 0; i < MIGRATIONS; i++) {
        feeds[2 * i] = watch(reader, VALUES);
        uint64_t head = migrate_at_random(writer, &model);
        feeds[2 * i + 1] = resume(reader, VALUES, feeds[0]);
        shown += assert_no_other_cells(ask(reader, VALUES), allowed, seed);
        assert_no_other_cells(
            ask(reader, "{'query': " VALUES ", 'at': %zu}", random_below(&model.random, head)),
            allowed, seed);
        for (size_t column = 0; column < COLUMNS; column++)
            assert_no_other_cells(ask(reader, "{'find': ['?v'], 'where': [['_', '%s', '?v']]}",
                                      attribute_of(&model, column)),
                                  allowed, seed);
    }
    catch_up(reader, head_of(writer));
    for (size_t i = 0; i < COUNT_OF(feeds); i++)
        assert_no_other_cells(feeds[i]->events, allowed, seed);
    return shown;
}

Test(migration, no_migration_makes_a_policy_show_more)
{
    server = server_start(NULL);
    struct seeds seeds = random_seeds(25);
    size_t shown = 0;
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++)
        shown += run_seed(seed);
    cr_assert(shown || seeds.first == seeds.last, "hiding everything would pass too");
}
