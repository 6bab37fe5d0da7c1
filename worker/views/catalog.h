/* A database's named queries and policies, as of a reader's position. */
#pragma once

#include "proto/definition.h"
#include "proto/worker.pb-c.h"
#include "store/reader.h"

/* Replaces the contents of `text` with the definition. Fails with ERROR_NOT_FOUND. */
int catalog_find(struct reader *reader, enum definition_kind kind, struct slice name,
                 struct buffer *text, struct error *error);

/* Replaces them with a JSON array of all policies, or with nothing if there are none. */
void catalog_policies(struct reader *reader, struct buffer *text);

/* Answers an Open to CHECK or DESCRIBE a definition, by appending JSON. */
int catalog_answer(struct reader *reader, const Wire__Open *open, struct buffer *json,
                   struct error *error);
