#include "query/eval/predicate.h"

#include "query/functions/arithmetic.h"
#include "query/functions/list.h"
#include "query/functions/text.h"

static bool is_like(enum test test, struct slice text, struct slice pattern, struct budget *budget)
{
    if (value_tag(text) != VALUE_STRING || value_tag(pattern) != VALUE_STRING)
        return false;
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

bool test_passes(const struct clause *test, const struct slice *slots, struct budget *budget)
{
    struct slice a = slots[test->terms.items[0]];
    if (value_tag(a) == VALUE_NULL || test->terms.count == 1)
        return test->test == (value_tag(a) == VALUE_NULL ? TEST_IS_NULL : TEST_IS_NOT_NULL);
    struct slice b = slots[test->terms.items[1]];
    if (test->test == TEST_IN)
        return list_has(b, a);
    if (test->test == TEST_EQUAL || test->test == TEST_NOT_EQUAL)
        return value_tag(b) != VALUE_NULL && slice_equal(a, b) == (test->test == TEST_EQUAL);
    if (test->test <= TEST_AT_LEAST)
        return compares(test->test, a, b);
    return is_like(test->test, a, b, budget) && budget_spend(budget, 0);
}

bool tests_pass(const struct conjunction *tests, const struct slice *slots, struct budget *budget)
{
    for (size_t i = 0; i < tests->count; i++)
        if (!test_passes(tests->clauses[i], slots, budget))
            return false;
    return true;
}

/* False if the result is not a 64-bit integer, or may not be. */
static bool calculate_integer(enum function function, struct slice a, struct slice b,
                              int64_t *result)
{
    int64_t x, y;
    if (!value_to_integer(a, &x) || !value_to_integer(b, &y))
        return false;
    *result = x;
    return (function == FUNCTION_ADD && !__builtin_add_overflow(x, y, result)) ||
           (function == FUNCTION_SUBTRACT && !__builtin_sub_overflow(x, y, result)) ||
           (function == FUNCTION_MULTIPLY && !__builtin_mul_overflow(x, y, result)) ||
           function == FUNCTION_FLOOR;
}

/* Out of line, so that nested expressions do not each keep room for a long number on the stack. */
__attribute__((noinline)) static struct slice calculate(enum function function, struct slice a,
                                                        struct slice b, struct budget *budget,
                                                        struct computed *result)
{
    struct number_room room;
    struct slice value = function == FUNCTION_ADD        ? arithmetic_add(a, b, &room)
                         : function == FUNCTION_SUBTRACT ? arithmetic_subtract(a, b, &room)
                         : function == FUNCTION_MULTIPLY ? arithmetic_multiply(a, b, &room)
                         : function == FUNCTION_DIVIDE   ? arithmetic_divide(a, b, &room)
                                                         : arithmetic_floor(a, &room);
    if (function != FUNCTION_DIVIDE || a.size + b.size > 2 * sizeof result->number)
        budget_spend(budget, arithmetic_steps(a) + arithmetic_steps(b) + arithmetic_steps(value));
    if (value.size <= sizeof result->number)
        return slice_copy_to(result->number, value);
    buffer_put(&result->text, value);
    return buffer_slice(&result->text);
}

/* With one operand, `b` repeats `a`. */
static struct slice apply(enum function function, struct slice a, struct slice b,
                          struct budget *budget, struct computed *result)
{
    bool on_text = function == FUNCTION_CASEFOLD || function == FUNCTION_LEFT;
    if (value_tag(a) != (on_text ? VALUE_STRING : VALUE_NUMBER) ||
        (function != FUNCTION_CASEFOLD && value_tag(b) != VALUE_NUMBER))
        return value_null();
    int64_t integer;
    if (!on_text)
        return calculate_integer(function, a, b, &integer)
                   ? value_integer(result->number, integer)
                   : calculate(function, a, b, budget, result);
    if (function == FUNCTION_CASEFOLD)
        text_put_folded(&result->text, a);
    else if (value_number(b).is_integer && value_number(b).integer >= 0)
        text_put_left(&result->text, a, value_number(b).integer);
    return result->text.size ? buffer_slice(&result->text) : value_null();
}

void expression_compute(const struct expression *expression, const struct slice *slots,
                        struct budget *budget, struct computed *result)
{
    if (expression->slot != NO_SLOT) {
        result->value = slots[expression->slot];
        return;
    }
    result->value = value_null();
    if (expression->function == FUNCTION_COALESCE) {
        for (size_t i = 0; i < expression->operand_count && value_tag(result->value) == VALUE_NULL;
             i++)
            expression_compute(&expression->operands[i], slots, budget, result);
        return;
    }
    struct computed a = {0}, b = {0};
    bool is_binary = expression->operand_count == 2;
    expression_compute(&expression->operands[0], slots, budget, &a);
    if (is_binary)
        expression_compute(&expression->operands[1], slots, budget, &b);
    if (budget_spend(budget, 1 + a.value.size / BYTES_PER_STEP))
        result->value =
            apply(expression->function, a.value, is_binary ? b.value : a.value, budget, result);
    buffer_free(&a.text);
    buffer_free(&b.text);
}
