/* Bad input gets a typed error that names the cause and the place, and changes nothing. */
#include "base/slice.h"
#include "tests/support/story.h"

static struct server *server;
static freshet_client *client;

static void start(void)
{
    server = server_start(NULL);
    client = connect_to(server);
}

TestSuite(errors, .init = start, .timeout = 120);

struct mistake {
    const char *json;
    const char *mentions[2]; /* The message must have each. */
};

static void expect_error(const json_t *reply, const char *code, struct mistake mistake)
{
    json_t *error = json_object_get(reply, "error");
    bool is_right = strcmp(text_at(error, "code"), code) == 0 &&
                    json_is_false(json_object_get(error, "retryable"));
    for (size_t i = 0; i < COUNT_OF(mistake.mentions) && mistake.mentions[i]; i++)
        is_right &= strstr(text_at(error, "message"), mistake.mentions[i]) != NULL;
    cr_expect(is_right, "wanted %s, naming %s %s\nfor %.300s\ngot %.500s", code,
              mistake.mentions[0], mistake.mentions[1] ? mistake.mentions[1] : "", mistake.json,
              dump(reply));
}

/* One-shot and live alike. */
static void expect_invalid(const struct mistake *mistakes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        expect_error(ask(client, "%s", mistakes[i].json), "query.invalid", mistakes[i]);
        struct feed *feed = watch(client, "%s", mistakes[i].json);
        expect_error(last_event(feed), "query.invalid", mistakes[i]);
        cr_expect(json_is_true(json_object_get(last_event(feed), "terminal")));
    }
    cr_assert_eq(head_of(client), 0);
}

static json_t *refusal_of(const char *json)
{
    freshet_error error;
    if (freshet_transact_json(client, quoted("%s", json), NULL, &error) == FRESHET_OK)
        return NULL;
    return parse(scratch_keep(freshet_error_json(&error), free));
}

#define WHERE(clauses) "{'find': ['?e'], 'where': [['?e', ':a', '?v'], " clauses "]}"
#define PLAIN(keys) "{'find': ['?e'], 'where': [['?e', ':a', '?v']]" keys "}"
#define WITH_IN PLAIN(", 'in': ['?v']")

Test(errors, malformed_requests_and_unknown_keys)
{
    static const struct mistake mistakes[] = {
        {"{'find': ['?e'] 'where': []}", {"malformed", "column 23"}},
        {"{'find': ['?e'], 'find': ['?v']}", {"duplicate"}},
        {"[]", {"object"}},
        {PLAIN(", 'limt': 3"), {"limt"}},
        {"{'query': " PLAIN("") ", 'maxrows': 3}", {"maxrows"}},
        {"{'inner': " PLAIN("") ", 'page': 3}", {"page"}},
        {"{'query': " PLAIN("") ", 'window': {'size': 3}}", {"size"}},
        {PLAIN(", 'orderBy': [{'variable': '?e', 'dir': 'asc'}]"), {"orderBy[0]", "dir"}},
        {PLAIN(", 'rules': [{'name': 'r', 'head': []}]"), {"rules[0]", "head"}},
        {"{'where': [['?e', ':a', '?v']]}", {"find"}},
        {"{'find': ['?e']}", {"where"}},
    };
    expect_invalid(mistakes, COUNT_OF(mistakes));
}

Test(errors, variables_that_nothing_binds)
{
    static const struct mistake mistakes[] = {
        {"{'find': ['?e', '?lost'], 'where': [['?e', ':a', '_']]}", {"find", "?lost"}},
        {WHERE("['<', '?v', '?lost']"), {"where[1]", "?lost"}},
        {WHERE("['not', ['?e', ':b', '?local']], ['=', '?local', 1]"), {"where[2]", "?local"}},
        {WHERE("['or', [['?e', ':b', '?one'], ['?e', ':c', 1]]], ['=', '?one', 1]"), {"?one"}},
        {WHERE("['bind', '?x', ['+', '?lost', 1]]"), {"where[1]", "?lost"}},
        {WHERE("['bind', '?x', '?y'], ['bind', '?y', '?x']"), {"where["}},
        {PLAIN(", 'orderBy': [{'variable': '?lost'}]"), {"orderBy[0]", "?lost"}},
        {PLAIN(", 'having': [['>', '?v', 1]]"), {"having[0]", "?v"}},
        {"{'find': ['?n'], 'where': [['?e', ':a', 1]], 'aggregate': [['sum', '?lost', '?n']]}",
         {"aggregate[0]", "?lost"}},
        {"{'find': ['?e'], 'where': [['r', '?e', '_']],"
         "'rules': [{'name': 'r', 'body': [['?x', ':a', 1]]}]}",
         {"rules[0]", "?y"}},
        {"{'inner': " PLAIN("") ", 'filters': [{'column': '?v', 'op': '=', 'value': 1}]}",
         {"filters[0]", "?v"}},
    };
    expect_invalid(mistakes, COUNT_OF(mistakes));
}

