#include "query/functions/scalar/call.h"

#define AS_IMPLEMENTATION(id, name, fewest, operands, gives, implementation) implementation,

static scalar_function *const implementations[FUNCTION_COUNT] = {FUNCTION_TABLE(AS_IMPLEMENTATION)};

static bool fits(enum operand_kind kind, struct slice value)
{
    int64_t integer;
    switch (kind) {
    case OPERAND_ANY:
    case OPERAND_LIST:
        return true;
    case OPERAND_NOT_NULL:
        return value_tag(value) != VALUE_NULL;
    case OPERAND_NUMBER:
    case OPERAND_INSTANT:
        return value_tag(value) == VALUE_NUMBER;
    case OPERAND_INTEGER:
        return value_tag(value) == VALUE_NUMBER && value_to_integer(value, &integer);
    default:
        return value_tag(value) == VALUE_STRING;
    }
}

__attribute__((noinline)) static struct slice call_in_full(enum function function,
                                                           const struct slice *operands,
                                                           size_t count, struct budget *budget,
                                                           struct computed *result)
{
    size_t bytes = 0;
    bool all_fit = true;
    for (size_t i = 0; i < count; i++) {
        enum operand_kind kind = function_operand_kind(function, i);
        all_fit &= fits(kind, operands[i]);
        bytes += kind == OPERAND_LIST ? 0 : operands[i].size;
    }
    if (!budget_spend(budget, 1 + bytes / BYTES_PER_STEP) || !all_fit)
        return value_null();
    struct scalar_call call = {function, operands, count, budget, .result = result};
    struct slice value = implementations[function](&call);
    for (size_t i = 0; i < CALL_TEXTS_MAX; i++)
        if (call.texts[i].data)
            buffer_free(&call.texts[i]);
    buffer_free(&call.scratch);
    return value;
}

/* False if the result is not a 64-bit integer, or may not be. */
static bool calculate_integer(enum function function, struct slice a, struct slice b,
                              int64_t *result)
{
    int64_t x, y;
    if (!value_to_integer(a, &x) || !value_to_integer(b, &y))
        return false;
    *result = function == FUNCTION_MOD && y > 0 ? x % y : x;
    return (function == FUNCTION_ADD && !__builtin_add_overflow(x, y, result)) ||
           (function == FUNCTION_SUBTRACT && !__builtin_sub_overflow(x, y, result)) ||
           (function == FUNCTION_MULTIPLY && !__builtin_mul_overflow(x, y, result)) ||
           (function == FUNCTION_MOD && y > 0) || function == FUNCTION_FLOOR ||
           function == FUNCTION_CEIL;
}

/* Arithmetic is most of all calls, so it does without the table. */
void scalar_call(enum function function, const struct slice *operands, size_t count,
                 struct budget *budget, struct computed *result)
{
    struct slice a = operands[0], b = operands[count - 1];
    int64_t integer;
    if (function < FUNCTION_ADD || function > FUNCTION_CEIL || value_tag(a) != VALUE_NUMBER ||
        value_tag(b) != VALUE_NUMBER || !budget_spend(budget, 1))
        result->value = call_in_full(function, operands, count, budget, result);
    else if (calculate_integer(function, a, b, &integer))
        result->value = value_integer(result->number, integer);
    else
        result->value = scalar_arithmetic(
            &(struct scalar_call){function, operands, count, budget, .result = result});
}

bool call_may_build(struct scalar_call *call, size_t size)
{
    if (size > VALUE_TEXT_BYTES_MAX)
        budget_refuse(call->budget, "a function would make a text of more than 16 MiB");
    return size <= VALUE_TEXT_BYTES_MAX;
}

struct slice call_give_text(struct scalar_call *call, struct slice text)
{
    if (!call_may_build(call, text.size) || !budget_spend(call->budget, text.size / BYTES_PER_STEP))
        return value_null();
    value_put_string(&call->result->text, text.size ? text : slice_of_text(""));
    return buffer_slice(&call->result->text);
}

struct slice call_give_value(struct scalar_call *call, struct slice value)
{
    if (value.size <= sizeof call->result->number)
        return slice_copy_to(call->result->number, value);
    buffer_put(&call->result->text, value);
    return buffer_slice(&call->result->text);
}

enum named_operand scalar_named_operand(enum function function, size_t index)
{
    static const enum operand_kind kinds[NAMED_NONE] = {OPERAND_UNIT, OPERAND_PART, OPERAND_ZONE,
                                                        OPERAND_REGEXP, OPERAND_FLAGS};
    enum named_operand named = NAMED_UNIT;
    while (named < NAMED_NONE && kinds[named] != function_operand_kind(function, index))
        named++;
    return named;
}

int scalar_check_operand(enum named_operand kind, struct slice value, struct error *error)
{
    static const char *const nouns[NAMED_NONE] = {"a unit", "a part of a date", "a time zone",
                                                  "a pattern", "a pattern's flags"};
    if (kind == NAMED_NONE || value_tag(value) == VALUE_NULL)
        return 0;
    if (value_tag(value) != VALUE_STRING)
        return FAIL(error, ERROR_QUERY_INVALID, "%s must be text", nouns[kind]);
    struct buffer scratch = {0};
    int code = (kind >= NAMED_REGEXP ? regexp_check
                                     : dates_check)(kind, value_text(value, &scratch), error);
    buffer_free(&scratch);
    return code;
}
