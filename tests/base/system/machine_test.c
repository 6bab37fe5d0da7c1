/* Finding the limits on memory, and fitting the settings to them. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/system/settings.h"
#include "tests/support/scratch.h"

#define MIB (UINT64_C(1) << 20)

TestSuite(machine, .timeout = 30);

static void put_file(const char *root, const char *name, const char *text)
{
    char *path = scratch_printf("%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "we");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

Test(machine, a_version_2_cgroup_is_bound_by_those_above_it)
{
    const char *root = scratch_folder();
    put_file(root, "proc/self/cgroup", "0::/system.slice/freshet.service\n");
    put_file(root, "sys/fs/cgroup/system.slice/freshet.service/memory.max", "max\n");
    cr_assert_gt(machine_measure(root).resident, 100 * MIB);
    put_file(root, "sys/fs/cgroup/system.slice/memory.max", "5000\n");
    cr_assert_eq(machine_measure(root).resident, 5000);
    put_file(root, "sys/fs/cgroup/system.slice/freshet.service/memory.high", "4000\n");
    cr_assert_eq(machine_measure(root).resident, 4000);
}

Test(machine, a_container_has_its_version_1_cgroup_at_the_mount_point)
{
    const char *root = scratch_folder();
    put_file(root, "proc/self/cgroup", "5:cpu,cpuacct:/docker/f00\n4:memory:/docker/f00\n0::/\n");
    put_file(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "6000\n");
    cr_assert_eq(machine_measure(root).resident, 6000);
}

static uint64_t all_bounds(const struct settings *settings)
{
    return settings->memory_budget + settings->http_buffer_bytes +
           (1 + 4 * settings->workers) * settings->cache_bytes;
}

Test(machine, defaults_fit_each_kind_of_limit)
{
    const struct machine machines[] = {{700 * MIB, UINT64_MAX, UINT64_MAX},
                                       {65536 * MIB, 700 * MIB, UINT64_MAX},
                                       {65536 * MIB, UINT64_MAX, 1200 * MIB}};
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        struct settings settings = settings_defaults();
        settings.workers = 4;
        settings_fit(&settings, &machines[i]);
        cr_assert_eq(settings.workers, i ? 1 : 4, "stacks count under an rlimit");
        cr_assert_gt(settings.memory_budget, 200 * MIB);
        cr_assert_lt(all_bounds(&settings), (i ? 400 : 550) * MIB);
        cr_assert_leq(settings.query_bytes, settings.memory_budget / 4);
        cr_assert_leq(settings.update_log_bytes, machines[i].address_space / 8);
    }
}

Test(machine, a_large_machine_keeps_the_usual_defaults_and_what_was_set_stands)
{
    struct error error;
    struct settings settings = settings_defaults();
    settings_fit(&settings, &(struct machine){32768 * MIB, UINT64_MAX, UINT64_MAX});
    cr_assert(settings.cache_bytes == 128 * MIB && settings.query_bytes == 512 * MIB);
    cr_assert_eq(settings.memory_budget, 16384 * MIB);

    cr_assert_eq(settings_set(&settings, "cache-bytes", "1GiB", &error), 0);
    cr_assert_eq(settings_set(&settings, "memory-budget", "40MiB", &error), 0);
    settings_fit(&settings, &(struct machine){700 * MIB, UINT64_MAX, UINT64_MAX});
    cr_assert(settings.cache_bytes == 1024 * MIB && settings.memory_budget == 40 * MIB);
    cr_assert_eq(settings.query_bytes, 10 * MIB);
}
