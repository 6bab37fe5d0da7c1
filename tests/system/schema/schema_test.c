/* Declarations, the listing, and what a closed namespace refuses. */
#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/system/schema/schema_story.h"

TestSuite(schema, .timeout = 120);

#define TICKET_COLUMNS                                                                       \
    COLUMN(":t/subject", "text")                                                             \
    "," COLUMN(":t/due", "instant") "," COLUMN(":t/rank", "number") "," COLUMN(              \
        ":t/open",                                                                           \
        "boolean") "," COLUMN(":t/parent",                                                   \
                              "reference") ","                                               \
                                           "{'name': ':t/level', 'type': 'text', 'labels': " \
                                           "['low', 'high']},"                               \
                                           "{'name': ':t/words', 'absent': 'it is generated'}"
#define WHERE(clauses) "{'find': ['?t'], 'where': [" clauses "]}"
#define DUE "['?t', ':t/due', '?due']"

static struct server *server;
static freshet_client *admin;

/* t:1 is due on 31 May 2026, and t:2, its child, 250 microseconds into 2 June. */
static void start(void)
{
    server = server_start(NULL);
    admin = connect_to(server);
    commit(admin, DECLARE("t", TICKET_COLUMNS) ","
                                               "['put', 't:1', {':t/subject': '2026-05-31', "
                                               "':t/due': 1780185600000, ':t/rank': 1,"
                                               "                ':t/level': 'low'}],"
                                               "['put', 't:2', {':t/due': 1780358400000.25, "
                                               "':t/rank': 2, ':t/parent': 't:1'}]");
}

static void assert_invalid(freshet_client *client, const char *request, const char *part)
{
    json_t *reply = ask(client, "%s", request);
    cr_assert_str_eq(rows_of(reply), "query.invalid", "%s gave %s", request, dump(reply));
    ASSERT_CONTAINS(message_of(reply), quoted("%s", part));
}

/* As "name:type name:type". */
static const char *listed_for(freshet_client *client)
{
    const json_t *attributes =
        json_object_get(order(client, "{'command': 'schema'}"), "attributes");
    const char *text = "";
    for (size_t i = 0; i < json_array_size(attributes); i++)
        text = scratch_printf("%s%s%s:%s", text, i ? " " : "",
                              text_at(json_array_get(attributes, i), "name"),
                              text_at(json_array_get(attributes, i), "type"));
    return text;
}

static void declare(const char *file)
{
    freshet_error error;
    cr_assert_eq(freshet_declare(admin, quoted("%s", file), NULL, &error), FRESHET_OK, "%s",
                 error.message);
}

Test(schema, a_writer_reads_back_what_it_recorded_and_no_query_does)
{
    server = server_start(NULL);
    admin = connect_to(server);
    freshet_client *writer = connect_as_ann(server, "commit");
    struct feed *all = watch(admin, "{'find': ['?e'], 'where': [['?e', '_', '_']]}");
    const char *declaration = quoted("{'attributes':[{'name':':a/x'}],'private':{'n':0.1}}");
    freshet_commit *ops = freshet_commit_new();
    freshet_commit_declare(ops, "a", declaration);
    freshet_assert(ops, "a:1", ":a/x", freshet_integer(1));
    cr_assert_eq(freshet_transact(writer, ops, NULL, NULL), FRESHET_OK);
    freshet_commit_free(ops);
    ASSERT_NEWS(all, "initial@0; delta@1 +a:1");

    json_t *stored = order(writer, "{'command': 'declarations', 'namespace': 'a'}");
    cr_assert(json_equal(json_object_get(json_object_get(stored, "declarations"), "a"),
                         parse(declaration)));
    commit(writer, "['declare', 'a', null]");
    ASSERT_TEXT(dump(order(writer, "{'command': 'declarations'}")), quoted("{'declarations':{}}"));
}

