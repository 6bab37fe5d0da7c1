/* What the core's files share: its objects, and then each file's functions. A link is named for
 * the list that it is in.
 *
 *   tenant <- database <- connection <- subscription -> view -> topic -> database */
#pragma once

#include "base/table.h"
#include "broker/router/access.h"
#include "broker/router/backlog.h"
#include "broker/router/core.h"
#include "broker/router/handles.h"
#include "proto/client.pb-c.h"
#include "proto/frame.h"
#include "proto/journal.pb-c.h"
#include "proto/limits.h"
#include "proto/resume.h"
#include "proto/worker.pb-c.h"

#define MILLISECOND INT64_C(1000) /* The steady clock counts microseconds. */
#define SECOND (1000 * MILLISECOND)

struct tenant {
    struct slice name;
    uint32_t number;
    size_t references;
    struct link in_unused; /* It lingers, so that connecting anew does not reset its rate. */

    uint64_t connection_subscription_ceiling; /* Each 0 for none. */
    uint64_t live_subscription_ceiling;
    uint64_t commit_rate_ceiling;
    uint64_t subscription_count;
    double commits_charged; /* Drains at the ceiling's rate. */
    int64_t charged_at;

    struct list writing; /* Its databases with commits on hold. */
    struct link in_writing;
    size_t held_bytes;
    size_t commits_at_journal;

    struct list replaying; /* Its connections with replay to do. */
    struct link in_replaying;
};

/* One worker's standing in one database. */
struct post {
    uint64_t scanned;
    size_t current_views;
    struct list arriving; /* Views to make current, or to merge, at the next Scanned. */
};

struct database {
    struct slice key; /* Of `id`. */
    uint32_t id;
    struct tenant *tenant;
    size_t references;
    uint64_t generation;
    uint64_t head;
    struct identity secret; /* Never leaves the router. */
    struct identity cursor_key;
    VECTOR(struct post *) posts; /* By worker. */

    struct list held; /* Batches of commits. */
    struct link in_writing;

    struct list listeners; /* Connections that want progress. */
    struct list askers;    /* Connections with an AskProgress to answer. */
    uint64_t least_asked;  /* No asker wants less. */
    struct link in_moved;
    bool has_news_for_askers;
    int64_t listeners_due_at;
};

/* What a connection is about to be sent. */
struct outbox {
    struct buffer frame;
    /* These three make an Updates that is yet to join the frame. Its bytes stay in the core's
     * `records` till then, so that a turn holds each record once however many get it. */
    VECTOR(struct span {
        size_t start;
        size_t end;
    })
    spans;
    VECTOR(uint32_t) fanouts;
    VECTOR(uint32_t) streams;
    int64_t credit_bytes;
    bool is_blocked;
    int64_t retry_until;
    struct link in_unsent;
};

struct connection {
    struct slice peer;
    struct outbox outbox;
    uint64_t handle;
    struct database *database; /* NULL until the journal has attached it. */
    struct session {
        struct slice key;
        uint8_t bytes[SESSION_BYTES + sizeof(uint32_t)]; /* The client's, then the database. */
        struct connection *connection;                   /* NULL until attached. */
    } session;
    unsigned rights;
    int64_t expires_at;
    int64_t ping_at;
    struct link in_all;
    bool is_leaving; /* It is dismissed once its commits are answered. */
    struct error *farewell;

    struct list batches; /* Of commits that await receipts, in order. */
    size_t commit_count;
    size_t commit_bytes;
    size_t resent_count;

    struct table streams; /* Subscriptions and queries. */
    size_t subscription_count;
    size_t query_count; /* Commands too. */

    struct list ready; /* Subscriptions with credit and something to catch up on. */
    struct link in_replaying;
    struct {
        struct subscription *subscription;
        struct block *record;
        size_t sent;
    } chunking;

