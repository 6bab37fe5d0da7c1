/* About how many different things have been seen, to within an eighth or so: a HyperLogLog. Empty
 * when zeroed. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>

enum { SKETCH_REGISTERS = 64 };

struct sketch {
    uint8_t ranks[SKETCH_REGISTERS];
};

static inline void sketch_add(struct sketch *sketch, uint64_t hash)
{
    uint8_t *known = &sketch->ranks[hash % SKETCH_REGISTERS];
    uint8_t rank = (uint8_t)(1 + __builtin_clzll(hash | SKETCH_REGISTERS));
    *known = rank > *known ? rank : *known;
}

static inline double sketch_count(const struct sketch *sketch)
{
    const double registers = SKETCH_REGISTERS, bias = 0.709; /* For 64 of them. */
    double sum = 0, unused = 0;
    for (size_t i = 0; i < SKETCH_REGISTERS; i++) {
        sum += ldexp(1, -sketch->ranks[i]);
        unused += !sketch->ranks[i];
    }
    double estimate = bias * registers * registers / sum;
    return estimate < 2.5 * registers && unused ? registers * log(registers / unused) : estimate;
}
