/* The journal's core: takes requests and the time, and gives groups to write, then replies and
 * publications. It has no socket, clock or thread, and only reads the store. One thread.
 *
 *   receive ──► prepare ──► seal ──► wal_commit() ──► settle ──► effects
 *                  ▲ goes on with the next group meanwhile
 */
#pragma once

#include "base/arena.h"
#include "base/system/database_clock.h"
#include "base/system/settings.h"
#include "store/log/group.h"

struct ledger;

struct ledger_effects {
    struct buffer replies;      /* A frame of FromJournal. */
    struct buffer publications; /* A frame of Publication. */
};

/* Borrows the store and the settings until closed. */
int ledger_open(struct store *store, const struct settings *settings, struct ledger **ledger,
                struct error *error);
void ledger_close(struct ledger **ledger);

/* Queues a frame of ToJournal. */
void ledger_receive(struct ledger *ledger, struct slice frame);

/* Makes the ticks that are due, and gives each database with waiting commits one turn. True if
 * another call could do more at once. */
bool ledger_prepare(struct ledger *ledger, struct clock_reading reading);

/* Database time, as of the last ledger_prepare(). Call that often enough to notice a leap. */
const struct database_clock *ledger_clock(const struct ledger *ledger);

/* Closes the open group, for the caller to write and then settle. NULL if nothing waits on it, or
 * the one before it is unsettled. */
struct commit_group *ledger_seal(struct ledger *ledger);

/* Takes what wal_commit() said, and appends to `effects`. After a failure, everything that is
 * not durable is undone in memory. If the disk was full it is refused. Otherwise the disk may hold
 * it all the same: its outcome is unknown, and nothing more is written until a restart. */
void ledger_settle(struct ledger *ledger, const struct error *outcome,
                   struct ledger_effects *effects);

/* While checkpoints are far behind, commits wait; or, if `cause` has a code because checkpoints are
 * failing, are refused with it. */
void ledger_hold(struct ledger *ledger, bool is_held, const struct error *cause);

/* The database time at which to call ledger_prepare() for a tick; INSTANT_NEVER if there is no
 * need. */
int64_t ledger_deadline(const struct ledger *ledger);

/* A while after a write: frees what was kept for resent commits, and the readers of small databases
 * that have fallen idle. True if it should be called again. */
bool ledger_tidy(struct ledger *ledger);

/* The path of the backup that is to be made next, if any; call ledger_end_backup() when it is. */
const char *ledger_next_backup(const struct ledger *ledger);
void ledger_end_backup(struct ledger *ledger, const struct error *outcome,
                       struct ledger_effects *effects);

bool ledger_is_idle(const struct ledger *ledger); /* Every request has been answered. */
