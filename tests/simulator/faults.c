/* What goes wrong. Each seed has only some kinds, so that no one kind hides the others. */
#include <inttypes.h>

#include "base/system/quota.h"
#include "tests/simulator/state.h"
#include "tests/support/rollback.h"

enum { WORKERS_MOST = 6 }; /* In one life of the broker. */
enum { LEAP_MS = 3600 * 1000 };
enum { AMPLE_BYTES = 1 << 30 };

static struct broker *const broker = &sim.broker;

static int64_t outage(void)
{
    int64_t length = some_time(chance(90) ? 60 * MS : 12000 * MS);
    sim.outages += length;
    return length;
}

static void cut_connection(void)
{
    struct channel *connection = sim.clients[below(CLIENTS)].connection;
    if (!connection)
        return;
    path_counts[PATH_CUT]++;
    channel_cut(connection);
}

static void stall(struct actor *actor)
{
    path_counts[PATH_STALL]++;
    actor->busy_until = schedule.now + outage();
    trace_note("%s stalls until %" PRId64, actor->name, actor->busy_until);
}

static void stall_thread(void)
{
    stall(PICK_FROM(&schedule.actors));
}

static void freeze_client(void)
{
    stall(&sim.clients[below(CLIENTS)].actor);
}

/* Its reader goes on with what comes from elsewhere. */
static void block_wire(void)
{
    struct worker *worker = PICK_FROM(&broker->workers);
    struct wire *wires[] = {&worker->to_router,    &worker->to_router,  &worker->from_router,
                            &worker->publications, &broker->to_journal, &broker->from_journal};
    path_counts[PATH_BLOCKED]++;
    RANDOM_PICK(&schedule.random, wires)->blocked_until =
        schedule.now + 1 + (int64_t)below(20 * MS);
}

static void move_wall_clock(int64_t by_ms)
{
    schedule.wall_offset_ms += by_ms;
    if (schedule.wall_offset_ms - sim.clock.leap_ms > sim.clock.most_offset_ms)
        sim.clock.most_offset_ms = schedule.wall_offset_ms - sim.clock.leap_ms;
    trace_note("the wall clock moves to %" PRId64, wall_ms());
    actor_wake(&broker->journal, schedule.now);
}

static void correct_clock(void)
{
    int64_t step_ms = some_time(chance(80) ? 100 : CLOCK_CORRECTION_MS_MAX);
    path_counts[PATH_CLOCK_JUMP]++;
    move_wall_clock(chance(50) ? step_ms : -step_ms);
}

/* The wall clock goes an hour wrong, or comes right again. No run is long enough for a leap to
 * last. */
static void leap_clock(void)
{
    int64_t before_ms = sim.clock.leap_ms;
    sim.clock.leap_ms = before_ms ? 0 : chance(60) ? LEAP_MS : -LEAP_MS;
    path_counts[PATH_CLOCK_LEAP]++;
    move_wall_clock(sim.clock.leap_ms - before_ms);
}

static void fill_disk(void)
{
    sim.full_writes_left = 1 + (unsigned)below(2);
}

/* To about what is in use, so that views are refused, cannot grow, or are shed. */
static void squeeze_memory(void)
{
    size_t used = quota_budget_used();
    sim.was_ever_short_of_memory = true;
    quota_set_budget(chance(30) ? AMPLE_BYTES : used + 1 + below(2 * used + 1));
    trace_note("the memory budget changes");
}

static void lift_work_limits(void)
{
    sim.settings.query_steps = settings_defaults().query_steps;
    sim.settings.query_bytes = settings_defaults().query_bytes;
}

/* So that evaluations stop halfway, among others that share their rows and must go on. */
static void limit_work(void)
{
    sim.has_ever_limited_work = true;
    lift_work_limits();
    if (chance(60))
        sim.settings.query_steps = (uint64_t)some_time(400);
    else if (chance(70))
        sim.settings.query_bytes = (uint64_t)some_time(16 << 10);
    trace_note("the limits of work change");
}

static void add_worker(void)
{
    if (broker->workers.count >= WORKERS_MOST)
        return;
    path_counts[PATH_WORKER_JOIN]++;
    worker_join();
}

static void lose_worker(void)
{
    struct worker *worker = PICK_FROM(&broker->workers);
    if (!worker->is_running)
        return;
    bool crashes = worker->is_leaving || chance(65);
    trace_note("worker %u %s", worker->peer, crashes ? "crashes" : "leaves");
    path_counts[crashes ? PATH_WORKER_CRASH : PATH_WORKER_LEAVE]++;
    (crashes ? worker_crash : worker_leave)(worker);
    if (chance(70))
        add_worker();
}

