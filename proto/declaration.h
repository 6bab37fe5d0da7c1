/* Declarations: what is known of the attributes of one namespace, the `tickets` of
 * `:tickets/subject`. docs/schema.md describes the JSON.
 *
 * They are reserved facts, like definitions (proto/definition.h). A namespace has up to two, so
 * that a writer and an administrator never overwrite each other:
 *
 *   entity     "\xff" namespace
 *   attribute  "\xff" "recorded" (by a commit's op), or "\xff" "declared" (by an administrator)
 *   value      the declaration, as compact JSON with sorted keys
 *
 * The entity "\xff" has two numbers that stand for all of them: the schema's version, which is the
 * position that last changed one, and their size in bytes. Any thread. */
#pragma once

#include "base/value/json.h"
#include "proto/withhold.h"

/* Over: too_large. */
enum {
    NAMESPACE_BYTES_MAX = 512,
    DECLARATION_BYTES_MAX = 1 << 20,
    SCHEMA_FILE_BYTES_MAX = 2 << 20,
    SCHEMA_BYTES_MAX = 32 << 20, /* All the declarations of one database. */
};

enum declaration_layer { LAYER_RECORDED, LAYER_DECLARED, LAYER_COUNT };

#define RESERVED_NAME(text) ATTRIBUTE_LITERAL("\xff" text)
#define SCHEMA_ENTITY RESERVED_NAME("")
#define SCHEMA_VERSION RESERVED_NAME("version")
#define SCHEMA_BYTES RESERVED_NAME("size")

static inline struct slice declaration_attribute(enum declaration_layer layer)
{
    return layer == LAYER_RECORDED ? RESERVED_NAME("recorded") : RESERVED_NAME("declared");
}

/* The part of an attribute's text between its colon and its first slash that no backslash escapes.
 * Empty if it has no such part. */
struct slice attribute_namespace(struct slice attribute);

/* These fail with `code`, naming the place, or with ERROR_TOO_LARGE. */
int namespace_check(struct slice name, enum error_code code, struct error *error);
int declaration_check(struct slice name, json_t *declaration, enum error_code code,
                      struct error *error);

/* Splits a schema file, which may speak of many namespaces, into an object that has a checked
 * declaration for each. The caller owns that. NULL after filling `error`. */
json_t *declarations_from_file(struct slice text, struct error *error);

/* A new object that has each of the declaration's attributes under its name. */
json_t *declaration_index(const json_t *declaration);
