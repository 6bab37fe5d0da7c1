#include "broker/journal/core/timekeeping.h"

#include <inttypes.h>

#include "base/system/log.h"
#include "broker/journal/core/database.h"
#include "broker/journal/core/registry.h"

uint64_t timekeeping_leap_ms(const struct journal_core *core)
{
    return core->clock.leap > 0 ? (uint64_t)core->clock.leap : 0;
}

uint64_t timekeeping_ahead_ms(const struct journal_core *core)
{
    int64_t latest = core->now;
    VECTOR_EACH (database, &core->databases)
        if (*database && (*database)->head.time > latest)
            latest = (*database)->head.time;
    int64_t ahead = latest - core->clock.reading.wall;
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

void timekeeping_advance(struct journal_core *core, struct clock_reading reading)
{
    bool is_start = !core->clock.has_started;
    enum clock_event event = database_clock_advance(&core->clock, reading);
    core->now = database_clock_time(&core->clock);
    log_event(event, core->clock.leap);
    if (is_start && timekeeping_ahead_ms(core))
        log_line(LOG_LEVEL_WARNING, "clock",
                 "a database is dated %" PRIu64 " s ahead of the wall clock, and its time stands "
                 "still; mend the clock, or if it is right run 'freshet clock rewind'",
                 timekeeping_ahead_ms(core) / 1000);
}

static void follow_wall_clock(struct journal_core *core)
{
    log_line(LOG_LEVEL_INFO, "clock", "the operator has moved database time by %" PRId64 " s",
             core->clock.leap / 1000);
    database_clock_follow(&core->clock);
    core->now = database_clock_time(&core->clock);
}

void timekeeping_accept(struct journal_core *core)
{
    if (core->clock.leap > 0)
        follow_wall_clock(core);
}

static bool rewind_database(struct journal_core *core, struct database *database)
{
    struct error damage;
    if (database_open(core, database, &damage) || database_tick_back(core, database, &damage)) {
        log_line(LOG_LEVEL_ERROR, "clock", "cannot rewind database %" PRIu32 ": %s", database->id,
                 damage.message);
        return false;
    }
    registry_renew_generation(core, database);
    return true;
}

void timekeeping_rewind(struct journal_core *core, database_ids *rewound)
{
    if (core->clock.leap < 0)
        follow_wall_clock(core);
    core->next_reaping = core->next_import_check = core->now; /* Each plans its next anew. */
    VECTOR_EACH (database, &core->databases)
        if (*database && (*database)->head.time - core->now > CLOCK_CORRECTION_MS_MAX &&
            rewind_database(core, *database))
            VECTOR_PUSH(rewound, (*database)->id);
}
