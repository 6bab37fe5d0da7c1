#include "query/functions/operators.h"

const char *const test_names[TEST_COUNT] = {"=",  "!=",      "<",          "<=",       ">",
                                            ">=", "like",    "ilike",      "not-like", "not-ilike",
                                            "in", "is-null", "is-not-null"};
const char *const function_names[FUNCTION_COUNT] = {"+",     "-",        "*",    "/",
                                                    "floor", "casefold", "left", "coalesce"};
const char *const fold_names[FOLD_KINDS] = {"count", "sum", "avg", "min", "max"};

int name_index(struct slice name, const char *const *names, int count)
{
    while (count-- && !slice_equal(name, slice_of_text(names[count])))
        continue;
    return count;
}
