/* The changes that a view with `coalesceMs` has not yet sent. */
#pragma once

#include "proto/update.h"
#include "query/eval/result.h"

struct pending_delta {
    struct rows rows;
    struct arena arena;   /* Their bytes. */
    size_t settled_count; /* Rows after the last netting. */
    struct page page;     /* The latest. */
    uint64_t first_position;
    enum update_reason first_reason;
};

/* Copies the rows. Memory follows their net effect, however long the burst. */
void pending_delta_add(struct pending_delta *pending, const struct rows *rows);
size_t pending_delta_bytes(const struct pending_delta *pending);
void pending_delta_destroy(struct pending_delta **pending);
