/* What the core's files share: its objects, and then each file's functions. A link is named for
 * the list that it is in.
 *
 *   tenant <- database <- connection <- subscription -> view -> topic -> database */
#pragma once

#include "access/token.h"
#include "base/system/quota.h"
#include "base/table.h"
#include "broker/router/backlog.h"
#include "broker/router/core.h"
#include "broker/router/handles.h"
#include "broker/router/metrics.h"
#include "proto/client.pb-c.h"
#include "proto/epochs.h"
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
    uint64_t held_stream_ceiling;
    uint64_t memory_ceiling;
    struct charge memory; /* Its subscriptions, views and topics. It holds the quota's reference. */
    uint64_t subscription_count;
    size_t large_request_bytes; /* What its topics have beyond SMALL_REQUEST_BYTES each. */
    double commits_charged;     /* Drains at the ceiling's rate. */
    int64_t charged_at;

    struct list writing; /* Its databases with commits on hold. */
    struct link in_writing;
    size_t held_bytes;
    size_t commits_at_journal;
    size_t commits_in_beat;
    int64_t beat_ends_at;

    struct list replaying; /* Its connections with replay to do. */
    struct link in_replaying;
};

/* One worker's standing in one database. */
struct post {
    uint64_t scanned;
    size_t current_views;
    bool is_remote;       /* Then writers never wait for it. */
    struct list arriving; /* Views to make current, or to merge, at the next Scanned. */
};

struct database {
    struct slice key; /* Of `id`. */
    uint32_t id;
    struct tenant *tenant;
    struct slice name;
    size_t references;
    uint64_t generation;
    struct buffer epochs; /* As in proto/epochs.h. The last is the journal's present one. */
    uint64_t head;
    uint64_t delivered;     /* The last position at which a view had an update. */
    struct identity secret; /* Never leaves the router. */
    struct identity cursor_key;
    VECTOR(struct post *) posts; /* By worker. */
    struct list gated;           /* Passes to look at again at the next Scanned. */

    struct list suspended;           /* Subscriptions that wait for a release. */
    uint64_t released_at;            /* The last position that may have been one, */
    uint64_t releases_known_through; /* as far as the journal itself has reported. */

    struct list hosts; /* Of live functions. */
    struct list unhosted_calls;
    struct list invalidations; /* In commits that the journal has yet to answer. */

    struct list held; /* Batches of commits. */
    struct link in_writing;

    struct list listeners; /* Connections that want progress. */
    struct list askers;    /* Connections with an AskProgress to answer. */
    uint64_t least_asked;  /* No asker wants less. */
    struct link in_moved;
    bool has_news_for_askers;
    int64_t listeners_due_at;
};

/* A token that has been verified. */
struct caller {
    struct slice key; /* Of `token`. */
    struct identity token;
    struct access access;
    int64_t kept_until;
    size_t references;
    struct list connections;
    struct list passes; /* Of the watches that run under it as a guest. */
    struct link in_unused;
    struct link in_expiring;
};

#define TOKEN_EXPIRED_MESSAGE "the token has expired" /* As access_verify() says it. */

struct callers {
    struct table by_token;
    struct list unused;
    size_t unused_count;
    struct list expiring; /* By `survey_at`. */
    int64_t survey_at;    /* These two are in database time. */
    int64_t due_at;
};

/* Who makes the request in hand. */
struct actor {
    struct caller *caller;
    unsigned rights; /* In the connection's database. */
    bool is_guest;   /* The token came with the request, and is not the connection's. */
    bool is_foreign;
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
    VECTOR(uint32_t) runs;
    VECTOR(uint32_t) streams;
    int64_t credit_bytes;
    bool is_blocked;
    int64_t retry_until;
    struct charge held; /* The frame, while it is blocked. */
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
    struct caller *caller;
    struct link in_caller;
    struct host *host; /* If it offers live functions. */
    unsigned rights;   /* Its caller's, in this database. */
    bool reads_long_numbers;
    int64_t ping_at;
    struct link in_all;
    bool is_leaving;     /* It is dismissed once its commits are answered. */
    bool awaits_restart; /* A sync has failed under its commits, and it gets no more receipts. */
    struct error *farewell;

    struct list batches; /* Of commits that await receipts, in order. */
    size_t commit_count;
    size_t commit_bytes;
    size_t resent_count;

