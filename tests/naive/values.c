#include "tests/naive/values.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

bool naive_is(const json_t *json, const char *words)
{
    const char *text = json_string_value(json);
    size_t size = json_string_length(json);
    for (const char *at = words; size && (at = strchr(at, *text)) && *at; at++)
        if ((at == words || at[-1] == ' ') && strncmp(at, text, size) == 0 &&
            strlen(text) == size && (at[size] == ' ' || !at[size]))
            return true;
    return false;
}

json_t *naive_normalise(const json_t *json)
{
    if (naive_is_number(json))
        return naive_number(json);
    json_t *copy = json_copy((json_t *)json);
    JSON_EACH (item, json)
        json_array_set_new(copy, item_index, naive_normalise(item));
    for (void *at = json_object_iter(copy); at; at = json_object_iter_next(copy, at))
        json_object_iter_set_new(copy, at, naive_normalise(json_object_iter_value(at)));
    return copy;
}

bool naive_same(const json_t *a, const json_t *b)
{
    if (naive_is_long(a) && naive_is_long(b))
        return naive_compare_numbers(a, b) == 0;
    if (!json_array_size(a) && !json_object_size(a))
        return json_equal(a, b);
    bool is_same =
        json_array_size(a) == json_array_size(b) && json_object_size(a) == json_object_size(b);
    JSON_EACH (item, a)
        is_same = is_same && naive_same(item, json_array_get(b, item_index));
    for (void *at = json_object_iter((json_t *)a); at; at = json_object_iter_next((json_t *)a, at))
        is_same = is_same && naive_same(json_object_iter_value(at),
                                        json_object_get(b, json_object_iter_key(at)));
    return is_same;
}

static int family(const json_t *value)
{
    if (naive_is_number(value))
        return 0;
    return json_is_boolean(value) ? 1 : json_is_string(value) ? 2 : json_is_null(value) ? 4 : 3;
}

/* Arrays, or objects with the same keys: value by value, and then the shorter first. */
static int compare_nests(json_t *a, json_t *b)
{
    int order = 0;
    for (void *at = json_object_iter(a); at && !order; at = json_object_iter_next(a, at))
        order =
            naive_compare(json_object_iter_value(at), json_object_get(b, json_object_iter_key(at)));
    for (size_t i = 0; !order && i < json_array_size(a) && i < json_array_size(b); i++)
        order = naive_compare(json_array_get(a, i), json_array_get(b, i));
    return order ? order : (int)json_array_size(a) - (int)json_array_size(b);
}

int naive_compare(const json_t *a, const json_t *b)
{
    if (family(a) != family(b))
        return family(a) - family(b);
    if (!naive_is_number(a) && (json_is_array(a) || json_is_object(a)))
        return compare_nests((json_t *)a, (json_t *)b);
    if (naive_is_number(a))
        return naive_compare_numbers(a, b);
    if (!json_is_string(a))
        return json_is_true(a) - json_is_true(b);
    size_t a_size = json_string_length(a);
    size_t b_size = json_string_length(b);
    int order =
        memcmp(json_string_value(a), json_string_value(b), a_size < b_size ? a_size : b_size);
    return order ? order : (a_size > b_size) - (a_size < b_size);
}

json_t *naive_casefold(const json_t *string)
{
    utf8proc_uint8_t *bytes;
    utf8proc_ssize_t size =
        utf8proc_map((const utf8proc_uint8_t *)json_string_value(string),
                     (utf8proc_ssize_t)json_string_length(string), &bytes, UTF8PROC_CASEFOLD);
    json_t *folded = json_stringn((char *)bytes, (size_t)size);
    free(bytes);
    return folded;
}

/* JSON strings end in a NUL, which stops this. */
static const char *next_character(const char *text)
{
    do
        text++;
    while ((*text & 0xc0) == 0x80);
    return text;
}

/* For each byte of the folded text, where the written character that starts there ends; 0 for a
 * byte that starts none. */
static size_t *find_character_ends(const json_t *written, size_t folded_size, bool fold)
{
    size_t *ends = calloc(folded_size + 1, sizeof *ends);
    const char *text = json_string_value(written);
    for (size_t at = 0; at < folded_size; at = ends[at], text = next_character(text)) {
        json_t *character = json_stringn(text, (size_t)(next_character(text) - text));
        json_t *folded = fold ? naive_casefold(character) : json_incref(character);
        ends[at] = at + json_string_length(folded);
        json_decref(character);
        json_decref(folded);
    }
    return ends;
}

