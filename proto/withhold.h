/* Withholding: a writer takes a namespace, or one attribute, out of every reader's sight until it
 * releases it. What it commits meanwhile is stored as usual, in any number of commits, and takes
 * effect for readers at the position of the release.
 *
 * The mark is a reserved fact (proto/definition.h), so a position decides what is withheld:
 *
 *   entity     "\xff" target
 *   attribute  "\xff" "withheld"
 *   value      one byte of enum withheld_state, then the reason
 *
 * One more entity lists those that have a mark, as right after a bulk load it is much quicker to
 * read an entity than an attribute.
 */
#pragma once

#include "proto/definition.h"

enum {
    WITHHELD_TARGET_BYTES_MAX = 1024, /* Over: too_large. */
    WITHHELD_REASON_BYTES_MAX = 256,  /* A longer one is cut. */
};

enum withheld_state { WITHHELD_LOADING = 'L', WITHHELD_SET_ASIDE = 'S' };

/* What an OP_WITHHOLD asks for. In the op, its word stands in the attribute's place. */
enum withhold_action {
    WITHHOLD_RELEASE, /* It has no word. */
    WITHHOLD_LOADING,
    WITHHOLD_SET_ASIDE,
    WITHHOLD_IMPORTING,
    WITHHOLD_STILL_IMPORTING,
    WITHHOLD_IMPORT_ABANDONED,
    WITHHOLD_ACTION_COUNT
};

extern const char *const withhold_words[WITHHOLD_ACTION_COUNT];

/* An encoded attribute whose text is a string literal. */
#define ATTRIBUTE_LITERAL(text) slice_of("\x30" text, sizeof("\x30" text))

#define ATTRIBUTE_WITHHELD ATTRIBUTE_LITERAL("\xffwithheld")
#define WITHHELD_LIST ATTRIBUTE_LITERAL("\xff")
#define ATTRIBUTE_LISTS_WITHHELD ATTRIBUTE_LITERAL("\xfftarget")

/* An ordinary fact of a follower's entity, which comes to hold by valid time once the follower has
 * not shown itself caught up for too long. No guard or policy may then rest on what it follows. */
#define ATTRIBUTE_OVERDUE ATTRIBUTE_LITERAL(":pg_slot/overdue")

/* Whether a target's text names this encoded attribute, or its namespace. */
bool withheld_covers(struct slice target, struct slice attribute);