    struct table streams; /* Subscriptions and queries. */
    size_t subscription_count;
    size_t query_count;    /* Commands too. */
    uint64_t held_streams; /* A gateway's, for this tenant, as it last said. */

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
    bool takes_suspended;
    bool owes_progress;
    bool has_separate_progress;
    size_t trailing_count; /* With that, as it was last told, */
    uint64_t trailing_sum; /* and the sum of their positions. */
    size_t suspended_count;
    uint64_t least_asked;
    uint64_t most_asked;
    struct link in_listeners;
    struct link in_askers;

    uint64_t known_position; /* These two are from its Hello. */
    uint64_t known_epoch;
};

/* Bytes that many objects share. */
struct interned {
    struct slice bytes;
    size_t references;
    struct charge charge; /* To the tenant that brought them first, with a reference. */
};

/* A query, or the name of one. */
struct query_text {
    struct interned text;
    struct identity identity;
};

struct shape {
    struct interned packed;
    Wire__Shape *message;
    struct arena arena;
};

/* One request in one database, with its terms: who asks, as far as that matters, and the scope. */
struct topic {
    struct slice key;         /* A keyed hash of all that; without terms, of `seal_key`. */
    struct identity seal_key; /* A keyed hash of the database and the request. */
    struct database *database;
    struct query_text *query;
    struct view *main; /* The instance that later ones merge into. */
    uint32_t references;
    uint32_t rest_size;
    uint8_t rest[]; /* A frame: the Request without its query, and any terms as an Open. */
};

/* The router and a worker each hold a request for as long as it waits or is watched. */
enum {
    SMALL_REQUEST_BYTES = 4 << 10,
    LARGE_REQUEST_BYTES_MAX =
        256 << 20, /* Of one tenant. Over: unavailable, except to small ones. */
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
    uint8_t kind;
    uint8_t first_kind;       /* At the head: the enum update_kind of the first record. */
    uint16_t is_in_doubt : 1; /* The worker must check that the result there has this digest, */
    uint16_t page : 15;       /* and this page (proto/origin.h). */
};

enum purpose {
    PURPOSE_WATCH = WIRE__OPEN__PURPOSE__WATCH,
    PURPOSE_ONCE = WIRE__OPEN__PURPOSE__ONCE,
    PURPOSE_EXPLAIN = WIRE__OPEN__PURPOSE__EXPLAIN,
    PURPOSE_ADMIT = WIRE__OPEN__PURPOSE__ADMIT, /* Only of a view. */
    PURPOSE_CHECK = WIRE__OPEN__PURPOSE__CHECK,
    PURPOSE_DESCRIBE = WIRE__OPEN__PURPOSE__DESCRIBE,
};

/* Why a view is over, as its subscribers are to hear it. */
struct ending {
    Wire__Ended__Cause cause;
    bool is_withheld; /* The failure lasts only until a release. */
    uint64_t position;
    struct error error;
};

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
    struct worker_link *worker; /* NULL while there is none, and once it is over. */
    struct lot *lot;            /* Of a watch or a guard. */
    struct link in_place;       /* Its lot, or the errands of a worker. */
    struct shape *shape;
    struct opening *opening; /* While others may join it. */
    struct ending *ending;
    struct pass *pass;      /* Of PURPOSE_ADMIT: the one subscription that it is for. */
    struct seat *seat;      /* If it is of a live function, and so has no worker. */
    struct link in_waiting; /* For a Scanned, or for another chance to merge. */
    uint32_t references;    /* Its subscriptions, and whoever is working on it. */
    uint8_t state;
    uint8_t purpose;
    bool is_moving; /* It is open, and its new worker has yet to say so. */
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
enum standing {
    STANDING_NONE,
    STANDING_UNSTARTED,
    STANDING_TRAILING,
    STANDING_CURRENT,
    STANDING_SUSPENDED
};

/* What a watch has, unless it is an administrator's plain one under the connection's token. */
struct pass {
    struct subscription *subscription;
    struct caller *guest; /* NULL: the connection's token. */
    struct link in_caller;
    uint64_t scope; /* Its resume token's, until it is admitted. */
    struct view *guard;
    struct link in_gated;
    struct call *call; /* If a live function reads it, as that call's caller. */
    struct link in_call;
};

