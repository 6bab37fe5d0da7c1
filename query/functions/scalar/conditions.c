/* Predicates, and the functions that compare. */
#include "query/functions/list.h"
#include "query/functions/scalar/call.h"
#include "query/functions/text.h"

static bool is_like(enum test test, struct slice text, struct slice pattern, struct budget *budget)
{
    bool wanted = test == TEST_LIKE || test == TEST_ILIKE;
    if (test == TEST_LIKE || test == TEST_NOT_LIKE)
        return text_is_like(text, pattern, budget) == wanted;
    struct buffer folded = {0};
    buffer_grow(&folded, text.size + pattern.size);
    text_put_folded_for_like(&folded, text);
    size_t text_size = folded.size;
    text_put_folded(&folded, pattern);
    struct slice rest = buffer_slice(&folded);
    text = slice_take(&rest, text_size);
    bool matches =
        budget_spend(budget, folded.size / BYTES_PER_STEP) && text_is_like(text, rest, budget);
    buffer_free(&folded);
    return matches == wanted;
}

static bool compares(enum test test, struct slice a, struct slice b)
{
    if (value_tag(a) >> 4 != value_tag(b) >> 4) /* False and true differ in the low bits alone. */
        return false;
    int order = slice_compare(a, b);
    if (order == 0)
        return test == TEST_AT_MOST || test == TEST_AT_LEAST;
    return (order < 0) == (test == TEST_LESS || test == TEST_AT_MOST);
}

/* Out of line, so that a comparison does not pay for its registers. */
__attribute__((noinline)) static bool matches(enum test test, struct slice a, struct slice b,
                                              struct budget *budget)
{
    if (test == TEST_IN)
        return list_has(b, a);
    if (test == TEST_IS_NULL || test == TEST_IS_NOT_NULL)
        return test == TEST_IS_NOT_NULL;
    if (value_tag(a) != VALUE_STRING || value_tag(b) != VALUE_STRING)
        return false;
    return (test == TEST_SEARCH ? search_holds(a, b, budget) : is_like(test, a, b, budget)) &&
           budget_spend(budget, 0);
}

bool scalar_test(enum test test, struct slice a, struct slice b, struct budget *budget)
{
    if (value_tag(a) == VALUE_NULL)
        return test == TEST_IS_NULL;
    if (test == TEST_EQUAL || test == TEST_NOT_EQUAL)
        return value_tag(b) != VALUE_NULL && slice_equal(a, b) == (test == TEST_EQUAL);
    return test <= TEST_AT_LEAST ? compares(test, a, b) : matches(test, a, b, budget);
}

struct slice scalar_predicate(struct scalar_call *call)
{
    return value_boolean(scalar_test((enum test)call->function, call->operands[0],
                                     call->operands[call->count - 1], call->budget));
}

struct slice scalar_not(struct scalar_call *call)
{
    return value_boolean(value_tag(call->operands[0]) != VALUE_TRUE);
}

struct slice scalar_extreme(struct scalar_call *call)
{
    struct slice best = value_null();
    for (size_t i = 0; i < call->count; i++) {
        struct slice value = call->operands[i];
        if (value_tag(best) == VALUE_NULL ||
            (value_tag(value) != VALUE_NULL &&
             (slice_compare(value, best) < 0) == (call->function == FUNCTION_LEAST)))
            best = value;
    }
    return call_give_value(call, best);
}
