/* The one descriptor that an application's event loop watches: an epoll over the link's
 * descriptors, a timer for the next deadline, and an eventfd for work that is due now. One thread
 * at a time. */
#pragma once

#include "client-lib/link/link.h"

/* Closed when zeroed, and then every call but poller_open() does nothing. */
struct poller {
    bool is_open;
    bool is_signalled;
    int epoll;
    int timer;
    int event;
    int64_t deadline;
};

/* These two set errno when they fail. */
bool poller_open(struct poller *poller);
bool poller_add_link(struct poller *poller, const struct server_link *link);

void poller_remove_link(struct poller *poller, const struct server_link *link);

/* Readable from now if `due`, and in any case from `deadline`, in steady milliseconds. It costs a
 * system call only for what has changed. */
void poller_set(struct poller *poller, bool due, int64_t deadline);

void poller_close(struct poller *poller);
