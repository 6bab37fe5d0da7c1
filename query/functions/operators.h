/* The predicates, functions and aggregates of the language, and their names. Any thread. */
#pragma once

#include "base/slice.h"

enum test {
    TEST_EQUAL,
    TEST_NOT_EQUAL,
    TEST_LESS,
    TEST_AT_MOST,
    TEST_GREATER,
    TEST_AT_LEAST,
    TEST_LIKE,
    TEST_ILIKE,
    TEST_NOT_LIKE,
    TEST_NOT_ILIKE,
    TEST_IN,
    TEST_IS_NULL,
    TEST_IS_NOT_NULL,
    TEST_COUNT
};

enum function {
    FUNCTION_ADD,
    FUNCTION_SUBTRACT,
    FUNCTION_MULTIPLY,
    FUNCTION_DIVIDE,
    FUNCTION_FLOOR,
    FUNCTION_CASEFOLD,
    FUNCTION_LEFT,
    FUNCTION_COALESCE,
    FUNCTION_COUNT
};

enum fold { FOLD_COUNT, FOLD_SUM, FOLD_AVG, FOLD_MIN, FOLD_MAX, FOLD_KINDS };

extern const char *const test_names[TEST_COUNT];
extern const char *const function_names[FUNCTION_COUNT];
extern const char *const fold_names[FOLD_KINDS];

/* Where `name` is among `names`; -1 if it is not. */
int name_index(struct slice name, const char *const *names, int count);
