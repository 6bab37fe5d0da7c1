/* FRESHET_SEEDS=FIRST:LAST tries other seeds, and FRESHET_TRACE=1 prints every message. */
#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/simulator/simulator.h"
#include "tests/support/random.h"

enum { SEEDS_FOR_EVERY_PATH = 2000 };

#ifdef __SANITIZE_ADDRESS__
enum { SEEDS = 400 };
#else
enum { SEEDS = SEEDS_FOR_EVERY_PATH };
#endif

#define PATH_WORDS(name, words) words,
#define MEMORY_FOLDER "/dev/shm"

static void keep_data_in_memory(void)
{
    if (access(MEMORY_FOLDER, W_OK) == 0)
        setenv("TMPDIR", MEMORY_FOLDER, true);
}

/* Long, for FRESHET_SEEDS; each seed has a limit of its own. */
TestSuite(simulator, .init = keep_data_in_memory, .timeout = 7200);

Test(simulator, keeps_every_promise_under_faults)
{
    static const char *const paths[PATH_COUNT] = {PATHS(PATH_WORDS)};
    struct seeds seeds = random_seeds(SEEDS);
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++)
        simulate(seed);
    for (size_t i = 0; i < PATH_COUNT && seeds.first < seeds.last; i++) {
        printf("%10" PRIu64 " %s\n", path_counts[i], paths[i]);
        cr_expect(path_counts[i] || seeds.last - seeds.first + 1 < SEEDS_FOR_EVERY_PATH,
                  "these seeds have no %s", paths[i]);
    }
}

Test(simulator, one_seed_gives_one_run)
{
    enum { COUNT = 40 };
    uint64_t hashes[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        hashes[i] = simulate(i);
    for (size_t i = COUNT; i-- > 0;) {
        cr_assert_eq(simulate(i), hashes[i], "seed %zu ran differently the second time", i);
        cr_assert(!i || hashes[i] != hashes[i - 1]);
    }
}
