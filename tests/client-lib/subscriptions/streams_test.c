#include "tests/client-lib/allocation.h"
#include "tests/client-lib/script.h"
#include "tests/support/scratch.h"

static void start(void)
{
    script_start((freshet_options){.credit = 4, .on_progress = trace_event, .context = "all"});
}

TestSuite(streams, .init = start, .fini = script_end, .timeout = 30);

/* Its result is {a} at position 10. */
static stream *live_watch(const char *label)
{
    stream *subscription = app_open(STREAM_WATCH, label, QUERY);
    script_trace();
    server_begins(subscription->number);
    server_updates(subscription->number, record_of(UPDATE_INITIAL, 10, 1, "a", ""));
    EXPECT(scratch_printf("%s: initial 10 +a\n", label));
    return subscription;
}

Test(streams, an_outage_is_invisible)
{
    live_watch("w");
    link_breaks();
    link_returns(7, 20);
    EXPECT("> subscribe 0 credit 4 resume 10 with rows\n");
    server_begins(0);
    server_updates(0, record_of(UPDATE_DELTA, 15, 1, "b", "a"));
    EXPECT("w: delta 15 after 10 +b -a\n");
}

Test(streams, resumes_only_through_progress_that_covered_it)
{
    live_watch("early");
    server_progresses(30, 1);
    script_trace();
    live_watch("late");
    link_breaks();
    link_returns(7, 40);
    EXPECT("> subscribe 0 credit 4 resume 10 with rows through 30\n"
           "> subscribe 1 credit 4 resume 10 with rows\n");
}

Test(streams, progress_waits_for_every_subscription)
{
    live_watch("first");
    server_progresses(11, 1);
    EXPECT("all: progress 11\n");
    app_open(STREAM_WATCH, "second", QUERY);
    streams_want_progress(core.streams, 12);
    server_progresses(12, 1);
    EXPECT("> subscribe 1 credit 4\n");
    cr_assert_eq(core.streams->progress, -1);
    server_begins(1);
    server_updates(1, record_of(UPDATE_INITIAL, 12, 0, "", ""));
    EXPECT("second: initial 12\n> ask progress 12\n");
    server_progresses(12, 2);
    server_progresses(12, 2);
    EXPECT("all: progress 12\n");
}

Test(streams, credit_returns_in_batches_unless_held)
{
    stream *subscription = live_watch("w");
    server_updates(0, record_of(UPDATE_DELTA, 11, 2, "b", ""));
    EXPECT("w: delta 11 after 10 +b\n> credit 0+2\n");
    stream_pause(subscription, true);
    for (uint32_t i = 0; i < 3; i++)
        server_updates(0, record_of(UPDATE_DELTA, 12 + i, 3 + i, "c", ""));
    cr_assert_null(strstr(script_trace(), "credit"));
    link_breaks();
    link_returns(7, 20);
    EXPECT("> subscribe 0 credit 1 resume 14 with rows\n");
    stream_pause(subscription, false);
    EXPECT("> credit 0+3\n");
}

Test(streams, chunks_make_one_event_and_a_lost_link_drops_a_part)
{
    struct slice record = record_of(UPDATE_INITIAL, 10, 2, "ab", "");
    app_open(STREAM_WATCH, "w", QUERY);
    script_trace();
    server_begins(0);
    server_chunks(0, slice_of(record.data, 20));
    link_breaks();
    link_returns(7, 10);
    EXPECT("> subscribe 0 credit 4\n");
    server_begins(0);
    server_chunks(0, slice_take(&record, 3));
    server_chunks(0, slice_take(&record, 60));
    EXPECT("");
    server_chunks(0, record);
    EXPECT("w: initial 10 +a +b\n");
}

Test(streams, bytes_return_as_chunks_arrive)
{
    live_watch("w");
    static uint8_t piece[CHUNK_BYTES_MAX];
    store_le32(piece, 100 * CHUNK_BYTES_MAX);
    for (int i = 0; i < 4; i++)
        server_chunks(0, slice_of(piece, sizeof piece));
    EXPECT("> credit 1048639 bytes\n");
}