/* A subscription's guard, as much of it as each delivery needs. */
enum gate { GATE_NONE, GATE_CURRENT, GATE_BEHIND /* Or over. */ };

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
    bool has_shape : 1;
    bool is_at_long_number : 1; /* Its next record has one, which its client cannot read. */
    bool has_retried : 1;
    bool is_function : 1;
    bool is_admitting : 1; /* Its topic is the request as asked, and its view the ADMIT. */
    uint8_t gate;
    uint8_t guard_worker; /* If GATE_CURRENT. */
    uint8_t worker;       /* If STANDING_CURRENT. */

    /* Where to open a view for it. While it is live, its view's `last` is later than this. */
    struct start start;
    uint64_t asked_head;
    union {
        uint64_t ordinal;    /* A watch's, among its connection's Subscribe messages. */
        int64_t waits_until; /* A query's, for a release. */
    };
    struct link in_standing; /* A query's is in `waiting_queries`. */

    /* A laggard first reads the rest of a view that has since merged into its own. */
    struct cursor {
        struct backlog *backlog;
        uint64_t offset;
    } prelude;
    uint64_t offset;      /* In its view's backlog. */
    struct link in_ready; /* Or in its database's `suspended`. */
    struct pass *pass;
};

enum { WORKERS_MAX = UINT8_MAX }; /* Over: a Ready is ignored. */

struct worker_link {
    struct slice peer;
    char *name;
    uint8_t index; /* The least that was free. */
    bool is_remote;
    bool is_leaving;   /* It is given nothing more. */
    size_t view_count; /* Watches. */
    size_t load;       /* Guards too. */
    struct list lots;
    struct list errands; /* Views that end with their first answer. */
    struct buffer frame;
    uint64_t evaluations;
    uint64_t reruns;
    uint64_t sweeps;
    struct respondent respondent;
};

struct placement {
    struct table flocks;
    struct table lots;
    size_t view_count;         /* In all lots. */
    size_t errand_count;       /* So far. */
    struct list unplaced_lots; /* These two wait for a worker. */
    struct list unplaced_errands;
    bool is_unsettled; /* A worker has come or gone, and loads are not yet even. */
    int64_t step_at;
};

struct router_core {
    struct router_core_options options;
    int64_t now;         /* Steady. */
    int64_t database_ms; /* base/system/database_clock.h */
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
    struct callers callers;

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
    int64_t last_active_at;
    int64_t contended_until;
    int64_t least_write_time; /* The journal's quickest answer lately. */
    int64_t write_time_until;

    VECTOR(struct worker_link *) workers;
    struct placement placement;
    struct table query_texts;
    struct table shapes;
    struct table topics;
    struct table openings;
    struct handles views;
    struct list duplicates;      /* Views. */
    struct list kept;            /* Openings. */
    struct list waiting_queries; /* That have been suspended, the oldest first. */

    struct table calls; /* Of live functions, by topic. */
    struct handles call_handles;
    struct list stirred_calls;

    struct backlogs backlogs;
    struct list replaying; /* Tenants. */
    size_t subscription_count;
    size_t laggard_count;
    struct metrics metrics;
};

/* What an object takes beyond its size: the allocator's header, and its slot in a table. */
enum { OBJECT_OVERHEAD_BYTES = 48 };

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
/* Takes up a new generation, if the journal has given it one, and sends its connections away. */
void database_renew(struct router_core *core, const Wire__Database *wire);
void database_release(struct router_core *core, struct database **owned);
struct database *database_find(const struct router_core *core, uint32_t id);
void database_reach(struct router_core *core, struct database *database, uint64_t position);
struct post *database_post(struct database *database, const struct worker_link *worker);
void tenant_set_ceilings(struct router_core *core, struct tenant *tenant,
                         const Wire__Ceilings *own);
void tenants_forget_unused(struct router_core *core, int64_t unused_since);

/* caller.c. A caller that is not held lasts until the next is looked for. */
int caller_find(struct router_core *core, struct slice token, struct caller **caller,
                struct error *error);
struct caller *caller_hold(struct router_core *core, struct caller *caller);
void caller_release(struct router_core *core, struct caller **caller);
bool caller_belongs(const struct caller *caller, const struct database *database);
bool callers_are_alike(const struct caller *a, const struct caller *b); /* But for their times. */
void caller_put_json(const struct caller *caller, struct buffer *out);
void callers_expire(struct router_core *core);
void callers_free(struct router_core *core);
/* With an empty token, the connection's own. */
int actor_find(struct router_core *core, const struct connection *connection,
               ProtobufCBinaryData token, struct actor *actor, struct error *error);
int actor_require(const struct actor *actor, enum right right, struct error *error);

/* connection.c */
void connection_greet(struct router_core *core, struct slice peer, struct slice frame);
void connection_attached(struct router_core *core, const Wire__Attached *attached);
void connection_renew(struct router_core *core, struct connection *connection, struct slice token);
/* A NULL error means that the server is stopping. These two may free the connection. */
void connection_dismiss(struct router_core *core, struct connection *connection,
                        const struct error *error);
