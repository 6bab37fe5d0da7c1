#include <criterion/criterion.h>

#include "base/value/instant.h"
#include "proto/update.h"
#include "tests/support/hex.h"

TestSuite(update, .timeout = 30);

#define FIXED_FIELDS                                                      \
    "0100000000000000 feffffffffffffff 03000000000000000400000000000000 " \
    "0500000000000000 06000000 01000000 01000000 "
#define WINDOW_DELTA \
    "50000000 01 02 0f 02 " FIXED_FIELDS "0700000000000000 0800000000000000 6162 2120"

static const struct update window_delta = {.kind = UPDATE_DELTA,
                                           .reason = REASON_TIME,
                                           .has_valid_at = true,
                                           .has_total_count = true,
                                           .is_window = true,
                                           .position = 1,
                                           .valid_at = -2,
                                           .digest = {3, 4},
                                           .mac = 5,
                                           .row_count = 6,
                                           .add_count = 1,
                                           .remove_count = 1,
                                           .next_boundary = 7,
                                           .total_count = 8,
                                           .cursor = {(const uint8_t *)"ab", 2},
                                           .rows = {(const uint8_t *)"\x21\x20", 2}};

static void assert_bytes(const struct update *update, const char *hex)
{
    struct buffer out = {0};
    update_put_header(&out, update);
    buffer_put(&out, update->rows);
    hex_assert(buffer_slice(&out), hex);
    buffer_free(&out);
}

Test(update, has_these_bytes)
{
    assert_bytes(&window_delta, WINDOW_DELTA);
}

Test(update, decodes_to_what_was_encoded)
{
    struct slice rest = hex_bytes(WINDOW_DELTA " 3e000000 01 01 00 00 " FIXED_FIELDS "2120");
    struct slice record;
    struct update update;
    cr_assert(update_take(&rest, &record) && update_decode(record, &update));
    cr_assert_eq(update_position(record), 1);
    assert_bytes(&update, WINDOW_DELTA);

    cr_assert(update_take(&rest, &record) && update_decode(record, &update));
    cr_assert(update.next_boundary == INSTANT_NEVER && !update.has_total_count && !rest.size);
    hex_assert(update.rows, "2120");
}

Test(update, a_size_that_cannot_be_is_refused)
{
    struct slice whole = hex_bytes(WINDOW_DELTA);
    struct slice record;
    for (size_t size = 0; size < whole.size; size++)
        cr_expect_not(update_take(&(struct slice){whole.data, size}, &record));
    struct slice less_than_a_header = hex_bytes("3b000000 01 01 00 00 " FIXED_FIELDS);
    cr_expect_not(update_take(&less_than_a_header, &record));
}

Test(update, a_malformed_header_is_refused)
{
    static const char *const wrong[] = {
        "3c000000 7f 01 00 00 " FIXED_FIELDS, /* No such kind. */
        "3c000000 01 7f 00 00 " FIXED_FIELDS, /* No such reason. */
        "3c000000 01 01 02 00 " FIXED_FIELDS, /* A boundary past its end. */
        "3c000000 01 01 00 01 " FIXED_FIELDS, /* A cursor past its end. */
    };
    struct update update;
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        cr_expect_not(update_decode(hex_bytes(wrong[i]), &update), "took %s", wrong[i]);
}

static bool is_readable_by_old_clients(const char *record)
{
    return updates_before_extension(hex_bytes(record)) > 0;
}

Test(update, old_clients_can_read_all_but_nests_places_and_long_numbers)
{
    cr_expect(is_readable_by_old_clients("40000000 01 01 00 00 " FIXED_FIELDS "303800 40"));
    cr_expect_not(is_readable_by_old_clients("41000000 01 01 00 00 " FIXED_FIELDS "303800 3800"));
    cr_expect_not(is_readable_by_old_clients("3c000000 00 80 00 00 " FIXED_FIELDS));
}
