#pragma once

#include "query/ir/query.h"

/* What stays the same in all of a query's results. It borrows from the query and the arena. */
Wire__Shape query_shape(const struct query *query, struct arena *arena);
