/* Functions of numbers. */
#include "query/functions/arithmetic.h"
#include "query/functions/scalar/call.h"

static struct slice calculate(const struct scalar_call *call, struct slice a, struct slice b,
                              struct number_room *room)
{
    switch (call->function) {
    case FUNCTION_ADD:
        return arithmetic_add(a, b, room);
    case FUNCTION_SUBTRACT:
        return arithmetic_subtract(a, b, room);
    case FUNCTION_MULTIPLY:
        return arithmetic_multiply(a, b, room);
    case FUNCTION_DIVIDE:
        return arithmetic_divide(a, b, room);
    case FUNCTION_MOD:
        return arithmetic_mod(a, b, room);
    case FUNCTION_ABS:
        return arithmetic_abs(a, room);
    case FUNCTION_FLOOR:
        return arithmetic_floor(a, room);
    case FUNCTION_CEIL:
        return arithmetic_ceil(a, room);
    default:
        return arithmetic_round(a, call->count > 1 ? call_integer(call, 1) : 0, room);
    }
}

struct slice scalar_arithmetic(struct scalar_call *call)
{
    struct number_room room;
    struct slice a = call->operands[0], b = call->operands[call->count - 1];
    struct slice value = calculate(call, a, b, &room);
    if (call->function != FUNCTION_DIVIDE || value_is_long_number(a) || value_is_long_number(b))
        budget_spend(call->budget,
                     arithmetic_steps(a) + arithmetic_steps(b) + arithmetic_steps(value));
    return call_give_value(call, value);
}

struct slice scalar_to_number(struct scalar_call *call)
{
    static const char spaces[] = " \t\n\r\f\v";
    struct slice value = call->operands[0];
    if (value_tag(value) != VALUE_STRING)
        return value_tag(value) == VALUE_NUMBER ? call_give_value(call, value) : value_null();
    struct slice text = call_text(call, 0, "");
    slice_take(&text, strspn((const char *)text.data, spaces));
    while (text.size && memchr(spaces, text.data[text.size - 1], sizeof spaces - 1))
        text.size--;
    if (value_put_digits(&call->result->text, text))
        return value_null();
    value = buffer_slice(&call->result->text);
    budget_spend(call->budget, arithmetic_steps(value));
    return value;
}
