/* The broker's threads: the journal, its disk, the checkpointer and the router. */
#include "base/value/instant.h"
#include "proto/journal.pb-c.h"
#include "store/index/maintenance.h"
#include "store/log/wal.h"
#include "tests/simulator/state.h"

static struct broker *const broker = &sim.broker;

static struct clock_reading read_clocks(void)
{
    return (struct clock_reading){schedule.now / MS, wall_ms()};
}

int64_t database_ms(void)
{
    const struct database_clock *clock =
        broker->journal_core ? journal_core_clock(broker->journal_core) : NULL;
    return clock && clock->has_started ? database_time(clock->offset, read_clocks()) : wall_ms();
}

static void send_effects(void)
{
    workers_publish(buffer_slice(&broker->effects.publications));
    wire_send(&broker->from_journal, buffer_slice(&broker->effects.replies));
    buffer_clear(&broker->effects.publications);
    buffer_clear(&broker->effects.replies);
}

static void settle(void)
{
    journal_core_finish_group(broker->journal_core, &broker->outcome, &broker->effects);
    broker->group = NULL;
    broker->is_written = false;
}

static void step_journal(void *unused)
{
    (void)unused;
    if (broker->is_written)
        settle();
    for (struct slice frame; wire_take(&broker->to_journal, &frame);)
        journal_core_receive(broker->journal_core, frame);
    if (!journal_core_clock(broker->journal_core)->has_started &&
        sim.clock.leap_ms > sim.clock.most_leap_ms)
        sim.clock.most_leap_ms = sim.clock.leap_ms;
    sim.may_interrupt = true;
    if (journal_core_prepare(broker->journal_core, read_clocks()))
        actor_wake(&broker->journal, schedule.now);
    sim.may_interrupt = false;
    const struct commit_group *group = journal_core_close_group(broker->journal_core);
    if (group) {
        broker->group = group;
        actor_wake(&broker->disk, schedule.now + some_time(sim.sync_time));
    }
    if (chance(10))
        journal_core_release_idle(broker->journal_core);
    send_effects();
    int64_t deadline = journal_core_deadline(broker->journal_core);
    if (deadline != INSTANT_NEVER)
        actor_wake_ms(&broker->journal,
                      deadline - journal_core_clock(broker->journal_core)->offset);
}

static void fail_sync(void)
{
    sim.fails_next_sync = false;
    sim.has_ever_failed_sync = true;
    path_counts[PATH_FAILED_SYNC]++;
    trace_note("a sync fails");
    error_set(&broker->outcome, ERROR_UNAVAILABLE, "the sync failed");
    struct commit_group *copy = &broker->doubtful;
    VECTOR_EACH (run, &broker->group->segments) {
        struct group_segment twin = {.database = run->database};
        buffer_put(&twin.bytes, buffer_slice(&run->bytes));
        VECTOR_PUSH(&copy->segments, twin);
    }
    VECTOR_EACH (edit, &broker->group->changes) {
        struct catalog_change twin = {.key = arena_copy(&copy->arena, edit->key)};
        if (edit->value.data)
            twin.value = arena_copy(&copy->arena, edit->value);
        VECTOR_PUSH(&copy->changes, twin);
    }
}

/* No reader of the running broker could see the group, so it reaches the store only at the stop. */
static void decide_failed_sync(void)
{
    struct error error;
    if (broker->doubtful.segments.count && chance(50)) {
        path_counts[PATH_FAILED_SYNC_KEPT]++;
        REQUIRE(!wal_commit(broker->store, &broker->doubtful, &error), "%s", error.message);
        truth_record(&broker->doubtful);
    }
    group_free(&broker->doubtful);
}

static void step_disk(void *unused)
{
    (void)unused;
    if (!broker->group || broker->is_written)
        return;
    broker->is_written = true;
    actor_wake(&broker->journal, schedule.now + some_time(sim.sync_time));
    REQUIRE(!broker->doubtful.segments.count || !broker->group->segments.count,
            "a write after a failed sync");
    if (sim.fails_next_sync && broker->group->segments.count) {
        fail_sync();
        return;
    }
    if (sim.full_writes_left && broker->group->segments.count) {
        sim.full_writes_left--;
        sim.was_ever_full = true;
        path_counts[PATH_FULL_DISK]++;
        error_set(&broker->outcome, ERROR_STORAGE_FULL, "the disk is full");
        return;
    }
    REQUIRE(!wal_commit(broker->store, broker->group, &broker->outcome), "%s",
            broker->outcome.message);
    truth_record(broker->group);
    if (broker->group->segments.count) {
        maintenance_touch(broker->maintenance, DATABASE);
        actor_wake(&broker->checkpointer, schedule.now + some_time(sim.maintenance_time));
    }
}

