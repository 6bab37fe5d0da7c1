/* From JSON to the tree and back. */
#include <criterion/criterion.h>

#include "query/syntax/from_json.h"
#include "query/syntax/to_json.h"
#include "tests/support/documents.h"
#include "tests/support/scratch.h"

TestSuite(json, .timeout = 60);

static struct syntax syntax;
static struct syntax_document document;
static struct error error;

static int read_text(const char *text)
{
    return syntax_read_document(&syntax, DOCUMENT_QUERY, slice_of_text(double_quoted(text)),
                                slice_of(NULL, 0), &document, &error);
}

static const char *printed(void)
{
    struct buffer out = {0};
    syntax_put_json(&out, &document);
    const char *text = scratch_printf("%s", buffer_text(&out));
    buffer_free(&out);
    return text;
}

static enum syntax_clause_kind kind_of(const char *clause, const char *rule_name)
{
    cr_assert_eq(read_text(scratch_printf("{'find': ['?a'], 'where': [%s], 'rules': [{'name': '%s',"
                                          "'body': [['?x', ':a', '?y']]}]}",
                                          clause, rule_name)),
                 0, "%s: %s", clause, error.message);
    return document.query.where.items[0].kind;
}

Test(json, new_words_leave_rules_and_patterns_their_meaning)
{
    cr_expect_eq(kind_of("['test', '?a']", "r"), SYNTAX_TEST);
    cr_expect_eq(kind_of("['test', '?a']", "test"), SYNTAX_CALL);
    cr_expect_eq(kind_of("['test', '?a', '?v']", "r"), SYNTAX_PATTERN);
    cr_expect_eq(kind_of("['query', '?a', '?v']", "r"), SYNTAX_PATTERN);
    cr_expect_eq(kind_of("['now', '?a']", "r"), SYNTAX_NOW);
    cr_expect_eq(kind_of("['now', '?a', 'hour']", "r"), SYNTAX_NOW);
    cr_expect_eq(kind_of("['now', '?a', 'hour']", "now"), SYNTAX_CALL);
    cr_expect_eq(kind_of("['now', '?a', '?v']", "r"), SYNTAX_PATTERN);
    cr_expect_eq(kind_of("['now', ':a', 'hour']", "r"), SYNTAX_PATTERN);
    cr_expect_eq(kind_of("['search', '?a', 'word']", "r"), SYNTAX_TEST);
    cr_expect_eq(kind_of("['regexp-like', '?a', 'x+']", "r"), SYNTAX_TEST);
    cr_expect_eq(kind_of("['search', ':a', '?v']", "r"), SYNTAX_PATTERN);
    cr_expect_eq(kind_of("['search', '?a', '?v']", "search"), SYNTAX_CALL);
    cr_expect_eq(kind_of("[{'value': 'now'}, '?a', 'hour']", "r"), SYNTAX_PATTERN);
}

Test(json, every_kind_of_node_is_printed_as_it_was_read)
{
    static const char *const whole =
        "{'inner': {'in': ['?me'], 'find': ['?t', '?n', {'as': '?kind', 'expression': 'task'},"
        "  {'as': '?last', 'one': true, 'query': {'in': ['?t'], 'find': ['?c'], 'key': ['?c'],"
        "   'where': [['?c', ':on', '?t']], 'orderBy': [{'variable': '?c', 'direction': "
        "'desc'}]}}],"
        " 'where': [[{'value': 'not'}, ':a', {'value': '?x'}], ['now', '?now', 'hour'],"
        "  {'pattern': ['?t', ':b', '_'], 'valid': {'from': '?f', 'to': '_'}},"
        "  ['not', ['optional', ['r', '?t', 1.5]]], ['bind', '?v', ['coalesce', null, ['+', 1, "
        "2]]],"
        "  ['or', [['and', ['in', '?t', [1, true, {'value': '_'}]]], ['and', ['test', '?f']]]],"
        "  ['query', {'find': ['?v'], 'where': [['_', ':v', '?v']], 'offset': 1, 'limit': 2}]],"
        " 'aggregate': [['sum', '?v', '?n', {'per': ['?f']}]], 'having': [['>', '?n', '?me']],"
        " 'rules': [{'name': 'r', 'args': ['?a', '?b'], 'body': [['?a', ':r', '?b']]}],"
        " 'validTime': 'all'},"
        " 'filters': [{'column': '?n', 'op': 'is-null'}, {'column': '?n', 'op': '<', 'value': 3}],"
        " 'limit': 5, 'includeCount': true}";
    cr_assert_eq(read_text(whole), 0, "%s", error.message);
    cr_expect(json_equal(parse(double_quoted(whole)), parse(printed())), "%s", printed());
}

Test(json, a_tree_can_be_built_without_json)
{
    struct syntax_term task = syntax_variable(&syntax, slice_of_text("?task"));
    SYNTAX_APPEND(&syntax, &document.query.find,
                  (struct syntax_column){.name = task.text, .term = task});
    json_t *expected = parse(double_quoted("{'find': ['?task'], 'where': []}"));
    for (int i = 0; i < 20; i++) { /* The list moves as it grows. */
        SYNTAX_APPEND(&syntax, &document.query.where,
                      syntax_pattern(&syntax, NULL, task,
                                     syntax_string(&syntax, slice_of_text(":n")),
                                     syntax_integer(&syntax, i)));
        json_array_append_new(json_object_get(expected, "where"),
                              json_pack("[ssi]", "?task", ":n", i));
    }
    cr_expect(json_equal(expected, parse(printed())), "%s", printed());
}

Test(json, errors_start_with_their_place)
{
    static const char *const cases[][2] = {
        {"{'find': ['?a'], 'where': [['or', [['and', ['not', ['?a']]]]]]}",
         "where[0]: or[0]: and[0]: not[0]: a pattern must be"},
        {"{'find': ['?a', {'as': '?n', 'query': {'find': ['?a'], 'where': [[]]}}], 'where': [[1, "
         "':a', 1]]}",
         "find[1]: query: where[0]: a pattern must be"},
        {"{'find': ['?a'], 'where': [['query', {'find': ['?a'], 'rules': []}]]}",
         "where[0]: query: \"rules\" belongs to the outermost query"},
        {"{'find': [{'as': 'n', 'value': 1}], 'where': [[1, ':a', 1]]}",
         "find[0]: expected {\"as\""},
        {"{'find': ['?a'], 'where': [['=', '?a', null]]}", "where[0]: nothing compares with null"},
        {"{'find': ['?a'], 'where': [['now']]}", "where[0]: the clock must be"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_expect_eq(read_text(cases[i][0]), ERROR_QUERY_INVALID, "%s", cases[i][0]);
        cr_expect(strstr(error.message, cases[i][1]) == error.message, "%s", error.message);
    }
    error_set(&error, ERROR_QUERY_INVALID, "no such column");
    place_locate(place_at_offset(&syntax.arena, NULL, 7), &error);
    cr_expect_str_eq(error.message, "at character 8: no such column");
}