    struct list unstarted; /* Subscriptions before their first update, in order of arrival. */
    struct list trailing;  /* Started ones for which no Scanned speaks. */
    VECTOR(size_t) current_by_worker; /* How many of the rest each worker serves. */
    uint64_t subscribes;
    uint64_t progress;
    bool wants_progress;
    bool owes_progress;
    uint64_t least_asked;
    uint64_t most_asked;
    struct link in_listeners;
    struct link in_askers;
};

/* Bytes that many objects share. */
struct interned {
    struct slice bytes;
    size_t references;
};

struct query_text {
    struct interned text;
    struct identity identity;
    struct worker_link *worker; /* Where its views are, once there are any. */
};

struct shape {
    struct interned packed;
    Wire__Shape *message;
    struct arena arena;
};

/* One request in one database. */
struct topic {
    struct slice key; /* Of `seal_key`, which is a keyed hash of the two. */
    struct identity seal_key;
    struct database *database;
    struct query_text *query;
    struct view *main; /* The instance that later ones merge into. */
    uint32_t references;
    uint32_t rest_size;
    uint8_t rest[]; /* The Request as a frame, without its query. */
};

enum start_kind {
    START_AT_HEAD,
    START_AT_POSITION,
    START_FROM_BASIS, /* The subscriber holds the result at that position. */
};

/* Where a view opens, or goes on from. It has no padding, so it serves in a key. */
struct start {
    uint64_t position;
    struct digest digest;
    uint32_t row_count;
    uint32_t kind;
};

enum purpose { PURPOSE_WATCH, PURPOSE_ONCE, PURPOSE_EXPLAIN };

enum view_state {
    VIEW_OPENING,
    VIEW_BEHIND,
    VIEW_CURRENT,
    VIEW_OVER, /* The worker has forgotten it; laggards may still be reading its backlog. */
};

/* One Open on one worker. */
struct view {
    struct list live; /* Subscriptions that have had everything. */
    struct list lagging;
    struct backlog *backlog; /* Only while some lag, or `opening` keeps the first record. */
    struct start last;       /* Its latest result, and how far that is known to hold. */
    struct topic *topic;
    uint64_t handle;
    struct worker_link *worker; /* NULL while there is none. */
    struct shape *shape;
    struct opening *opening; /* While others may join it. */
    struct error *failure;
    struct link in_waiting; /* For a worker, for a Scanned, or for another chance to merge. */
    uint32_t references;    /* Its subscriptions, and whoever is working on it. */
    uint8_t state;
    uint8_t purpose;
};

/* Lets subscriptions with one topic and one start share a view. */
struct opening {
    struct slice key; /* Of `name`. */
    struct opening_name {
        struct topic *topic;
        struct start start;
    } name;
    struct view *view;
    uint64_t position; /* The least at which it can open; then where it did. */
    struct link in_kept;
    int64_t kept_until;
};

/* How a subscription bounds its connection's progress. */
enum standing { STANDING_NONE, STANDING_UNSTARTED, STANDING_TRAILING, STANDING_CURRENT };

/* A query is one too, with credit for one update. */
struct subscription {
    struct slice key; /* Of `stream`. */
    struct link in_view;
    struct connection *connection;
    uint32_t stream;
    uint32_t credit;
    struct topic *topic;
    struct view *view; /* NULL while it waits for credit to open one again. */
    uint8_t purpose;
    uint8_t standing;
    bool is_lagging;
    bool has_shape;
    bool has_retried;
    uint8_t worker; /* If STANDING_CURRENT. */

    /* Where to open a view for it. While it is live, its view's `last` is later than this. */
    struct start start;
    uint64_t asked_head;
    uint64_t ordinal; /* Among its connection's Subscribe messages. */
    struct link in_standing;

    /* A laggard first reads the rest of a view that has since merged into its own. */
    struct cursor {
        struct backlog *backlog;
        uint64_t offset;
    } prelude;
    uint64_t offset; /* In its view's backlog. */
    struct link in_ready;
};

enum { WORKERS_MAX = UINT8_MAX }; /* Over: a Ready is ignored. */

