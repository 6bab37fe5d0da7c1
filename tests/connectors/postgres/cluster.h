/* A private PostgreSQL on loopback, for the tests and the benchmarks. It trusts every connection,
 * and ends with the thread that started it. Under root it runs as the user "postgres". */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The path of one of PostgreSQL's programs: in $PG_BIN, or else where the build found them. It
 * lasts until the process ends. */
const char *cluster_program(const char *name);

enum { CLUSTER_DSN_BYTES = 128 };

struct cluster {
    const char *folder;          /* Empty at first, and in a place that any user can reach. */
    char dsn[CLUSTER_DSN_BYTES]; /* Of a superuser. The same after a restart. */
    int port;                    /* Reserved until the process ends. */
    pid_t process;               /* 0 while it is down. */
};

/* Returns once it takes connections; false if it never does. `flags` is NULL-ended, such as
 * "--wal_level=logical". Set only `folder` at first; a stopped one starts again with its data. */
bool cluster_start(struct cluster *cluster, const char *const *flags);

/* SIGQUIT leaves nothing running. After SIGKILL, start it again, which clears up. */
void cluster_stop(struct cluster *cluster, int signal_number);
