/* Which earlier names a table and its columns stand for, so that policies written for those names
 * go on covering them. Tables are known by oid and columns by number. Where that says nothing, as
 * for a table that was rebuilt, a new column is taken for any that went at the same time.
 *
 * It keeps these members of a table's record (see inventory.h):
 *
 *   "id"          the oid of the table that last had the name; absent if that is not known
 *   "partitions"  the set of oids that have been its partitions, and still exist
 *   "key"         the "name", "number" and "type" of each column of its last key
 *   "formerly"    the set of its former names
 *   "columns"     for each name that a column has had: its "number", the "type" and "labels" of its
 *                 values, the set of its former names as "formerly", and "isGone"
 */
#pragma once

#include "connectors/postgres/catalog/pgcatalog.h"

/* The records as they were before a change of the catalog, which may have swapped names. */
struct lineage {
    json_t *by_name;
    json_t *by_id;   /* Arrays of records, under the ids of their tables and partitions. */
    json_t *unknown; /* Records with rows and no id, whose names are gone. */
    const struct pgcatalog *catalog;
};

void lineage_open(struct lineage *lineage, json_t *records, const struct pgcatalog *catalog);
void lineage_close(struct lineage *lineage);

/* Brings the record up to date with the table that has its name now. Gives a new object with the
 * reason for each column whose name has come to mean something else. */
json_t *lineage_update(const struct lineage *lineage, json_t *record,
                       const struct pgcatalog_table *table);

/* Clears the former names, once an administrator has said that no policy needs them. */
void lineage_forget(struct lineage *lineage, json_t *record);

/* Makes the column's name mean something else, whenever a column next has it. */
void lineage_doubt(json_t *record, const char *column);

/* Appends to an array every attribute but its own that a column's facts may have had. */
void lineage_list_former(const json_t *record, const char *column, json_t *attributes);
