/* What an implementation of a function is given, and the implementations. Each returns a value that
 * is static or in `call->result`. Its operands fit its line of the table. */
#pragma once

#include "query/functions/scalar/scalar.h"

enum { CALL_TEXTS_MAX = 4 };

struct scalar_call {
    enum function function;
    const struct slice *operands;
    size_t count;
    struct budget *budget;
    struct computed *result;
    struct buffer texts[CALL_TEXTS_MAX]; /* For call_text(). */
    struct buffer scratch;               /* Empty at first, and freed afterwards. */
};

/* One of the first operands, a string, as plain UTF-8 with a NUL after it; `absent` if the call
 * has not so many. */
static inline struct slice call_text(struct scalar_call *call, size_t index, const char *absent)
{
    return index < call->count ? value_text(call->operands[index], &call->texts[index])
                               : slice_of_text(absent);
}

static inline int64_t call_integer(const struct scalar_call *call, size_t index)
{
    return value_number(call->operands[index]).integer;
}

/* False, after refusing the evaluation, if a text of this size is more than a string can hold. */
bool call_may_build(struct scalar_call *call, size_t size);

struct slice call_give_text(struct scalar_call *call, struct slice text);
struct slice call_give_value(struct scalar_call *call, struct slice value); /* It is copied. */

typedef struct slice scalar_function(struct scalar_call *call);

scalar_function scalar_predicate, scalar_not, scalar_extreme;  /* conditions.c */
scalar_function scalar_arithmetic, scalar_to_number;           /* numbers.c */
scalar_function scalar_concat, scalar_length, scalar_casefold; /* strings.c */
scalar_function scalar_left, scalar_substring, scalar_trim, scalar_replace;
scalar_function scalar_change_case, scalar_unaccent;       /* unicode.c */
scalar_function scalar_regexp_find, scalar_regexp_replace; /* regexp.c */
scalar_function scalar_instant, scalar_date_trunc, scalar_date_add, scalar_date_part; /* dates.c */
scalar_function scalar_json_get; /* json_get.c */

/* Both are string values. */
bool search_holds(struct slice text, struct slice words, struct budget *budget);

/* These fail with ERROR_QUERY_INVALID, saying what is wrong. The text has a NUL after it. */
int regexp_check(enum named_operand kind, struct slice text, struct error *error);
int dates_check(enum named_operand kind, struct slice text, struct error *error);
