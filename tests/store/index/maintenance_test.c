#include <criterion/criterion.h>
#include <sys/stat.h>

#include "proto/frame.h"
#include "store/index/maintenance.h"
#include "store/log/disk.h"
#include "tests/support/scratch.h"
#include "tests/support/text_facts.h"

static struct journal_fixture *fixture;

static void begin(void)
{
    fixture = journal_fixture_new();
}

static void end(void)
{
    journal_fixture_destroy(&fixture);
}

TestSuite(maintenance, .init = begin, .fini = end, .timeout = 120);

/* Position N is at time 1000 N, and sets the value N. */
static void count_to(int last, int width)
{
    for (int i = (int)fixture->position + 1; i <= last; i++) {
        fixture->now = 1000 * i;
        cr_assert_str_eq(text_commit(fixture, scratch_printf("put e a %0*d", width, i)), "ok");
    }
}

static uint64_t oldest_of(const char *tenant)
{
    return journal_fixture_attach(fixture, tenant, "default")->oldest_position;
}

static size_t records_in(MDB_env *env, MDB_dbi table)
{
    MDB_txn *txn = disk_read(env);
    MDB_stat status;
    cr_assert_eq(mdb_stat(txn, table, &status), 0);
    mdb_txn_abort(txn);
    return status.ms_entries;
}

static off_t size_of(const char *name)
{
    struct stat status;
    cr_assert_eq(stat(scratch_printf("%s/%s", fixture->settings.data, name), &status), 0);
    return status.st_size;
}

Test(maintenance, history_stays_while_either_limit_covers_it)
{
    fixture->settings.retain_positions = 3;
    fixture->settings.retain_ms = 5500;
    count_to(10, 1);
    journal_fixture_trim(fixture);
    cr_assert_eq(oldest_of("default"), 4);
    fixture->now = 1000000;
    journal_fixture_trim(fixture);
    cr_assert_str_eq(text_entity_at(fixture, "e", 7), "a=7");
    cr_assert_str_eq(text_entity_at(fixture, "e", 6), "query.history_unavailable");
}

Test(maintenance, trimming_never_passes_the_checkpoint)
{
    fixture->settings.retain_positions = fixture->settings.retain_ms = 0;
    count_to(3, 1);
    journal_fixture_checkpoint(fixture);
    count_to(9, 1);
    journal_fixture_flush(fixture);
    int64_t again;
    struct error error;
    cr_assert_eq(maintenance_trim(fixture->maintenance, fixture->now, &again, &error), 0);
    cr_assert_eq(again, INSTANT_NEVER);
    journal_fixture_restart(fixture);
    cr_assert_eq(oldest_of("default"), 3);
    cr_assert_str_eq(text_entity(fixture, "e"), "a=9");
}

Test(maintenance, the_largest_journal_pays_for_going_over_retain_bytes)
{
    fixture->settings.retain_bytes = 100 << 10;
    count_to(5, 1);
    journal_fixture_attach(fixture, "flood", "default");
    count_to(50, 10000);
    journal_fixture_trim(fixture);
    cr_assert_gt(oldest_of("flood"), 40);
    cr_assert_eq(oldest_of("default"), 0);
}

Test(maintenance, disk_use_levels_off_under_endless_updates)
{
    fixture->settings.retain_positions = 20;
    fixture->settings.retain_ms = 0;
    off_t settled = 0;
    for (int round = 1; round <= 40; round++) {
        count_to(round * 20, 5000 + round % 7 * 1000);
        journal_fixture_trim(fixture);
        if (round == 14)
            settled = size_of(JOURNAL_FILE) + size_of(INDEXES_FILE);
    }
    cr_assert_lt(size_of(JOURNAL_FILE) + size_of(INDEXES_FILE), settled * 3 / 2);
}

Test(maintenance, nothing_is_left_of_a_dropped_database)
{
    count_to(600, 200);
    journal_fixture_checkpoint(fixture);
    Wire__Task task = WIRE__TASK__INIT;
    task.kind = WIRE__TASK__KIND__DROP_DATABASE;
    task.tenant = task.database = wire_bytes(slice_of_text("default"));
    Wire__ToJournal request = WIRE__TO_JOURNAL__INIT;
    request.kind_case = WIRE__TO_JOURNAL__KIND_TASK;
    request.task = &task;
    journal_fixture_send(fixture, &request);
    journal_fixture_run(fixture);
    journal_fixture_trim(fixture);
    const struct store *store = fixture->store;
    cr_assert_eq(records_in(store->journal, store->segments), 0);
    cr_assert_eq(records_in(store->indexes, store->blocks), 0);
    cr_assert_eq(records_in(store->indexes, store->checkpoints), 0);
}

/* False if the id was still in use. */
static bool commit_with_id(const char *id)
{
    struct buffer ops = {0};
    text_put_ops(&ops, "put e a x");
    Wire__Commit commit = WIRE__COMMIT__INIT;
    commit.id = wire_bytes(slice_of_text(id));
    commit.ops = wire_bytes(buffer_slice(&ops));
    Wire__Commits commits = WIRE__COMMITS__INIT;
    commits.first_sequence = ++fixture->sequence;
    commits.n_commits = 1;
    commits.commits = (Wire__Commit *[]){&commit};
    journal_fixture_send_commits(fixture, &commits);
    buffer_free(&ops);
    return !journal_fixture_run(fixture)->written->receipts->n_exceptions;
}

Test(maintenance, trimmed_ids_go_even_if_the_server_stops_before_the_next_checkpoint)
{
    fixture->settings.retain_positions = 2;
    fixture->settings.retain_ms = 0;
    for (int i = 1; i <= 4; i++)
        cr_assert(commit_with_id(scratch_printf("id %d", i)));
    journal_fixture_checkpoint(fixture);
    int64_t again;
    struct error error;
    cr_assert_eq(maintenance_trim(fixture->maintenance, fixture->now, &again, &error), 0);
    journal_fixture_restart(fixture);
    cr_assert_eq(oldest_of("default"), 2);
    journal_fixture_trim(fixture);
    cr_assert_not(commit_with_id("id 3"));
    cr_assert(commit_with_id("id 2"));
    cr_assert(commit_with_id("id 1"));
}
