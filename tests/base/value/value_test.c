#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>

#include "base/value/json.h"
#include "base/value/value.h"
#include "tests/naive/values.h"
#include "tests/support/hex.h"
#include "tests/support/random.h"
#include "tests/support/scratch.h"

TestSuite(value, .timeout = 60);

static struct buffer bytes;

static struct slice encoded(const char *json)
{
    struct error error;
    json_t *value = scratch_json(json_parse(slice_of_text(json), ERROR_USAGE, &error));
    buffer_clear(&bytes);
    cr_assert_eq(json_to_value(value, &bytes, ERROR_USAGE, &error), 0);
    return buffer_slice(&bytes);
}

Test(value, has_these_bytes)
{
    hex_assert(encoded("0"), "10 8000000000000000 0000");
    hex_assert(encoded("-0.0"), "10 8000000000000000 0000");
    hex_assert(encoded("1"), "10 bff0000000000000 0000");
    hex_assert(encoded("1.0"), "10 bff0000000000000 0000");
    hex_assert(encoded("-2.5"), "10 3ffbffffffffffff 0000");
    hex_assert(encoded("9007199254740993"), "10 c340000000000000 0001");
    hex_assert(encoded("9223372036854775807"), "10 c3dfffffffffffff 03ff");
    hex_assert(encoded("9007199254740992.5"),
               "10 c340000000000000 0000 ff 3310 5b0814 5d374b0a5d33 00");
    hex_assert(encoded("-1e400"), "10 000fffffffffffff 0000 ff 3101 5a 65 00");
    hex_assert(encoded("false"), "20");
    hex_assert(encoded("true"), "21");
    hex_assert(encoded("\"\""), "30 00");
    hex_assert(encoded("\"a\\u0000\\u0001é\""), "30 61 0101 0102 c3a9 00");
    hex_assert(value_null(), "40");
}

static json_t *decimal(const char *digits)
{
    return json_pack("{ss}", "$decimal", digits);
}

/* Numbers crowd around the powers of two, where integers and doubles part ways. */
static json_t *random_value(struct random *random)
{
    static const char *const pieces[] = {"\0", "\1", "\2", "a",      "\"",
                                         "\\", "\n", "é",  "\uff61", "😀"};
    static const int exponents[] = {-9998, -325, -324, 18, 307, 308, 9998};
    uint64_t bits = random_next(random);
    int64_t near_power = (int64_t)((UINT64_C(1) << (50 + bits % 14)) + bits / 64 % 5 - 2);
    near_power = bits >> 63 ? ~near_power : near_power;
    double any_real;
    memcpy(&any_real, &bits, sizeof any_real);
    char text[16];
    size_t size = 0;
    switch (random_below(random, 11)) {
    case 8:
        return decimal(scratch_printf("%" PRId64 ".%d", near_power, (int)(bits / 512 % 12)));
    case 9:
        return decimal(
            scratch_printf("%.*e", 15 + (int)(bits % 5), (double)(bits / 8 % 7) / 10 - 0.3));
    case 10:
        return decimal(
            scratch_printf("%de%d", (int)(bits % 41) - 20, RANDOM_PICK(random, exponents)));
    case 0:
        return json_boolean(bits % 2);
    case 1:
        return json_integer((int64_t)bits);
    case 2:
        return json_integer(near_power);
    case 3:
        return json_real((double)near_power);
    case 4:
        return json_real(isfinite(any_real) ? any_real : 0.5);
    case 5:
        return json_real(((double)(bits % 17) - 8) / 4);
    default:
        for (size_t left = bits % 4; left; left--) {
            const char *piece = RANDOM_PICK(random, pieces);
            do
                text[size++] = *piece;
            while (*piece && *++piece);
        }
        return json_stringn(text, size);
    }
}

enum { SAMPLES = 600 };

struct sample {
    json_t *json; /* Normalised. */
    struct slice bytes;
};

static struct sample random_sample(struct random *random)
{
    json_t *json = scratch_json(random_value(random));
    struct buffer own = {0};
    struct error error;
    cr_assert_eq(json_to_value(json, &own, ERROR_USAGE, &error), 0);
    scratch_keep(own.data, free);
    return (struct sample){scratch_json(naive_normalise(json)), buffer_slice(&own)};
}

static int sign(int number)
{
    return (number > 0) - (number < 0);
}

