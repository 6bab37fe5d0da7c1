#include "tests/support/journal_story.h"

#include "broker/journal/core/database.h"
#include "proto/frame.h"
#include "store/log/wal.h"
#include "tests/support/damage.h"

STORY_SUITE(journal_core);

static const struct commit_group *prepare_and_close(void)
{
    buffer_clear(&fixture->effects.replies);
    journal_fixture_prepare(fixture);
    return journal_core_close_group(fixture->journal_core);
}

static void write_and_finish(const struct commit_group *group)
{
    struct error outcome;
    cr_assert_eq(wal_commit(fixture->store, group, &outcome), 0);
    journal_core_finish_group(fixture->journal_core, &outcome, &fixture->effects);
}

static void fail_with(enum error_code code)
{
    journal_core_finish_group(fixture->journal_core, &(struct error){.code = code},
                              &fixture->effects);
}

Test(journal_core, the_next_group_is_prepared_while_one_is_written)
{
    story_send(1, NOT_RESENT, "k#put e a x");
    const struct commit_group *first = prepare_and_close();
    story_send(2, NOT_RESENT, "expect e a x; put e a y|k#put e a x");
    cr_assert_null(prepare_and_close());
    write_and_finish(first);
    cr_assert_str_eq(story_receipts(), "1@1000");
    write_and_finish(prepare_and_close());
    cr_assert_str_eq(story_receipts(), "2@1000 1@1000(duplicate)");
}

Test(journal_core, an_idle_database_keeps_no_reader_once_it_has_its_checkpoint)
{
    story_write(1, NOT_RESENT, "k#put e a x");
    const struct database *database = database_find(fixture->journal_core, fixture->database);
    cr_assert(journal_core_release_idle(fixture->journal_core));
    cr_assert_not_null(database->reader);
    journal_fixture_checkpoint(fixture);
    cr_assert_not(journal_core_release_idle(fixture->journal_core));
    cr_assert_null(database->reader);
    story_send(2, NOT_RESENT, "expect e a x; put e a y|k#put e a x");
    write_and_finish(prepare_and_close());
    cr_assert_str_eq(story_receipts(), "2@1000 1@1000(duplicate)");
}

Test(journal_core, what_is_not_written_is_lost_and_what_is_survives)
{
    COMMIT("put e a x");
    journal_fixture_checkpoint(fixture);
    COMMIT("put e b y");
    uint64_t generation = journal_fixture_attach(fixture, "default", "default")->generation;
    story_send(3, NOT_RESENT, "put e c z");
    prepare_and_close();
    journal_fixture_restart(fixture);
    cr_assert_eq(journal_fixture_attach(fixture, "default", "default")->generation, generation);
    cr_assert_str_eq(story_write(3, NOT_RESENT, "expect e b y; expect e c"), "3@1000");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=x b=y");
}

Test(journal_core, a_failed_group_takes_the_next_one_with_it)
{
    story_write(1, NOT_RESENT, "put e a kept");
    story_send(1, 0, "put e a kept|k#put e a x");
    prepare_and_close();
    story_send(3, NOT_RESENT, "put e b y|expect e a kept");
    prepare_and_close();
    fail_with(ERROR_STORAGE_FULL);
    cr_assert_str_eq(story_receipts(), "1@1000 storage_full storage_full storage_full");
    cr_assert_str_eq(story_write(5, NOT_RESENT, "k#expect e a kept; expect e b"), "2@1000");
}

Test(journal_core, a_failed_sync_stops_acknowledgements)
{
    COMMIT("put e a x");
    story_send(2, NOT_RESENT, "put e a y");
    prepare_and_close();
    fail_with(ERROR_UNAVAILABLE);
    cr_assert_str_eq(story_receipts(), "unknown");
    cr_assert_str_eq(story_write(2, 1, "put e a y"), "unknown");
    cr_assert_str_eq(story_write(1, 0, "put e a x"), "1@1000");
    cr_assert_str_eq(story_write(3, NOT_RESENT, "put e a z"), "unavailable");
    cr_assert_eq(journal_fixture_attach(fixture, "default", "default")->position, 1);
}

Test(journal_core, a_full_disk_refuses_commits_until_there_is_room)
{
    COMMIT("put e a x");
    damage_limit_files(256 << 10);
    ASSERT_STARTS(story_commit_many("put e%d a y; put e a y", 50000), "storage_full");
    cr_assert_eq(journal_fixture_attach(fixture, "default", "default")->position, 1);
    cr_assert_str_eq(text_entity(fixture, "e"), "a=x");
    damage_limit_files(0);
    COMMIT("expect e a x; put e a z");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=z");
}

Test(journal_core, a_flooding_database_does_not_hold_up_another)
{
    uint32_t flooded = fixture->database;
    uint32_t quiet = journal_fixture_attach(fixture, "quiet", "default")->id;
    fixture->database = flooded;
    struct buffer flood = {0};
    for (int i = 0; i < 5000; i++)
        buffer_printf(&flood, "put e a %d|", i);
    story_send(1, NOT_RESENT, buffer_text(&flood));
    buffer_free(&flood);
    fixture->database = quiet;
    story_send(1, NOT_RESENT, "put e a x");
    write_and_finish(prepare_and_close());
    cr_assert_str_eq(story_receipts(), "1@1000");
    cr_assert_eq(journal_fixture_run(fixture)->written->receipts->positions[4999], 5000);
}

Test(journal_core, commits_wait_for_slow_checkpoints_and_are_refused_for_failing_ones)
{
    journal_core_stall(fixture->journal_core, true, &(struct error){0});
    story_send(1, NOT_RESENT, "put e a x");
    cr_assert_null(prepare_and_close());
    journal_core_stall(fixture->journal_core, false, &(struct error){0});
    journal_fixture_run(fixture);
    cr_assert_str_eq(story_receipts(), "1@1000");
    journal_core_stall(fixture->journal_core, true, &(struct error){.code = ERROR_STORAGE_FULL});
    cr_assert_str_eq(story_write(2, NOT_RESENT, "put e a y"), "storage_full");
}