Test(schema, a_malformed_declaration_refuses_its_whole_commit)
{
    static const char *const wrong[][2] = {
        {"'a', {'closed': 1}", "'closed' must be true or false"},
        {"'a', {'close': true}", "close"},
        {"'a', {'attributes': [{'name': ':b/x'}]}", "another namespace"},
        {"'a', {'attributes': [{'name': ':a/x', 'type': 'int'}]}", "attributes[0]: 'type' must"},
        {"'a', {'attributes': [{'name': ':a/x'}, {'name': ':a/x'}]}", "one name"},
        {"'a', {'attributes': [{'name': ':a/x', 'formerly': ['x']}]}", "formerly[0]"},
        {"'a/b', {}", "expected a namespace"},
        {"'', {}", "expected a namespace"},
    };
    start();
    freshet_error error;
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        const char *ops = quoted("{'ops': [['set', 'e', 'a', 1], ['declare', %s]]}", wrong[i][0]);
        cr_assert_eq(freshet_transact_json(admin, ops, NULL, &error), FRESHET_COMMIT_INVALID);
        ASSERT_CONTAINS(error.message, quoted("%s", wrong[i][1]));
    }
    const char *huge =
        quoted("{'ops': [['declare', 'a', {'absent': '%s'}]]}", repeated("x", 1 << 20));
    cr_assert_eq(freshet_transact_json(admin, huge, NULL, &error), FRESHET_TOO_LARGE);
    cr_assert_eq(head_of(admin), 1);
}

Test(schema, an_unknown_or_absent_attribute_is_refused_wherever_it_stands)
{
    static const char *const clauses[] = {
        "['?t', '%s', '_']",
        DUE ", ['not', ['?t', '%s', '_']]",
        DUE ", ['optional', ['?t', '%s', '?x']]",
        "['or', [['?t', ':t/due', '_'], ['?t', '%s', '_']]]",
        "['?t', '?a', '_'], ['=', '?a', '%s']",
    };
    start();
    for (size_t i = 0; i < COUNT_OF(clauses); i++) {
        const char *hole = strstr(clauses[i], "%s");
        int before = (int)(hole - clauses[i]);
        assert_invalid(admin,
                       scratch_printf(WHERE("%.*s:t/subjcet%s"), before, clauses[i], hole + 2),
                       "the nearest is ':t/subject'");
        assert_invalid(admin, scratch_printf(WHERE("%.*s:t/words%s"), before, clauses[i], hole + 2),
                       "':t/words' is absent: it is generated");
    }
    assert_invalid(admin,
                   "{'find': ['?t'], 'where': [['up', '?t', '_']], 'rules': ["
                   " {'name': 'up', 'args': ['?a', '?b'], 'body': [['?a', ':t/parent', '?b']]},"
                   " {'name': 'up', 'args': ['?a', '?b'],"
                   "  'body': [['?a', ':t/parnt', '?c'], ['up', '?c', '?b']]}]}",
                   "the nearest is ':t/parent'");
    assert_invalid(admin,
                   "{'query': {'in': ['?a'], 'find': ['?t'], 'where': [['?t', '?a', '_']]},"
                   " 'bindings': {'a': ':t/du'}}",
                   "the nearest is ':t/due'");
    ASSERT_ROWS(ask(admin, WHERE(DUE ", ['not', ['?t', ':open/anything', '_']]")), "t:1 t:2");
}

Test(schema, definitions_and_policies_are_checked_when_they_are_stored)
{
    start();
    ASSERT_CONTAINS(try_to_define(admin, FRESHET_NAMED_QUERY, "q",
                                  "{'query': " WHERE("['?t', ':t/du', '_']") "}"),
                    ":t/due");
    ASSERT_CONTAINS(try_to_define(admin, FRESHET_NAMED_QUERY, "q",
                                  "{'query': " WHERE(DUE) ", 'allow': [['_', ':t/rank', 'one']]}"),
                    "is a number");
    ASSERT_CONTAINS(try_to_define(admin, FRESHET_NAMED_QUERY, "f",
                                  "{'allow': [['not', ['_', ':t/opn', true]]]}"),
                    ":t/open");
    ASSERT_CONTAINS(
        try_to_define(admin, FRESHET_POLICY, "p",
                      "{'attributes': [':t/*'], 'where': [['not', ['?entity', ':t/opn', true]]]}"),
        ":t/open");
    ASSERT_CONTAINS(
        try_to_define(admin, FRESHET_POLICY, "p", "{'attributes': [':t/rnak'], 'sensitive': true}"),
        ":t/rank");
    DEFINE_POLICY(admin, "p", "{'attributes': [':t/words'], 'sensitive': true}");
}

