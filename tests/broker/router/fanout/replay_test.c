#include <malloc.h>
#include <unistd.h>

#include "proto/limits.h"
#include "tests/broker/router/rig.h"
#include "tests/support/scratch.h"

TestSuite(replay, .timeout = 60, .fini = rig_stop);

static bool log_is_on_disk(void)
{
    return access(scratch_printf("%s/updates.mdb", rig.settings.data), F_OK) == 0;
}

Test(replay, a_subscriber_out_of_credit_lags_alone_and_rejoins)
{
    rig_start_plain();
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, 2);
    ESTABLISH(CONNECT("bob"), 1, PLENTY);
    for (uint64_t position = 1; position <= 3; position++)
        UPDATE(1, position);
    EXPECT("ann: update 1 @1\nbob: update 1 @1\nbob: update 1 @2\nbob: update 1 @3\n");
    client_credit(ann, 1, 1);
    EXPECT("ann: update 1 @2\n");
    client_credit(ann, 1, 5);
    EXPECT("ann: update 1 @3\n");
    UPDATE(1, 4);
    EXPECT("bob: update 1 @4\nann: update 1 @4\n");
    cr_assert_not(log_is_on_disk(), "a brief stall touched the disk");
}

Test(replay, a_released_client_is_refused_only_a_long_number)
{
    rig_start_plain();
    struct client *old = CONNECT("old", .is_released = true, .gets_numbers = true);
    ESTABLISH(old, 1, PLENTY);
    ESTABLISH(old, 2, 1);
    ESTABLISH(CONNECT("new", .gets_numbers = true), 1, PLENTY);
    UPDATE(1, 1, .number = "-2.5"); /* It has 0xFF bytes. */
    EXPECT("old: update 1 @1\nnew: update 1 @1\n");
    UPDATE(1, 2, .number = "0.10000000000000001");
    EXPECT("new: update 1 @2\nold: ended 1 protocol\n");
    client_credit(old, 2, PLENTY);
    EXPECT("old: update 2 @1\nold: ended 2 protocol\n");
    client_query(old, 3, 0);
    SKIP_TRACE();
    OPENED(rig.views.count, 2, .number = "1e400", .row_bytes = CHUNK_BYTES_MAX);
    EXPECT("old: begun 3\nold: ended 3 protocol\n");
}

Test(replay, laggards_of_one_connection_share_records_once_they_meet)
{
    rig_start_plain();
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, 1);
    ESTABLISH(ann, 2, 2);
    for (uint64_t position = 1; position <= 3; position++)
        UPDATE(1, position);
    EXPECT("ann: update 2 @1\n");
    client_credit(ann, 2, 9);
    client_credit(ann, 1, 9);
    EXPECT("ann: update 1 @1\nann: update 1,2 @2\nann: update 1,2 @3\n");
}

Test(replay, a_long_stall_goes_through_the_log_and_leaves_nothing_there)
{
    rig_start((struct rig_options){.workers = 1, .memory_bytes = 1000});
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, 1);
    UPDATE(1, 1, .row_bytes = 2000);
    rig_turn();
    UPDATE(1, 2);
    EXPECT("");
    cr_assert(log_is_on_disk());
    client_credit(ann, 1, 9);
    EXPECT("ann: update 1 @1\nann: update 1 @2\n");
    cr_assert_not(log_is_on_disk());
}

Test(replay, first_records_kept_for_others_never_go_to_disk)
{
    rig_start((struct rig_options){.workers = 1, .memory_bytes = 1000});
    WATCH(CONNECT("ann"), 1, PLENTY);
    rig_turn();
    OPENED(1, 0, .row_bytes = 100000);
    EXPECT("w0: open v1\nann: begun 1\nann: update 1 @0\n");
    cr_assert_not(log_is_on_disk());
}

