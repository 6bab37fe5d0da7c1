/* Which worker has which view.
 *
 * Each worker that has views of a query must look at every change for it. So the views of one query
 * in one database, a query group, stay together unless they outweigh a worker's share. A group is
 * divided into shards by a hash of the bindings, and a shard is what moves. A guard has the same
 * request as the view that it guards, and so is in the same shard. A worker's load is its number of
 * views. */
#include "broker/router/placement/placement.h"
#include "base/memory.h"

enum {
    SHARDS_PER_QUERY = 256,
    VIEWS_PER_SPLIT = 64, /* A query has at most one worker for each so many views. */
    /* Loads may differ by an eighth, and by this too unless a worker has just come or gone. */
    UNEVEN_VIEWS = 64,
    UNEVEN_FRACTION = 8,
    STEP_VIEWS = 1000,   /* One step of rebalancing moves about so many, */
    STEP_SHARDS = 20000, /* and looks at about so many shards. */
};
#define STEP_INTERVAL (50 * MILLISECOND)
#define CHECK_INTERVAL (500 * MILLISECOND)

struct placer {
    struct router_turn *turn;
    worker_vector *workers;
    view_mover *move;
    struct table groups;
    struct table shards;
    size_t view_count;           /* In all shards. */
    size_t one_shot_count;       /* How many have been placed so far. */
    struct list unplaced_shards; /* These two wait for a worker. */
    struct list unplaced_one_shots;
    bool is_unsettled; /* A worker has come or gone, and loads are not yet even. */
    int64_t step_at;
};

/* The views of one query in one database. */
struct query_group {
    struct slice key; /* Of `name`. */
    struct query_key name;
    struct list shards;
    size_t view_count;
};

struct shard {
    struct slice key; /* Of `name`. */
    struct shard_name {
        struct query_group *group;
        size_t number;
    } name;
    struct worker_link *worker; /* NULL while there is none. */
    struct link in_worker;
    struct link in_group;
    struct list views;
    size_t view_count;
};

/* How a query group is spread over the workers. */
struct group_spread {
    size_t views[WORKERS_MAX]; /* By worker. */
    size_t workers;
    size_t shards;
    bool may_grow;
};

static size_t count_takers(const struct placer *placement)
{
    size_t count = 0;
    VECTOR_EACH (worker, placement->workers)
        count += !(*worker)->is_leaving;
    return count;
}

static void measure(const struct placer *placement, const struct query_group *group,
                    struct group_spread *spread)
{
    *spread = (struct group_spread){0};
    LIST_EACH (struct shard, shard, &group->shards, in_group) {
        spread->shards++;
        if (!shard->worker || shard->worker->is_leaving || !shard->view_count)
            continue;
        spread->workers += !spread->views[shard->worker->index];
        spread->views[shard->worker->index] += shard->view_count;
    }
    spread->may_grow =
        !spread->workers ||
        (group->view_count >= (spread->workers + 1) * VIEWS_PER_SPLIT &&
         group->view_count * count_takers(placement) > spread->workers * placement->view_count);
}

/* The least loaded worker that takes views, among those that `spread` allows if there is one. */
static struct worker_link *lightest(const struct placer *placement,
                                    const struct group_spread *spread)
{
    struct worker_link *best = NULL;
    VECTOR_EACH (each, placement->workers) {
        struct worker_link *worker = *each;
        if (!worker->is_leaving && (!spread || spread->may_grow || spread->views[worker->index]) &&
            (!best || worker->load < best->load))
            best = worker;
    }
    return best;
}

static struct worker_link *choose_worker(const struct placer *placement,
                                         const struct query_group *group)
{
    struct group_spread spread;
    if (placement->workers->count < 2)
        return lightest(placement, NULL);
    measure(placement, group, &spread);
    return lightest(placement, &spread);
}

static void move_shard(struct placer *placement, struct shard *shard, struct worker_link *worker)
{
    if (shard->worker)
        shard->worker->load -= shard->view_count;
    shard->worker = worker;
    list_append(worker ? &worker->shards : &placement->unplaced_shards, &shard->in_worker);
    if (worker)
        worker->load += shard->view_count;
    LIST_EACH (struct assignment, assignment, &shard->views, in_place)
        placement->move(assignment, worker);
}

