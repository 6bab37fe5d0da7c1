/* Which worker has which view.
 *
 * Each worker that has views of a query must look at every change for it, so the views of one query
 * in one database stay together, unless they outweigh a worker's share. They are dealt by their
 * bindings into lots, and a lot is what moves. A guard has the request of the view that it guards,
 * and so is in the same lot. A worker's load is its number of views. */
#include "base/memory.h"
#include "broker/router/state.h"

enum {
    LOTS_PER_QUERY = 256,
    VIEWS_PER_SPLIT = 64, /* A query has at most one worker for each so many views. */
    /* Loads may differ by an eighth, and by this too unless a worker has just come or gone. */
    UNEVEN_VIEWS = 64,
    UNEVEN_FRACTION = 8,
    STEP_VIEWS = 1000, /* One step of rebalancing moves about so many, */
    STEP_LOTS = 20000, /* and looks at about so many lots. */
};
#define STEP_INTERVAL (50 * MILLISECOND)
#define CHECK_INTERVAL (500 * MILLISECOND)

/* The views of one query in one database. */
struct flock {
    struct slice key; /* Of `name`. */
    struct flock_name {
        const struct database *database;
        const struct query_text *query;
    } name;
    struct list lots;
    size_t view_count;
};

struct lot {
    struct slice key; /* Of `name`. */
    struct lot_name {
        struct flock *flock;
        size_t number;
    } name;
    struct worker_link *worker; /* NULL while there is none. */
    struct link in_worker;
    struct link in_flock;
    struct list views;
    size_t view_count;
};

/* How a flock is spread. */
struct spread {
    size_t views[WORKERS_MAX]; /* By worker. */
    size_t workers;
    size_t lots;
    bool may_grow;
};

static size_t count_takers(const struct router_core *core)
{
    size_t count = 0;
    VECTOR_EACH (worker, &core->workers)
        count += !(*worker)->is_leaving;
    return count;
}

static void measure(const struct router_core *core, const struct flock *flock,
                    struct spread *spread)
{
    *spread = (struct spread){0};
    LIST_EACH (struct lot, lot, &flock->lots, in_flock) {
        spread->lots++;
        if (!lot->worker || lot->worker->is_leaving || !lot->view_count)
            continue;
        spread->workers += !spread->views[lot->worker->index];
        spread->views[lot->worker->index] += lot->view_count;
    }
    spread->may_grow =
        !spread->workers ||
        (flock->view_count >= (spread->workers + 1) * VIEWS_PER_SPLIT &&
         flock->view_count * count_takers(core) > spread->workers * core->placement.view_count);
}

/* The least loaded of those that `spread`, if there is one, allows. */
static struct worker_link *lightest(const struct router_core *core, const struct spread *spread)
{
    struct worker_link *best = NULL;
    VECTOR_EACH (each, &core->workers) {
        struct worker_link *worker = *each;
        if (!worker->is_leaving && (!spread || spread->may_grow || spread->views[worker->index]) &&
            (!best || worker->load < best->load))
            best = worker;
    }
    return best;
}

static struct worker_link *choose_worker(const struct router_core *core, const struct flock *flock)
{
    struct spread spread;
    if (core->workers.count < 2)
        return lightest(core, NULL);
    measure(core, flock, &spread);
    return lightest(core, &spread);
}

static void move_lot(struct router_core *core, struct lot *lot, struct worker_link *worker)
{
    if (lot->worker)
        lot->worker->load -= lot->view_count;
    lot->worker = worker;
    list_append(worker ? &worker->lots : &core->placement.unplaced_lots, &lot->in_worker);
    if (worker)
        worker->load += lot->view_count;
    LIST_EACH (struct view, view, &lot->views, in_place)
        view_move(core, view, worker);
}

static struct lot *lot_for(struct router_core *core, const struct topic *topic)
{
    struct placement *placement = &core->placement;
    struct flock_name flock_name = {topic->database, topic->query};
    struct flock *flock = table_find(&placement->flocks, slice_of(&flock_name, sizeof flock_name));
    if (!flock) {
        flock = memory_new(sizeof *flock);
        flock->name = flock_name;
        flock->key = slice_of(&flock->name, sizeof flock_name);
        table_insert(&placement->flocks, flock);
    }
    struct lot_name name = {flock, load_le64(&topic->seal_key) % LOTS_PER_QUERY};
    struct lot *lot = table_find(&placement->lots, slice_of(&name, sizeof name));
    if (!lot) {
        lot = memory_new(sizeof *lot);
        lot->name = name;
        lot->key = slice_of(&lot->name, sizeof name);
        table_insert(&placement->lots, lot);
        move_lot(core, lot, choose_worker(core, flock));
        list_append(&flock->lots, &lot->in_flock);
    }
    return lot;
}

/* What ends with its first answer goes to each worker in turn. */
static void place_errand(struct router_core *core, struct view *view)
{
    struct worker_link *worker = NULL;
    for (size_t i = 0; i < core->workers.count && !worker; i++) {
        worker = core->workers.items[core->placement.errand_count++ % core->workers.count];
        worker = worker->is_leaving ? NULL : worker;
    }
    list_append(worker ? &worker->errands : &core->placement.unplaced_errands, &view->in_place);
    view_move(core, view, worker);
}