void connection_leave(struct router_core *core, struct connection *connection,
                      const struct error *error);
void connection_free(struct router_core *core, struct connection *connection);
void connection_expire(struct router_core *core, struct connection *connection); /* May free it. */
void connections_ping(struct router_core *core);

/* outbox.c */
static inline bool outbox_has_room(const struct outbox *outbox)
{
    return outbox->credit_bytes > 0 && !outbox->is_blocked;
}
void outbox_put_message(struct router_core *core, struct connection *connection,
                        const Wire__ToClient *message);
/* Copies records to where outboxes can refer to them, until the end of the turn. */
struct span outboxes_share(struct router_core *core, struct slice records);
static inline bool outbox_ends_with(const struct outbox *outbox, struct span run)
{
    return outbox->spans.count && outbox->spans.items[outbox->spans.count - 1].end == run.end;
}
/* A run of `count` records, and then each stream that gets them all. */
void outbox_put_run(struct router_core *core, struct outbox *outbox, struct span run,
                    uint32_t count);
static inline void outbox_put_stream(struct outbox *outbox, uint32_t stream)
{
    VECTOR_PUSH(&outbox->streams, stream);
    outbox->runs.items[outbox->runs.count - 1]++;
}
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
/* Answers on `stream`. */
void commits_define(struct router_core *core, struct connection *connection, uint32_t stream,
                    Wire__Definition *definition);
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

/* leases.c */
void lease_task_fill(Wire__Task *task, const json_t *command, struct arena *arena);
void lease_put_json(const struct router_core *core, const struct database *database,
                    const Wire__Lease *lease, struct buffer *out);

/* definitions.c */
int definitions_run(struct router_core *core, struct connection *connection, uint32_t stream,
                    const json_t *command, struct error *error);
void definitions_checked(struct router_core *core, const struct subscription *check,
                         ProtobufCBinaryData json);

/* schema.c. The command is one of its five. */
int schema_run(struct router_core *core, struct connection *connection, const struct actor *actor,
               uint32_t stream, const json_t *command, struct error *error);

/* topic.c. Terms are an Open with a request, and perhaps a caller, a scope or a definition. */
struct topic *topic_get(struct router_core *core, struct database *database,
                        const Wire__Open *terms);
void topic_release(struct router_core *core, struct topic **topic);
Wire__Open topic_terms(const struct topic *topic, struct arena *arena);
/* NULL if it would take far more memory than its size suggests. */
struct shape *shape_intern(struct router_core *core, const struct tenant *tenant,
                           const Wire__Shape *message);
void shape_forget(struct router_core *core, struct shape **shape);

/* subscription.c. The first two fail only if the client broke the protocol. */
int subscription_watch(struct router_core *core, struct connection *connection,
                       const Wire__Subscribe *subscribe, struct error *error);
int subscription_query(struct router_core *core, struct connection *connection,
                       const Wire__Query *query, struct error *error);
/* Has a worker check or describe a definition. `actor` is NULL if it makes no difference. */
void subscription_consult(struct router_core *core, struct connection *connection,
                          const struct actor *actor, uint32_t stream, enum purpose purpose,
                          Wire__Definition *definition);
void subscription_renew(struct router_core *core, struct connection *connection,
                        const Wire__RenewWatch *renew);
struct subscription *subscription_find(const struct connection *connection, uint32_t stream);
void subscription_end(struct router_core *core, struct subscription *subscription,
                      Wire__Ended__Cause cause);
void subscription_finish(struct router_core *core, struct subscription *subscription,
                         const struct ending *ending);
void subscription_refuse(struct router_core *core,
                         struct subscription *subscription); /* No memory. */
void subscription_free(struct router_core *core, struct subscription *subscription);
/* Gives a subscription that has had all of a finished view what comes next; may free it. */
void subscription_conclude(struct router_core *core, struct subscription *subscription);
/* The watches under the connection's token end with `cause`. */
void subscriptions_end_own(struct router_core *core, struct connection *connection,
                           Wire__Ended__Cause cause);
void subscriptions_expire(struct router_core *core, struct connection *connection);
void subscriptions_free(struct router_core *core, struct connection *connection);

/* suspension.c */
/* False if it cannot wait for what `cause` says is withheld. */
bool subscription_suspend(struct router_core *core, struct subscription *subscription,
                          const struct ending *cause);
void suspensions_take_head(struct router_core *core, struct database *database,
                           const Wire__Head *head);
void suspensions_expire(struct router_core *core);

