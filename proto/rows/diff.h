/* Makes the edit (proto/rows/patch.h) that says what a delta's removes and adds say, in fewer
 * bytes. For servers, where allocation cannot fail. Any thread.
 *
 * It pairs each add with a remove that has the same key, and writes only the cells that differ. Two
 * nests that differ are treated in the same way, as a list that goes and a list that comes, but the
 * longest run of unchanged rows that is still in order is left out. The bytes depend on the input
 * alone, so a replay gives them again. */
#pragma once

#include "base/arena.h"
#include "proto/rows/patch.h"

struct placed_row {
    struct slice row;
    uint32_t place;
    /* Zero at first, and used while the edit is made: */
    bool stays;
    struct placed_row *pair;
    struct placed_row *next; /* Among removes with its key; or before it in a run of adds. */
};

struct placed_rows {
    struct placed_row *items; /* By rising place. */
    size_t count;
};

/* What an edit has left of them, unpaired. */
struct edit_counts {
    uint32_t adds;
    uint32_t removes;
};

/* `arena` is for scratch. */
struct edit_counts diff_put(struct buffer *out, shape_level level, struct placed_rows removes,
                            struct placed_rows adds, struct arena *arena);

void place_put(struct buffer *out, uint32_t place);
