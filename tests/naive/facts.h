/* The entries of a naive database: [entity, attribute, value, from, to]. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum { ENTRY_ENTITY, ENTRY_ATTRIBUTE, ENTRY_VALUE, ENTRY_FROM, ENTRY_TO, ENTRY_PARTS };

/* INT64_MIN and INT64_MAX stand for open ends. */
struct span {
    int64_t from;
    int64_t to;
};

struct span entry_span(const json_t *entry);
bool entry_holds_at(const json_t *entry, int64_t instant);
