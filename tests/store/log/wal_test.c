#include "store/log/wal.h"

#include <criterion/criterion.h>
#include <unistd.h>

#include "store/index/maintenance.h"
#include "store/log/catalog.h"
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

TestSuite(wal, .init = begin, .fini = end, .timeout = 60);

static const char *path(void)
{
    return scratch_printf("%s/" WAL_FILE, fixture->settings.data);
}

static size_t segments_in_wal(void)
{
    struct wal_snapshot wal = wal_snapshot_take(fixture->store);
    size_t count = wal.segment_count;
    wal_snapshot_release(&wal);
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

Test(wal, its_segments_are_history_before_and_after_a_crash)
{
    for (int life = 0; life < 2; life++, journal_fixture_restart(fixture)) {
        cr_assert_eq(segments_in_wal(), 2);
        cr_assert_str_eq(text_entity_at(fixture, "e", 1), "a=first");
        cr_assert_str_eq(text_entity(fixture, "e"), "a=second");
    }
}

Test(wal, entries_of_an_earlier_cycle_are_void)
{
    journal_fixture_checkpoint(fixture);
    commit("put e a third");
    journal_fixture_restart(fixture);
    cr_assert_eq(segments_in_wal(), 1);
    cr_assert_str_eq(text_entity(fixture, "e"), "a=third");
}

Test(wal, a_commit_that_does_not_fit_takes_the_earlier_ones_with_it)
{
    commit(scratch_printf("put f a %040000d", 0));
    cr_assert_eq(segments_in_wal(), 0);
    for (int i = 0; i < 600; i++)
        commit(scratch_printf("put e a %d", i));
    cr_assert_eq(segments_in_wal(), 600 - 512 - 1);
    journal_fixture_restart(fixture);
    cr_assert_str_eq(text_entity_at(fixture, "e", 2), "a=second");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=599");
}

Test(wal, a_history_that_is_being_read_outlives_a_flush)
{
    struct history history = history_begin(fixture->store, fixture->database);
    cr_assert_eq(wal_flush(fixture->store, &error), 0);
    commit("put e a third");
    struct slice segment;
    cr_assert_eq(history_find(&history, 1, &segment, &error), 0);
    cr_assert(segment_is_intact(segment) && history_extent(&history).head.last == 2);
    history_end(&history);
}

Test(wal, a_torn_last_entry_is_left_out_and_written_over)
{
    damage_text(path(), "second");
    journal_fixture_restart(fixture);
    cr_assert_eq(journal_fixture_attach(fixture, "default", "default")->position, 1);
    commit("put e a third");
    journal_fixture_restart(fixture);
    cr_assert_str_eq(text_entity_at(fixture, "e", 2), "a=third");
}

Test(wal, damage_to_an_earlier_entry_is_reported)
{
    damage_bit(path(), 100, 0);
    assert_not_opened("intake: it is damaged");
}

Test(wal, is_not_made_anew)
{
    cr_assert_eq(unlink(path()), 0);
    assert_not_opened("intake is missing");
}

Test(wal, a_backup_has_its_segments)
{
    const char *backup = scratch_folder(), *restored = scratch_folder();
    cr_assert_eq(store_backup(fixture->store, backup, &error), 0);
    cr_assert_eq(store_restore(backup, restored, NULL, &error), 0);
    fixture->settings.data = restored;
    journal_fixture_restart(fixture);
    cr_assert_str_eq(text_entity(fixture, "e"), "a=second");
}

Test(wal, keeps_its_segments_while_the_disk_has_no_room_for_them)
{
    damage_limit_files(8 << 10);
    maintenance_touch(fixture->maintenance, fixture->database);
    cr_assert_eq(maintenance_checkpoint(fixture->maintenance, &error), ERROR_STORAGE_FULL);
    cr_assert(maintenance_needs_checkpoint(fixture->maintenance));
    commit("put e a third");
    damage_limit_files(0);
    journal_fixture_checkpoint(fixture);
    cr_assert_eq(segments_in_wal(), 0);
    cr_assert_str_eq(text_entity_at(fixture, "e", 1), "a=first");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=third");
}

/* ---- The catalog */

/* A lease's bytes are two letters here, of which the first is its id. "a" alone deletes it. */
static void change_leases(const char *text)
{
    struct commit_group group = {0};
    for (size_t size; (size = strcspn(text, " ")); text += size + (text[size] == ' '))
        if (size == 1)
            catalog_delete_lease(&group, fixture->database, slice_of(text, 1));
        else
            catalog_set_lease(&group, fixture->database, slice_of(text, 1), slice_of(text, size));
    cr_assert_eq(wal_commit(fixture->store, &group, &error), 0);
    group_free(&group);
}

static void note_lease(void *versions, struct slice lease)
{
    char *version = (char *)versions + (lease.data[0] - 'a');
    cr_assert_eq(*version, '-', "a lease is visited twice");
    *version = (char)lease.data[1];
}

/* The second letters of the leases a to d, and then the ids of the databases. Ends the history. */
static const char *catalog_in(struct history history)
{
    char text[16] = "---- ", *end = text + strlen(text);
    catalog_visit_leases(&history, 1, note_lease, text);
    for (struct catalog_database each = {0}; catalog_next(&history, &each);)
        *end++ = (char)('0' + each.id);
    history_end(&history);
    return scratch_printf("%s", text);
}

static const char *catalog_now(void)
{
    return catalog_in(history_begin(fixture->store, 0));
}

static void drop(uint32_t database)
{
    struct commit_group group = {0};
    catalog_drop(&group, database);
    cr_assert_eq(wal_commit(fixture->store, &group, &error), 0);
    group_free(&group);
}

static uint32_t first_dropped(void)
{
    struct history history = history_begin(fixture->store, 0);
    uint32_t dropped = catalog_next_dropped(&history, 0);
    history_end(&history);
    return dropped;
}

Test(wal, its_changes_override_the_catalog_through_a_crash_and_a_flush)
{
    change_leases("a1 b1 c1");
    journal_fixture_attach(fixture, "default", "second");
    journal_fixture_flush(fixture);
    journal_fixture_attach(fixture, "default", "third");
    journal_fixture_attach(fixture, "default", "fourth");
    journal_fixture_attach(fixture, "default", "default");
    change_leases("a2 b d1");
    change_leases("a3");
    drop(2);
    drop(3);
    cr_assert_str_eq(catalog_now(), "3-11 14");
    journal_fixture_restart(fixture);
    cr_assert_str_eq(catalog_now(), "3-11 14");
    journal_fixture_flush(fixture);
    cr_assert_str_eq(catalog_now(), "3-11 14");
}

Test(wal, a_snapshot_from_before_a_flush_does_not_undo_later_changes)
{
    change_leases("a1");
    struct history history = {.store = fixture->store, .wal = wal_snapshot_take(fixture->store)};
    change_leases("a2 b1");
    drop(1);
    journal_fixture_flush(fixture);
    history.txn = disk_read(fixture->store->journal);
    cr_assert_str_eq(catalog_in(history), "21-- ");
}

Test(wal, more_changes_than_it_can_list_are_all_kept)
{
    for (int i = 0; i < 400; i++)
        change_leases(i < 399 ? "a1 b1 c1 d1" : "a2 b c3");
    journal_fixture_restart(fixture);
    cr_assert_str_eq(catalog_now(), "2-31 1");
}

Test(wal, a_drop_is_purged_with_no_later_write)
{
    journal_fixture_checkpoint(fixture);
    drop(1);
    cr_assert_eq(first_dropped(), 1);
    journal_fixture_trim(fixture);
    cr_assert_eq(first_dropped(), 0);
}

Test(wal, a_drop_on_a_full_disk_holds_and_is_purged_once_there_is_room)
{
    journal_fixture_checkpoint(fixture);
    damage_limit_files(8 << 10);
    drop(1);
    int64_t again;
    cr_assert_eq(maintenance_trim(fixture->maintenance, 0, &again, &error), ERROR_STORAGE_FULL);
    cr_assert_str_eq(catalog_now(), "---- ");
    damage_limit_files(0);
    journal_fixture_trim(fixture);
    cr_assert_eq(first_dropped(), 0);
}

Test(wal, a_restore_drops_the_leases_that_were_in_it)
{
    const char *backup = scratch_folder(), *restored = scratch_folder();
    journal_fixture_attach(fixture, "default", "second");
    journal_fixture_attach(fixture, "default", "default");
    change_leases("a1");
    cr_assert_eq(store_backup(fixture->store, backup, &error), 0);
    cr_assert_eq(store_restore(backup, restored, NULL, &error), 0);
    fixture->settings.data = restored;
    journal_fixture_restart(fixture);
    cr_assert_str_eq(catalog_now(), "---- 12");
}
