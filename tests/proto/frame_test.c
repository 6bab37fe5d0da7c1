#include <criterion/criterion.h>

#include "proto/frame.h"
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
