#include <criterion/criterion.h>

#include "base/value/value.h"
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
    op_put(&out, &(struct op_writer){0},
           &(struct op){OP_PUT, true, true, 5, INSTANT_NEVER, hex_bytes("306500"),
                        hex_bytes("306100"), hex_bytes("21 307600")});
    hex_assert(buffer_slice(&out), TIMED_PUT);
    buffer_free(&out);
}

Test(ops, are_taken_one_after_another)
{
    struct op_reader ops = {.rest = hex_bytes(TIMED_PUT " 03 00 306600 40 00")};
    cr_assert_eq(op_take(&ops, &op, &error), 0);
    cr_assert(op.kind == OP_PUT && op.continues && op.has_interval && op.from == 5 &&
              op.to == INSTANT_NEVER);
    hex_assert(op.attribute, "306100");
    hex_assert(op.values, "21 307600");
    cr_assert_eq(op_take(&ops, &op, &error), 0);
    cr_assert(op.kind == OP_RETRACT && !op.has_interval && op.from == INSTANT_PAST &&
              op.to == INSTANT_NEVER && !op.values.size && !ops.rest.size);
    hex_assert(op.entity, "306600");
}

Test(ops, repeat_their_names_in_short)
{
    static const char *const names[][2] = {
        {"306500", "306100"}, {"306500", "306200"}, {"306600", "306100"}, {"306600", "306200"}};
    struct buffer out = {0};
    struct op_writer writer = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        op_put(&out, &writer,
               &(struct op){OP_PUT, .entity = hex_bytes(names[i][0]),
                            .attribute = hex_bytes(names[i][1])});
    hex_assert(buffer_slice(&out), "02 00 306500 306100 00  02 04 306200 00"
                                   "02 08 306600 02 00  02 0c 02 00");
    struct op_reader ops = {.rest = buffer_slice(&out)};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        cr_assert_eq(op_take(&ops, &op, &error), 0);
        hex_assert(op.entity, names[i][0]);
        hex_assert(op.attribute, names[i][1]);
    }
    buffer_free(&out);
}

Test(ops, a_long_name_cannot_be_repeated_in_short)
{
    static uint8_t name[OPS_REPEATED_NAME_BYTES_MAX + 1];
    memset(name, VALUE_STRING, sizeof name - 1);
    struct buffer out = {0};
    struct op_writer writer = {0};
    for (size_t i = 0; i < 2; i++)
        op_put(&out, &writer,
               &(struct op){OP_RETRACT, .entity = {name, sizeof name}, .attribute = value_null()});
    buffer_put(&out, hex_bytes("03 04 40 00"));
    struct op_reader ops = {.rest = buffer_slice(&out)};
    for (size_t i = 0; i < 3; i++)
        cr_assert_eq(op_take(&ops, &op, &error), i < 2 ? 0 : ERROR_COMMIT_INVALID);
    buffer_free(&out);
}

Test(ops, one_cut_short_anywhere_is_refused)
{
    struct slice whole = hex_bytes(TIMED_PUT);
    for (size_t size = 0; size < whole.size; size++)
        cr_expect_eq(op_take(&(struct op_reader){.rest = {whole.data, size}}, &op, &error),
                     ERROR_COMMIT_INVALID);
}

Test(ops, one_that_does_not_fit_its_kind_is_refused)
{
    static const char *const wrong[] = {
        "09 00 306500 306100 21 00",    /* No such kind. */
        "01 10 306500 306100 21 00",    /* No such flag. */
        "01 04 306100 21 00",           /* No entity to repeat, */
        "01 08 306500 01 21 00",        /* nor an attribute. */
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
        struct op_reader ops = {.rest = hex_bytes(wrong[i])};
        cr_expect_eq(op_take(&ops, &op, &error), ERROR_COMMIT_INVALID, "took %s", wrong[i]);
    }
}

Test(ops, a_names_limit_counts_its_text_and_not_its_escapes)
{
    static const uint8_t nuls[NAME_BYTES_MAX + 1];
    for (size_t excess = 0; excess <= 1; excess++) {
        struct buffer entity = {0};
        struct buffer out = {0};
        value_put_string(&entity, slice_of(nuls, NAME_BYTES_MAX + excess));
        op_put(&out, &(struct op_writer){0},
               &(struct op){
                   .kind = OP_RETRACT, .entity = buffer_slice(&entity), .attribute = value_null()});
        struct op_reader ops = {.rest = buffer_slice(&out)};
        cr_expect_eq(op_take(&ops, &op, &error), excess ? ERROR_TOO_LARGE : 0);
        buffer_free(&entity);
        buffer_free(&out);
    }
}