struct worker_link {
    struct slice peer;
    char *name;
    uint8_t index;
    size_t view_count;
    struct buffer frame;
    uint64_t evaluations;
    uint64_t reruns;
    uint64_t sweeps;
};

struct router_core {
    struct router_core_options options;
    int64_t now; /* Steady. */
    int64_t wall_ms;
    int64_t wake_at;
    int64_t tidy_at;
    bool is_draining;
    struct arena arena; /* The message in hand. */
    struct buffer scratch;

    struct table peers; /* Connections. */
    struct table sessions;
    struct handles connections;
    struct list by_ping; /* Every connection, the next to ping first. */
    struct list unsent;
    struct buffer records; /* Those of this turn. */
    struct buffer gathered;
    int64_t first_expiry; /* No token expires before it. */

    struct table tenants;
    struct list unused_tenants;
    uint32_t last_tenant_number;
    struct table databases;
    struct list moved; /* Databases whose connections may have progress. */

    struct buffer journal_frame;
    struct handles tasks;
    uint64_t ceiling_changes;
    struct handles batches;
    struct list writing; /* Tenants with commits on hold. */
    size_t held_bytes;
    uint32_t last_active_tenant;
    int64_t contended_until;
    int64_t least_write_time; /* The journal's quickest answer lately. */
    int64_t write_time_until;

    VECTOR(struct worker_link *) workers;
    struct table query_texts;
    struct table shapes;
    struct table topics;
    struct table openings;
    struct handles views;
    struct list unplaced;   /* Views. */
    struct list duplicates; /* Views. */
    struct list kept;       /* Openings. */

    struct backlogs backlogs;
    struct list replaying; /* Tenants. */
    size_t subscription_count;
    size_t laggard_count;
};

static inline void wake_by(struct router_core *core, int64_t time)
{
    if (time < core->wake_at)
        core->wake_at = time;
}

static inline uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* tenant.c */
struct database *database_attach(struct router_core *core, const Wire__Attached *attached);
void database_release(struct router_core *core, struct database **owned);
struct database *database_find(const struct router_core *core, uint32_t id);
void database_reach(struct router_core *core, struct database *database, uint64_t position);
struct post *database_post(struct database *database, const struct worker_link *worker);
void tenant_set_ceilings(const struct router_core *core, struct tenant *tenant,
                         const Wire__Ceilings *own);
int tenant_refuse(struct error *error, const char *ceiling, uint64_t limit, uint32_t retry_ms);
void tenants_forget_unused(struct router_core *core, int64_t unused_since);

/* connection.c */
void connection_greet(struct router_core *core, struct slice peer, struct slice frame);
void connection_attached(struct router_core *core, const Wire__Attached *attached);
int connection_require(const struct connection *connection, enum right right, struct error *error);
/* A NULL error means that the server is stopping. These two may free the connection. */
void connection_dismiss(struct router_core *core, struct connection *connection,
                        const struct error *error);
void connection_leave(struct router_core *core, struct connection *connection,
                      const struct error *error);
void connection_free(struct router_core *core, struct connection *connection);
void connections_expire(struct router_core *core);
void connections_ping(struct router_core *core);

/* outbox.c */
static inline bool outbox_has_room(const struct outbox *outbox)
{
    return outbox->credit_bytes > 0 && !outbox->is_blocked;
}
void outbox_put_message(struct router_core *core, struct connection *connection,
                        const Wire__ToClient *message);
/* Copies a record to where outboxes can refer to it, until the end of the turn. */
struct span outboxes_share(struct router_core *core, struct slice record);
static inline bool outbox_ends_with(const struct outbox *outbox, struct span record)
{
    return outbox->spans.count && outbox->spans.items[outbox->spans.count - 1].end == record.end;
}
/* The caller then adds the record's streams, and counts them in the last fanout. */
void outbox_put_record(struct router_core *core, struct outbox *outbox, struct span record);
void outbox_put_failure(struct router_core *core, struct connection *connection, uint32_t stream,
                        const struct error *error);
