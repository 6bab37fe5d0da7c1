#include <criterion/criterion.h>
#include <math.h>

#include "base/json.h"
#include "base/value.h"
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
    hex_assert(encoded("false"), "20");
    hex_assert(encoded("true"), "21");
    hex_assert(encoded("\"\""), "30 00");
    hex_assert(encoded("\"a\\u0000\\u0001é\""), "30 61 0101 0102 c3a9 00");
    hex_assert(value_null(), "40");
}

/* Numbers crowd around the powers of two, where integers and doubles part ways. */
static json_t *random_value(struct random *random)
{
    static const char *const pieces[] = {"\0", "\1", "\2", "a",      "\"",
                                         "\\", "\n", "é",  "\uff61", "😀"};
    uint64_t bits = random_next(random);
    int64_t near_power = (int64_t)((UINT64_C(1) << (50 + bits % 14)) + bits / 64 % 5 - 2);
    near_power = bits >> 63 ? ~near_power : near_power;
    double any_real;
    memcpy(&any_real, &bits, sizeof any_real);
    char text[16];
    size_t size = 0;
    switch (random_below(random, 8)) {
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

Test(value, byte_order_is_the_total_order_and_none_is_a_prefix)
{
    struct random random = {.seed = random_seeds(1).first};
    struct sample samples[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++)
        samples[i] = random_sample(&random);
    for (const struct sample *a = samples; a < samples + SAMPLES; a++) {
        for (const struct sample *b = samples; b < samples + SAMPLES; b++) {
            size_t shared = a->bytes.size < b->bytes.size ? a->bytes.size : b->bytes.size;
            if (sign(memcmp(a->bytes.data, b->bytes.data, shared)) !=
                sign(naive_compare(a->json, b->json)))
                cr_assert_fail("%s against %s", json_dumps(a->json, JSON_ENCODE_ANY),
                               json_dumps(b->json, JSON_ENCODE_ANY));
        }
        cr_assert_lt(slice_compare(a->bytes, value_null()), 0);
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
        json_t *reread = json_loads(buffer_text(&bytes), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        cr_assert(json_equal(reread, sample.json), "%s", buffer_text(&bytes));
        json_decref(reread);
    }
}

Test(value, a_peers_bytes_must_be_canonical)
{
    static const char *const wrong[] = {
        "",
        "11",                       /* No such tag. */
        "10 bff0000000000000 00",   /* Cut short. */
        "10 bff0000000000000 0001", /* 2, written as 1 + 1. */
        "10 bfe0000000000000 0001", /* A fraction with a rest. */
        "10 c3dfffffffffffff 0400", /* One past the greatest integer. */
        "10 7fffffffffffffff 0000", /* Minus zero. */
        "10 fff0000000000000 0000", /* Infinity. */
        "10 fff8000000000000 0000", /* Not a number. */
        "30 61",                    /* No end. */
        "30 01",                    /* Half an escape. */
        "30 0103 00",               /* No such escape. */
        "30 c3 00",                 /* Half a character. */
        "30 c080 00",               /* An overlong one. */
        "30 eda080 00",             /* A surrogate. */
        "30 6162636465666768ff 00",
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        struct slice rest = hex_bytes(wrong[i]);
        struct slice value;
        cr_expect_not(value_take_checked(&rest, &value), "took %s", wrong[i]);
    }
}