Test(replay, past_the_logs_cap_a_laggard_opens_again_at_its_cursor)
{
    rig_start((struct rig_options){.workers = 1, .memory_bytes = 1000, .log_bytes = 1 << 20});
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, 2);
    UPDATE(1, 1, .state = 77);
    worker_scanned(0, 3);
    for (uint64_t position = 4; position < 40; position++) {
        UPDATE(1, position, .row_bytes = 50000);
        rig_turn();
    }
    EXPECT("ann: update 1 @1\nw0: close v1\n");
    cr_assert_not(log_is_on_disk());
    client_credit(ann, 1, 1);
    EXPECT("w0: open v2 at 3 basis 77\n");
    OPENED(2, 3, .has_no_record = true, .is_behind = true);
    UPDATE(2, 4);
    EXPECT("ann: update 1 @4\n");
}

Test(replay, a_laggard_finishes_its_own_instance_before_the_one_it_merged_into)
{
    rig_start_plain();
    struct client *ann = CONNECT("ann");
    ESTABLISH(CONNECT("bob"), 1, PLENTY);
    WATCH(ann, 1, 0);
    rig_turn();
    OPENED(2, 0);
    UPDATE(1, 1);
    UPDATE(2, 1);
    SKIP_TRACE();
    worker_scanned(0, 1);
    UPDATE(1, 2);
    EXPECT("w0: close v2\nbob: update 1 @2\n");
    client_credit(ann, 1, 9);
    EXPECT("ann: update 1 @0\nann: update 1 @1\nann: update 1 @2\n");
}

Test(replay, a_failure_reaches_a_laggard_after_the_updates_before_it)
{
    rig_start_plain();
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, 1);
    UPDATE(1, 1);
    UPDATE(1, 2);
    worker_failed(1, ERROR_TOO_EXPENSIVE);
    client_credit(ann, 1, 1);
    EXPECT("ann: update 1 @1\n");
    client_credit(ann, 1, 1);
    EXPECT("ann: update 1 @2\nann: ended 1 query.too_expensive\n");
}

Test(replay, a_large_record_travels_in_chunks_before_later_ones)
{
    rig_start_plain();
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    UPDATE(1, 1, .row_bytes = CHUNK_BYTES_MAX - UPDATE_HEADER_BYTES);
    UPDATE(1, 2, .row_bytes = CHUNK_BYTES_MAX - UPDATE_HEADER_BYTES + 1);
    UPDATE(1, 3);
    EXPECT("ann: update 1 @1\nann: chunk 1\nann: chunk 1\nann: update 1 @2\nann: update 1 @3\n");
}

Test(replay, a_result_larger_than_credit_and_log_arrives_as_bytes_come_back)
{
    rig_start((struct rig_options){.workers = 1, .log_bytes = 1 << 20});
    struct client *ann = CONNECT("ann");
    client_query(ann, 1, 0);
    rig_turn();
    OPENED(1, 0, .row_bytes = CONNECTION_CREDIT_BYTES);
    cr_assert_null(strstr(rig_take_trace(), "update"));
    cr_assert_eq(ann->owed_bytes, CONNECTION_CREDIT_BYTES);
    client_return_bytes(ann);
    EXPECT("ann: chunk 1\nann: update 1 @0\n");
    client_query(ann, 1, 0);
    EXPECT("w0: open v2 once\n");
}

Test(replay, a_client_that_stops_reading_for_hours_loses_nothing)
{
    rig_start_plain();
    struct client *ann = CONNECT("ann");
    ESTABLISH(ann, 1, PLENTY);
    ann->link = DELIVERY_FULL;
    for (uint64_t position = 1; position <= 3; position++) {
        UPDATE(1, position);
        rig_wait(3600000);
    }
    ann->link = DELIVERY_SENT;
    client_return_bytes(ann);
    EXPECT("ann: update 1 @1\nann: update 1 @2\nann: update 1 @3\n");
}

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

Test(replay, frozen_subscribers_leave_the_heap_flat)
{
    rig_start_plain();
    struct client *ann = CONNECT("ann");
    for (uint32_t stream = 0; stream < 10000; stream++)
        WATCH(ann, stream, 1);
    rig_turn();
    OPENED(1, 0);
    SKIP_TRACE();
    size_t before = heap_bytes();
    for (uint64_t position = 1; position <= 2000; position++) {
        UPDATE(1, position, .row_bytes = 10000);
        rig_turn();
    }
    cr_assert(log_is_on_disk());
    cr_assert_lt(heap_bytes(), before + (6 << 20), "20 MB of updates stayed in memory");
}
