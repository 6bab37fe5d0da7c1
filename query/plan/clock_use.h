/* How a query reads the clock, which decides what a tick costs.
 *
 * A *clock variable* is computed from `now`, constants and parameters alone. If such variables are
 * only compared with others, a tick can change only the solutions in which that other lies between
 * the clock variable's old and new values, and a range scan finds those. */
#pragma once

#include "query/ir/query.h"

struct clock_use {
    int64_t unit_ms;  /* The finest that the query's own clauses read; 0 if none does. */
    bool changes_all; /* A clock variable has another use, so a tick can change any tuple. */
    struct slot_set variables;
    /* The clauses that compute them, each after those that it needs. */
    struct conjunction definitions;
};

/* `parameters` are those of the query's plan. Everything is made in `arena`. */
void clock_use_find(struct clock_use *use, const struct query *query, struct slot_set parameters,
                    struct arena *arena);

/* If the clause compares a clock variable with something else, that variable; else NO_SLOT. */
slot_t clock_use_compared(const struct clock_use *use, const struct clause *clause);

/* Those of the definitions that `variable` depends on. */
struct conjunction clock_use_definitions(const struct clock_use *use, slot_t variable,
                                         struct arena *arena);
