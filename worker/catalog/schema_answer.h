/* Answers to the commands that read the schema, as of a reader's position. */
#pragma once

#include "proto/worker.pb-c.h"
#include "query/ir/query.h"
#include "worker/catalog/schema_cache.h"

enum { LISTED_ATTRIBUTES_MAX = 250000 }; /* That have facts. Over: too_large. */

/* `cached` is the schema at that position, or NULL. */

/* Appends {"attributes", "namespaces"} of what the caller may know of, and for an administrator
 * "problems": the policies and named queries that do not fit the schema. */
int schema_put_listing(struct reader *reader, struct cached_schema *cached,
                       const Wire__Caller *caller, struct buffer *json, struct error *error);

/* A new array of texts, one for each attribute outside closed namespaces that is read and has no
 * facts. For a restricted caller it says nothing of what a policy covers. */
json_t *schema_warnings(struct reader *reader, struct cached_schema *cached, bool is_restricted,
                        const struct read_set *reads);

/* Appends {"declarations": {namespace: declaration}} of what commits have recorded: for all
 * namespaces, unless one is named. */
void schema_put_recorded(struct reader *reader, struct slice name, struct buffer *json);
