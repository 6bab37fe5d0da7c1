/* Every function of expressions, one to a line. docs/expressions.md says what each one means.
 *
 *   X(ID, name, fewest operands, operands, type of the result, implementation)
 *
 * `operands` has one letter of enum operand_kind for each, and a final * repeats the one before it.
 * A call whose operands do not fit their letters is null, and never reaches the implementation,
 * which is in query/functions/scalar. Where that is NULL, the evaluator itself decides which
 * operands to compute.
 *
 * Workers must agree on every byte: a change to any result needs a new version in
 * proto/semantics.c. */
#pragma once

/* A predicate is a function and also a test, which the planner can use. */
// clang-format off
#define PREDICATE_TABLE(X) \
    X(EQUAL,          "=",              2, "??",   BOOLEAN, scalar_predicate) \
    X(NOT_EQUAL,      "!=",             2, "??",   BOOLEAN, scalar_predicate) \
    X(LESS,           "<",              2, "??",   BOOLEAN, scalar_predicate) \
    X(AT_MOST,        "<=",             2, "??",   BOOLEAN, scalar_predicate) \
    X(GREATER,        ">",              2, "??",   BOOLEAN, scalar_predicate) \
    X(AT_LEAST,       ">=",             2, "??",   BOOLEAN, scalar_predicate) \
    X(LIKE,           "like",           2, "??",   BOOLEAN, scalar_predicate) \
    X(ILIKE,          "ilike",          2, "??",   BOOLEAN, scalar_predicate) \
    X(NOT_LIKE,       "not-like",       2, "??",   BOOLEAN, scalar_predicate) \
    X(NOT_ILIKE,      "not-ilike",      2, "??",   BOOLEAN, scalar_predicate) \
    X(IN,             "in",             2, "?l",   BOOLEAN, scalar_predicate) \
    X(IS_NULL,        "is-null",        1, "?",    BOOLEAN, scalar_predicate) \
    X(IS_NOT_NULL,    "is-not-null",    1, "?",    BOOLEAN, scalar_predicate) \
    X(SEARCH,         "search",         2, "??",   BOOLEAN, scalar_predicate)

#define FUNCTION_TABLE(X) \
    PREDICATE_TABLE(X) \
    X(AND,            "and",            1, "?*",   BOOLEAN, NULL) \
    X(OR,             "or",             1, "?*",   BOOLEAN, NULL) \
    X(NOT,            "not",            1, "?",    BOOLEAN, scalar_not) \
    X(IF,             "if",             2, "???",  BRANCH,  NULL) \
    X(COALESCE,       "coalesce",       1, "?*",   OPERAND, NULL) \
    X(LEAST,          "least",          1, "?*",   OPERAND, scalar_extreme) \
    X(GREATEST,       "greatest",       1, "?*",   OPERAND, scalar_extreme) \
    X(ADD,            "+",              2, "nn",   SUM,     scalar_arithmetic) \
    X(SUBTRACT,       "-",              2, "nn",   SUM,     scalar_arithmetic) \
    X(MULTIPLY,       "*",              2, "nn",   UNKNOWN, scalar_arithmetic) \
    X(DIVIDE,         "/",              2, "nn",   UNKNOWN, scalar_arithmetic) \
    X(MOD,            "mod",            2, "nn",   NUMBER,  scalar_arithmetic) \
    X(ABS,            "abs",            1, "n",    FIRST,   scalar_arithmetic) \
    X(FLOOR,          "floor",          1, "n",    FIRST,   scalar_arithmetic) \
    X(CEIL,           "ceil",           1, "n",    FIRST,   scalar_arithmetic) \
    X(ROUND,          "round",          1, "nw",   FIRST,   scalar_arithmetic) \
    X(TO_NUMBER,      "to-number",      1, "?",    NUMBER,  scalar_to_number) \
    X(TO_TEXT,        "to-text",        1, "v",    TEXT,    scalar_concat) \
    X(CONCAT,         "concat",         1, "?*",   TEXT,    scalar_concat) \
    X(LENGTH,         "length",         1, "t",    NUMBER,  scalar_length) \
    X(LOWER,          "lower",          1, "t",    TEXT,    scalar_change_case) \
    X(UPPER,          "upper",          1, "t",    TEXT,    scalar_change_case) \
    X(CASEFOLD,       "casefold",       1, "t",    TEXT,    scalar_casefold) \
    X(UNACCENT,       "unaccent",       1, "t",    TEXT,    scalar_unaccent) \
    X(LEFT,           "left",           2, "tw",   TEXT,    scalar_left) \
    X(SUBSTRING,      "substring",      2, "tww",  TEXT,    scalar_substring) \
    X(TRIM,           "trim",           1, "tt",   TEXT,    scalar_trim) \
    X(REPLACE,        "replace",        3, "ttt",  TEXT,    scalar_replace) \
    X(REGEXP_LIKE,    "regexp-like",    2, "trf",  BOOLEAN, scalar_regexp_find) \
    X(REGEXP_EXTRACT, "regexp-extract", 2, "trf",  TEXT,    scalar_regexp_find) \
    X(REGEXP_REPLACE, "regexp-replace", 3, "trtf", TEXT,    scalar_regexp_replace) \
    X(INSTANT,        "instant",        1, "tz",   INSTANT, scalar_instant) \
    X(DATE_TRUNC,     "date-trunc",     2, "uiz",  INSTANT, scalar_date_trunc) \
    X(DATE_ADD,       "date-add",       3, "inuz", INSTANT, scalar_date_add) \
    X(DATE_PART,      "date-part",      2, "piz",  NUMBER,  scalar_date_part) \
    X(JSON_GET,       "json-get",       1, "tv*",  UNKNOWN, scalar_json_get)
// clang-format on
