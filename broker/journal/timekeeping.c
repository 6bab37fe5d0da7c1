/* The ledger's database time (base/system/database_clock.h): what it tells the operator about
 * leaps, and the operator's commands.
 *
 * A database's positions never go back in time by themselves. So one whose last position is dated
 * after database time stands still until that catches up, as happens after a start with the clock
 * far ahead. A rewind gives it a tick back to the present, at which the facts that started or ended
 * too early are as they were before. Its subscribers were promised that time only advances, so it
 * also gets a new generation. */
#include <inttypes.h>

#include "base/system/log.h"
#include "broker/journal/state.h"

uint64_t timekeeping_leap_ms(const struct ledger *ledger)
{
    return ledger->clock.leap > 0 ? (uint64_t)ledger->clock.leap : 0;
}

uint64_t timekeeping_ahead_ms(const struct ledger *ledger)
{
    int64_t latest = ledger->now;
    VECTOR_EACH (database, &ledger->databases)
        if (*database && (*database)->head.time > latest)
            latest = (*database)->head.time;
    int64_t ahead = latest - ledger->clock.reading.wall;
    return ahead > CLOCK_CORRECTION_MS_MAX ? (uint64_t)ahead : 0;
}

static void log_event(enum clock_event event, int64_t leap)
{
    if (event == CLOCK_LEAPT && leap > 0)
        log_line(LOG_LEVEL_WARNING, "clock",
                 "the wall clock has leapt %" PRId64 " s ahead of database time, which will follow "
                 "in %d minutes; mend the clock, or if it is right run 'freshet clock accept'",
                 leap / 1000, CLOCK_LEAP_WAIT_MS / 60000);
    else if (event == CLOCK_LEAPT)
        log_line(LOG_LEVEL_WARNING, "clock",
                 "the wall clock has leapt %" PRId64 " s behind database time, which goes on as "
                 "before; mend the clock, or if it is right run 'freshet clock rewind'",
                 -leap / 1000);
    else if (event == CLOCK_RETURNED)
        log_line(LOG_LEVEL_INFO, "clock", "the wall clock agrees with database time again");
    else if (event == CLOCK_FOLLOWED)
        log_line(LOG_LEVEL_WARNING, "clock",
                 "the wall clock's leap has lasted, and database time has followed it");
}

void timekeeping_advance(struct ledger *ledger, struct clock_reading reading)
{
    bool is_start = !ledger->clock.has_started;
    enum clock_event event = database_clock_advance(&ledger->clock, reading);
    ledger->now = database_clock_time(&ledger->clock);
    log_event(event, ledger->clock.leap);
    if (is_start && timekeeping_ahead_ms(ledger))
        log_line(LOG_LEVEL_WARNING, "clock",
                 "a database is dated %" PRIu64 " s ahead of the wall clock, and its time stands "
                 "still; mend the clock, or if it is right run 'freshet clock rewind'",
                 timekeeping_ahead_ms(ledger) / 1000);
}

static void follow_wall_clock(struct ledger *ledger)
{
    log_line(LOG_LEVEL_INFO, "clock", "the operator has moved database time by %" PRId64 " s",
             ledger->clock.leap / 1000);
    database_clock_follow(&ledger->clock);
    ledger->now = database_clock_time(&ledger->clock);
}

void timekeeping_accept(struct ledger *ledger)
{
    if (ledger->clock.leap > 0)
        follow_wall_clock(ledger);
}

static bool rewind_database(struct ledger *ledger, struct database *database)
{
    struct error damage;
    if (database_open(ledger, database, &damage) || database_tick_back(ledger, database, &damage)) {
        log_line(LOG_LEVEL_ERROR, "clock", "cannot rewind database %" PRIu32 ": %s", database->id,
                 damage.message);
        return false;
    }
    registry_renew_generation(ledger, database);
    return true;
}

void timekeeping_rewind(struct ledger *ledger, database_ids *rewound)
{
    if (ledger->clock.leap < 0)
        follow_wall_clock(ledger);
    ledger->next_reaping = ledger->next_import_check = ledger->now; /* Each plans its next anew. */
    VECTOR_EACH (database, &ledger->databases)
        if (*database && (*database)->head.time - ledger->now > CLOCK_CORRECTION_MS_MAX &&
            rewind_database(ledger, *database))
            VECTOR_PUSH(rewound, (*database)->id);
}
