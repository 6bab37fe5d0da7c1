/* A shipper and a replica, joined with no socket. */
#include "replication/replica.h"

#include <criterion/criterion.h>

#include "proto/frame.h"
#include "replication/shipper.h"
#include "tests/support/damage.h"
#include "tests/support/rollback.h"
#include "tests/support/scratch.h"
#include "tests/support/text_facts.h"

static struct journal_fixture *fixture;
static struct settings settings;
static struct replica *replica;
static struct shipper *shipper;
static struct buffer frame, publications;
static struct error error;

static void begin(void)
{
    fixture = journal_fixture_new();
    settings = settings_defaults();
    settings.data = scratch_folder();
    cr_assert_eq(replica_open(&settings, &replica, &error), 0, "%s", error.message);
}

static void end(void)
{
    shipper_destroy(&shipper);
    replica_close(&replica);
    journal_fixture_destroy(&fixture);
    buffer_free(&frame);
    buffer_free(&publications);
}

TestSuite(replica, .init = begin, .fini = end, .timeout = 120);

static int take_frame(void)
{
    return replica_take(replica, buffer_slice(&frame), &publications, &error);
}

static void join(void)
{
    struct arena arena = {0};
    buffer_clear(&frame);
    replica_join(replica, "test", &frame);
    struct slice rest = buffer_slice(&frame);
    const Wire__FromReplica *message = frame_take(&rest, &wire__from_replica__descriptor, &arena);
    buffer_clear(&frame);
    shipper_destroy(&shipper);
    shipper = shipper_new(fixture->store, message->join, &frame);
    cr_assert_eq(take_frame(), 0, "%s", error.message);
    arena_free(&arena);
}

static int next_frame(void)
{
    buffer_clear(&frame);
    shipper_touch_all(shipper);
    return shipper_next(shipper, &frame, &error);
}

static void ship(void)
{
    cr_assert(!next_frame() && !take_frame(), "%s", error.message);
}

static void commit(const char *ops)
{
    fixture->now += 1000;
    cr_assert_str_eq(text_commit(fixture, ops), "ok");
}

static const char *copied(const char *entity)
{
    struct journal_fixture copy = *fixture;
    copy.store = replica_store(replica);
    cr_assert(copy.store);
    return text_entity(&copy, entity);
}

static void trim_all(void)
{
    fixture->settings.retain_positions = fixture->settings.retain_ms = 0;
    journal_fixture_trim(fixture);
}

Test(replica, a_snapshot_comes_in_bounded_pieces_while_commits_and_trimming_go_on)
{
    enum { ENTITIES = 40, WIDTH = 60000 };
    for (int i = 0; i < ENTITIES; i++)
        commit(scratch_printf("put e%d a %0*d", i, WIDTH, i));
    trim_all();
    join();
    int pieces = 0;
    for (; !replica_store(replica); pieces++) {
        ship();
        cr_assert_lt(frame.size, 3 << 20);
        commit(scratch_printf("put e%d a changed", pieces));
        trim_all();
    }
    cr_assert_gt(pieces, 2);
    ship();
    for (int i = 0; i < ENTITIES; i++) {
        const char *entity = scratch_printf("e%d", i);
        cr_assert(strcmp(copied(entity), text_entity(fixture, entity)) == 0, "%s differs", entity);
    }
}

Test(replica, one_that_falls_behind_retention_fails_and_then_starts_over)
{
    commit("put e a 1");
    join();
    ship();
    commit("put f a 2");
    commit("put e a 3");
    trim_all();
    cr_assert_eq(next_frame(), ERROR_HISTORY_UNAVAILABLE);
    join();
    ship();
    cr_assert_str_eq(copied("f"), "a=2");
    cr_assert_str_eq(copied("e"), "a=3");
}

static void roll_back(const char *copy)
{
    shipper_destroy(&shipper);
    fixture->settings.data = copy;
    journal_fixture_restart(fixture);
}

static void join_and_catch_up(void)
{
    join();
    while (shipper_has_more(shipper))
        ship();
}

Test(replica, one_of_a_lost_history_starts_over_even_where_no_run_is_left_to_compare)
{
    commit("put e a base");
    const char *copy = folder_copy(fixture->settings.data);
    commit("put e a lost");
    join_and_catch_up();
    roll_back(copy);
    commit("put e a new");
    commit("put f a 1");
    trim_all();
    join_and_catch_up();
    cr_assert_str_eq(copied("e"), "a=new");
}

Test(replica, what_is_damaged_repeated_or_malformed_is_refused_and_changes_nothing)
{
    commit("put e a 1");
    join();
    ship();
    commit("put e a 2");
    next_frame();
    frame.data[frame.size / 2] ^= 1; /* Within the run. */
    cr_assert_eq(take_frame(), ERROR_PROTOCOL);
    join();
    cr_assert_not(replica_has(replica, fixture->database, 2));
    ship();
    cr_assert_eq(take_frame(), ERROR_PROTOCOL);
    cr_assert_eq(replica_take(replica, slice_of_text("no frame"), &publications, &error),
                 ERROR_PROTOCOL);
    join();
    ship();
    cr_assert_str_eq(copied("e"), "a=2");
}

Test(replica, one_that_is_too_damaged_to_open_is_copied_anew)
{
    commit("put e a x");
    for (int round = 0; round < 2; round++) {
        join();
        while (shipper_has_more(shipper))
            ship();
        cr_assert_str_eq(copied("e"), "a=x");
        replica_close(&replica);
        damage_text(scratch_printf("%s/replica/journal.mdb", settings.data), "catalog");
        cr_assert_eq(replica_open(&settings, &replica, &error), 0, "%s", error.message);
    }
}
