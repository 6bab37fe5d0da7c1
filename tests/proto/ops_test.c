#include <criterion/criterion.h>

#include "base/value.h"
#include "proto/limits.h"
#include "proto/ops.h"
#include "tests/support/hex.h"

TestSuite(ops, .timeout = 30);

#define TIMED_PUT "02 03 0500000000000000 ffffffffffffff7f 306500 306100 21 307600 00"

static struct op op;
static struct error error;

Test(ops, an_op_has_these_bytes)
{
    struct buffer out = {0};
    op_put(&out, &(struct op){OP_PUT, true, true, 5, INSTANT_NEVER, hex_bytes("306500"),
                              hex_bytes("306100"), hex_bytes("21 307600")});
    hex_assert(buffer_slice(&out), TIMED_PUT);
    buffer_free(&out);
}

Test(ops, are_taken_one_after_another)
{
    struct slice rest = hex_bytes(TIMED_PUT " 03 00 306600 40 00");
    cr_assert_eq(op_take(&rest, &op, &error), 0);
    cr_assert(op.kind == OP_PUT && op.continues && op.has_interval && op.from == 5 &&
              op.to == INSTANT_NEVER);
    hex_assert(op.attribute, "306100");
    hex_assert(op.values, "21 307600");
    cr_assert_eq(op_take(&rest, &op, &error), 0);
    cr_assert(op.kind == OP_RETRACT && !op.has_interval && op.from == INSTANT_PAST &&
              op.to == INSTANT_NEVER && !op.values.size && !rest.size);
    hex_assert(op.entity, "306600");
}

Test(ops, one_cut_short_anywhere_is_refused)
{
    struct slice whole = hex_bytes(TIMED_PUT);
    for (size_t size = 0; size < whole.size; size++)
        cr_expect_eq(op_take(&(struct slice){whole.data, size}, &op, &error), ERROR_COMMIT_INVALID);
}

Test(ops, one_that_does_not_fit_its_kind_is_refused)
{
    static const char *const wrong[] = {
        "09 00 306500 306100 21 00",    /* No such kind. */
        "01 04 306500 306100 21 00",    /* No such flag. */
        "01 00 306500 306100 00",       /* An assert of nothing, */
        "01 00 306500 306100 21 20 00", /* of two values, */
        "01 00 306500 306100 40 00",    /* or of null. */
        "01 00 21 306100 21 00",        /* An entity that is no string. */
        "02 00 306500 40 00",           /* A put with no attribute. */
        "03 00 306500 40 21 00",        /* A retract of a value with none. */
        "04 01 0000000000000000 0100000000000000 306500 306100 00",    /* An expect over time. */
        "01 01 0000000000002000 ffffffffffffff7f 306500 306100 21 00", /* A start at 2^53. */
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        struct slice rest = hex_bytes(wrong[i]);
        cr_expect_eq(op_take(&rest, &op, &error), ERROR_COMMIT_INVALID, "took %s", wrong[i]);
    }
}

Test(ops, a_names_limit_counts_its_text_and_not_its_escapes)
{
    static const uint8_t nuls[NAME_BYTES_MAX + 1];
    for (size_t excess = 0; excess <= 1; excess++) {
        struct buffer entity = {0};
        struct buffer out = {0};
        value_put_string(&entity, slice_of(nuls, NAME_BYTES_MAX + excess));
        op_put(&out, &(struct op){.kind = OP_RETRACT,
                                  .entity = buffer_slice(&entity),
                                  .attribute = value_null()});
        struct slice rest = buffer_slice(&out);
        cr_expect_eq(op_take(&rest, &op, &error), excess ? ERROR_TOO_LARGE : 0);
        buffer_free(&entity);
        buffer_free(&out);
    }
}
