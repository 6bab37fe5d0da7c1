/* A service: a client with a thread of its own, and runners that make the callbacks. All that is
 * here is guarded by that client's lock, except what a running call's runner alone touches.
 *
 *   WAITING --its window ends, and progress is known--> READY --a runner--> RUNNING
 *      ^                                                                       |
 *      +----- something that it read changes ----- IDLE <--reported-- FRESH <--+
 */
#pragma once

#include <jansson.h>
#include <pthread.h>
#include <semaphore.h>

#include "client-lib/client.h"

enum call_state { CALL_WAITING, CALL_READY, CALL_RUNNING, CALL_FRESH, CALL_IDLE, CALL_STATE_COUNT };

enum { KEY_BUCKETS = 4096 };

TAILQ_HEAD(call_queue, freshet_call);

/* A query that a call's last run made. */
struct read {
    struct slice key; /* Of its table's request. */
    freshet_table *table;
    bool is_used; /* By this run. */
};

struct dependency {
    uint64_t key;
    freshet_call *call;
    LIST_ENTRY(dependency) in_bucket;
    SLIST_ENTRY(dependency) in_call;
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
    TAILQ_ENTRY(freshet_call) in_state;
    bool is_ended;       /* While RUNNING: its runner frees it. */
    bool must_run;       /* Even if no result that it read has changed. */
    bool is_answered;    /* The server has had an outcome, */
    bool is_written_off; /* which says that this run is late, so that progress does not wait. */
    int64_t due_at;      /* WAITING: when it may run. RUNNING: when it began. */
    uint64_t needed;     /* WAITING: the least position to run at. */
    uint64_t position;   /* Of its latest run. */
    uint64_t stands_through;
    uint64_t invalid_through; /* The last position at which one of its keys was invalidated. */
    int64_t retry_at;         /* 0 unless it is among those that retry. */
    int64_t retry_ms;
    TAILQ_ENTRY(freshet_call) in_retrying;

    struct tables tables; /* They advance only as a run begins. */
    struct table reads;
    SLIST_HEAD(, dependency) dependencies;

    /* The runner's alone: */
    struct buffer value;
    struct error failure;
    size_t query_count;
    bool should_retry;
    freshet_table nothing; /* What a query that fails gives. */
};

struct freshet_service {
    struct hosting hosting;
    freshet_client *client;
    freshet_function *functions;
    size_t function_count;
    struct arena arena;
    int timeout_ms;
    bool has_offered; /* On the present link. */
    bool is_stopping;

    struct table calls;
    struct call_queue by_state[CALL_STATE_COUNT];
    struct call_queue retrying;
    struct key_bucket {
        LIST_HEAD(, dependency) dependencies;
        uint64_t invalid_through;
    } buckets[KEY_BUCKETS];

    uint64_t progress;       /* Every invalidation through here has come. */
    uint64_t progress_count; /* The streams', at the last report. */
    uint64_t settled;        /* What that said. */
    bool owes_report;

    sem_t work; /* Posted for each call that becomes READY. */
    pthread_t *runners;
    size_t runner_count;
};

/* service.c */
void call_move(freshet_call *call, enum call_state state);
void call_disturb(freshet_call *call, uint64_t position, int64_t due_at);
void call_put_outcome(freshet_call *call, uint64_t position, const struct error *failure);
void call_set_retry(freshet_call *call, int64_t retry_at);
void call_free(freshet_call *call);

/* run.c */
void *runner_main(void *context); /* The service. */
void call_forget_dependencies(freshet_call *call);

/* Fails if this thread is inside a live function. */
int run_check_may_commit(struct error *error);