Test(schema, what_can_never_match_is_refused)
{
    static const char *const wrong[][2] = {
        {WHERE("['?t', ':t/rank', '1']"), "'1' can never match: ':t/rank' is a number"},
        {WHERE("['?t', ':t/open', 'true']"), "is true or false"},
        {WHERE("['?t', ':t/parent', 1]"), "is an entity"},
        {WHERE("[1, ':t/rank', '?t']"), "the entity of ':t/rank'"},
        {WHERE("['?t', ':t/level', 'hihg']"), "the nearest is 'high'"},
        {WHERE(DUE ", ['<', 'soon', '?due']"), "is an instant"},
        {WHERE(DUE ", ['like', '?due', '2026%']"), "only text"},
        {WHERE(DUE ", ['not', ['in', '?due', [1, true]]]"), "true can never match"},
        {WHERE(DUE ", ['optional', ['?t', ':t/rank', '?n']], ['!=', '?n', 'x']"), ":t/rank"},
        {"{'query': {'in': ['?n'], 'find': ['?t'], 'where': [['?t', ':t/rank', '?n']]},"
         " 'bindings': {'n': '1'}}",
         "bindings.n can never match"},
        {WHERE("['?t', ':t/rank', '?auth.sub']"), "claim sub can never match"},
        {"{'query': {'find': ['?n'], 'where': [['_', ':t/rank', '?n']], 'limit': 5},"
         " 'window': {'filters': [{'column': '?n', 'op': '>', 'value': 'x'}]}}",
         ":t/rank"},
        {"{'find': ['?n'], 'where': [" DUE "], 'aggregate': [['count', '?due', '?n']],"
         " 'having': [['>', '?n', '2026-06-01']]}",
         "is a number"},
    };
    start();
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_invalid(admin, wrong[i][0], wrong[i][1]);
}

Test(schema, what_may_match_is_let_through)
{
    start();
    ASSERT_ROWS(ask(admin, WHERE("['or', [['?t', ':t/rank', '?v'], ['?t', ':t/level', '?v']]],"
                                 "['in', '?v', [2, 'low', 'other']]")),
                "t:1 t:2");
    ASSERT_ROWS(ask(admin, WHERE("['or', [['?t', ':t/rank', '?v'], ['?t', ':open/v', '?v']]],"
                                 "['=', '?v', true]")),
                "");
    ASSERT_ROWS(ask(admin, WHERE("['?t', ':t/level', '?v'], ['>', '?v', 'k']")), "t:1");
    ASSERT_ROWS(ask(admin, WHERE(DUE ", ['!=', '?due', 'infinity']")), "t:1 t:2");
    /* A rule whose arguments change places has both types in each. */
    ASSERT_ROWS(ask(admin,
                    "{'find': ['?t'], 'where': [['pair', 2, '?t']], 'rules': ["
                    " {'name': 'pair', 'args': ['?a', '?b'], 'body': [['?a', ':t/rank', '?b']]},"
                    " {'name': 'pair', 'args': ['?a', '?b'], 'body': [['pair', '?b', '?a']]}]}"),
                "t:2");
}

#define DUE_RULES                                                                          \
    "'rules': [{'name': 'due', 'args': ['?t', '?at'], 'body': [['?t', ':t/due', '?at']]}," \
    "          {'name': 'due', 'args': ['?t', '?at'],"                                     \
    "           'body': [['?t', ':t/parent', '?p'], ['due', '?p', '?at']]}]"

