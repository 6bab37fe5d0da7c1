#include <criterion/criterion.h>

#include "base/bytes.h"
#include "proto/frame.h"
#include "proto/journal.pb-c.h"
#include "tests/support/hex.h"

static struct arena arena;
static struct buffer frame;

static void release(void)
{
    arena_free(&arena);
    buffer_free(&frame);
}

TestSuite(frame, .fini = release, .timeout = 30);

Test(frame, holds_messages_behind_their_sizes)
{
    Wire__Commit commit = WIRE__COMMIT__INIT;
    frame_put(&frame, &commit.base);
    commit.id = wire_bytes(slice_of_text("ab"));
    frame_put(&frame, &commit.base);
    hex_assert(buffer_slice(&frame), "00000000 04000000 12026162");

    struct slice rest = buffer_slice(&frame);
    const Wire__Commit *first = frame_take(&rest, &wire__commit__descriptor, &arena);
    const Wire__Commit *second = frame_take(&rest, &wire__commit__descriptor, &arena);
    cr_assert(!first->id.len && !rest.size);
    hex_assert(slice_of_wire(second->id), "6162");
}

Test(frame, a_malformed_one_gives_no_message)
{
    static const char *const wrong[] = {"", "040000", "05000000 12026162", "ffffffff 00",
                                        "04000000 12036162"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        struct slice rest = hex_bytes(wrong[i]);
        cr_expect_null(frame_take(&rest, &wire__commit__descriptor, &arena), "took %s", wrong[i]);
    }
}

Test(frame, a_small_message_cannot_take_much_memory)
{
    enum { EMPTY_COMMITS = 2 << 20 };
    buffer_put_le32(&frame, 2 * EMPTY_COMMITS);
    for (size_t i = 0; i < EMPTY_COMMITS; i++)
        buffer_put(&frame, slice_of("\x12\x00", 2));
    struct slice rest = buffer_slice(&frame);
    cr_assert_null(frame_take(&rest, &wire__commits__descriptor, &arena));
    cr_assert_lt(arena.size, 64 << 20);
}

/* Field 0 unpacks when its number is padded, but not once it has been packed again. */
Test(frame, an_unknown_field_is_not_passed_on)
{
    struct slice rest = hex_bytes("16000000 1214 2212 0802 120b 0a0161 800000 120162 7801 800000");
    const Wire__ToJournal *message = frame_take(&rest, &wire__to_journal__descriptor, &arena);
    cr_assert_not_null(message);
    frame_put(&frame, &message->base);
    hex_assert(buffer_slice(&frame), "0e000000 120c 220a 0802 1206 0a0161 120162");
}

Test(frame, an_error_crosses_the_wire_whole)
{
    struct error sent = {ERROR_BACKPRESSURE, "slow down", "tenant-commit-rate-ceiling", 7, 250};
    struct error got;
    Wire__Error wire = error_to_wire(&sent);
    cr_assert_eq(error_from_wire(&got, &wire), ERROR_BACKPRESSURE);
    cr_assert_str_eq(got.message, sent.message);
    cr_assert_str_eq(got.ceiling, sent.ceiling);
    cr_assert(got.limit == 7 && got.retry_after_ms == 250);

    wire.code = ERROR_CODE_COUNT;
    cr_assert_eq(error_from_wire(&got, &wire), ERROR_PROTOCOL);
    cr_assert_eq(error_from_wire(&got, NULL), ERROR_PROTOCOL);
}

Test(frame, a_client_reads_records_where_they_lie_and_refuses_any_that_are_cut_short)
{
    static const uint8_t records[200];
    Wire__Updates updates = WIRE__UPDATES__INIT;
    updates.records = wire_bytes(slice_of(records, sizeof records));
    updates.n_streams = 1;
    updates.streams = (uint32_t[]){7};
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_UPDATES;
    message.updates = &updates;
    frame_put(&frame, &message.base);
    struct slice rest = buffer_slice(&frame);
    const Wire__Updates *taken = frame_take_for_client(&rest, &arena)->updates;
    cr_assert(!rest.size && taken->n_streams == 1 && taken->streams[0] == 7);
    cr_assert(taken->records.len == sizeof records && taken->records.data == frame.data + 10);
    for (uint32_t size = 1; size < frame.size - 4; size++) {
        store_le32(frame.data, size);
        rest = slice_of(frame.data, 4 + size);
        cr_assert_null(frame_take_for_client(&rest, &arena));
    }
}
