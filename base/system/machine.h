/* The limits on this process's memory. Any thread. */
#pragma once

#include <stdint.h>

/* In bytes; UINT64_MAX where there is no limit. */
struct machine {
    uint64_t resident;      /* The least of the machine's memory and its cgroups' limits. */
    uint64_t data;          /* RLIMIT_DATA, which also counts stacks and pages never touched. */
    uint64_t address_space; /* RLIMIT_AS, which counts mapped files as well. */
};

/* `root` is put before the paths in /proc and /sys; it is "" but in tests. */
struct machine machine_measure(const char *root);