static struct shard *shard_for(struct placer *placement, struct query_key key, uint64_t hash)
{
    struct query_group *group = table_find(&placement->groups, slice_of(&key, sizeof key));
    if (!group) {
        group = memory_new(sizeof *group);
        group->name = key;
        group->key = slice_of(&group->name, sizeof key);
        table_insert(&placement->groups, group);
    }
    struct shard_name name = {group, hash % SHARDS_PER_QUERY};
    struct shard *shard = table_find(&placement->shards, slice_of(&name, sizeof name));
    if (!shard) {
        shard = memory_new(sizeof *shard);
        shard->name = name;
        shard->key = slice_of(&shard->name, sizeof name);
        table_insert(&placement->shards, shard);
        move_shard(placement, shard, choose_worker(placement, group));
        list_append(&group->shards, &shard->in_group);
    }
    return shard;
}

/* What ends with its first answer goes to each worker in turn. */
void placement_add_one_shot(struct placer *placement, struct assignment *assignment)
{
    struct worker_link *worker = NULL;
    for (size_t i = 0; i < placement->workers->count && !worker; i++) {
        worker = placement->workers->items[placement->one_shot_count++ % placement->workers->count];
        worker = worker->is_leaving ? NULL : worker;
    }
    list_append(worker ? &worker->one_shots : &placement->unplaced_one_shots,
                &assignment->in_place);
    placement->move(assignment, worker);
}

void placement_add(struct placer *placement, struct assignment *assignment, struct query_key key,
                   uint64_t hash)
{
    struct shard *shard = assignment->shard = shard_for(placement, key, hash);
    list_append(&shard->views, &assignment->in_place);
    shard->view_count++;
    shard->name.group->view_count++;
    placement->view_count++;
    if (shard->worker)
        shard->worker->load++;
    placement->move(assignment, shard->worker);
}

void placement_remove(struct placer *placement, struct assignment *assignment)
{
    struct shard *shard = assignment->shard;
    link_remove(&assignment->in_place);
    assignment->shard = NULL;
    if (!shard)
        return;
    struct query_group *group = shard->name.group;
    placement->view_count--;
    if (shard->worker)
        shard->worker->load--;
    if (!--shard->view_count) {
        link_remove(&shard->in_worker);
        link_remove(&shard->in_group);
        free(table_remove(&placement->shards, shard->key));
    }
    if (!--group->view_count)
        free(table_remove(&placement->groups, group->key));
}

static void place_again(struct placer *placement, struct list *shards, struct list *one_shots)
{
    LIST_DRAIN (struct shard, shard, shards, in_worker)
        move_shard(placement, shard, choose_worker(placement, shard->name.group));
    LIST_DRAIN (struct assignment, assignment, one_shots, in_place)
        placement_add_one_shot(placement, assignment);
}

/* A worker has come, has gone, or wants to leave. */
static void unsettle(struct placer *placement)
{
    placement->is_unsettled = true;
    placement->step_at = placement->turn->now;
    if (count_takers(placement))
        place_again(placement, &placement->unplaced_shards, &placement->unplaced_one_shots);
}

/* Its views move at once. */
static void remove_worker(struct placer *placement, struct worker_link *worker)
{
    worker->is_leaving = true;
    place_again(placement, &worker->shards, &worker->one_shots);
    unsettle(placement);
    workers_remove(placement->workers, worker);
}

void placement_dismiss(struct placer *placement, struct worker_link *worker)
{
    const struct router_ports *ports = &placement->turn->ports;
    Wire__Dismissed dismissed = WIRE__DISMISSED__INIT;
    buffer_clear(&worker->frame);
    frame_put(&worker->frame, &TO_WORKER(DISMISSED, dismissed, &dismissed)->base);
    ports->to_worker(ports->context, worker->peer, buffer_slice(&worker->frame));
    remove_worker(placement, worker);
}

struct worker_link *placement_take(struct placer *placement, struct slice peer,
                                   const Wire__FromWorker *message)
{
    struct worker_link *worker = workers_find(placement->workers, peer);
    Wire__FromWorker__KindCase kind =
        message ? message->kind_case : WIRE__FROM_WORKER__KIND__NOT_SET;
    if (!worker) {
        if (kind == WIRE__FROM_WORKER__KIND_READY && placement->workers->count < WORKERS_MAX) {
            workers_add(placement->workers, peer, message->ready);
            unsettle(placement);
        }
    } else if (kind == WIRE__FROM_WORKER__KIND_GONE) {
        remove_worker(placement, worker);
    } else if (kind == WIRE__FROM_WORKER__KIND_LEAVING) {
        worker->is_leaving = true;
        unsettle(placement);
    } else if (kind == WIRE__FROM_WORKER__KIND_COSTS) {
        metrics_poll_take(&worker->poll, &message->costs->base);
    } else if (kind == WIRE__FROM_WORKER__KIND_COUNTERS) {
        worker->evaluations = message->counters->evaluations;
        worker->reruns = message->counters->reruns;
        worker->sweeps = message->counters->sweeps;
    } else {
        return worker;
    }
    return NULL;
}

