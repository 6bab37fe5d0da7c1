/* What PostgreSQL needs before it can be followed: settings, rights, a publication and a slot. Each
 * refusal says what to run. `sql` is an ordinary connection. */
#pragma once

#include "cli/postgres/mirror.h"

int setup_check_server(const struct source *source, PGconn *sql, struct error *error);

/* The lock is the connection's until it ends. ERROR_UNAVAILABLE while another follower has it. */
int setup_lock(const struct source *source, PGconn *sql, struct error *error);

/* Creates it if that is allowed and it is missing. */
int setup_publication(const struct source *source, PGconn *sql, struct error *error);

/* Claims the mirror, and leaves it with an LSN that the slot can go on from. `anew` replaces the
 * slot, and makes every table stale. */
int setup_slot(const struct source *source, PGconn *sql, struct mirror *mirror, bool anew,
               struct error *error);

/* The facts stay as they are. */
int setup_drop_slot(const struct source *source, PGconn *sql, struct mirror *mirror,
                    struct error *error);

/* Leaves `*snapshot`, which the caller finishes, in a transaction that sees exactly what committed
 * before `*lsn`. Waits for the transactions that are writing now. */
int setup_snapshot(const struct source *source, PGconn **snapshot, uint64_t *lsn,
                   struct error *error);

/* Prints how far behind Freshet is, in Prometheus's text format. */
int setup_print_lag(const struct source *source, PGconn *sql, struct mirror *mirror,
                    struct error *error);
