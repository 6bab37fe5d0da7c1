#include "connectors/postgres/catalog/fields.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/value/instant.h"

enum { NUMBER_BYTES = 48, MILLISECOND_DIGITS = 3, MICROSECOND_DIGITS = 6, TIME_BYTES = 48 };

enum field_type field_type_of(const char *output_function)
{
    static const struct {
        const char *function;
        enum field_type type;
    } known[] = {
        {"int2out", FIELD_INTEGER},     {"int4out", FIELD_INTEGER},      {"int8out", FIELD_INTEGER},
        {"oidout", FIELD_INTEGER},      {"float4out", FIELD_FLOAT},      {"float8out", FIELD_FLOAT},
        {"numeric_out", FIELD_NUMERIC}, {"boolout", FIELD_BOOLEAN},      {"date_out", FIELD_TIME},
        {"timestamp_out", FIELD_TIME},  {"timestamptz_out", FIELD_TIME}, {"cash_out", FIELD_MONEY}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(known[i].function, output_function) == 0)
            return known[i].type;
    return FIELD_TEXT;
}

const char *field_type_name(enum field_type type)
{
    return type == FIELD_TEXT      ? "text"
           : type == FIELD_BOOLEAN ? "boolean"
           : type == FIELD_TIME    ? "instant"
                                   : "number";
}

static freshet_value read_numeric(const char *text)
{
    char *end;
    errno = 0;
    int64_t integer = strtoll(text, &end, 10);
    if (end == text)
        return freshet_text(text);
    return !errno && !end[strspn(end, ".0")] ? freshet_integer(integer) : freshet_decimal(text);
}

/* The number `units` with so many of its digits after the point. */
static freshet_value scaled(int64_t units, int scale, struct arena *arena)
{
    /* Below 2^52, doubles lie closer than these numbers do, so the nearest has just these digits.
     */
    static const double powers[] = {1, 10, 100, 1000};
    const int64_t most = INT64_C(1) << 52;
    if ((size_t)scale < COUNT_OF(powers) && units > -most && units < most)
        return freshet_real((double)units / powers[scale]);
    char *text = arena_alloc(arena, NUMBER_BYTES);
    snprintf(text, NUMBER_BYTES, "%" PRId64 "e-%d", units, scale);
    return freshet_decimal(text);
}

/* Such as -$1,234.56. Whatever the currency, the digits count its smallest unit. */
static freshet_value read_money(const char *text, int scale, struct arena *arena)
{
    uint64_t units = 0;
    for (const char *at = text; *at; at++)
        if (isdigit((unsigned char)*at))
            units = units * 10 + (uint64_t)(*at - '0');
    return scaled((int64_t)(*text == '-' ? 0 - units : units), scale, arena);
}

/* The microseconds past the last whole millisecond. */
static int microseconds_in(const char *text)
{
    const char *point = strchr(text, '.');
    size_t digits = point ? strspn(point + 1, "0123456789") : 0;
    int microseconds = 0;
    for (size_t place = MILLISECOND_DIGITS + 1; place <= MICROSECOND_DIGITS; place++)
        microseconds = microseconds * 10 + (place <= digits ? point[place] - '0' : 0);
    return microseconds;
}

/* The session's zone is UTC, so an offset is "+00". Infinity, BC and years past 9999 stay text. */
static freshet_value read_time(const char *text, struct arena *arena)
{
    char rfc3339[TIME_BYTES];
    int64_t instant;
    snprintf(rfc3339, sizeof rfc3339, "%.*s%s", (int)strcspn(text, "+"), text,
             strchr(text, ':') ? "Z" : "");
    if (strchr(text, 'B') || !instant_parse(slice_of_text(rfc3339), &instant))
        return freshet_text(text);
    int microseconds = microseconds_in(text);
    return microseconds ? scaled(instant * 1000 + microseconds, MILLISECOND_DIGITS, arena)
                        : freshet_integer(instant);
}

static freshet_value read_scalar(struct field_form form, const char *text, struct arena *arena)
{
    switch (form.target ? FIELD_TEXT : form.type) {
    case FIELD_INTEGER:
        return freshet_integer(strtoll(text, NULL, 10));
    case FIELD_FLOAT: {
        double real = strtod(text, NULL);
        return isfinite(real) ? freshet_real(real) : freshet_text(text);
    }
    case FIELD_NUMERIC:
        return read_numeric(text);
    case FIELD_MONEY:
        return read_money(text, form.money_scale, arena);
    case FIELD_BOOLEAN:
        return freshet_boolean(*text == 't');
    case FIELD_TIME:
        return read_time(text, arena);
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
            items[count++] = read_scalar(form, element, arena);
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
    *value = read_scalar(form, copy, arena);
    return (struct field_values){value, 1};
}
