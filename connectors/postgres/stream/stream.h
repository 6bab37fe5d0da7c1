/* Reads a slot, and makes each transaction a commit of the mirror's. An LSN is confirmed to
 * PostgreSQL only once a commit that holds it has its receipt.
 *
 * A server that was put back from a snapshot of its disk uses LSNs again, and says nothing of it.
 * So a stream starts early enough to be sent the mirror's last transaction once more. That must be
 * the same one, and no other may come before the mirror's LSN.
 *
 * The owner runs the loop: it reads, tends, and waits for input. One thread at a time. */
#pragma once

#include "connectors/postgres/stream/changes.h"

/* Set the members down to `resumed_changes`, of `changes` all but the charset, and zero the rest.
 */
struct pg_stream {
    PGconn *connection; /* For replication. Borrowed. */
    const char *slot;
    struct pg_changes changes;
    /* Called before a transaction's last part is sent, with the context of the targets' owner. It
     * may add to the commit, and may be NULL. */
    void (*on_commit)(void *context);
    uint64_t passed_lsn; /* PostgreSQL has nothing more for us before this. At first, the slot's. */
    uint64_t resumed_changes; /* Of the mirror's last transaction, if only so many are in. */

    bool has_more; /* Read again without waiting. */
    /* Private: */
    bool awaits_last;
    uint64_t skipped_changes;
    uint64_t confirmed_lsn;
    int64_t confirmed_ms;
    int64_t paused_ms;
};

int stream_start(struct pg_stream *stream, struct error *error);
void stream_free(struct pg_stream *stream);

/* Takes what has arrived. Under load it stops between two transactions now and then.
 * ERROR_HISTORY_UNAVAILABLE if PostgreSQL's history is not the one that the mirror has. */
int stream_read(struct pg_stream *stream, struct error *error);

/* Does what is due by the clock, and processes the mirror. */
int stream_tend(struct pg_stream *stream, struct error *error);

/* When, by the steady clock, to read and tend even without input. */
int64_t stream_deadline(const struct pg_stream *stream);

/* Call when the connection's socket is readable. */
int stream_receive(struct pg_stream *stream, struct error *error);

/* Whether the mirror's rows are exactly those at `passed_lsn`. Only then may the owner send. */
bool stream_is_at_rest(const struct pg_stream *stream);
