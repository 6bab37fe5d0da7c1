/* Binding queries that are written with ' for ". Results are scratch (tests/support/scratch.h). */
#pragma once

#include <criterion/criterion.h>

#include "query/bind/bind.h"
#include "tests/support/documents.h"
#include "tests/support/scratch.h"

/* What the calls below bind under. A test may set its policies and its schema. */
extern struct query_source caller;
extern struct error refusal;

void set_policies(const char *array);

/* NULL after filling `refusal`. */
struct query *try_bind(const char *query);
struct query *bound(const char *query);
void expect_refusal(const char *query, const char *part_of_message);

/* The query's `where` and `having`, as explain prints clauses, but with ' for ". */
const char *where_of(const struct query *query);

/* The names of the slots, in order of name and with a space after each. */
const char *names_of(const struct query *query, struct slot_set slots);