void outbox_put_answer(struct router_core *core, struct connection *connection, uint32_t stream,
                       struct slice json);
void outbox_retry(struct router_core *core, struct connection *connection);
enum delivery outbox_send(struct router_core *core, struct connection *connection);
void outbox_release(struct outbox *outbox);
void outboxes_send(struct router_core *core);

/* commits.c */
int commits_accept(struct router_core *core, struct connection *connection,
                   const Wire__Commits *commits, struct error *error);
void commits_note_activity(struct router_core *core, const struct tenant *tenant);
void commits_pass_on(struct router_core *core);
void commits_written(struct router_core *core, const Wire__Written *written);
void commits_abandon(struct router_core *core, struct connection *connection);
void commits_free(struct router_core *core);

/* admin.c */
void admin_run(struct router_core *core, struct connection *connection,
               const Wire__Command *command);
void admin_done(struct router_core *core, const Wire__TaskDone *done);
void admin_free(struct router_core *core);

/* topic.c */
struct topic *topic_get(struct router_core *core, struct database *database,
                        const Wire__Request *request);
void topic_release(struct router_core *core, struct topic **topic);
Wire__Request *topic_request(const struct topic *topic, struct arena *arena);
struct shape *shape_intern(struct router_core *core, const Wire__Shape *message);
void shape_forget(struct router_core *core, struct shape **shape);

/* subscription.c. The first two fail only if the client broke the protocol. */
int subscription_watch(struct router_core *core, struct connection *connection,
                       const Wire__Subscribe *subscribe, struct error *error);
int subscription_query(struct router_core *core, struct connection *connection,
                       const Wire__Query *query, struct error *error);
struct subscription *subscription_find(const struct connection *connection, uint32_t stream);
void subscription_end(struct router_core *core, struct subscription *subscription,
                      Wire__Ended__Cause cause);
void subscription_free(struct router_core *core, struct subscription *subscription);
/* Gives a subscription that has had all of a finished view what comes next; may free it. */
void subscription_conclude(struct router_core *core, struct subscription *subscription);
void subscriptions_expire(struct router_core *core, struct connection *connection);
void subscriptions_free(struct router_core *core, struct connection *connection);

/* view.c */
void view_join(struct router_core *core, struct subscription *subscription); /* At its `start`. */
void view_leave(struct router_core *core, struct subscription *subscription);
void view_release(struct router_core *core, struct view *view);
void view_begin(struct router_core *core, struct view *view, struct subscription *subscription);
void view_set_state(struct router_core *core, struct view *view, enum view_state state);
void view_retire(struct router_core *core, struct view *view, bool must_close);
void view_close_opening(struct router_core *core, struct view *view);
uint64_t view_through(const struct view *view);
void views_place_waiting(struct router_core *core);
void views_tidy(struct router_core *core);

/* feed.c */
void feed_take(struct router_core *core, struct slice peer, const Wire__FromWorker *message);

/* replay.c */
struct start start_after(struct slice record);
void laggard_add(struct router_core *core, struct subscription *subscription, uint64_t offset);
void laggard_remove(struct router_core *core, struct subscription *subscription);
void replay_credit(struct router_core *core, struct connection *connection,
                   const Wire__Credit *credit);
void replay_consider(struct router_core *core, struct subscription *subscription);
void replay_wake(struct router_core *core, struct connection *connection);
void replay_run(struct router_core *core);
void replay_bound_memory(struct router_core *core);

/* progress.c */
void progress_enrol(struct subscription *subscription);
/* It has been sent everything through `position`, where its first update may have been. */
void progress_advance(struct router_core *core, struct subscription *subscription,
                      uint64_t position);
void progress_refile(struct router_core *core, struct subscription *subscription);
void progress_forget(struct router_core *core, struct subscription *subscription);
void progress_note(struct router_core *core, struct database *database);
void progress_ask(struct router_core *core, struct connection *connection, uint64_t position);
void progress_ping(struct router_core *core, struct connection *connection);
void progress_report(struct router_core *core);
