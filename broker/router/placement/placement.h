/* Placement decides which worker has which view, and moves views as workers come and go. It knows
 * a view only by the `struct assignment` inside it. The router's thread. */
#pragma once

#include "broker/router/placement/workers.h"

struct placer;

/* A view's place. Only this room touches it. Zeroed, it is no place. */
struct assignment {
    struct shard *shard; /* NULL for a one-shot. */
    struct link in_place;
};

/* Views with equal keys are kept on as few workers as possible. The pointers are only compared. */
struct query_key {
    const void *database;
    const void *query;
};

/* Must close the view on any worker that has it, and open it on `worker`, which is NULL while there
 * is none to be had. It is called for a view's first worker too. */
typedef void view_mover(struct assignment *assignment, struct worker_link *worker);

/* Borrows the turn, and keeps `workers` up to date until it is freed. */
struct placer *placement_new(struct router_turn *turn, worker_vector *workers, view_mover *move);
void placement_free(struct placer *placement);

/* Views with one key and one `hash` are always on the same worker. */
void placement_add(struct placer *placement, struct assignment *assignment, struct query_key key,
                   uint64_t hash);
void placement_add_one_shot(struct placer *placement, struct assignment *assignment);
void placement_remove(struct placer *placement, struct assignment *assignment);
size_t placement_view_count(const struct placer *placement); /* Without one-shots. */

/* Takes what a worker says about itself. If the message is any other, or NULL for a malformed one,
 * this returns its sender for the caller to deal with. An unknown sender is ignored. */
struct worker_link *placement_take(struct placer *placement, struct slice peer,
                                   const Wire__FromWorker *message);
void placement_dismiss(struct placer *placement, struct worker_link *worker); /* Frees it. */

/* Evens out the workers' loads a little, if that is due. Returns when it is due next. */
int64_t placement_step(struct placer *placement);