void placement_add(struct router_core *core, struct view *view)
{
    if (view->purpose != PURPOSE_WATCH && view->purpose != PURPOSE_ADMIT) {
        place_errand(core, view);
        return;
    }
    struct lot *lot = view->lot = lot_for(core, view->topic);
    list_append(&lot->views, &view->in_place);
    lot->view_count++;
    lot->name.flock->view_count++;
    core->placement.view_count++;
    if (lot->worker)
        lot->worker->load++;
    view_move(core, view, lot->worker);
}

void placement_remove(struct router_core *core, struct view *view)
{
    struct lot *lot = view->lot;
    link_remove(&view->in_place);
    view->lot = NULL;
    if (!lot)
        return;
    struct flock *flock = lot->name.flock;
    core->placement.view_count--;
    if (lot->worker)
        lot->worker->load--;
    if (!--lot->view_count) {
        link_remove(&lot->in_worker);
        link_remove(&lot->in_flock);
        free(table_remove(&core->placement.lots, lot->key));
    }
    if (!--flock->view_count)
        free(table_remove(&core->placement.flocks, flock->key));
}

static void place_again(struct router_core *core, struct list *lots, struct list *errands)
{
    LIST_DRAIN (struct lot, lot, lots, in_worker)
        move_lot(core, lot, choose_worker(core, lot->name.flock));
    LIST_DRAIN (struct view, view, errands, in_place)
        place_errand(core, view);
}

void placement_unsettle(struct router_core *core)
{
    core->placement.is_unsettled = true;
    core->placement.step_at = core->now;
    if (count_takers(core))
        place_again(core, &core->placement.unplaced_lots, &core->placement.unplaced_errands);
}

void placement_evacuate(struct router_core *core, struct worker_link *worker)
{
    worker->is_leaving = true;
    place_again(core, &worker->lots, &worker->errands);
    placement_unsettle(core);
}

/* ---- Rebalancing */

struct step_budget {
    size_t views_moved;
    size_t lots_seen;
};

static bool has_room(const struct step_budget *step)
{
    return step->views_moved < STEP_VIEWS && step->lots_seen < STEP_LOTS;
}

static bool evens_out(const struct worker_link *from, const struct worker_link *to, size_t views)
{
    return to->load + 2 * views <= from->load;
}

/* Moves all that `from` has of a flock, or as much as may be split off. True if anything moved. */
static bool shift_flock(struct router_core *core, struct flock *flock, struct worker_link *from,
                        struct worker_link *to, struct step_budget *step)
{
    struct spread spread;
    measure(core, flock, &spread);
    step->lots_seen += spread.lots;
    bool goes_whole = evens_out(from, to, spread.views[from->index]);
    if (!goes_whole && !spread.may_grow && !spread.views[to->index])
        return false;
    size_t before = step->views_moved, takers = count_takers(core);
    LIST_EACH (struct lot, lot, &flock->lots, in_flock) {
        if (lot->worker != from || !evens_out(from, to, lot->view_count))
            continue;
        step->views_moved += lot->view_count;
        move_lot(core, lot, to);
        bool has_its_share = to->load * takers >= core->placement.view_count;
        if (step->views_moved >= STEP_VIEWS || (!goes_whole && has_its_share))
            break;
    }
    return step->views_moved > before;
}

/* Each lot that is passed over goes to the back, so that the next search begins after it. */
static bool shift_some(struct router_core *core, struct worker_link *from, struct worker_link *to,
                       struct step_budget *step)
{
    const struct lot *last = LIST_TAIL_OF(&from->lots, struct lot, in_worker);
    LIST_DRAIN (struct lot, lot, &from->lots, in_worker) {
        list_append(&from->lots, &lot->in_worker);
        if (shift_flock(core, lot->name.flock, from, to, step))
            return true;
        if (lot == last || !has_room(step))
            break;
    }
    return false;
}

static void rebalance(struct router_core *core, struct step_budget *step)
{
    size_t tolerance = core->placement.is_unsettled ? 1 : UNEVEN_VIEWS;
    for (struct worker_link *to; has_room(step) && (to = lightest(core, NULL));) {
        struct worker_link *from = to;
        VECTOR_EACH (worker, &core->workers)
            if (!(*worker)->is_leaving && (*worker)->load > from->load)
                from = *worker;
        size_t gap = from->load - to->load;
        if (gap <= tolerance || gap <= from->load / UNEVEN_FRACTION ||
            !shift_some(core, from, to, step))
            return;
    }
}

/* With no one to take its views, there is nothing to wait for. */
static void hand_over(struct router_core *core, struct worker_link *worker,
                      struct step_budget *step)
{
    LIST_DRAIN (struct lot, lot, &worker->lots, in_worker) {
        if (!count_takers(core))
            break;
        if (!has_room(step))
            return;
        step->views_moved += lot->view_count;
        move_lot(core, lot, choose_worker(core, lot->name.flock));
    }
    worker_dismiss(core, worker);
}

int64_t placement_step(struct router_core *core)
{
    struct placement *placement = &core->placement;
    if (core->now < placement->step_at)
        return placement->step_at;
    struct step_budget step = {0};
    for (size_t i = core->workers.count; i > 0; i--)
        if (core->workers.items[i - 1]->is_leaving)
            hand_over(core, core->workers.items[i - 1], &step);
    rebalance(core, &step);
    placement->is_unsettled &= step.views_moved > 0;
    return placement->step_at = core->now + (step.views_moved ? STEP_INTERVAL : CHECK_INTERVAL);
}

void placement_free(struct router_core *core)
{
    table_free(&core->placement.flocks);
    table_free(&core->placement.lots);
}