static bool matches(const json_t *text, const size_t *ends, size_t at, const char *pattern,
                    const char *pattern_end)
{
    bool is_over = at == json_string_length(text);
    if (pattern == pattern_end)
        return is_over;
    if (*pattern == '%')
        return matches(text, ends, at, pattern + 1, pattern_end) ||
               (!is_over && matches(text, ends, at + 1, pattern, pattern_end));
    if (is_over)
        return false;
    if (*pattern == '_')
        return ends[at] && matches(text, ends, ends[at], pattern + 1, pattern_end);
    if (*pattern == '\\' && pattern + 1 < pattern_end)
        pattern++;
    return json_string_value(text)[at] == *pattern &&
           matches(text, ends, at + 1, pattern + 1, pattern_end);
}

static bool is_like(const json_t *x, const json_t *y, bool fold)
{
    json_t *text = fold ? naive_casefold(x) : json_deep_copy(x);
    json_t *pattern = fold ? naive_casefold(y) : json_deep_copy(y);
    size_t *ends = find_character_ends(x, json_string_length(text), fold);
    bool alike = matches(text, ends, 0, json_string_value(pattern),
                         json_string_value(pattern) + json_string_length(pattern));
    free(ends);
    json_decref(text);
    json_decref(pattern);
    return alike;
}

bool naive_test(const json_t *predicate, const json_t *x, const json_t *y)
{
    if (naive_is(predicate, "is-null is-not-null"))
        return json_is_null(x) == naive_is(predicate, "is-null");
    if (json_is_null(x) || json_is_null(y))
        return false;
    if (naive_is(predicate, "in")) {
        JSON_EACH (option, y)
            if (json_equal(x, option))
                return true;
        return false;
    }
    if (naive_is(predicate, "search"))
        return json_is_string(x) && json_is_string(y) && naive_search(x, y);
    if (naive_is(predicate, "like ilike not-like not-ilike"))
        return json_is_string(x) && json_is_string(y) &&
               is_like(x, y, naive_is(predicate, "ilike not-ilike")) ==
                   naive_is(predicate, "like ilike");
    if (family(x) != family(y))
        return naive_is(predicate, "!=");
    int order = naive_compare(x, y);
    return naive_is(predicate, order < 0 ? "!= < <=" : order > 0 ? "!= > >=" : "= <= >=");
}

/* `coalesce`, `least` or `greatest`. */
static json_t *choose(const json_t *function, const json_t *operands)
{
    int sign = naive_is(function, "greatest") - naive_is(function, "least");
    json_t *chosen = json_null();
    JSON_EACH (operand, operands)
        if (json_is_null(chosen) ||
            (!json_is_null(operand) && sign * naive_compare(operand, chosen) > 0))
            chosen = operand;
    return json_incref(chosen);
}

static json_t *apply_logic(const json_t *function, const json_t *operands)
{
    size_t truths = 0;
    JSON_EACH (operand, operands)
        truths += json_is_true(operand);
    if (naive_is(function, "and"))
        return json_boolean(truths == json_array_size(operands));
    return json_boolean(naive_is(function, "or") ? truths : !truths);
}

static json_t *apply_to_numbers(const json_t *function, const json_t *x, const json_t *y)
{
    if (!naive_is_number(x) || (y && !naive_is_number(y)))
        return json_null();
    if (naive_is(function, "floor"))
        return naive_floor(x);
    if (naive_is(function, "ceil"))
        return naive_ceil(x);
    if (naive_is(function, "abs"))
        return naive_abs(x);
    if (naive_is(function, "round"))
        return !y || json_is_integer(y) ? naive_round(x, json_integer_value(y)) : json_null();
    if (naive_is(function, "mod"))
        return naive_remainder(x, y);
    return naive_calculate(*json_string_value(function), x, y);
}

json_t *naive_apply(const json_t *function, const json_t *operands)
{
    json_t *x = json_array_get(operands, 0);
    json_t *y = json_array_get(operands, 1);
    if (naive_is(function, NAIVE_PREDICATES))
        return json_boolean(naive_test(function, x, y));
    if (naive_is(function, "and or not"))
        return apply_logic(function, operands);
    if (naive_is(function, "if")) {
        json_t *chosen = json_is_true(x) ? y : json_array_get(operands, 2);
        return chosen ? json_incref(chosen) : json_null();
    }
    if (naive_is(function, "coalesce least greatest"))
        return choose(function, operands);
    if (naive_is(function, "+ - * / mod abs floor ceil round"))
        return apply_to_numbers(function, x, y);
    if (naive_is(function, "instant date-trunc date-add date-part"))
        return naive_apply_to_date(function, operands);
    return naive_apply_to_text(function, operands);
}