Test(errors, bindings_that_do_not_fit)
{
    static const struct mistake mistakes[] = {
        {"{'query': " WITH_IN "}", {"missing", "v"}},
        {"{'query': " WITH_IN ", 'bindings': {'v': null}}", {"null", "v"}},
        {"{'query': " WITH_IN ", 'bindings': {'v': 1, 'extra': 2}}", {"extra"}},
        {"{'query': " WITH_IN ", 'bindings': {'v': [1]}}", {"v"}},
        {"{'query': {'in': ['?list'], 'find': ['?e'], 'where': [['?e', ':a', '?v'],"
         "['in', '?v', '?list']]}, 'bindings': {'list': 1}}",
         {"list"}},
        {"{'query': {'in': ['?x'], 'find': ['?e'], 'where': [['r', '?e', '_']],"
         "'rules': [{'name': 'r', 'body': [['?x', ':a', '?y']]}]}, 'bindings': {'x': 1}}",
         {"rules[0]", "?x"}},
    };
    expect_invalid(mistakes, COUNT_OF(mistakes));
}

Test(errors, clauses_that_mean_nothing)
{
    static const struct mistake mistakes[] = {
        {WHERE("['==', '?v', 1]"), {"where[1]", "=="}},
        {WHERE("['==', '?v', '?e']"), {"where[1]", "=="}},
        {WHERE("['?e', 7, '?v']"), {"where[1]", "attribute"}},
        {WHERE("['?e', ':b']"), {"where[1]"}},
        {WHERE("['?e', ':b', null]"), {"where[1]"}},
        {WHERE("['<', '?v']"), {"where[1]"}},
        {WHERE("['bind', '?x', ['sqrt', '?v']]"), {"where[1]", "sqrt"}},
        {WHERE("['bind', '?x', 1], ['bind', '?x', 2]"), {"where", "?x"}},
        {WHERE("['optional', ['?e', ':b', '?w']], ['optional', ['?e', ':c', '?w']]"),
         {"where[2]", "?w"}},
        {WHERE("['or', [['and', ['?e', ':b', '?x'], ['<', '?x', '?y']], ['?e', ':c', '?x']]],"
               "['or', [['and', ['?e', ':b', '?y'], ['<', '?y', '?x']], ['?e', ':c', '?y']]]"),
         {"where["}},
        {"{'find': ['?n'], 'where': [['?e', ':a', 1]], 'aggregate': [['mode', '?e', '?n']]}",
         {"aggregate[0]"}},
        {"{'find': ['?e'], 'where': [['r', '?e']],"
         "'rules': [{'name': 'r', 'body': [['?x', ':a', '?y']]}]}",
         {"where[0]"}},
        {"{'find': ['?e'], 'where': [['odd', '?e', '_']], 'rules': [{'name': 'odd',"
         "'body': [['?x', ':a', '?y'], ['not', ['odd', '?y', '?x']]]}]}",
         {"odd", "not"}},
    };
    expect_invalid(mistakes, COUNT_OF(mistakes));
}

Test(errors, options_out_of_range)
{
    static const struct mistake mistakes[] = {
        {"{'query': " PLAIN("") ", 'maxRows': 0}", {"maxRows"}},
        {"{'query': " PLAIN("") ", 'maxRows': 100001}", {"maxRows"}},
        {"{'query': " PLAIN("") ", 'coalesceMs': 1001}", {"coalesceMs"}},
        {"{'query': " PLAIN("") ", 'mode': 'all'}", {"mode"}},
        {"{'query': " PLAIN("") ", 'validTime': {'mode': 'fixed'}}", {"validTime"}},
        {"{'query': " PLAIN("") ", 'validTime': {'mode': 'fixed', 'at': '2023-02-31'}}",
         {"validTime"}},
        {"{'query': " PLAIN(", 'validTime': 'all'") ", 'validTime': {'mode': 'now'}}",
         {"validTime"}},
        {PLAIN(", 'limit': -1"), {"limit"}},
        {"{'inner': " PLAIN("") ", 'limit': 1001}", {"limit"}},
    };
    expect_invalid(mistakes, COUNT_OF(mistakes));
    ASSERT_NEWS(watch(client, "{'query': " PLAIN("") ", 'at': 0}"), "query.invalid");
}