/* ---- Rebalancing */

struct step_budget {
    size_t views_moved;
    size_t shards_seen;
};

static bool has_room(const struct step_budget *step)
{
    return step->views_moved < STEP_VIEWS && step->shards_seen < STEP_SHARDS;
}

static bool evens_out(const struct worker_link *from, const struct worker_link *to, size_t views)
{
    return to->load + 2 * views <= from->load;
}

/* Moves all that `from` has of a query group, or as much as may be split off. True if anything
 * moved. */
static bool shift_group(struct placer *placement, struct query_group *group,
                        struct worker_link *from, struct worker_link *to, struct step_budget *step)
{
    struct group_spread spread;
    measure(placement, group, &spread);
    step->shards_seen += spread.shards;
    bool goes_whole = evens_out(from, to, spread.views[from->index]);
    if (!goes_whole && !spread.may_grow && !spread.views[to->index])
        return false;
    size_t before = step->views_moved, takers = count_takers(placement);
    LIST_EACH (struct shard, shard, &group->shards, in_group) {
        if (shard->worker != from || !evens_out(from, to, shard->view_count))
            continue;
        step->views_moved += shard->view_count;
        move_shard(placement, shard, to);
        bool has_its_share = to->load * takers >= placement->view_count;
        if (step->views_moved >= STEP_VIEWS || (!goes_whole && has_its_share))
            break;
    }
    return step->views_moved > before;
}

/* Each shard that is passed over goes to the back, so that the next search begins after it. */
static bool shift_some(struct placer *placement, struct worker_link *from, struct worker_link *to,
                       struct step_budget *step)
{
    const struct shard *last = LIST_TAIL_OF(&from->shards, struct shard, in_worker);
    LIST_DRAIN (struct shard, shard, &from->shards, in_worker) {
        list_append(&from->shards, &shard->in_worker);
        if (shift_group(placement, shard->name.group, from, to, step))
            return true;
        if (shard == last || !has_room(step))
            break;
    }
    return false;
}

static void rebalance(struct placer *placement, struct step_budget *step)
{
    size_t tolerance = placement->is_unsettled ? 1 : UNEVEN_VIEWS;
    for (struct worker_link *to; has_room(step) && (to = lightest(placement, NULL));) {
        struct worker_link *from = to;
        VECTOR_EACH (worker, placement->workers)
            if (!(*worker)->is_leaving && (*worker)->load > from->load)
                from = *worker;
        size_t gap = from->load - to->load;
        if (gap <= tolerance || gap <= from->load / UNEVEN_FRACTION ||
            !shift_some(placement, from, to, step))
            return;
    }
}

/* Moves some of a leaving worker's views, and dismisses it once none is left or no other worker
 * could take them. */
static void hand_over(struct placer *placement, struct worker_link *worker,
                      struct step_budget *step)
{
    LIST_DRAIN (struct shard, shard, &worker->shards, in_worker) {
        if (!count_takers(placement))
            break;
        if (!has_room(step))
            return;
        step->views_moved += shard->view_count;
        move_shard(placement, shard, choose_worker(placement, shard->name.group));
    }
    placement_dismiss(placement, worker);
}

int64_t placement_step(struct placer *placement)
{
    if (placement->turn->now < placement->step_at)
        return placement->step_at;
    struct step_budget step = {0};
    for (size_t i = placement->workers->count; i > 0; i--)
        if (placement->workers->items[i - 1]->is_leaving)
            hand_over(placement, placement->workers->items[i - 1], &step);
    rebalance(placement, &step);
    placement->is_unsettled &= step.views_moved > 0;
    return placement->step_at =
               placement->turn->now + (step.views_moved ? STEP_INTERVAL : CHECK_INTERVAL);
}

size_t placement_view_count(const struct placer *placement)
{
    return placement->view_count;
}

struct placer *placement_new(struct router_turn *turn, worker_vector *workers, view_mover *move)
{
    struct placer *placement = memory_new(sizeof *placement);
    *placement = (struct placer){.turn = turn, .workers = workers, .move = move};
    return placement;
}

void placement_free(struct placer *placement)
{
    while (placement->workers->count)
        workers_remove(placement->workers, placement->workers->items[0]);
    VECTOR_FREE(placement->workers);
    table_free(&placement->groups);
    table_free(&placement->shards);
    free(placement);
}
