/* What the files of the ledger share. Its state runs ahead of the disk by the sealed group and the
 * open one; if a group cannot be written, all of it is read from the disk again. */
#pragma once

#include "base/system/meter.h"
#include "broker/journal/draft.h"
#include "broker/journal/ledger.h"
#include "proto/epochs.h"
#include "proto/frame.h"
#include "proto/journal.pb-c.h"
#include "store/log/disk.h"
#include "store/log/history.h"
#include "store/read/writer.h"

/* One ToJournal, from its arrival to its reply. */
struct request {
    struct request *next;
    struct arena arena;
    const Wire__ToJournal *message;

    /* A Write: */
    size_t decided; /* Commits so far. */
    uint64_t *positions;
    int64_t *times;
    struct verdict {
        const struct error *refusal;
        bool is_duplicate;
    } * verdicts;
    bool is_unknown; /* A sync has failed, and only a restart will tell whether they applied. */

    /* Any other: */
    struct buffer reply;
    bool has_edited;        /* It changed the catalog. */
    bool has_tried_to_save; /* It can do without that edit, so it makes it only once. */
    const char *backup_path;
};

struct requests {
    struct request *first;
    struct request *last;
};

static inline void requests_push(struct requests *requests, struct request *request)
{
    request->next = NULL;
    *(requests->first ? &requests->last->next : &requests->first) = request;
    requests->last = request;
}

static inline struct request *requests_pop(struct requests *requests)
{
    struct request *request = requests->first;
    if (request)
        requests->first = request->next;
    return request;
}

struct tenant {
    struct slice name;
    struct table databases; /* By name. */
    uint64_t fact_bytes;
    uint64_t lease_count;
    Wire__Ceilings ceilings;
    bool is_surveyed; /* With these ceilings. */
    uint64_t surveyed_bytes;
    uint64_t surveyed_leases;
};

struct database {
    struct slice name;
    struct tenant *tenant;
    uint32_t id;
    uint64_t generation;
    uint64_t epoch_first;  /* Where the ledger's epoch begins, unless the catalog has it already. */
    struct reader *reader; /* At the head; NULL until a write needs it. */

    struct segment_header head; /* That of the open segment, which may have no envelope yet. */
    struct buffer segment;
    uint64_t durable;
    uint64_t released_at; /* The last position that may have released something withheld. */

    bool is_importing;       /* It is in the ledger's list of those. */
    bool may_need_undo;      /* One of its imports may have been abandoned. */
    int64_t import_heard_at; /* 0 stands for now. */

    struct requests writes; /* Waiting, the first perhaps partly decided. */
    struct table resends;   /* What resend.c has found out, by session. */
    struct table leases;
    bool has_turn;
    bool is_untidy;
};

typedef VECTOR(uint32_t) database_ids; /* One may have been dropped since it was listed. */

/* A group, and what is answered once it is durable. */
struct pending {
    struct commit_group group;
    struct requests requests;
    size_t bytes;
};

struct ledger {
    struct store *store;
    const struct settings *settings;
    uint64_t epoch; /* Its id (proto/epochs.h). A database records it with its next position. */
    struct read_context *reading;
    struct draft draft;

    struct table tenants;                /* By name. */
    VECTOR(struct database *) databases; /* By id, through the last one given out. */
    database_ids turns;                  /* With waiting writes, in order. */
    database_ids open_segments;
    database_ids untidy;
    database_ids importing;
    int64_t next_import_check;
    int64_t next_tick;       /* No database's comes earlier. */
    int64_t ticks_resume_at; /* After a failed group. */
    int64_t next_reaping;    /* Of leases; never, while there are none. */
    struct database_clock clock;
    int64_t now; /* Database time. */

    struct requests inbox;
    struct requests backups;
    struct pending open;
    struct pending sealed;
    bool has_sealed;
    size_t unanswered;

    bool is_surveyed; /* And has yet to answer. */
    struct histogram tick_lateness;

    bool is_held;
    struct error hold_cause;
    struct error breakdown; /* A sync failed: nothing more is written. */
};

/* ---- registry.c: the tenants and their databases. */

int registry_load(struct ledger *ledger, struct error *error);
void registry_clear(struct ledger *ledger); /* No database may have waiting writes. */
struct tenant *registry_tenant(struct ledger *ledger, struct slice name); /* Made if missing. */
void registry_set_ceilings(struct tenant *tenant, const Wire__Ceilings *ceilings); /* Or NULL. */
struct database *registry_create(struct ledger *ledger, struct tenant *tenant, struct slice name);
void registry_renew_generation(struct ledger *ledger, struct database *database);
void registry_drop(struct ledger *ledger, struct database *database);

