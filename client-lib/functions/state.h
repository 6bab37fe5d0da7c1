/* Private to client-lib/functions, which owns a service: a client with a thread of its own, and
 * runners, the threads that make the functions' callbacks. A call is one function with one set of
 * bindings and claims, and a run is one execution of its callback. All of this is guarded by that
 * client's lock, except what a running call's runner alone touches.
 *
 * A function's value must be that of one position, and must be computed again when anything that it
 * read changes. So each query of a run opens a live table, and the call keeps those tables. They
 * stand still during a run. A change that arrives for one of them schedules the call, and the next
 * run begins by bringing them all to one later position.
 *
 *   WAITING --its window ends, and progress is known--> READY --a runner--> RUNNING
 *      ^                                                                       |
 *      +----- something that it read changes ----- IDLE <--reported-- FRESH <--+
 *
 * The server needs to know how far the values are current, and the service tells it in a Settled
 * message. That never passes the `valid_through` of an answered call that is not IDLE, unless the
 * call is overdue. Say a call ran at 10, and a row that it read changes at 12: Settled stays below
 * 12 until the call has run at 12 or later and its new value has been sent. */
#pragma once

#include <jansson.h>
#include <semaphore.h>

#include "base/list.h"
#include "base/system/thread.h"
#include "client-lib/connection/client.h"
#include "client-lib/tables/tables.h"
#include "proto/limits.h"

enum call_state { CALL_WAITING, CALL_READY, CALL_RUNNING, CALL_FRESH, CALL_IDLE, CALL_STATE_COUNT };

enum { KEY_BUCKETS = 4096 };

/* A query that a call's last run made. */
struct call_read {
    struct slice key; /* Of `request`. */
    struct identity request;
    struct link in_call;
    freshet_table *table;
    bool is_used; /* By this run. */
};

struct dependency {
    uint64_t key;
    freshet_call *call;
    struct link in_bucket;
    struct link in_call;
};

struct freshet_call {
    struct slice key; /* Of `number`. */
    uint64_t number;
    freshet_service *service;
    const freshet_function *function;
    char *bindings_text;
    json_t *bindings;
    json_t *claims;
    uint32_t window_ms;

    enum call_state state;
    struct link in_state;
    bool is_ended;            /* While RUNNING: its runner frees it. */
    bool must_run;            /* Even if no result that it read has changed. */
    bool is_answered;         /* The server has had an outcome. */
    bool is_overdue;          /* It was told that this run is late, so progress does not wait. */
    int64_t due_at;           /* WAITING: when it may run. RUNNING: when it began. */
    uint64_t needed;          /* WAITING: the least position to run at. */
    uint64_t position;        /* Of its latest run. */
    uint64_t valid_through;   /* Its value is known to be current through here. */
    uint64_t invalid_through; /* The last position at which one of its keys was invalidated. */
    int64_t retry_at;         /* 0 unless it is among those that retry. */
    int64_t retry_ms;
    struct link in_retrying;

    struct table_group *tables; /* They advance only as a run begins. */
    struct table reads_by_request;
    struct list reads;
    struct list dependencies;

    /* The runner's alone: */
    struct buffer value;
    struct error failure;
    size_t query_count;
    bool should_retry;
};

struct freshet_service {
    struct client_extension extension; /* First, so that its callbacks find the service. */
    freshet_client *client;
    struct streams *streams; /* The client's. */
    freshet_function *functions;
    size_t function_count;
    struct arena arena;
    int timeout_ms;
    bool has_offered; /* On the present link. */

    struct table calls;
    struct list by_state[CALL_STATE_COUNT];
    struct list retrying;
    struct key_bucket {
        struct list dependencies;
        uint64_t invalid_through;
    } buckets[KEY_BUCKETS];

    uint64_t progress;       /* Every invalidation through here has come. */
    uint64_t progress_count; /* The streams', at the last report. */
    uint64_t settled;        /* The position in that report. */
    bool owes_report;

    sem_t work; /* Posted for each call that becomes READY. */
    /* They sleep on `work`, and so need no descriptor to wake them. All are asked to stop at once.
     */
    struct thread *runners;
    size_t runner_count;
};

/* call.c */
void call_move(freshet_call *call, enum call_state state);

/* Makes a FRESH or IDLE call run again, at this position or a later one, and not before `due_at`.
 */
void call_schedule(freshet_call *call, uint64_t position, int64_t due_at);
void call_put_outcome(freshet_call *call, uint64_t position, const struct error *failure);
void call_set_retry(freshet_call *call, int64_t retry_at); /* 0: no retry. */
void call_forget_dependencies(freshet_call *call);
void call_free(freshet_call *call);

/* runner.c */
void runner_main(void *context); /* The service. */

/* Asks for a turn by this time. */
static inline void service_wake_by(freshet_service *service, int64_t time)
{
    if (time < service->extension.deadline)
        service->extension.deadline = time;
}
