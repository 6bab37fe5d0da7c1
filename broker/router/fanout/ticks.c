/* Asks the journal for the ticks that queries on the clock need.
 *
 * The problem. `now` is the time of a position, so that a position decides a result and a replay
 * gives the same bytes. It moves only when the database takes a position, and the journal does not
 * know who reads it.
 *
 * The idea. A worker says which unit a view reads as it opens. Here each database counts its views
 * by unit, and at each boundary of the finest one asks the journal for a position dated no earlier.
 * The journal keeps nothing of this, and does nothing if a commit has already crossed the boundary.
 * So after a restart the ticks go on as the views open again, and they stop with the last view. A
 * request that has yet to open waits in its worker, which asks for one tick through here.
 *
 * The invariant. No access rests on a clock that has stood still for TICK_WAIT_MS_MAX: if the
 * journal cannot write, the guards and the watches under policies that read it end. Other watches
 * stay, and are true of their position. */
#include "broker/router/fanout/subscription.h"
#include "proto/limits.h"

enum { SECOND_MS = 1000 };

/* By a view's `clock_unit`, the finest first. Each divides the next. */
static const int64_t units_ms[CLOCK_UNIT_COUNT] = {0, SECOND_MS, 60000, 3600000, 86400000};

static int64_t last_boundary(const struct router_turn *turn, size_t unit)
{
    return turn->database_ms - turn->database_ms % units_ms[unit];
}

/* The time that the database's head should have reached; 0 if nothing reads its clock. */
static int64_t wanted_time(const struct database_ticks *ticks, const struct router_turn *turn)
{
    int64_t wanted = turn->now < ticks->awaited_until ? ticks->awaited : 0;
    for (size_t unit = 1; unit < CLOCK_UNIT_COUNT; unit++)
        if (ticks->view_counts[unit] && last_boundary(turn, unit) > wanted)
            wanted = last_boundary(turn, unit);
    return wanted < turn->database_ms ? wanted : turn->database_ms;
}

static void review(struct fanout_database *database)
{
    struct database_ticks *ticks = &database->ticks;
    struct router_turn *turn = database->all->turn;
    int64_t wanted = wanted_time(ticks, turn);
    if (ticks->reached > turn->database_ms) /* The clock has been put back. */
        ticks->reached = 0;
    if (wanted)
        list_include(&database->all->ticking, &database->in_ticking);
    else
        link_remove(&database->in_ticking);
    if (wanted <= ticks->reached) {
        ticks->is_behind = false;
        return;
    }
    if (!ticks->is_behind)
        ticks->behind_since = turn->now;
    ticks->is_behind = true;
    if (ticks->asked)
        return;
    Wire__Tick tick = WIRE__TICK__INIT;
    tick.database = database->database->id;
    tick.time = ticks->asked = wanted;
    frame_put(&turn->journal_frame, &TO_JOURNAL(TICK, tick, &tick)->base);
}

static void note_reached(struct fanout_database *database, int64_t time)
{
    int64_t now = database->all->turn->database_ms;
    if (time > database->ticks.reached)
        database->ticks.reached = time < now ? time : now;
}

void fanout_take_ticked(struct fanout *fanout, const Wire__Tick *ticked)
{
    struct router_database *database = database_find(fanout->options.tenants, ticked->database);
    if (!database)
        return;
    struct database_ticks *ticks = &database->fanout->ticks;
    bool has_ticked = ticked->time >= ticks->asked;
    ticks->asked = 0;
    note_reached(database->fanout, ticked->time);
    if (has_ticked) { /* Otherwise it is asked again in the next second. */
        ticks->is_behind = false;
        review(database->fanout);
    }
}

void ticks_await(struct fanout *fanout, const Wire__Tick *awaited)
{
    struct router_database *database = database_find(fanout->options.tenants, awaited->database);
    if (!database)
        return;
    struct database_ticks *ticks = &database->fanout->ticks;
    if (awaited->time > ticks->awaited || fanout->turn->now >= ticks->awaited_until)
        ticks->awaited = awaited->time;
    ticks->awaited_until = fanout->turn->now + TICK_WAIT_MS_MAX * MILLISECOND;
    review(database->fanout);
}

void ticks_add_view(struct routed_view *view, const Wire__ClockUse *clock)
{
    struct fanout_database *database = view->topic->database->fanout;
    if (!clock || view->clock_unit)
        return;
    view->clock_unit = CLOCK_UNIT_COUNT - 1;
    while (view->clock_unit > 1 && units_ms[view->clock_unit] > clock->unit_ms)
        view->clock_unit--;
    view->clock_decides_access = clock->decides_access;
    database->ticks.view_counts[view->clock_unit]++;
    database->ticks.access_view_count += view->clock_decides_access;
    note_reached(database, clock->time);
    review(database);
}

void ticks_remove_view(struct routed_view *view)
{
    struct database_ticks *ticks = &view->topic->database->fanout->ticks;
    if (!view->clock_unit)
        return;
    ticks->view_counts[view->clock_unit]--;
    ticks->access_view_count -= view->clock_decides_access;
    view->clock_unit = 0;
    view->clock_decides_access = false;
}

bool ticks_have_passed(const struct routed_view *view, int64_t time)
{
    return view->clock_unit &&
           last_boundary(turn_of(view->topic->database), view->clock_unit) > time;
}

static bool is_stuck(const struct fanout_database *database)
{
    const struct database_ticks *ticks = &database->ticks;
    return ticks->is_behind && ticks->access_view_count &&
           database->all->turn->now - ticks->behind_since >= TICK_WAIT_MS_MAX * MILLISECOND;
}

/* Ending one view may free others, but moves no handle. */
static void end_views_with_stuck_access(struct fanout *fanout)
{
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE,
              "access depends on the clock, and the journal cannot record its time");
    for (size_t i = 0; i < fanout->views.slots.count; i++) {
        struct routed_view *view = fanout->views.slots.items[i].item;
        if (!view || !view->clock_decides_access)
            continue;
        const struct fanout_database *database = view->topic->database->fanout;
        if (is_stuck(database) && ticks_have_passed(view, database->ticks.reached))
            view_fail(view, &error);
    }
}

void ticks_serve(struct fanout *fanout)
{
    struct router_turn *turn = fanout->turn;
    if (list_is_empty(&fanout->ticking))
        return;
    wake_by(turn, turn->now + (SECOND_MS - turn->database_ms % SECOND_MS) * MILLISECOND);
    if (fanout->ticks_reviewed_in == turn->database_ms / SECOND_MS)
        return;
    fanout->ticks_reviewed_in = turn->database_ms / SECOND_MS;
    bool has_stuck = false;
    LIST_EACH (struct fanout_database, database, &fanout->ticking, in_ticking) {
        review(database);
        has_stuck |= is_stuck(database);
    }
    if (has_stuck)
        end_views_with_stuck_access(fanout);
}
