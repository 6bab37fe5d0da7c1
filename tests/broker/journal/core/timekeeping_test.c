#include "proto/frame.h"
#include "tests/support/journal_story.h"

STORY_SUITE(timekeeping);

enum { FAR = 1000000000 };

static const Wire__TaskDone *rewind_clock(void)
{
    return story_task(WIRE__TASK__KIND__REWIND_CLOCK, "", "", NULL);
}

/* The server runs for a moment with its clock far ahead from the start, which it must trust. */
static void start_once_far_ahead(void)
{
    journal_fixture_restart(fixture);
    fixture->leap = FAR;
    COMMIT("put e b y");
    journal_fixture_restart(fixture);
    fixture->leap = 0;
}

/* Returns the error's name, or "ok". */
static const char *use_lease(Wire__Task__Kind kind)
{
    Wire__Lease lease = WIRE__LEASE__INIT;
    lease.id = wire_bytes(slice_of_text(scratch_printf("%0*d", LEASE_ID_BYTES, 0)));
    Wire__Task task = WIRE__TASK__INIT;
    task.kind = kind;
    task.database_id = fixture->database;
    task.lease = &lease;
    Wire__ToJournal request = WIRE__TO_JOURNAL__INIT;
    request.kind_case = WIRE__TO_JOURNAL__KIND_TASK;
    request.task = &task;
    journal_fixture_send(fixture, &request);
    const Wire__Error *error = journal_fixture_run(fixture)->task_done->error;
    return error ? error_name((enum error_code)error->code) : "ok";
}

Test(timekeeping, a_leap_makes_its_tick_once_it_has_lasted)
{
    COMMIT("assert e a x @..5000000");
    fixture->leap = FAR;
    cr_assert(!journal_fixture_tick(fixture, 2000));
    cr_assert(!journal_fixture_tick(fixture, 1999 + CLOCK_LEAP_WAIT_MS));
    cr_assert(journal_fixture_tick(fixture, 2000 + CLOCK_LEAP_WAIT_MS));
}

Test(timekeeping, a_short_leap_ends_no_lease)
{
    cr_assert_str_eq(use_lease(WIRE__TASK__KIND__CREATE_LEASE), "ok");
    fixture->leap = FAR;
    cr_assert_str_eq(use_lease(WIRE__TASK__KIND__OPEN_LEASE), "ok");
}

Test(timekeeping, a_lease_from_a_false_future_does_not_last_until_then)
{
    journal_fixture_restart(fixture);
    fixture->leap = FAR;
    cr_assert_str_eq(use_lease(WIRE__TASK__KIND__CREATE_LEASE), "ok");
    journal_fixture_restart(fixture);
    fixture->leap = 0;
    journal_fixture_tick(fixture, fixture->now + (int64_t)fixture->settings.lease_reap_interval_ms);
    fixture->now += 2 * (int64_t)fixture->settings.lease_ttl_ms;
    cr_assert_str_eq(use_lease(WIRE__TASK__KIND__OPEN_LEASE), "query.subscription_not_found");
}

Test(timekeeping, a_rewind_touches_only_the_databases_that_are_ahead)
{
    uint64_t calm = journal_fixture_attach(fixture, "calm", "default")->generation;
    COMMIT("put e a x");
    uint64_t ahead = journal_fixture_attach(fixture, "default", "default")->generation;
    COMMIT("assert e a x @..5000");
    start_once_far_ahead();
    cr_assert_str_eq(use_lease(WIRE__TASK__KIND__CREATE_LEASE), "ok");
    cr_assert_eq(story_task(WIRE__TASK__KIND__GET_CLOCK, "", "", NULL)->clock->ahead_ms, FAR);

    cr_assert_eq(rewind_clock()->n_databases, 1);
    journal_fixture_restart(fixture);
    cr_assert_eq(journal_fixture_attach(fixture, "calm", "default")->generation, calm);
    cr_assert_neq(journal_fixture_attach(fixture, "default", "default")->generation, ahead);
    cr_assert_str_eq(use_lease(WIRE__TASK__KIND__OPEN_LEASE), "query.subscription_not_found");
    cr_assert_str_eq(story_write(9, NOT_RESENT, "expect e a x; expect e b y"), "5@1000");
    cr_assert(journal_fixture_tick(fixture, 5000));
}

Test(timekeeping, history_from_a_false_future_does_not_hold_up_trimming)
{
    fixture->settings.retain_positions = 1;
    fixture->settings.retain_ms = 1000;
    start_once_far_ahead();
    rewind_clock();
    COMMIT("put e a 1");
    COMMIT("put e a 2");
    fixture->now += 2000;
    journal_fixture_trim(fixture);
    cr_assert_eq(journal_fixture_attach(fixture, "default", "default")->oldest_position, 3);
}
