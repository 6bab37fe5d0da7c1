/* Runs tests and expressions on the values in slots. */
#pragma once

#include "query/functions/scalar/scalar.h"
#include "query/ir/query.h"

/* Runs a CLAUSE_TEST on the values in `slots`. Also false if the budget runs out. */
bool test_passes(const struct clause *test, const struct slice *slots, struct budget *budget);
bool tests_pass(const struct conjunction *tests, const struct slice *slots, struct budget *budget);

void expression_compute(const struct expression *expression, const struct slice *slots,
                        struct budget *budget, struct computed *result);