Test(schema, the_text_of_an_instant_is_that_instant)
{
    static const char *const cases[][2] = {
        {WHERE("['?t', ':t/due', '2026-05-31']"), "t:1"},
        {WHERE("['?t', ':t/due', '2026-06-02T02:00:00.00025+02:00']"), "t:2"},
        {WHERE(DUE ", ['<', '2026-06-01', '?due']"), "t:2"},
        {WHERE(DUE ", ['in', '?due', ['2027-01-01', 5, '2026-05-31']]"), "t:1"},
        {WHERE(DUE ", ['not', ['>', '?due', '2026-06-01']]"), "t:1"},
        {WHERE(DUE ", ['bind', '?late', ['+', '?due', 86400000]], ['=', '?late', '2026-06-01']"),
         "t:1"},
        {WHERE(DUE ", ['bind', '?since', '2026-06-01'], ['>', '?due', '?since']"), "t:2"},
        {"{'query': {'in': ['?all'], 'find': ['?t'], 'where': [" DUE ", ['in', '?due', '?all']]},"
         " 'bindings': {'all': ['2026-05-31T00:00:00Z']}}",
         "t:1"},
        {"{'find': ['?t', '?last'], 'where': [" DUE "], 'aggregate': [['max', '?due', '?last']],"
         " 'having': [['<', '?last', '2026-06-01']]}",
         "t:1,1780185600000"},
        {"{'query': {'find': ['?due'], 'where': [" DUE "], 'limit': 5},"
         " 'window': {'filters': [{'column': '?due', 'op': '<', 'value': '2026-06-01'}]}}",
         "1780185600000"},
        {"{'find': ['?t'], 'where': [['due', '?t', '2026-05-31']], " DUE_RULES "}", "t:1 t:2"},
        {"{'find': ['?t'], 'where': [['due', '?t', '?at'], ['>', '?at', '2026-06-01']], " DUE_RULES
         "}",
         "t:2"},
        /* One constant is an instant in one place, and text in another. */
        {"{'find': ['?t'], 'where': [['both', '?t']], 'rules': [{'name': 'both', 'args': ['?t'],"
         " 'body': [['?t', ':t/due', '2026-05-31'], ['?t', ':t/subject', '2026-05-31']]}]}",
         "t:1"},
    };
    start();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *reply = ask(admin, "%s", cases[i][0]);
        cr_expect_str_eq(rows_of(reply), cases[i][1], "%s gave %s", cases[i][0], dump(reply));
    }
    DEFINE_POLICY(admin, "p",
                  "{'attributes': [':t/*'], 'where': [['?entity', ':t/due', '?due'],"
                  " ['not', ['>', '?due', '2026-06-01']]]}");
    struct feed *feed = watch(connect_as_ann(server, "query"), WHERE(DUE));
    commit(admin, "['set', 't:2', ':t/due', 0]");
    ASSERT_NEWS(feed, "initial@2 t:1; delta@3 +t:2");
}

Test(schema, an_administrator_and_a_writer_keep_each_others_declarations)
{
    start();
    assert_invalid(admin, WHERE("['?t', ':t/note', '_']"), ":t/note");
    declare("{'attributes': [{'name': ':t/note', 'type': 'text'},"
            " {'name': ':t/rank', 'type': 'text', 'unique': true}]}");
    commit(admin, "['set', 't:1', ':t/note', 'ours'], " DECLARE("t", COLUMN(":t/rank", "number")));
    ASSERT_TEXT(listed_for(admin), ":t/rank:number :t/note:text");
    ASSERT_CONTAINS(dump(order(admin, "{'command': 'schema'}")), "\"unique\":true");
    ASSERT_ROWS(ask(admin, WHERE("['?t', ':t/note', 'ours']")), "t:1");

    /* What the administrator said of a column does not outlive it. */
    commit(admin, DECLARE("t", ""));
    assert_invalid(admin, WHERE("['?t', ':t/rank', '_']"), "its column has gone");
    declare("{'namespaces': [{'name': 't'}]}");
    ASSERT_TEXT(listed_for(admin), "");
}

Test(schema, an_administrator_can_close_a_namespace)
{
    server = server_start(NULL);
    admin = connect_to(server);
    commit(admin, "['declare', 'a', {'source': 'import', 'attributes': [" COLUMN(
                      ":a/at", "number") "]}],"
                                         "['put', 'a:1', {':a/at': 0, ':a/stray': true}]");
    ASSERT_TEXT(listed_for(admin), ":a/at:number :a/stray:boolean");
    ASSERT_ROWS(ask(admin, WHERE("['?t', ':a/at', 'x']")), "");
    declare("{'closed': true, 'attributes': [" COLUMN(":a/at", "instant") "]}");
    ASSERT_TEXT(listed_for(admin), ":a/at:instant");
    ASSERT_ROWS(ask(admin, WHERE("['?t', ':a/at', '1970-01-01']")), "a:1");
    assert_invalid(admin, WHERE("['?t', ':a/stray', '_']"), ":a/stray");
    cr_assert_eq(freshet_declare(connect_as_ann(server, "query,commit"), "{}", NULL, NULL),
                 FRESHET_FORBIDDEN);
}

