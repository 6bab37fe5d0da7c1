/* Parsed queries, by all that went into them. Empty when zeroed. */
#pragma once

#include "base/table.h"
#include "query/ir/query.h"

struct query_cache {
    struct table entries;
    size_t bytes;
    struct buffer key;
};

/* As query_parse(). */
int query_cache_parse(struct query_cache *cache, const struct query_source *source,
                      struct query **query, struct error *error);
void query_cache_free(struct query_cache *cache);
