/* The product's random bytes, its statistics, and its reads of the store. */
#include <sodium.h>

#include "base/invariant.h"
#include "store/log/history.h"
#include "store/read/statistics.h"
#include "tests/simulator/probes.h"
#include "tests/support/random.h"

static struct random entropy;
static bool misleads_planner;

static const char *entropy_name(void)
{
    return "seeded";
}

static uint32_t entropy_word(void)
{
    return (uint32_t)random_next(&entropy);
}

static void entropy_fill(void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)entropy_word();
}

/* Before base/hash.c draws its secret. */
__attribute__((constructor(101))) static void replace_entropy(void)
{
    static randombytes_implementation seeded = {
        .implementation_name = entropy_name, .random = entropy_word, .buf = entropy_fill};
    randombytes_set_implementation(&seeded);
}

void probes_seed(uint64_t seed)
{
    entropy = (struct random){.seed = ~seed};
    misleads_planner = random_chance(&entropy, 50);
}

uint64_t probe_oldest(const struct store *store, uint32_t database, uint64_t *head)
{
    struct history history = history_begin(store, database);
    struct extent extent = history_extent(&history);
    history_end(&history);
    *head = extent.head.last;
    return extent.oldest;
}

/* Its callers have checked that their position is retained. The retries above them would hide a
 * journal and indexes that do not fit together. */
WRAP(int, history_walk, const struct history *history, uint64_t after, uint64_t through,
     envelope_visitor *visit, void *context, struct error *error)
{
    int code = __real_history_walk(history, after, through, visit, context, error);
    INVARIANT(code != ERROR_HISTORY_UNAVAILABLE);
    return code;
}

/* So few facts would give few plans. Any order of clauses must give the same result. */
WRAP(struct spread, statistics_spread, struct statistics *statistics, struct reader *reader,
     struct slice attribute)
{
    static const double sizes[] = {1, 1, 2, 10, 1e3, 1e6};
    struct spread spread = __real_statistics_spread(statistics, reader, attribute);
    if (!misleads_planner)
        return spread;
    return (struct spread){RANDOM_PICK(&entropy, sizes), RANDOM_PICK(&entropy, sizes),
                           RANDOM_PICK(&entropy, sizes)};
}

/* A reader takes a new look at the store through these two, and only then can tell that another
 * thread has written. */
WRAP(int, mdb_txn_begin, MDB_env *env, MDB_txn *parent, unsigned flags, MDB_txn **txn)
{
    broker_interrupt();
    return __real_mdb_txn_begin(env, parent, flags, txn);
}

WRAP(int, mdb_txn_renew, MDB_txn *txn)
{
    broker_interrupt();
    return __real_mdb_txn_renew(txn);
}