Test(schema, a_caller_learns_only_the_names_that_it_may_know)
{
    server = server_start(NULL);
    admin = connect_to(server);
    DEFINE_POLICY(admin, "pay", "{'attributes': [':u/salary', ':x/secret'], 'sensitive': true}");
    DEFINE_POLICY(admin, "own",
                  "{'attributes': [':u/note', ':u/name', ':y/*'],"
                  " 'where': [['?entity', ':x/owner', '?auth.sub']]}");
    DEFINE_QUERY(admin, "old", "{'query': " WHERE("['?t', ':u/nmae', '_']") "}");
    commit(
        admin,
        DECLARE(
            "u",
            COLUMN(":u/name", "text") "," RENAMED(":u/wage", "number", ":u/salary") "," RENAMED(
                ":u/memo", "text",
                ":u/note")) ","
                            "['put', 'e', {':x/secret': 1, ':x/plain': 'a', ':y/flagged': true}],"
                            "['set', 'f', ':x/plain', 1]");
    freshet_client *ann = connect_as_ann(server, "query");
    ASSERT_TEXT(listed_for(admin), ":u/name:text :u/wage:number :u/memo:text :x/plain:any "
                                   ":x/secret:number :y/flagged:boolean");
    ASSERT_TEXT(listed_for(ann), ":u/name:text :x/plain:any");
    freshet_client *trusted = connect_as_ann(server, "query,sensitive");
    ASSERT_TEXT(listed_for(trusted), ":u/name:text :u/wage:number :x/plain:any :x/secret:number");
    cr_assert(!strstr(dump(order(trusted, "{'command': 'schema'}")), "salary"));

    assert_invalid(ann, WHERE("['?t', ':u/wag', '_']"), "the nearest is ':u/name'");
    assert_invalid(ann, WHERE("['?t', ':u/note', '_']"), "the nearest is ':u/name'");
    assert_invalid(admin, WHERE("['?t', ':u/note', '_']"), "it is now ':u/memo'");
    freshet_client *guest = connect_as_ann(server, "named");
    ASSERT_TEXT(message_of(ask(guest, "{'name': 'old'}")), "there is no attribute \":u/nmae\"");
    freshet_event *answer;
    cr_assert_eq(freshet_schema(guest, &answer, NULL), FRESHET_FORBIDDEN);
    cr_assert_eq(freshet_declarations(ann, NULL, &answer, NULL), FRESHET_FORBIDDEN);
}

static const char *warnings_for(const char *token, const char *attribute)
{
    struct outcome outcome = command_run(server, quoted(WHERE("['?t', '%s', '_']"), attribute),
                                         WORDS("explain", "--token", token));
    return dump(json_object_get(parse(outcome.out), "attributeWarnings"));
}

Test(schema, explain_warns_of_an_attribute_with_no_facts_unless_a_policy_covers_it)
{
    start();
    commit(admin, "['put', 'e', {':x/title': 1, ':x/tax': 2}]");
    DEFINE_POLICY(admin, "p", "{'attributes': [':x/tax', ':y/*'], 'where': [['=', 1, 2]]}");
    char *ann =
        command_run(server, NULL,
                    WORDS("token", "--data", server->data, "--sub", "ann", "--rights", "query"))
            .out;
    ann[strcspn(ann, "\n")] = '\0';
    ASSERT_CONTAINS(warnings_for(ann, ":x/titel"), "has no facts; the nearest that has some is");
    ASSERT_CONTAINS(warnings_for(server->token, ":x/tex"), ":x/tax");
    cr_assert(!strstr(warnings_for(ann, ":x/tex"), ":x/tax"));
    ASSERT_TEXT(warnings_for(ann, ":y/none"), "[]");
    ASSERT_TEXT(warnings_for(ann, ":x/title"), "[]");
    ASSERT_TEXT(warnings_for(ann, ":t/open"), "[]");
}

/* What the command shows on a terminal. */
static const char *on_terminal(const char *const *words)
{
    int screen;
    pid_t child = forkpty(&screen, NULL, NULL, NULL);
    cr_assert_geq(child, 0);
    if (!child) {
        execv(FRESHET_BINARY, (char *const *)words);
        _exit(1);
    }
    const char *shown = "";
    char block[BUFSIZ];
    for (ssize_t size; (size = read(screen, block, sizeof block)) > 0;)
        shown = scratch_printf("%s%.*s", shown, (int)size, block);
    close(screen);
    waitpid(child, NULL, 0);
    return shown;
}

