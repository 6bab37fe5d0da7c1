/* The JSON front end: from the text of a query, a definition or a policy to a syntax tree (tree.h).
 * It checks shapes alone, and knows nothing of scopes, the schema or callers. Any thread.
 *
 * Both calls fail with ERROR_QUERY_INVALID or ERROR_TOO_LARGE. */
#pragma once

#include "base/value/json.h"
#include "query/syntax/tree.h"

enum document_kind {
    DOCUMENT_QUERY,       /* A query, or a window around one. */
    DOCUMENT_NAMED_QUERY, /* {"query", "allow"} */
    DOCUMENT_FUNCTION,    /* A live function's {"in", "rules", "allow"} */
};

/* The texts are in the stored form (base/value/json.h). `window` is a request's, and may be empty.
 */
int syntax_read_document(struct syntax *syntax, enum document_kind kind, struct slice text,
                         struct slice window, struct syntax_document *document,
                         struct error *error);

/* Reads the "where" and "rules" of a policy that has a "where". */
int syntax_read_policy(struct syntax *syntax, const json_t *json, struct syntax_policy *policy,
                       struct error *error);
