/* A shape is a result's columns, levels, order and read set. Each is checked once, and counted by
 * reference among a connection's streams and tables that have an equal one. Guarded by the client's
 * lock. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/table.h"
#include "proto/common.pb-c.h"

struct checked_shape {
    struct slice packed; /* The key. */
    Wire__Shape *wire;   /* A NUL follows each of its names. */
    size_t users;
    struct arena arena; /* Holds this struct too. */
};

/* Finds or adds it in `shapes`, and counts one more user. */
int shape_acquire(struct table *shapes, const Wire__Shape *wire, struct checked_shape **shape,
                  struct error *error);
void shape_release(struct table *shapes, struct checked_shape *shape); /* Accepts NULL. */

/* A copy that lives in `arena`; NULL when out of memory. */
Wire__Shape *shape_copy(const Wire__Shape *wire, struct arena *arena);
