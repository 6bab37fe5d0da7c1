#include <dirent.h>
#include <ftw.h>
#include <stdio.h>

#include "base/vector.h"
#include "tests/soak/soak.h"

enum { HEAP, DESCRIPTORS, DISK, GAUGE_COUNT };
enum { THIRDS = 3, OPEN_FOLDERS_MAX = 8, BLOCK_BYTES = 512, KIB = 1024 };

/* A peak may pass the one before by a tenth and by this much, as bursts differ. */
static const struct gauge {
    const char *name;
    double slack;
} gauges[GAUGE_COUNT] = {{"heap, KiB", 512}, {"descriptors", 2}, {"disk, KiB", 512}};

struct sample {
    double of[GAUGE_COUNT];
};

static struct watched {
    const char *name;
    VECTOR(struct sample) samples;
} watched[WATCHED_COUNT];

static double disk_bytes;

static int add_file(const char *path, const struct stat *status, int type)
{
    (void)path;
    if (type == FTW_F)
        disk_bytes += (double)status->st_blocks * BLOCK_BYTES;
    return 0;
}

static double count_descriptors(pid_t process)
{
    DIR *folder = opendir(text("/proc/%d/fd", process));
    REQUIRE(folder);
    double count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

void growth_sample(size_t index, const char *folder, pid_t process)
{
    disk_bytes = 0;
    REQUIRE(ftw(folder, add_file, OPEN_FOLDERS_MAX) == 0);
    watched[index].name = folder;
    VECTOR_PUSH(&watched[index].samples,
                (struct sample){{process_anonymous_bytes(process) / KIB, count_descriptors(process),
                                 disk_bytes / KIB}});
}

static bool report_gauge(const struct watched *one, size_t gauge)
{
    double peaks[THIRDS] = {0};
    for (size_t i = 0; i < one->samples.count; i++) {
        double *peak = &peaks[i * THIRDS / one->samples.count];
        if (one->samples.items[i].of[gauge] > *peak)
            *peak = one->samples.items[i].of[gauge];
    }
    bool is_level = peaks[2] <= peaks[1] * 1.1 + gauges[gauge].slack;
    printf("%-9s %-12s %8.0f %8.0f %8.0f  %s\n", one->name, gauges[gauge].name, peaks[0], peaks[1],
           peaks[2], is_level ? "level" : "GROWS");
    return is_level;
}

bool growth_report(void)
{
    bool is_level = true;
    puts("Peaks in each third of the calm:");
    for (size_t i = 0; i < WATCHED_COUNT; i++) {
        REQUIRE(watched[i].samples.count >= THIRDS);
        for (size_t gauge = 0; gauge < GAUGE_COUNT; gauge++)
            is_level &= report_gauge(&watched[i], gauge);
    }
    return is_level;
}
