/* A followed table's declaration, which `freshet schema` shows and queries are checked against. */
#pragma once

#include "connectors/postgres/catalog/lineage.h"

/* Updates the record's lineage, and gives a new declaration of the table. `stored` is the one that
 * it replaces, or NULL. Former names that an administrator has cleared from that are
 * forgotten; the journal itself carries over what is undecided. `follower` is the slot's entity. */
json_t *describe_table(struct lineage *lineage, json_t *record, const struct pgcatalog_table *table,
                       const json_t *stored, const char *follower);

/* One with no attributes, so that whatever names one fails with this reason. */
json_t *describe_absence(json_t *record, const char *reason, const json_t *stored,
                         const char *follower);
