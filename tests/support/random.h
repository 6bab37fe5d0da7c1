/* Seeded random numbers: one seed gives one sequence, on any machine. */
#pragma once

#include "base/slice.h"

/* Start one with `struct random random = {.seed = seed}`. */
struct random {
    uint64_t seed;
    uint64_t draws;
};

uint64_t random_next(struct random *random);

/* From 0 to bound - 1. */
size_t random_below(struct random *random, size_t bound);

bool random_chance(struct random *random, unsigned percent);

#define RANDOM_PICK(random, array) ((array)[random_below(random, COUNT_OF(array))])

/* The seeds that a property test tries, both ends included: 1 to `usual_count`, unless the
 * environment has FRESHET_SEEDS=17 or FRESHET_SEEDS=1:5000. */
struct seeds {
    uint64_t first;
    uint64_t last;
};
struct seeds random_seeds(uint64_t usual_count);