static void step_checkpointer(void *unused)
{
    (void)unused;
    struct error error;
    int64_t again = database_ms();
    if (maintenance_needs_checkpoint(broker->maintenance) && chance(60)) {
        REQUIRE(!maintenance_checkpoint(broker->maintenance, &error), "%s", error.message);
        path_counts[PATH_CHECKPOINT]++;
        trace_note("checkpoint");
    } else {
        REQUIRE(!maintenance_trim(broker->maintenance, database_ms(), &again, &error), "%s",
                error.message);
        truth_note_trimming();
    }
    if (again <= database_ms() || maintenance_needs_checkpoint(broker->maintenance))
        actor_wake(&broker->checkpointer, schedule.now + some_time(sim.maintenance_time));
}

void broker_interrupt(void)
{
    if (!sim.may_interrupt || !chance(sim.interruption_percent))
        return;
    sim.may_interrupt = false;
    path_counts[PATH_INTERRUPTION]++;
    trace_note("interruption");
    do
        (chance(30) ? step_disk : step_checkpointer)(NULL);
    while (chance(75));
    sim.may_interrupt = true;
}

/* ---- The router */

static struct slice id_of(const uint32_t *peer)
{
    return slice_of(peer, sizeof *peer);
}

static enum delivery to_client(void *unused, struct slice peer, struct slice frame)
{
    (void)unused;
    VECTOR_EACH (each, &broker->connections) {
        struct channel *connection = *each;
        if (!slice_equal(id_of(&connection->peer), peer))
            continue;
        if (connection->is_cut)
            return schedule.now < connection->router_notices_at ? DELIVERY_SENT : DELIVERY_GONE;
        if (wire_count(&connection->down) >= sim.socket_frames) {
            path_counts[PATH_FULL_SOCKET]++;
            return DELIVERY_FULL;
        }
        wire_send(&connection->down, frame);
        return DELIVERY_SENT;
    }
    fail("the router wrote to a peer that it never heard from");
}

static void to_worker(void *unused, struct slice peer, struct slice frame)
{
    (void)unused;
    VECTOR_EACH (worker, &broker->workers)
        if (slice_equal(id_of(&(*worker)->peer), peer))
            wire_send(&(*worker)->from_router, frame);
}

static void to_journal(void *unused, struct slice frame)
{
    (void)unused;
    wire_send(&broker->to_journal, frame);
}

static void step_router(void *unused)
{
    (void)unused;
    struct slice frame;
    router_core_set_time(broker->core, schedule.now, database_ms());
    while (wire_take(&broker->from_journal, &frame))
        router_core_from_journal(broker->core, frame);
    VECTOR_EACH (worker, &broker->workers)
        while (wire_take(&(*worker)->to_router, &frame))
            router_core_from_worker(broker->core, id_of(&(*worker)->peer), frame);
    VECTOR_EACH (connection, &broker->connections)
        while (wire_take(&(*connection)->up, &frame))
            router_core_from_client(broker->core, id_of(&(*connection)->peer), frame);
    actor_wake(&broker->router, schedule.now + router_core_end_turn(broker->core) * MS);
}

void broker_start(void)
{
    struct error error;
    trace_note("the broker starts");
    *broker = (struct broker){.to_journal = {&broker->journal, &wire__to_journal__descriptor},
                              .from_journal = {&broker->router, &wire__from_journal__descriptor}};
    REQUIRE(!store_open(&sim.settings, &broker->store, &error) &&
                !journal_core_open(broker->store, &sim.settings, &broker->journal_core, &error),
            "%s", error.message);
    broker->maintenance = maintenance_new(broker->store);
    broker->log = update_log_open(sim.settings.data, sim.settings.update_log_bytes);
    broker->core = router_core_new(
        &(struct router_core_options){.settings = &sim.settings,
                                      .secret = store_secret(broker->store),
                                      .trust = &sim.trust,
                                      .log = broker->log,
                                      .backlog_memory_bytes = sim.backlog_memory_bytes,
                                      .ports = {NULL, to_client, to_worker, to_journal}});
    actor_start(&broker->journal, "journal", step_journal, NULL);
    actor_start(&broker->disk, "disk", step_disk, NULL);
    actor_start(&broker->checkpointer, "checkpointer", step_checkpointer, NULL);
    actor_start(&broker->router, "router", step_router, NULL);
    for (uint64_t i = 0; i < sim.settings.workers; i++)
        worker_join();
    truth_note_trimming();
}

void broker_stop(void)
{
    trace_note("the broker stops");
    decide_failed_sync();
    VECTOR_EACH (connection, &broker->connections)
        channel_cut(*connection);
    VECTOR_EACH (worker, &broker->workers)
        worker_free(*worker);
    VECTOR_FREE(&broker->connections);
    VECTOR_FREE(&broker->workers);
    actor_stop(&broker->journal);
    actor_stop(&broker->disk);
    actor_stop(&broker->checkpointer);
    actor_stop(&broker->router);
    wire_free(&broker->to_journal);
    wire_free(&broker->from_journal);
    buffer_free(&broker->effects.replies);
    buffer_free(&broker->effects.publications);
    router_core_free(&broker->core);
    update_log_close(&broker->log);
    maintenance_destroy(&broker->maintenance);
    journal_core_close(&broker->journal_core);
    store_close(&broker->store);
}
