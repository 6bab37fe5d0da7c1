/* The meaning of predicates and expressions. */
#pragma once

#include "base/value/value.h"
#include "query/functions/budget.h"
#include "query/ir/query.h"

/* Runs a CLAUSE_TEST on the values in `slots`. Also false if the budget runs out. */
bool test_passes(const struct clause *test, const struct slice *slots, struct budget *budget);
bool tests_pass(const struct conjunction *tests, const struct slice *slots, struct budget *budget);

/* Zero it before use, do not move it, and free `text` afterwards. */
struct computed {
    struct slice value; /* Borrows from a slot, or from below. */
    uint8_t number[VALUE_NUMBER_BYTES];
    struct buffer text; /* Or a long number. */
};

void expression_compute(const struct expression *expression, const struct slice *slots,
                        struct budget *budget, struct computed *result);
