/* What each kind of change costs in syncs. No other thread runs, so the counts are exact. */
#include <criterion/criterion.h>

#include "proto/frame.h"
#include "tests/disk/shim.h"
#include "tests/support/scratch.h"
#include "tests/support/text_facts.h"

static struct journal_fixture *fixture;

static void begin(void)
{
    fixture = journal_fixture_new();
    sync_count = 0;
}

static void end(void)
{
    journal_fixture_destroy(&fixture);
}

TestSuite(syncs, .init = begin, .fini = end, .timeout = 60);

static void assert_syncs(unsigned wanted)
{
    cr_assert_eq(sync_count, wanted, "there were %u", sync_count);
    sync_count = 0;
}

static void send_task(Wire__Task__Kind kind)
{
    static const char id[LEASE_ID_BYTES] = "lease";
    Wire__Lease lease = WIRE__LEASE__INIT;
    lease.id = wire_bytes(slice_of(id, sizeof id));
    Wire__Task task = WIRE__TASK__INIT;
    task.kind = kind;
    task.tenant = task.database = wire_bytes(slice_of_text("default"));
    task.database_id = fixture->database;
    task.lease = &lease;
    task.saves = true;
    Wire__ToJournal request = WIRE__TO_JOURNAL__INIT;
    request.kind_case = WIRE__TO_JOURNAL__KIND_TASK;
    request.task = &task;
    journal_fixture_send(fixture, &request);
}

static void perform(Wire__Task__Kind kind)
{
    send_task(kind);
    cr_assert_null(journal_fixture_run(fixture)->task_done->error);
}

Test(syncs, a_lease_that_is_saved_shares_the_one_sync_of_a_commit)
{
    perform(WIRE__TASK__KIND__CREATE_LEASE);
    sync_count = 0;
    send_task(WIRE__TASK__KIND__RENEW_LEASE);
    cr_assert_str_eq(text_commit(fixture, "put e a x"), "ok");
    assert_syncs(1);
}

Test(syncs, each_change_to_the_catalog_takes_one)
{
    static const Wire__Task__Kind kinds[] = {
        WIRE__TASK__KIND__CREATE_LEASE, WIRE__TASK__KIND__RENEW_LEASE,
        WIRE__TASK__KIND__DELETE_LEASE, WIRE__TASK__KIND__SET_CEILINGS,
        WIRE__TASK__KIND__DROP_DATABASE};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        perform(kinds[i]);
        assert_syncs(1);
    }
    journal_fixture_attach(fixture, "default", "new");
    assert_syncs(1);
}

Test(syncs, so_does_the_commit_that_records_a_new_epoch)
{
    journal_fixture_restart(fixture);
    sync_count = 0;
    cr_assert_str_eq(text_commit(fixture, "put e a x"), "ok");
    assert_syncs(1);
}

Test(syncs, a_large_commit_goes_straight_to_lmdb_with_two)
{
    cr_assert_str_eq(text_commit(fixture, scratch_printf("put e a %040000d", 0)), "ok");
    assert_syncs(2);
}
