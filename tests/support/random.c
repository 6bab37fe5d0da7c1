#include "tests/support/random.h"

#include <criterion/criterion.h>
#include <stdlib.h>

#include "base/hash.h"

uint64_t random_next(struct random *random)
{
    /* Hashing both keeps the sequences of neighbouring seeds apart. */
    uint64_t both[] = {random->seed, random->draws++};
    return hash_checksum(slice_of(both, sizeof both));
}

size_t random_below(struct random *random, size_t bound)
{
    return random_next(random) % bound;
}

bool random_chance(struct random *random, unsigned percent)
{
    return random_below(random, 100) < percent;
}

struct seeds random_seeds(uint64_t usual_count)
{
    char *text = getenv("FRESHET_SEEDS");
    if (!text)
        return (struct seeds){1, usual_count};
    struct seeds seeds;
    seeds.first = strtoull(text, &text, 10);
    seeds.last = *text == ':' ? strtoull(text + 1, &text, 10) : seeds.first;
    cr_assert(!*text && seeds.first <= seeds.last, "FRESHET_SEEDS must be SEED or FIRST:LAST");
    return seeds;
}
