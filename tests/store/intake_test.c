#include "store/log/wal.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "store/index/maintenance.h"
#include "store/log/history.h"
#include "tests/support/damage.h"
#include "tests/support/scratch.h"
#include "tests/support/text_facts.h"

static struct journal_fixture *fixture;
static struct error error;

static void commit(const char *ops)
{
    cr_assert_str_eq(text_commit(fixture, ops), "ok");
}

static void begin(void)
{
    fixture = journal_fixture_new();
    commit("put e a first");
    commit("put e a second");
}

static void end(void)
{
    journal_fixture_destroy(&fixture);
}

TestSuite(intake, .init = begin, .fini = end, .timeout = 60);

static const char *path(void)
{
    return scratch_printf("%s/" INTAKE_FILE, fixture->settings.data);
}

static size_t runs_in_intake(void)
{
    struct recent recent = recent_hold(fixture->store);
    size_t count = recent.count;
    recent_release(&recent);
    return count;
}

static void assert_not_opened(const char *wanted)
{
    struct settings settings = fixture->settings;
    struct store *store;
    end();
    cr_assert_eq(store_open(&settings, &store, &error), ERROR_CORRUPT);
    cr_assert(strstr(error.message, wanted), "%s", error.message);
}

Test(intake, its_runs_are_history_before_and_after_a_crash)
{
    for (int life = 0; life < 2; life++, journal_fixture_restart(fixture)) {
        cr_assert_eq(runs_in_intake(), 2);
        cr_assert_str_eq(text_entity_at(fixture, "e", 1), "a=first");
        cr_assert_str_eq(text_entity(fixture, "e"), "a=second");
    }
}

Test(intake, entries_of_an_earlier_lap_are_void)
{
    journal_fixture_checkpoint(fixture);
    commit("put e a third");
    journal_fixture_restart(fixture);
    cr_assert_eq(runs_in_intake(), 1);
    cr_assert_str_eq(text_entity(fixture, "e"), "a=third");
}

Test(intake, a_commit_that_does_not_fit_takes_the_earlier_ones_with_it)
{
    commit(scratch_printf("put f a %040000d", 0));
    cr_assert_eq(runs_in_intake(), 0);
    for (int i = 0; i < 600; i++)
        commit(scratch_printf("put e a %d", i));
    cr_assert_eq(runs_in_intake(), 600 - 512 - 1);
    journal_fixture_restart(fixture);
    cr_assert_str_eq(text_entity_at(fixture, "e", 2), "a=second");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=599");
}

Test(intake, a_history_that_is_being_read_outlives_a_drain)
{
    struct history history = history_begin(fixture->store, fixture->database);
    cr_assert_eq(intake_drain(fixture->store, &error), 0);
    commit("put e a third");
    struct slice run;
    cr_assert_eq(history_find(&history, 1, &run, &error), 0);
    cr_assert(run_is_intact(run) && history_extent(&history).head.last == 2);
    history_end(&history);
}

Test(intake, a_torn_last_entry_is_left_out_and_written_over)
{
    damage_text(path(), "second");
    journal_fixture_restart(fixture);
    cr_assert_eq(journal_fixture_attach(fixture, "default", "default")->position, 1);
    commit("put e a third");
    journal_fixture_restart(fixture);
    cr_assert_str_eq(text_entity_at(fixture, "e", 2), "a=third");
}

Test(intake, damage_to_an_earlier_entry_is_reported)
{
    damage_bit(path(), 100, 0);
    assert_not_opened("intake: it is damaged");
}

Test(intake, is_not_made_anew)
{
    cr_assert_eq(unlink(path()), 0);
    assert_not_opened("intake is missing");
}

Test(intake, a_backup_has_its_runs)
{
    const char *backup = scratch_folder(), *restored = scratch_folder();
    cr_assert_eq(store_backup(fixture->store, backup, &error), 0);
    cr_assert_eq(store_restore(backup, restored, NULL, &error), 0);
    fixture->settings.data = restored;
    journal_fixture_restart(fixture);
    cr_assert_str_eq(text_entity(fixture, "e"), "a=second");
}

Test(intake, keeps_its_runs_while_the_disk_has_no_room_for_them)
{
    struct rlimit limit;
    (void)signal(SIGXFSZ, SIG_IGN);
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){8 << 10, limit.rlim_max}), 0);
    upkeep_touch(fixture->upkeep, fixture->database);
    cr_assert_eq(upkeep_checkpoint(fixture->upkeep, &error), ERROR_STORAGE_FULL);
    cr_assert(upkeep_needs_checkpoint(fixture->upkeep));
    commit("put e a third");
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
    journal_fixture_checkpoint(fixture);
    cr_assert_eq(runs_in_intake(), 0);
    cr_assert_str_eq(text_entity_at(fixture, "e", 1), "a=first");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=third");
}
