/* How metrics name a query. No label holds a value from the query or its bindings. */
#pragma once

#include "proto/definition.h"
#include "proto/frame.h"

enum { QUERY_OUTLINE_BYTES_MAX = 160 }; /* A longer one is cut. */

struct query_label {
    uint64_t key;                             /* Stands for the name. Never 0. */
    char name[DEFINITION_NAME_BYTES_MAX + 1]; /* A named query's, or "#" and a hash of the shape. */
    char outline[QUERY_OUTLINE_BYTES_MAX + 1]; /* Such as "?task ?title from :task/title". */
};

/* `name` is empty for an ad hoc query. For servers. */
void query_label_make(struct query_label *label, struct slice name, const Wire__Shape *shape);

/* From the two texts of one that was made elsewhere. */
void query_label_set(struct query_label *label, struct slice name, struct slice outline);
