/* This process's memory, and the limits on it. Any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* In bytes; UINT64_MAX where there is no limit. */
struct machine {
    uint64_t resident;      /* The least of the machine's memory and its cgroups' limits. */
    uint64_t data;          /* RLIMIT_DATA, which also counts stacks and pages never touched. */
    uint64_t address_space; /* RLIMIT_AS, which counts mapped files as well. */
};

/* `root` is put before the paths in /proc and /sys; it is "" but in tests. */
struct machine machine_measure(const char *root);

/* What is resident and not mapped from a file; 0 if that cannot be read. */
size_t machine_anonymous_bytes(void);
