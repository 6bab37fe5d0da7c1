/* The replication slot, and whether the server's history is the one that Freshet has. Each refusal
 * says what to run. `sql` is an ordinary connection, and `state` is from mirror_load(). */
#pragma once

#include "connectors/postgres/catalog/source.h"
#include "connectors/postgres/stream/mirror.h"

struct pg_slot {
    const char *name;
    char origin[48]; /* Which server and database. */
    int64_t boot;    /* When the server started. */
    int64_t read_ms; /* By the steady clock, before it was read. */
    uint64_t wal_end;
    bool exists;
    /* If it exists: */
    bool is_ours; /* It is of this database, and for pgoutput. */
    bool is_lost;
    bool fails_over;
    bool is_active;
    uint64_t confirmed;
    uint64_t restart;
    double lag_seconds; /* Negative if that is not known. */
};

/* Also warns if nothing bounds the WAL that a slot keeps. */
int slot_check_server(PGconn *sql, struct error *error);

/* The lock is the connection's until it ends. ERROR_UNAVAILABLE while another follower has it. */
int slot_lock(const struct pg_source *source, PGconn *sql, struct error *error);

int slot_read(const struct pg_source *source, PGconn *sql, struct pg_slot *slot,
              struct error *error);

/* Whether it is this Freshet database's slot, or with `anew` may be replaced by that. */
int slot_check_owner(const struct pg_slot *slot, const json_t *state, bool anew,
                     struct error *error);

/* ERROR_HISTORY_UNAVAILABLE unless the slot can go on from the mirror's LSN, if it has one, and no
 * refusal is remembered. Otherwise notes the server's timeline in the next commit. */
int slot_check_history(const struct pg_slot *slot, PGconn *replication, struct mirror *mirror,
                       const json_t *state, struct error *error);

/* A server that has diverged soon has enough WAL to look right again. So the refusal goes into the
 * next commit, to stand until there is a new slot. Adds the remedy to its message. */
void slot_remember_refusal(struct mirror *mirror, struct error *refusal);

/* The next commit leaves the mirror with no place in any history. `origin` may be NULL. */
void slot_forget(struct mirror *mirror, const char *origin);

/* Replaces the slot, and reads it. Waits for the transactions that are writing now. */
int slot_create(const struct pg_source *source, PGconn *sql, struct pg_slot *slot,
                struct error *error);
int slot_drop(const struct pg_source *source, PGconn *sql, struct error *error);

/* From version 17 on, lets standbys keep a copy of the slot. */
int slot_allow_failover(const struct pg_slot *slot, PGconn *replication, struct error *error);

/* Prints how far behind this LSN is, in Prometheus's text format. */
void slot_print_lag(const struct pg_slot *slot, uint64_t lsn);
