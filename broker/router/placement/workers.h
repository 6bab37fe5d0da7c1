/* The workers that the router knows, each with the frame that it is about to be sent. Only this
 * room adds or removes one. A worker that reconnects is a new worker. The router's thread. */
#pragma once

#include "base/list.h"
#include "broker/router/common/turn.h"
#include "proto/worker.pb-c.h"

enum { WORKERS_MAX = UINT8_MAX }; /* Over: a Ready is ignored. */

/* The router's requests for metrics to one worker, or to the journal. */
struct metrics_poll {
    bool is_asked; /* And has not yet answered. */
    int64_t asked_at;
    struct buffer answer; /* The last, as a frame. */
};

struct worker_link {
    struct slice peer;
    char *name;
    uint8_t index; /* The least that no other worker had. */
    bool is_remote;
    bool is_leaving;    /* It is given no more views. */
    size_t watch_count; /* Views of watches, as counted by whoever opens them. */
    size_t load;        /* Views of watches and of guards. */
    struct list shards;
    struct list one_shots; /* Views that end with their first answer. */
    struct buffer frame;
    uint64_t evaluations;
    uint64_t reruns;
    uint64_t sweeps;
    struct metrics_poll poll;
};

typedef VECTOR(struct worker_link *) worker_vector;

void metrics_poll_take(struct metrics_poll *poll, const ProtobufCMessage *answer);

struct worker_link *workers_find(const worker_vector *workers, struct slice peer); /* Or NULL. */
void workers_add(worker_vector *workers, struct slice peer, const Wire__Ready *ready);
void workers_remove(worker_vector *workers, struct worker_link *worker); /* Frees it, unsent. */
