/* The one descriptor that a host's loop watches: an epoll over the link's descriptors, a timer for
 * the core's deadline, and a bell for work that is due now. */
#pragma once

#include "client-lib/link.h"

/* Closed when zeroed, and then every call but doorbell_open() does nothing. */
struct doorbell {
    bool is_open;
    bool is_ringing;
    int epoll;
    int timer;
    int bell;
    int64_t deadline;
};

/* These two set errno when they fail. */
bool doorbell_open(struct doorbell *doorbell);
bool doorbell_add_link(struct doorbell *doorbell, const struct link *link);

void doorbell_remove_link(struct doorbell *doorbell, const struct link *link);

/* Readable from now if `due`, and in any case from `deadline`, in steady milliseconds. It costs a
 * system call only for what has changed. */
void doorbell_set(struct doorbell *doorbell, bool due, int64_t deadline);

void doorbell_close(struct doorbell *doorbell);