/* Fills an empty buffer with the database's epochs, of which the last is the ledger's. */
void registry_put_epochs(const struct ledger *ledger, const struct database *database,
                         struct buffer *epochs);
void registry_save_epochs(struct ledger *ledger, const struct database *database);

static inline struct database *registry_find(const struct ledger *ledger, uint32_t id)
{
    return id < ledger->databases.count ? ledger->databases.items[id] : NULL;
}

/* ---- database.c: positions. */

/* The time of its next position. Only a rewind is dated before the last one. */
static inline int64_t database_now(const struct ledger *ledger, const struct database *database)
{
    return ledger->now > database->head.time ? ledger->now : database->head.time;
}

/* Readies its reader, which ticks and commits need. */
int database_open(struct ledger *ledger, struct database *database, struct error *error);

int database_tick_if_due(struct ledger *ledger, struct database *database, struct error *error);

/* For a database whose last position is dated after now: a tick that puts its time back. */
int database_tick_back(struct ledger *ledger, struct database *database, struct error *error);

/* With no tick due: applies a commit, and fills in the envelope's time. */
int database_commit(struct ledger *ledger, struct database *database, struct slice ops,
                    const Wire__Definition *definition, struct envelope *envelope,
                    struct error *error);

/* Likewise for ops of the journal's own, which no ceiling refuses. */
int database_commit_own(struct ledger *ledger, struct database *database, const struct op *ops,
                        size_t count, const uint8_t *session, struct error *error);

void database_end_segment(struct ledger *ledger, struct database *database);

/* ---- writes.c: the commits of a Write, and their receipts. */

void writes_admit(struct ledger *ledger, struct request *request);
void writes_take_turn(struct ledger *ledger, struct database *database);
void writes_refuse_waiting(struct ledger *ledger, struct database *database);

/* After a failed group and registry_load(): refuses what was decided but is not durable. Unless the
 * disk was merely full, it also marks the outcome as unknown. */
void writes_undo(const struct ledger *ledger, struct request *request, const struct error *cause);

void writes_put_reply(struct request *request, struct buffer *replies);

/* ---- resend.c: what became of commits that were sent before. */

enum fate {
    FATE_NEW,
    FATE_APPLIED,
    FATE_PASSED_OVER, /* Not applied, though a later one of its session was. */
    FATE_UNKNOWN,     /* The history that would tell has been trimmed. */
};

struct resend;

/* Reads the journal as far as it has not yet for this session. The result lasts for one turn. */
int resend_study(struct database *database, const Wire__Write *write, const struct resend **resend,
                 struct error *error);
enum fate resend_fate(const struct resend *resend, uint64_t sequence, uint64_t *position,
                      int64_t *time);
void resend_forget(struct database *database);

/* ---- imports.c: undoing those that will not finish. */

/* It has an import that is alive, or one that may have been abandoned. */
void imports_note(struct ledger *ledger, struct database *database, bool may_need_undo);
void imports_attend(struct ledger *ledger, bool may_commit); /* If it is time. */

/* ---- timekeeping.c: database time, and leaps of the wall clock. */

void timekeeping_advance(struct ledger *ledger, struct clock_reading reading); /* Sets `now`. */

/* How far the wall clock is ahead of database time, and how far some database is ahead of the wall
 * clock. Each is 0 unless that is more than a small correction. */
uint64_t timekeeping_leap_ms(const struct ledger *ledger);
uint64_t timekeeping_ahead_ms(const struct ledger *ledger);

/* Each sets database time to the wall clock: the first only forward, and the second only back. */
void timekeeping_accept(struct ledger *ledger);
void timekeeping_rewind(struct ledger *ledger, database_ids *rewound);

/* ---- followers.c: the metrics of PostgreSQL's followers. */

enum { FOLLOWERS_LISTED = 50 };

/* The worst first. The rows borrow their databases' names. */
struct followers {
    Wire__Follower *rows[FOLLOWERS_LISTED + 1]; /* With room for one that does not stay. */
    size_t count;
    struct arena arena;
};

/* Zero `followers` first, and free its arena afterwards. */
void followers_read(struct ledger *ledger, struct followers *followers);

/* ---- leases.c */

void leases_load(struct ledger *ledger, struct database *database, const struct history *history);
void leases_unload(struct database *database);
void leases_expire(struct ledger *ledger, struct database *database, int64_t by);
void leases_reap(struct ledger *ledger); /* If it is time. */

/* `*opened` is set only by OPEN_LEASE, and lasts until the lease next changes. */
int leases_perform(struct ledger *ledger, struct request *request, Wire__Lease **opened,
                   struct error *error);

/* ---- tasks.c: Attach and Task. Each of these writes the request's reply. */

void tasks_perform(struct ledger *ledger, struct request *request);
void tasks_refuse(struct request *request, const struct error *cause);
