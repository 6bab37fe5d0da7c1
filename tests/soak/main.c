#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "tests/soak/soak.h"

#define TURN_SECONDS 0.02
/* The shares of the run between which it is calm. */
#define CALM_FROM 0.2
#define CALM_TO 0.9

enum { SETTLE_SECONDS = 60, JUDGED_FROM_MINUTES = 10, OPEN_FOLDERS_MAX = 8 };

struct random dice;
struct tally tally;

bool once_in(double seconds)
{
    return random_below(&dice, (size_t)(seconds / TURN_SECONDS)) == 0;
}

static void turn(bool is_loaded)
{
    double start = now();
    cluster_mend();
    writers_turn(is_loaded);
    watchers_turn(is_loaded);
    browser_turn();
    sleep_until(start + TURN_SECONDS);
}

static bool are_all_compared(void)
{
    return comparisons_pending() == 0;
}

static void settle(bool (*is_settled)(void), const char *what)
{
    for (double start = now(); !is_settled(); turn(false))
        if (now() - start > SETTLE_SECONDS)
            die("%s did not catch up once the faults had stopped", what);
}

static void print_tally(void)
{
    printf("%" PRIu64 " commits, each applied once, and %" PRIu64 " repeated ids\n", tally.commits,
           tally.repeats);
    printf("%" PRIu64 " events (%" PRIu64 " of ticks, %" PRIu64 " over HTTP, %" PRIu64
           " rehydrates) on %" PRIu64 " subscriptions, with %" PRIu64 " stalls\n",
           tally.events, tally.ticks, tally.http_events, tally.rehydrates, tally.subscriptions,
           tally.stalls);
    printf("%" PRIu64 " folds equalled a one-shot; %" PRIu64 " more were past retention\n",
           tally.comparisons, tally.too_late);
    printf("%" PRIu64 " kills of the server, and %" PRIu64 " workers killed, stopped or frozen\n",
           tally.server_kills, tally.worker_faults);
    printf("%" PRIu64 " backups passed `freshet check`\n", tally.backups);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

int main(int count, char **arguments)
{
    double minutes = count > 1 ? strtod(arguments[1], NULL) : 0;
    if (minutes <= 0 || count > 3)
        die("usage: freshet-soak MINUTES [SEED]");
    dice.seed = count > 2 ? strtoull(arguments[2], NULL, 10) : (uint64_t)clock_wall_ms();
    const char *parent = getenv("TMPDIR");
    REQUIRE(chdir(parent ? parent : P_tmpdir) == 0);
    const char *folder = folder_new();
    REQUIRE(chdir(folder) == 0);
    setlinebuf(stdout);
    printf("Seed %" PRIu64 ". After a failure the data stays in %s\n", dice.seed, folder);

    cluster_start();
    writers_start();
    watchers_start();
    browser_start();
    double start = now(), seconds = 60 * minutes;
    while (now() < start + seconds) {
        double share = (now() - start) / seconds;
        cluster_disturb(share > CALM_FROM && share < CALM_TO);
        turn(true);
    }
    settle(cluster_is_whole, "the processes");
    settle(writers_are_idle, "the receipts");
    settle(watchers_finish, "the subscriptions");
    settle(browser_has_caught_up, "the HTTP stream");
    settle(are_all_compared, "the one-shots");
    cluster_stop();

    print_tally();
    REQUIRE(tally.comparisons > tally.too_late && tally.ticks && tally.http_events);
    if (minutes >= JUDGED_FROM_MINUTES && !growth_report())
        die("something does not level off");
    return nftw(folder, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS) != 0;
}
