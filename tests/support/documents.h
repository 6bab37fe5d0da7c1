/* Reading and writing JSON in tests. Results are scratch (scratch.h). */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

json_t *parse(const char *json);
const char *dump(const json_t *json);

/* The text with each ' as a ", so that a test can write JSON without escapes. */
const char *double_quoted(const char *text);

/* A member of an object: 0, or "", if there is none of that type. */
int64_t number_at(const json_t *object, const char *key);
const char *text_at(const json_t *object, const char *key);

bool is_kind(const json_t *event, const char *kind);

/* A copy of `request` with one more member; it takes `value`. */
json_t *request_with(json_t *request, const char *key, json_t *value);
