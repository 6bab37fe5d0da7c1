#include "broker/journal/vitals.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "broker/journal/state.h"
#include "proto/metrics/report.h"
#include "store/log/disk.h"
#include "store/updates/update_log.h"

enum { STAT_BLOCK_BYTES = 512 };

static uint64_t bytes_on_disk(int folder, const char *name)
{
    struct stat file;
    return fstatat(folder, name, &file, 0) ? 0 : (uint64_t)file.st_blocks * STAT_BLOCK_BYTES;
}

static void measure_disk(int folder, Wire__Vitals *vitals)
{
    vitals->journal_bytes = bytes_on_disk(folder, JOURNAL_FILE);
    vitals->index_bytes = bytes_on_disk(folder, INDEXES_FILE);
    vitals->update_log_bytes = bytes_on_disk(folder, UPDATE_LOG_FILE);
    struct statvfs disk;
    if (fstatvfs(folder, &disk) == 0) {
        vitals->disk_free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
        vitals->disk_bytes = (uint64_t)disk.f_blocks * disk.f_frsize;
    }
}

static void measure_process(Wire__Vitals *vitals)
{
    struct timespec cpu = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    vitals->cpu_seconds = (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9;

    FILE *file = fopen("/proc/self/statm", "re");
    char line[128];
    if (file &&
        fgets(line, sizeof line, file)) { /* Pages: mapped, resident, and of those, files. */
        char *rest = line + strcspn(line, " ");
        uint64_t resident = strtoull(rest, &rest, 10);
        uint64_t in_files = strtoull(rest, &rest, 10);
        vitals->memory_bytes = (resident - in_files) * (uint64_t)sysconf(_SC_PAGESIZE);
    }
    if (file)
        (void)fclose(file);
}

static void put_reply(struct ledger_effects *effects, Wire__Vitals *vitals, Wire__Usage *usage)
{
    Wire__FromJournal reply = WIRE__FROM_JOURNAL__INIT;
    reply.kind_case = usage ? WIRE__FROM_JOURNAL__KIND_USAGE : WIRE__FROM_JOURNAL__KIND_VITALS;
    if (usage)
        reply.usage = usage;
    else
        reply.vitals = vitals;
    frame_put(&effects->replies, &reply.base);
}

static void put_changed_usage(struct ledger *ledger, struct ledger_effects *effects)
{
    TABLE_EACH (struct tenant, tenant, &ledger->tenants) {
        if (tenant->is_surveyed && tenant->surveyed_bytes == tenant->fact_bytes &&
            tenant->surveyed_leases == tenant->lease_count)
            continue;
        tenant->is_surveyed = true;
        tenant->surveyed_bytes = tenant->fact_bytes;
        tenant->surveyed_leases = tenant->lease_count;
        Wire__Usage usage = WIRE__USAGE__INIT;
        usage.tenant = wire_bytes(tenant->name);
        usage.fact_bytes = tenant->fact_bytes;
        usage.leases = tenant->lease_count;
        usage.ceilings = &tenant->ceilings;
        put_reply(effects, NULL, &usage);
    }
}

void vitals_answer(struct ledger *ledger, const struct histogram *syncs, bool is_failing,
                   struct ledger_effects *effects)
{
    if (!ledger->is_surveyed)
        return;
    ledger->is_surveyed = false;
    put_changed_usage(ledger, effects);
    Wire__Histogram wire_syncs = histogram_to_wire(syncs);
    Wire__Histogram lateness = histogram_to_wire(&ledger->tick_lateness);
    Wire__Vitals vitals = WIRE__VITALS__INIT;
    vitals.syncs = &wire_syncs;
    vitals.tick_lateness = &lateness;
    vitals.is_failing = is_failing || ledger->breakdown.code || ledger->hold_cause.code;
    vitals.is_held = ledger->is_held;
    VECTOR_EACH (database, &ledger->databases)
        vitals.positions += *database ? (*database)->durable : 0;
    measure_disk(ledger->store->folder, &vitals);
    measure_process(&vitals);
    vitals.clock_leap_ms = timekeeping_leap_ms(ledger);
    vitals.clock_ahead_ms = timekeeping_ahead_ms(ledger);
    struct followers followers = {0};
    followers_read(ledger, &followers);
    vitals.n_followers = followers.count;
    vitals.followers = followers.rows;
    put_reply(effects, &vitals, NULL);
    arena_free(&followers.arena);
}
