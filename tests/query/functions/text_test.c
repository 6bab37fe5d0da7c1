/* like and ilike, against worked cases and against the naive evaluator. */
#include <criterion/criterion.h>

#include "base/value/json.h"
#include "query/eval/predicate.h"
#include "tests/naive/values.h"
#include "tests/support/random.h"

TestSuite(text, .timeout = 60);

static const atomic_bool never;

static bool passes(enum test test, const char *text, const char *pattern, struct budget *budget)
{
    struct buffer values[2] = {0};
    value_put_string(&values[0], slice_of_text(text));
    value_put_string(&values[1], slice_of_text(pattern));
    struct clause clause = {.test = test, .terms = {.items = (slot_t[]){0, 1}, .count = 2}};
    struct slice slots[] = {buffer_slice(&values[0]), buffer_slice(&values[1])};
    bool outcome = test_passes(&clause, slots, budget);
    buffer_free(&values[0]);
    buffer_free(&values[1]);
    return outcome;
}

static bool is_ilike(const char *text, const char *pattern)
{
    struct budget budget = {.step_limit = UINT32_MAX, .cancelled = &never};
    return passes(TEST_ILIKE, text, pattern, &budget);
}

static bool is_naively_ilike(const char *text, const char *pattern)
{
    json_t *test = json_pack("[sss]", "ilike", text, pattern);
    bool outcome =
        naive_test(json_array_get(test, 0), json_array_get(test, 1), json_array_get(test, 2));
    json_decref(test);
    return outcome;
}

Test(text, an_underscore_is_one_character_as_written_whatever_it_folds_to)
{
    static const struct {
        const char *text;
        const char *pattern;
        bool matches;
    } cases[] = {
        {"straße", "STRA_E", true},
        {"straße", "STRASSE", true},
        {"STRASSE", "straße", true},
        {"straße", "stra__e", false},
        {"straße", "stras_e", false},
        {"straße", "stra_se", false},
        {"strasse", "stra_e", false},
        {"straße", "stras%", true},
        {"straße", "%_e", true},
        {"İzmir", "_ZMIR", true},
        {"ﬃ", "_", true},
        {"ﬃ", "%_%_%", false},
        {"ﬃ", "FFI", true},
        {"ßß", "__", true},
        {"ß_", "SS\\_", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = cases[i].text, *pattern = cases[i].pattern;
        cr_expect_eq(is_ilike(text, pattern), cases[i].matches, "%s ilike %s", text, pattern);
        cr_expect_eq(is_naively_ilike(text, pattern), cases[i].matches, "naively, %s ilike %s",
                     text, pattern);
    }
}

static const char *put_random_text(struct buffer *out, struct random *random)
{
    static const char *const pieces[] = {"s", "S", "ß", "ẞ", "f", "i", "ﬃ", "İ", "_", "%", "\\"};
    buffer_clear(out);
    for (size_t left = random_below(random, 5); left; left--)
        buffer_put_text(out, RANDOM_PICK(random, pieces));
    return buffer_text(out);
}

Test(text, ilike_agrees_with_the_naive_evaluator)
{
    struct random random = {.seed = 1};
    struct buffer texts = {0}, patterns = {0};
    size_t matches = 0;
    for (int i = 0; i < 100000; i++) {
        const char *text = put_random_text(&texts, &random);
        const char *pattern = put_random_text(&patterns, &random);
        bool wanted = is_naively_ilike(text, pattern);
        cr_assert_eq(is_ilike(text, pattern), wanted, "%s ilike %s", text, pattern);
        matches += wanted;
    }
    cr_assert_gt(matches, 1000);
    buffer_free(&texts);
    buffer_free(&patterns);
}

Test(text, a_costly_match_stops_at_the_budget)
{
    struct buffer text = {0}, pattern = {0};
    buffer_put_text(&pattern, "%");
    for (int i = 0; i < 10000; i++) {
        buffer_put_text(&text, "ßß");
        buffer_put_text(&pattern, "_");
    }
    buffer_put_text(&pattern, "x");
    struct budget budget = {.step_limit = 10000, .cancelled = &never};
    cr_assert_not(passes(TEST_ILIKE, buffer_text(&text), buffer_text(&pattern), &budget));
    cr_assert_eq(budget.steps, budget.step_limit + 1);
    buffer_free(&text);
    buffer_free(&pattern);
}
