/* A database's schema at one version: its declarations (proto/declaration.h), with a writer's and
 * an administrator's merged. A namespace is parsed only when something asks about it, so a query
 * costs what it names, however many tables there are. One thread. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "base/value/json.h"
#include "store/read/reader.h"

struct schema;

/* The position that last changed a declaration; 0 if there has never been one. */
uint64_t schema_version(struct reader *reader);

/* Adds what this file reads to a restricted reader's attributes. */
void schema_keep_exact(struct reader *reader);

/* At the reader's position. NULL if the reader failed meanwhile. */
struct schema *schema_load(struct reader *reader);
void schema_destroy(struct schema **schema);
uint64_t schema_id(const struct schema *schema);  /* No other in this process has it; 0 for NULL. */
size_t schema_bytes(const struct schema *schema); /* Roughly, once all of it is parsed. */

/* All JSON below is borrowed from the schema, and names are text. */

/* The namespace's keys, with "attributes" as an object by name, in column order. NULL if it has no
 * declaration. */
json_t *schema_namespace(struct schema *schema, struct slice name);

/* A new array of the declared namespaces' names, in order. */
json_t *schema_namespace_names(const struct schema *schema);

struct declared {
    bool is_closed;          /* The attribute's namespace is. */
    const json_t *attribute; /* NULL if it is not declared. */
    const char *absence;     /* Why it has no facts, if the schema says so. */
};

struct declared schema_attribute(struct schema *schema, struct slice attribute);

/* An array of the attributes that have "formerly", "literalOf" or "undecided". */
const json_t *schema_marked(struct schema *schema);

static inline struct slice declared_name(const json_t *attribute)
{
    return json_text(json_object_get(attribute, "name"));
}
