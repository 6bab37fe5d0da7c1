/* What no view may read at a position, in one database: the targets that writers withhold
 * (proto/withhold.h), and for guards and policies also all that an overdue follower follows.
 *
 * It is read from the facts, and remembered for the stretch of positions in which none of those
 * changes, so that opening a view usually costs no read. Empty when zeroed. One thread. */
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "query/ir/query.h"
#include "store/read/reader.h"

enum unavailability { UNAVAILABLE_LOADING, UNAVAILABLE_SET_ASIDE, UNAVAILABLE_OVERDUE };

struct withheld_target {
    enum unavailability cause;
    struct slice name; /* Text: a namespace or an attribute. */
    struct slice reason;
};

struct withheld {
    bool is_known;
    uint64_t from; /* The positions for which `targets` is right. */
    uint64_t through;
    VECTOR(struct withheld_target) targets;
    struct arena arena;
};

/* Why a query cannot run. It borrows from `withheld` until that next reads. */
struct obstacle {
    const struct withheld_target *target; /* NULL if nothing is in its way. */
    bool is_in_access_rule;               /* A guard or a policy reads it. */
};

/* At the reader's position. A follower also counts as overdue if it was by `asked_at`, which may be
 * INSTANT_PAST, as a journal that cannot write makes no tick to say so. Ask reader_check() before
 * trusting the answer. */
struct obstacle withheld_find(struct withheld *withheld, struct reader *reader,
                              const struct query *query, int64_t asked_at);

/* Call for each step of the reader. True if the step may have withheld something more. */
bool withheld_follow(struct withheld *withheld, struct reader *reader, const struct step *step);

/* An ERROR_UNAVAILABLE that tells a caller under policies only what its own query names. */
void obstacle_describe(struct obstacle obstacle, const struct query *query, bool is_restricted,
                       struct error *error);

/* Adds what withheld_find() reads to a restricted reader's attributes. */
void withheld_keep_exact(struct reader *reader);

void withheld_free(struct withheld *withheld);