static struct slice followed(struct buffer *out, uint8_t next)
{
    buffer_put_byte(out, next);
    return slice_of(scratch_keep(out->data, free), out->size);
}

/* Each value is tried with the least and the greatest byte that may follow it. */
Test(value, byte_order_is_the_total_order_whatever_follows)
{
    enum { ROW, ASCENDING, DESCENDING, FORMS };
    struct random random = {.seed = random_seeds(1).first};
    static struct sample samples[SAMPLES];
    static struct slice forms[SAMPLES][FORMS][2];
    for (size_t i = 0; i < SAMPLES; i++) {
        samples[i] = random_sample(&random);
        cr_assert_lt(slice_compare(samples[i].bytes, value_null()), 0);
        for (int form = ROW; form < FORMS; form++)
            for (int greatest = 0; greatest < 2; greatest++) {
                struct buffer out = {0};
                if (form == ROW)
                    buffer_put(&out, samples[i].bytes);
                else
                    value_put_sort_key(&out, samples[i].bytes, form == DESCENDING);
                forms[i][form][greatest] = followed(&out, greatest ? 0xff - (form == ROW) : 0);
            }
    }
    for (size_t a = 0; a < SAMPLES; a++)
        for (size_t b = 0; b < SAMPLES; b++) {
            int order = sign(naive_compare(samples[a].json, samples[b].json));
            bool holds = sign(slice_compare(samples[a].bytes, samples[b].bytes)) == order;
            for (int form = ROW; order && form < FORMS; form++)
                holds &= sign(slice_compare(forms[a][form][1], forms[b][form][0])) ==
                         (form == DESCENDING ? -order : order);
            if (!holds)
                cr_assert_fail("%s against %s", json_format(samples[a].json),
                               json_format(samples[b].json));
        }
}

Test(value, survives_checking_and_printing)
{
    struct random random = {.seed = random_seeds(1).first};
    for (size_t i = 0; i < 10 * SAMPLES; i++) {
        struct sample sample = random_sample(&random);
        struct slice rest = sample.bytes;
        struct slice taken;
        cr_assert(value_take_checked(&rest, &taken) && !rest.size);
        rest = sample.bytes;
        cr_assert(slice_equal(value_take(&rest), sample.bytes));

        buffer_clear(&bytes);
        json_put_value(&bytes, taken);
        struct error error;
        json_t *reread = json_parse(buffer_slice(&bytes), ERROR_USAGE, &error);
        cr_assert(naive_same(reread, sample.json), "%s", buffer_text(&bytes));
        json_decref(reread);
    }
}

Test(value, a_peers_bytes_must_be_canonical)
{
    static const char *const wrong[] = {
        "",
        "11",                                                  /* No such tag. */
        "10 bff0000000000000 00",                              /* Cut short. */
        "10 bff0000000000000 0001",                            /* 2, written as 1 + 1. */
        "10 bfe0000000000000 0001",                            /* A fraction with a rest. */
        "10 c3dfffffffffffff 0400",                            /* One past the greatest integer. */
        "10 7fffffffffffffff 0000",                            /* Minus zero. */
        "10 fff0000000000000 0000",                            /* Infinity. */
        "10 fff8000000000000 0000",                            /* Not a number. */
        "10 c340000000000000 0000 ff 3310 5b08145d374b0a5d33", /* No end. */
        "10 c340000000000000 0001 ff 3310 5b08145d374b0a5d33 00",   /* After the wrong integer. */
        "10 c340000000000000 0000 ff 3310 5b08145d374b0a5d3301 00", /* Zeros at the end. */
        "10 c340000000000000 0000 ff 3310 5b08145d374b0a5d65 00",   /* No pair of digits. */
        "10 bff0000000000000 0000 ff 3301 0b 00", /* 1, written as a long number. */
        "10 bff0000000000000 0000 ff 00",
        "10 ffefffffffffffff 0000 ff 6501 0b 00", /* 1e10000. */
        "30 61",                                  /* No end. */
        "30 01",                                  /* Half an escape. */
        "30 0103 00",                             /* No such escape. */
        "30 c3 00",                               /* Half a character. */
        "30 c080 00",                             /* An overlong one. */
        "30 eda080 00",                           /* A surrogate. */
        "30 6162636465666768ff 00",
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        struct slice rest = hex_bytes(wrong[i]);
        struct slice value;
        cr_expect_not(value_take_checked(&rest, &value), "took %s", wrong[i]);
    }
}
