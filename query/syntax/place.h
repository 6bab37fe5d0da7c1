/* Where in its source a part of a syntax tree stands, for errors and warnings. A place never
 * changes, and lies in its tree's arena. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum { NO_INDEX = -1 };

/* One step of a path into JSON, such as `where[2]`, or an offset into text. NULL is the whole. */
struct place {
    const struct place *outer;
    const char *name; /* Static. NULL for an offset, which is then in `index`. */
    long index;
};

const struct place *place_in(struct arena *arena, const struct place *outer, const char *name,
                             long index);

/* `offset` counts characters from 0. Messages count from 1, as PostgreSQL's do. */
const struct place *place_at_offset(struct arena *arena, const struct place *outer, size_t offset);

/* Puts the place before the message, as in "where[2]: not[0]: ", and returns the error's code.
 * Outer steps are left out rather than push the cause out of the message. */
int place_locate(const struct place *place, struct error *error);

/* The arguments of a "%.*s" that puts the start of a user's text in a message. */
#define QUOTED(slice) (int)((slice).size < 100 ? (slice).size : 100), (const char *)(slice).data
