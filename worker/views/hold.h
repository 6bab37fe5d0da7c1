/* The changes that a view with `coalesceMs` has not yet sent. */
#pragma once

#include "proto/update.h"
#include "query/eval/result.h"

struct hold {
    struct rows rows;
    struct arena arena;   /* Their bytes. */
    size_t settled_count; /* Rows after the last netting. */
    struct page page;     /* The latest. */
    uint64_t first_position;
    enum update_reason first_reason;
};

/* Copies the rows. Memory follows their net effect, however long the burst. */
void hold_add(struct hold *hold, const struct rows *rows);
size_t hold_bytes(const struct hold *hold);
void hold_destroy(struct hold **hold);
