#include "tests/support/journal_story.h"

STORY_SUITE(tick);

/* How many facts the tick at a position lists; -1 if it is no tick. */
static long facts_in_tick(uint64_t position)
{
    struct read_context *reading = read_context_new(fixture->store);
    struct reader *reader = reader_new(reading, fixture->database);
    struct error error;
    struct step step;
    cr_assert(!reader_seek(reader, position - 1, &error) && !reader_step(reader, &step, &error));
    long count = step.is_tick ? (long)step.change_count : -1;
    reader_destroy(&reader);
    read_context_destroy(&reading);
    return count;
}

Test(tick, comes_at_each_boundary_and_not_before)
{
    cr_assert_eq(journal_core_deadline(fixture->journal_core), INSTANT_NEVER);
    COMMIT("assert e a x @2000..3000; assert e a old @1..1000");
    cr_assert_eq(journal_core_deadline(fixture->journal_core), 2000);
    cr_assert(!journal_fixture_tick(fixture, 1999));
    cr_assert(journal_fixture_tick(fixture, 2000));
    cr_assert_eq(journal_core_deadline(fixture->journal_core), 3000);
    cr_assert(journal_fixture_tick(fixture, 3000));
    cr_assert_eq(journal_core_deadline(fixture->journal_core), INSTANT_NEVER);
}

Test(tick, does_not_come_for_a_retracted_fact)
{
    COMMIT("assert e a x @..2000");
    COMMIT("retract e");
    cr_assert(!journal_fixture_tick(fixture, 5000));
}

Test(tick, comes_before_a_commit_that_arrives_after_the_boundary)
{
    COMMIT("assert e a x @..2000");
    fixture->now = 2500;
    cr_assert_str_eq(story_write(2, NOT_RESENT, "expect e a"), "3@2500");
    cr_assert_eq(facts_in_tick(2), 1);
}

Test(tick, one_covers_all_that_passed_while_the_server_was_down)
{
    COMMIT("assert e a x @2000..3000; assert e a y @..2500; assert e a z @..9000");
    journal_fixture_restart(fixture);
    cr_assert(journal_fixture_tick(fixture, 8000));
    cr_assert_eq(fixture->position, 2);
    cr_assert_eq(facts_in_tick(2), 2);
}

Test(tick, time_never_goes_back_with_the_clock)
{
    COMMIT("assert e a x @..2000");
    cr_assert(journal_fixture_tick(fixture, 2100));
    journal_fixture_restart(fixture);
    fixture->now = 500;
    cr_assert_str_eq(story_write(2, NOT_RESENT, "assert e b y @now.."), "3@2100");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=x@..2000 b=y@2100..");
    cr_assert(!journal_fixture_tick(fixture, 2100));
}

Test(tick, each_database_has_its_own)
{
    COMMIT("assert e a x @..3000");
    journal_fixture_attach(fixture, "other", "default");
    COMMIT("assert e a x @..2000");
    cr_assert(journal_fixture_tick(fixture, 2000));
    const Wire__Database *first = journal_fixture_attach(fixture, "default", "default");
    cr_assert_eq(first->position, 1);
    cr_assert_eq(journal_core_deadline(fixture->journal_core), 3000);
}

Test(tick, many_facts_expire_at_one_position)
{
    cr_assert_str_eq(story_commit_many("assert e%d a x @..2000", 50000), "ok");
    journal_fixture_checkpoint(fixture);
    cr_assert(journal_fixture_tick(fixture, 2000));
    cr_assert_eq(facts_in_tick(2), 50000);
}
