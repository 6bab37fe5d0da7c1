/* Stands in for every call that makes something durable. It is preloaded into the `freshet`
 * program, where each such call asks the socket that SYNC_SOCKET names, and waits for an errno.
 * It is linked into the test too, which then spends no time on syncs. */
#pragma once

#include <sys/types.h>

#define SYNC_SOCKET "SYNC_SOCKET"

/* How many this process has made. */
extern _Atomic unsigned sync_count;

struct sync {
    ino_t inode;
    /* Of a write to a descriptor with O_DSYNC, which makes no other write durable; else 0. */
    size_t offset;
    size_t size;
};