/* Views go to it and come straight back, while their first worker may still speak of them. */
static void flap_worker(void)
{
    if (broker->workers.count >= WORKERS_MOST)
        return;
    block_wire();
    add_worker();
    users_commit();
    schedule_run(some_time(MS), NULL);
    path_counts[PATH_WORKER_CRASH]++;
    worker_crash(broker->workers.items[broker->workers.count - 1]);
}

static void restart(void *unused)
{
    (void)unused;
    if (!broker->store)
        broker_start();
}

static void stop_for_a_while(void)
{
    broker_stop();
    actor_wake(&sim.restarter, schedule.now + some_time(10 * MS));
}

static void crash_broker(void)
{
    path_counts[PATH_BROKER_CRASH]++;
    stop_for_a_while();
}

/* The next sync fails. If one has already, the operator restarts the broker. */
static void break_disk(void)
{
    if (broker->doubtful.segments.count)
        stop_for_a_while();
    else
        sim.fails_next_sync = true;
}

static bool is_drained(void)
{
    return router_core_is_drained(broker->core);
}

static void stop_broker(void)
{
    path_counts[PATH_BROKER_STOP]++;
    trace_note("the broker drains");
    router_core_drain(broker->core);
    actor_wake(&broker->router, schedule.now);
    schedule_run(50 * MS, is_drained);
    stop_for_a_while();
}

static void back_up_or_restore(void)
{
    struct error error;
    if (!sim.backup.folder) {
        sim.backup.folder = scratch_folder();
        sim.backup.era = sim.era;
        sim.backup.position = durable_head();
        REQUIRE(!store_backup(broker->store, sim.backup.folder, &error), "%s", error.message);
        return;
    }
    path_counts[PATH_RESTORE]++;
    stop_for_a_while();
    trace_note("restore to %" PRIu64, sim.backup.position);
    sim.settings.data = scratch_folder();
    REQUIRE(!store_restore(sim.backup.folder, sim.settings.data, NULL, &error), "%s",
            error.message);
    truth_begin_era(sim.backup.era, sim.backup.position);
    sim.snapshot.folder = NULL;
}

/* The copy is of a running broker, so what is lost began in the middle of an epoch. */
static void copy_or_roll_back(void)
{
    if (!sim.snapshot.folder) {
        sim.snapshot.folder = folder_copy(sim.settings.data);
        sim.snapshot.era = sim.era;
        sim.snapshot.position = durable_head();
        return;
    }
    path_counts[PATH_ROLLBACK]++;
    stop_for_a_while();
    trace_note("rollback to %" PRIu64, sim.snapshot.position);
    sim.settings.data = sim.snapshot.folder;
    sim.snapshot.folder = NULL;
    truth_roll_back(sim.snapshot.era, sim.snapshot.position);
}

static const struct {
    void (*strike)(void);
    unsigned seeds_percent;
    unsigned percent; /* That it strikes when its turn comes. */
} kinds[] = {
    {cut_connection, 60, 100}, {stall_thread, 60, 100},     {block_wire, 60, 100},
    {freeze_client, 40, 70},   {correct_clock, 40, 70},     {leap_clock, 30, 70},
    {break_disk, 20, 60},      {fill_disk, 15, 50},         {add_worker, 40, 50},
    {flap_worker, 20, 70},     {lose_worker, 50, 100},      {crash_broker, 30, 50},
    {stop_broker, 10, 50},     {back_up_or_restore, 8, 90}, {copy_or_roll_back, 25, 100},
    {squeeze_memory, 20, 100}, {limit_work, 25, 100},
};

void faults_begin(void)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        sim.faults |= (uint32_t)chance(kinds[i].seeds_percent) << i;
    sim.loss_percent = (unsigned)PICK(0, 0, 10, 50);
    sim.interruption_percent = (unsigned)PICK(0, 0, 5, 20);
    schedule.delay_percent = (unsigned)PICK(0, 2, 10);
    actor_start(&sim.restarter, "restarter", restart, NULL);
}

void faults_strike(void)
{
    size_t i = below(COUNT_OF(kinds));
    if (broker->store && sim.faults >> i & 1 && chance(kinds[i].percent))
        kinds[i].strike();
}

void faults_end(void)
{
    trace_note("the faults end");
    sim.loss_percent = sim.full_writes_left = schedule.delay_percent = 0;
    sim.fails_next_sync = false;
    quota_set_budget(AMPLE_BYTES);
    lift_work_limits();
    if (broker->doubtful.segments.count)
        broker_stop();
    actor_stop(&sim.restarter);
    restart(NULL);
    bool has_worker = false;
    VECTOR_EACH (worker, &broker->workers)
        has_worker |= (*worker)->is_running && !(*worker)->is_leaving;
    if (!has_worker)
        worker_join();
}
