/* Queries as text: for people, and as the key that tells plans apart. */
#pragma once

#include "query/ir/query.h"

struct printer {
    struct buffer *out;
    const struct query *query;
    bool for_key; /* Tells all variables apart, and leaves out the values of lifted constants. */
};

void print_slot(const struct printer *printer, slot_t slot);
void print_clause(const struct printer *printer, const struct clause *clause);

/* Returns how many of the bytes that it wrote do not depend on the page of a window. */
size_t print_key(struct buffer *out, const struct query *query);
