/* One lane's parsed schemas, each with the policies in force under it. With these, what the schema
 * adds to opening a view is one read, of its version. Empty when zeroed. */
#pragma once

#include "base/buffer.h"
#include "base/table.h"
#include "query/schema/schema.h"
#include "store/read/reader.h"

struct cached_schema {
    uint64_t version;
    struct schema *schema;
    struct buffer stored_policies;
    struct buffer in_force[2]; /* Of those; the second for the past. Empty until asked for. */
};

struct schema_cache {
    struct table databases;
    size_t bytes;
};

/* The schema at the reader's position, where it has this version. NULL if that is 0, or if the
 * reader has failed. A database's last two last until the next trim. */
struct cached_schema *schema_cache_get(struct schema_cache *cache, uint32_t database,
                                       struct reader *reader, uint64_t version);

/* As policies_put_in_force(). The text lasts until a call with other stored policies. With no
 * schema it is `stored`. */
struct slice schema_cache_policies(struct cached_schema *cached, struct slice stored,
                                   bool for_the_past);

/* Call while nothing is borrowed. */
void schema_cache_trim(struct schema_cache *cache);
void schema_cache_free(struct schema_cache *cache);

/* The position that last changed a declaration; 0 if there has never been one. */
uint64_t schema_version(struct reader *reader);

/* Adds the schema's facts to a restricted reader's attributes. */
void schema_keep_exact(struct reader *reader);
