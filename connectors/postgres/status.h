/* The facts that tell readers how far to trust the rows. Each is written with an end, by valid
 * time, so a follower that dies or is stuck need do nothing for them to turn against it.
 *
 * The follower is caught up as of a moment once its stream has passed all the WAL that PostgreSQL
 * had at that moment. One thread. */
#pragma once

#include "base/vector.h"
#include "connectors/postgres/stream/mirror.h"

struct wal_probe {
    int64_t asked_ms; /* By the steady clock, before the question was sent. */
    uint64_t end;
    uint64_t restart; /* The slot keeps the WAL from here on; or 0. */
};

struct follower_status {
    struct mirror *mirror;
    int64_t overdue_ms;
    int64_t due_ms; /* When the next status is to be written. */
    /* Private: */
    const char *state;  /* As last written, or NULL. */
    bool was_fresh;     /* It did not read as stale then. */
    int64_t current_at; /* In Freshet's time; 0 if it has never been caught up. */
    int64_t started_at; /* Likewise. */
    struct wal_probe last;
    VECTOR(struct wal_probe) waiting; /* For the stream to pass them. */
};

/* `state` is from mirror_load(), and the mirror has been claimed since. */
void status_open(struct follower_status *status, struct mirror *mirror, const json_t *state,
                 int64_t overdue_ms);
void status_close(struct follower_status *status);

void status_take_probe(struct follower_status *status, struct wal_probe probe);

/* The stream is at rest at this LSN. */
void status_pass(struct follower_status *status, uint64_t lsn);

/* Adds the facts to the mirror's next commit, if they are due or `state` is new. That is a constant
 * of client-lib/lsn.h. All but SLOT_DROPPED turn to SLOT_STALE by themselves. */
void status_write(struct follower_status *status, const char *state);
