#include "cli/postgres/fields.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/instant.h"

enum { NUMBER_BYTES = 48, TIME_BYTES = 48 };

enum field_type field_type_of(const char *output_function)
{
    static const struct {
        const char *function;
        enum field_type type;
    } known[] = {
        {"int2out", FIELD_INTEGER},     {"int4out", FIELD_INTEGER},     {"int8out", FIELD_INTEGER},
        {"oidout", FIELD_INTEGER},      {"float4out", FIELD_FLOAT},     {"float8out", FIELD_FLOAT},
        {"numeric_out", FIELD_NUMERIC}, {"boolout", FIELD_BOOLEAN},     {"date_out", FIELD_TIME},
        {"timestamp_out", FIELD_TIME},  {"timestamptz_out", FIELD_TIME}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(known[i].function, output_function) == 0)
            return known[i].type;
    return FIELD_TEXT;
}

/* Copies the digits from the first to the last that is not 0. False if no double has so many. */
static bool significant_digits(const char *number, char digits[DBL_DECIMAL_DIG + 1])
{
    size_t count = 0;
    size_t zeros = 0;
    for (; *number && *number != 'e'; number++) {
        if (*number == '0') {
            zeros += count > 0;
        } else if (isdigit((unsigned char)*number)) {
            if (count + zeros >= DBL_DECIMAL_DIG)
                return false;
            for (; zeros; zeros--)
                digits[count++] = '0';
            digits[count++] = *number;
        }
    }
    digits[count] = '\0';
    return true;
}

/* A double holds a decimal if it prints as that decimal again. */
static freshet_value read_numeric(const char *text)
{
    char *end;
    errno = 0;
    int64_t integer = strtoll(text, &end, 10);
    if (!errno && !end[strspn(end, ".0")])
        return freshet_integer(integer);
    char digits[DBL_DECIMAL_DIG + 1];
    char again[DBL_DECIMAL_DIG + 1];
    char printed[NUMBER_BYTES];
    double real = strtod(text, NULL);
    if (!isnormal(real) || !significant_digits(text, digits))
        return freshet_text(text);
    if (strlen(digits) <= DBL_DIG)
        return freshet_real(real);
    snprintf(printed, sizeof printed, "%.*e", (int)strlen(digits) - 1, real);
    bool is_held = significant_digits(printed, again) && strcmp(digits, again) == 0;
    return is_held ? freshet_real(real) : freshet_text(text);
}

/* The session's zone is UTC, so an offset is "+00". Infinity, BC and years past 9999 stay text. */
static freshet_value read_time(const char *text)
{
    char rfc3339[TIME_BYTES];
    int64_t instant;
    snprintf(rfc3339, sizeof rfc3339, "%.*s%s", (int)strcspn(text, "+"), text,
             strchr(text, ':') ? "Z" : "");
    return !strchr(text, 'B') && instant_parse(slice_of_text(rfc3339), &instant)
               ? freshet_integer(instant)
               : freshet_text(text);
}

static freshet_value read_scalar(enum field_type type, const char *text)
{
    switch (type) {
    case FIELD_INTEGER:
        return freshet_integer(strtoll(text, NULL, 10));
    case FIELD_FLOAT: {
        double real = strtod(text, NULL);
        return isfinite(real) ? freshet_real(real) : freshet_text(text);
    }
    case FIELD_NUMERIC:
        return read_numeric(text);
    case FIELD_BOOLEAN:
        return freshet_boolean(*text == 't');
    case FIELD_TIME:
        return read_time(text);
    default:
        return freshet_text(text);
    }
}

/* Unquotes the element at `*from` into `to`, with a NUL, and moves past it. */
static char *take_element(const char **from, char delimiter, char *to)
{
    const char *at = *from;
    if (*at == '"') {
        for (at++; *at && *at != '"'; at++) {
            at += *at == '\\' && at[1];
            *to++ = *at;
        }
        at += *at == '"';
    } else {
        while (*at && *at != delimiter && *at != '}')
            *to++ = *at++;
    }
    *from = at;
    *to = '\0';
    return to + 1;
}

/* Such as {a,"b c",NULL} or [0:1][1:1]={{1},{2}}. Dimensions and nulls are dropped. */
static struct field_values read_array(struct field_form form, const char *text, struct arena *arena)
{
    size_t most = 1;
    for (const char *at = text; (at = strchr(at, form.delimiter)); at++)
        most++;
    freshet_value *items = arena_alloc(arena, most * sizeof *items);
    char *element = arena_alloc(arena, strlen(text) + 1);
    size_t count = 0;
    for (const char *at = strchrnul(text, '{'); *at && count < most;) {
        if (*at == '{' || *at == '}' || *at == form.delimiter) {
            at++;
            continue;
        }
        bool is_quoted = *at == '"';
        char *next = take_element(&at, form.delimiter, element);
        if (is_quoted || strcmp(element, "NULL") != 0)
            items[count++] = read_scalar(form.type, element);
        element = next;
    }
    return (struct field_values){items, count};
}

struct field_values field_read(struct field_form form, struct slice text, struct arena *arena)
{
    size_t prefix_size = form.target ? strlen(form.target) + 1 : 0;
    char *copy = arena_alloc(arena, prefix_size + text.size + 1);
    if (form.target)
        *stpcpy(copy, form.target) = ':';
    slice_copy_to(copy + prefix_size, text);
    copy[prefix_size + text.size] = '\0';
    if (form.delimiter && !form.target)
        return read_array(form, copy, arena);
    freshet_value *value = arena_alloc(arena, sizeof *value);
    *value = read_scalar(form.target ? FIELD_TEXT : form.type, copy);
    return (struct field_values){value, 1};
}
