/* Copies tables on a thread of its own, with its own connections, while the follower's stream goes
 * on for all others.
 *
 * It makes a temporary slot, copies from that slot's snapshot, and then streams the slot for its
 * tables alone. When it is nearly level with the follower's stream, that one stops for a moment and
 * lets it get ahead. The tables are then as of some LSN, from which the follower takes over.
 *
 * These functions are for the follower's thread. */
#pragma once

#include "connectors/postgres/copy/host.h"
#include "connectors/postgres/stream/transaction.h"

struct copier;

struct copy_job {
    struct stream_target target; /* With no table if the rows are only to be removed. */
    const char *name;
    json_t *old_attributes; /* As for copy_table(). The job owns it. */

    /* Its outcome. Without a failure, the rows are on disk, as of `target.from`. */
    struct error failure;
    int64_t spent_ms;
};

struct copier_plan {
    const struct follower_host *host;
    const struct pg_source *source;
    struct pgcatalog *catalog; /* That the jobs' tables are of. The copier holds it. */
    struct part_limits limits;
    VECTOR(struct copy_job) jobs; /* The copier frees them. */
    /* False if the follower's stream stays where it is meanwhile. Then each job is finished as soon
     * as it is copied. */
    bool catches_up;
};

/* Sends the mirror's next commit first, and waits for it. `*copier` is to be freed either way. */
int copier_start(struct copier_plan plan, struct mirror *mirror, struct copier **copier,
                 struct error *error);

/* Says where the follower's stream is; it must be at rest there. True if the copier has ended, for
 * which this may wait a moment. */
bool copier_meet(struct copier *copier, uint64_t lsn);

/* Each finished job, once, and otherwise NULL. */
const struct copy_job *copier_take_job(struct copier *copier);

/* After its end: what stopped it as a whole, if anything. The jobs have that failure too. */
const struct error *copier_failure(const struct copier *copier);

/* Stops it if need be. Takes NULL. */
void copier_free(struct copier *copier);
