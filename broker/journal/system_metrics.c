#include "broker/journal/system_metrics.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>

#include "base/system/machine.h"
#include "store/log/disk.h"
#include "store/updates/update_log.h"

enum { STAT_BLOCK_BYTES = 512 };

static uint64_t bytes_on_disk(int folder, const char *name)
{
    struct stat file;
    return fstatat(folder, name, &file, 0) ? 0 : (uint64_t)file.st_blocks * STAT_BLOCK_BYTES;
}

void system_metrics_read(const struct store *store, Wire__JournalMetrics *metrics)
{
    int folder = store->folder;
    metrics->journal_bytes = bytes_on_disk(folder, JOURNAL_FILE);
    metrics->index_bytes = bytes_on_disk(folder, INDEXES_FILE);
    metrics->update_log_bytes = bytes_on_disk(folder, UPDATE_LOG_FILE);
    struct statvfs disk;
    if (fstatvfs(folder, &disk) == 0) {
        metrics->disk_free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
        metrics->disk_bytes = (uint64_t)disk.f_blocks * disk.f_frsize;
    }
    struct timespec cpu = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    metrics->cpu_seconds = (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9;
    metrics->memory_bytes = machine_anonymous_bytes();
}