Test(streams, after_unsubscribing_the_only_event_is_closed)
{
    stream_unsubscribe(live_watch("w"));
    EXPECT("> unsubscribe 0\n");
    server_updates(0, record_of(UPDATE_DELTA, 11, 2, "b", ""));
    server_ends(0, WIRE__ENDED__CAUSE__UNSUBSCRIBED);
    EXPECT("w: closed unsubscribed\n");
    stream_unsubscribe(app_open(STREAM_WATCH, "unsent", QUERY));
    EXPECT("unsent: closed unsubscribed\n");
    stream_unsubscribe(live_watch("cut"));
    link_breaks();
    EXPECT("cut: closed unsubscribed\n");
}

Test(streams, an_expired_token_closes_a_watch)
{
    live_watch("w");
    server_ends(0, WIRE__ENDED__CAUSE__TOKEN_EXPIRED);
    EXPECT("w: closed token_expired\n");
}

Test(streams, a_query_is_asked_again_and_a_command_is_not)
{
    app_open(STREAM_QUERY, "q", QUERY);
    app_open(STREAM_COMMAND, "c", "{}");
    EXPECT("> query 0\n> command 1\n");
    link_breaks();
    link_returns(7, 10);
    EXPECT("c: error unavailable\n> query 0\n");
    server_begins(0);
    server_updates(0, record_of(UPDATE_INITIAL, 10, 1, "a", ""));
    EXPECT("q: result 10 +a\n");
}

Test(streams, queries_past_the_limit_wait_their_turn)
{
    for (int i = 0; i < QUERIES_IN_FLIGHT_MAX + 2; i++)
        app_open(STREAM_QUERY, "q", QUERY);
    script_trace();
    server_begins(5);
    server_updates(5, record_of(UPDATE_INITIAL, 10, 0, "", ""));
    EXPECT("q: result 10\n> query 256\n");
}

Test(streams, a_bad_request_is_an_event)
{
    app_open(STREAM_WATCH, "w", "{\"query\": {}, \"at\": 1}");
    EXPECT("w: error query.invalid\n");
}

Test(streams, a_repeat_or_a_gap_is_never_delivered)
{
    const struct slice wrong[] = {record_of(UPDATE_DELTA, 10, 2, "b", ""),
                                  record_of(UPDATE_DELTA, 11, 3, "b", ""),
                                  record_of(UPDATE_INITIAL, 11, 1, "b", "")};
    for (size_t i = 0; i < COUNT_OF(wrong); i++, script_end(), start()) {
        live_watch("w");
        server_updates(0, wrong[i]);
        EXPECT("w: error protocol\n");
    }
}

Test(streams, damage_to_any_byte_is_an_update_or_an_error)
{
    struct slice record = record_of(UPDATE_DELTA, 11, 2, "bc", "a");
    size_t refused = 0;
    for (size_t i = 0; i < record.size; i++, script_end(), start()) {
        uint8_t *damaged = scratch_keep(malloc(record.size), free);
        memcpy(damaged, record.data, record.size);
        damaged[i] ^= 0x80;
        live_watch("w");
        server_updates(0, slice_of(damaged, record.size));
        bool is_refused = strcmp(script_trace(), "w: error protocol\n") == 0;
        cr_assert(is_refused || i < 48, "damage to byte %zu passed", i);
        refused += is_refused;
    }
    cr_assert_lt(refused, record.size, "a digest or a MAC cannot be checked here");
}

Test(streams, running_out_of_memory_loses_nothing)
{
    struct slice record = record_of(UPDATE_INITIAL, 10, 2, "\1b", "");
    unsigned count = 1;
    for (bool failed = true; failed; count++, script_end(), start()) {
        struct error error;
        allocation_fail_at(count);
        int code =
            streams_open(core.streams, STREAM_WATCH, QUERY, NULL, trace_event, "w", NULL, &error);
        if (!code) {
            stream_enqueue(core.streams->by_number.items[0], NULL); /* As if it were sent. */
            stream_move(core.streams->by_number.items[0], STREAM_ASKED);
            server_begins(0);
            server_chunks(0, record);
        }
        failed = allocation_has_failed();
        allocation_fail_at(0);
        cr_assert(!code || (failed && code == ERROR_NO_MEMORY));
        if (code)
            continue;
        if (failed) {
            link_returns(7, 10);
            EXPECT("> subscribe 0 credit 4\n");
            server_begins(0);
            server_chunks(0, record);
        }
        EXPECT("w: initial 10 +\1 +b\n");
    }
    cr_assert_gt(count, 10);
}