Test(errors, a_query_nested_or_grown_beyond_reason)
{
    const struct mistake mistakes[] = {
        {scratch_printf(WHERE("%s['?e', ':b', 1]%s"), repeated("['not', ", 1000),
                        repeated("]", 1000)),
         {""}},
        {scratch_printf(WHERE("%s['?e', ':b', 1]"), repeated("['?e', ':b', '_'], ", 20000)), {""}},
    };
    expect_invalid(mistakes, COUNT_OF(mistakes));
}

#define OPS(second) "{'ops': [['put', 'e', {':a': 1, ':b': 2}], " second "]}"

Test(errors, a_bad_commit_names_its_op_and_changes_nothing)
{
    static const struct mistake mistakes[] = {
        {"{'ops': [}", {"malformed", "column 10"}},
        {"{'ops': [], 'when': 1}", {"when"}},
        {"{'id': 'no-ops'}", {"ops"}},
        {OPS("['upsert', 'e', ':a', 1]"), {"ops[1]"}},
        {OPS("['assert', 'e', ':a']"), {"ops[1]"}},
        {OPS("['assert', 7, ':a', 1]"), {"ops[1]", "entity"}},
        {OPS("['assert', 'e', 7, 1]"), {"ops[1]", "attribute"}},
        {OPS("['assert', 'e', ':a', null]"), {"ops[1]"}},
        {OPS("['assert', 'e', ':a', [1]]"), {"ops[1]"}},
        {OPS("['assert', 'e', ':a', 1, {'until': 1}]"), {"ops[1]", "until"}},
        {OPS("['assert', 'e', ':a', 1, {'validTo': 'soon'}]"), {"ops[1]"}},
        {OPS("['assert', 'e', ':a', 1, {'validFrom': 5, 'validTo': 5}]"), {"ops[1]"}},
        {OPS("['assert', 'e', ':a', 1, {'validFrom': 'now', 'validTo': 5}]"), {"ops[1]"}},
        {OPS("['assert', 'e', ':a', 09223372036854775808]"), {"malformed"}},
        {OPS("['assert', 'e', ':a', '\xff']"), {"malformed"}},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        expect_error(refusal_of(mistakes[i].json), "commit.invalid", mistakes[i]);
    struct mistake unmet = {OPS("['expect', 'e', ':a', 2]"), {"ops[1]"}};
    expect_error(refusal_of(unmet.json), "commit.conflict", unmet);
    cr_assert_eq(head_of(client), 0);
    ASSERT_ROWS(ask(client, PLAIN("")), "");
}

Test(errors, a_string_may_be_16_mebibytes_and_no_more)
{
    const char *largest = repeated("x", 16 << 20);
    struct mistake over = {scratch_printf(OPS("['set', 'e', ':a', '%sx']"), largest), {"ops[1]"}};
    expect_error(refusal_of(over.json), "too_large", over);
    commit(client, "['set', 'e', ':a', '%s']", largest);
    ASSERT_ROWS(ask(client, "{'find': ['?v'], 'where': [['e', ':a', '?v']]}"), largest);

    /* A binding is bounded by its request. */
    const char *large = repeated("y", 3 << 20);
    commit(client, "['set', 'e', ':a', '%s']", large);
    ASSERT_ROWS(ask(client, "{'query': " WITH_IN ", 'bindings': {'v': '%s'}}", large), "e");
    ASSERT_ROWS(ask(client, "{'query': " WITH_IN ", 'bindings': {'v': '%s'}}", largest),
                "too_large");
}

Test(errors, the_lines_after_a_bad_one_carry_on)
{
    struct outcome committed = command_run(server,
                                           quoted("{'ops': [['set', 'a', ':a', 1]]}\n"
                                                  "{'ops': [['set', 'b', ':a' 1]]}\n"
                                                  "{'ops': [['set', 'c', ':a', 1]]}\n"),
                                           WORDS("commit"));
    json_t *receipts = lines_of(committed.out);
    cr_assert_eq(committed.status, 1);
    cr_assert_eq(json_array_size(receipts), 3, "%s", committed.out);
    expect_error(json_array_get(receipts, 1), "commit.invalid", (struct mistake){"", {"line 2"}});
    cr_assert_eq(number_at(json_array_get(receipts, 2), "position"), 2);

    struct outcome asked =
        command_run(server, quoted(WHERE("['==', '?v', 1]") "\n" PLAIN("") "\n"), WORDS("query"));
    cr_assert_eq(asked.status, 1);
    ASSERT_ROWS(json_array_get(lines_of(asked.out), 0), "query.invalid");
    ASSERT_ROWS(json_array_get(lines_of(asked.out), 1), "a c");
}