/* guard.c */
struct pass *pass_get(struct subscription *subscription);
void pass_set_guest(struct router_core *core, struct pass *pass, struct caller *guest);
void pass_drop_guard(struct router_core *core, struct subscription *subscription);
void pass_free(struct router_core *core, struct subscription *subscription);
void guard_admitted(struct router_core *core, struct view *view, const Wire__Admitted *admitted);
void guard_note_state(struct router_core *core, struct view *guard);
uint64_t guard_through(const struct subscription *subscription); /* With no guard, for ever. */
/* Whether any loss of access is heard of before the view's update of that position. */
static inline bool guard_keeps_pace(const struct subscription *subscription,
                                    const struct view *view)
{
    return subscription->gate == GATE_NONE ||
           (subscription->gate == GATE_CURRENT && view->state == VIEW_CURRENT &&
            subscription->guard_worker == view->worker->index);
}
/* The rest may free the subscription. Its next record is past its guard: it waits, or ends. */
void guard_bar(struct router_core *core, struct subscription *subscription);
/* Why its view ended may tell of a position past its guard. True if it now waits, or has ended. */
bool guard_takes_over(struct router_core *core, struct subscription *subscription);
void guard_review(struct router_core *core, struct subscription *subscription); /* It has moved. */
void guards_review(struct router_core *core, struct database *database);

/* view.c */
void view_join(struct router_core *core, struct subscription *subscription); /* At its `start`. */
void view_leave(struct router_core *core, struct subscription *subscription);
void view_release(struct router_core *core, struct view *view);
void view_begin(struct router_core *core, struct view *view, struct subscription *subscription);
void view_set_state(struct router_core *core, struct view *view, enum view_state state);
void view_retire(struct router_core *core, struct view *view, bool must_close);
void view_close_opening(struct router_core *core, struct view *view);
uint64_t view_through(const struct view *view);
/* Opens it on this worker, or on none for now, from what the router holds of it. */
void view_move(struct router_core *core, struct view *view, struct worker_link *worker);
void views_tidy(struct router_core *core);

/* workers.c */
void worker_dismiss(struct router_core *core, struct worker_link *worker); /* Frees it. */
void workers_free(struct router_core *core);

/* placement.c */
void placement_add(struct router_core *core, struct view *view);
void placement_remove(struct router_core *core, struct view *view);
void placement_unsettle(struct router_core *core); /* A worker has come, or wants to leave. */
void placement_evacuate(struct router_core *core, struct worker_link *worker); /* At once. */
int64_t placement_step(struct router_core *core); /* Returns when the next is due. */
void placement_free(struct router_core *core);

/* feed.c */
void feed_deliver(struct router_core *core, struct view *view, struct slice record, bool is_first);
/* False if the message is not one that this worker may send now. */
bool feed_take(struct router_core *core, struct worker_link *worker,
               const Wire__FromWorker *message);

/* calls.c and hosts.c, which functions.h describes. */
void seat_take(struct router_core *core, struct view *view);
void seat_stir(struct router_core *core, const struct view *view); /* These two accept any view. */
void seat_leave(struct router_core *core, struct view *view);
uint64_t seat_through(const struct seat *seat);
void calls_run(struct router_core *core);
void calls_free(struct router_core *core);
int host_take(struct router_core *core, struct connection *connection,
              const Wire__FromClient *message, struct error *error);
bool host_is_silent(const struct router_core *core, const struct connection *connection);
void host_free(struct router_core *core, struct connection *connection);
int host_find_reader(struct router_core *core, const struct connection *connection,
                     const Wire__Subscribe *subscribe, struct actor *actor, struct error *error);
void pass_join_call(struct router_core *core, struct pass *pass, uint64_t handle);
void pass_leave_call(struct pass *pass);
/* NULL if no host needs to hear of these commits, which the next two accept. */
struct invalidation *invalidation_new(struct database *database, const Wire__Commits *commits);
void invalidation_announce(struct router_core *core, struct database *database,
                           const struct invalidation *invalidation, const Wire__Receipts *receipts);
void invalidation_free(struct router_core *core, struct database *database,
                       struct invalidation *invalidation);
uint64_t invalidations_announced_through(const struct database *database);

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
/* Between these two it holds back no progress. The second does nothing without the first. */
void progress_suspend(struct router_core *core, struct subscription *subscription);
void progress_wake(struct router_core *core, struct subscription *subscription);
void progress_forget(struct router_core *core, struct subscription *subscription);
void progress_note(struct router_core *core, struct database *database);
void progress_ask(struct router_core *core, struct connection *connection, uint64_t position);
void progress_ping(struct router_core *core, struct connection *connection);
void progress_report(struct router_core *core);
