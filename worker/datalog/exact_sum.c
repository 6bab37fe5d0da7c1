#include "worker/datalog/exact_sum.h"

#include <float.h>
#include <math.h>

#include "base/memory.h"

/* Two's complement, least significant limb first; bit 0 is the smallest double, 2^-1074. Doubles
 * reach bit 2097, which leaves 78 bits for carries. */
enum { UNIT_BIT = 1074, LIMBS = 34 };

static void add_shifted(uint64_t *limbs, __int128 amount, size_t bit)
{
    __int128 carry = amount * ((__int128)1 << (bit % 64));
    for (size_t i = bit / 64; i < LIMBS && carry; i++) {
        carry += limbs[i];
        limbs[i] = (uint64_t)carry;
        carry >>= 64;
    }
}

void exact_sum_add(struct exact_sum *sum, struct number number, int sign)
{
    if (number.is_integer) {
        sum->integers += (__int128)number.integer * sign;
        return;
    }
    if (!sum->reals)
        sum->reals = memory_new(LIMBS * sizeof *sum->reals);
    int exponent = ilogb(number.real) - (DBL_MANT_DIG - 1);
    if (exponent < -UNIT_BIT)
        exponent = -UNIT_BIT;
    int bit = exponent + UNIT_BIT;
    add_shifted(sum->reals, (__int128)scalbn(number.real, -exponent) * sign, (size_t)bit);
}

/* The 64 bits from `bit` up. */
static uint64_t bits_from(const uint64_t *limbs, size_t bit)
{
    size_t limb = bit / 64;
    unsigned __int128 above = limb + 1 < LIMBS ? limbs[limb + 1] : 0;
    return (uint64_t)((above << 64 | limbs[limb]) >> (bit % 64));
}

static bool any_below(const uint64_t *limbs, size_t bit)
{
    uint64_t seen = limbs[bit / 64] & ((UINT64_C(1) << (bit % 64)) - 1);
    for (size_t i = 0; i < bit / 64; i++)
        seen |= limbs[i];
    return seen;
}

static size_t bit_length(const uint64_t *limbs)
{
    size_t used = LIMBS;
    while (used && !limbs[used - 1])
        used--;
    return used ? used * 64 - (size_t)__builtin_clzll(limbs[used - 1]) : 0;
}

struct slice exact_sum_value(const struct exact_sum *sum, uint8_t to[VALUE_NUMBER_BYTES])
{
    if (!sum->reals && sum->integers == (int64_t)sum->integers)
        return value_integer(to, (int64_t)sum->integers);
    uint64_t limbs[LIMBS] = {0};
    if (sum->reals)
        memcpy(limbs, sum->reals, sizeof limbs);
    add_shifted(limbs, (uint64_t)sum->integers, UNIT_BIT);
    add_shifted(limbs, sum->integers >> 64, UNIT_BIT + 64);
    bool negative = limbs[LIMBS - 1] >> 63;
    for (size_t i = 0; negative && i < LIMBS; i++)
        limbs[i] = ~limbs[i];
    add_shifted(limbs, negative, 0);

    size_t length = bit_length(limbs);
    if (length < UNIT_BIT + 64 && !any_below(limbs, UNIT_BIT)) {
        int64_t magnitude = (int64_t)bits_from(limbs, UNIT_BIT);
        return value_integer(to, negative ? -magnitude : magnitude);
    }
    /* The lowest of 64 bits stands in for all below it, so converting them rounds just once. */
    size_t low = length > 64 ? length - 64 : 0;
    double real =
        scalbn((double)(bits_from(limbs, low) | any_below(limbs, low)), (int)low - UNIT_BIT);
    return isfinite(real) ? value_real(to, negative ? -real : real) : value_null();
}

void exact_sum_free(struct exact_sum *sum)
{
    free(sum->reals);
    *sum = (struct exact_sum){0};
}