Test(schema, a_person_is_warned_of_an_attribute_with_no_facts_and_gets_a_table)
{
    start();
    const char *query = quoted(WHERE("['?t', ':x/none', '_']"));
    const char *request = scratch_printf("{\"query\": %s, \"watchId\": \"w\"}", query);
    const char *warning = "warning: the attribute \":x/none\" has no facts";
    ASSERT_CONTAINS(on_terminal(WORDS("freshet", "query", "--creds", server->creds, query)),
                    warning);
    ASSERT_CONTAINS(
        on_terminal(WORDS("freshet", "watch", "--creds", server->creds, "--until", "1", request)),
        warning);
    ASSERT_TEXT(command_run(server, query, WORDS("query")).err, "");
    ASSERT_CONTAINS(on_terminal(WORDS("freshet", "schema", "--creds", server->creds)),
                    "labels: low|high");
}

Test(schema, the_command_declares_accepts_and_forgets)
{
    start();
    const char *listing = command_run(server, NULL, WORDS("schema")).out;
    cr_assert_eq(command_run(server, listing, WORDS("schema", "--declare", "-")).status, 0);
    cr_assert(json_equal(parse(command_run(server, NULL, WORDS("schema")).out), parse(listing)));
    ASSERT_CONTAINS(
        command_run(server, NULL,
                    WORDS("schema", "--declare", quoted("{'attributes': [{'name': 'x'}]}")))
            .out,
        "attributes[0]");

    commit(admin, DECLARE("t", RENAMED(":t/rank", "text", ":t/old")));
    cr_assert_eq(command_run(server, NULL, WORDS("schema", "--accept", "t")).status, 0);
    listing = command_run(server, NULL, WORDS("schema")).out;
    cr_assert(!strstr(listing, "undecided") && strstr(listing, ":t/old"), "%s", listing);
    cr_assert_eq(command_run(server, NULL, WORDS("schema", "--forget", "t")).status, 0);
    cr_assert(!strstr(command_run(server, NULL, WORDS("schema")).out, ":t/old"));
    ASSERT_CONTAINS(command_run(server, NULL, WORDS("schema", "--accept", "u")).out, "not_found");
}

Test(schema, types_reach_into_expressions_and_out_of_functions)
{
    start();
    ASSERT_ROWS(ask(admin, WHERE(DUE ", ['test', ['if', ['>', '?due', '2026-06-01'], true]]")),
                "t:2");
    ASSERT_ROWS(ask(admin, WHERE(DUE ", ['=', ['date-trunc', 'month', '?due'], '2026-05-01']")),
                "t:1");
    assert_invalid(admin, WHERE(DUE ", ['=', ['date-part', 'year', '?due'], '2026']"), "number");
    assert_invalid(admin, WHERE(DUE ", ['search', '?due', 'may']"), ":t/due");
}

Test(schema, a_binding_that_a_subquery_reads_has_only_its_own_type)
{
    start();
    ASSERT_ROWS(ask(admin, "{'bindings': {'level': 'low'}, 'query': {'in': ['?level'],"
                           " 'find': ['?t'], 'where': [['?t', ':t/rank', '_'], ['query', {"
                           "  'in': ['?t'], 'find': ['?due'], 'limit': 1,"
                           "  'where': [" DUE ", ['?t', ':t/level', '?level']]}]]}}"),
                "t:1");
}

/* The rule is recursive, so it is called and not written out. */
#define IS_AFTER(date)                                                                         \
    "{'find': ['?t'], 'where': [" DUE ", ['late', '?due', '?t']], 'rules': ["                  \
    " {'name': 'late', 'args': ['?at', '?t'], 'body': [['after', '?at', '?t']]},"              \
    " {'name': 'after', 'args': ['?at', '?t'],"                                                \
    "  'body': [['?t', ':t/rank', '_'], ['>', '?at', '" date "']]},"                           \
    " {'name': 'after', 'args': ['?at', '?t'], 'body': [['?t', ':t/parent', '?up'], ['late', " \
    "'?at', '?up']]}]}"

Test(schema, types_reach_the_arguments_that_a_caller_gives_a_rule)
{
    start();
    ASSERT_ROWS(ask(admin, IS_AFTER("2026-06-01")), "t:2");
    assert_invalid(admin, IS_AFTER("soon"), ":t/due");
}
