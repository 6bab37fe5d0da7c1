#include "client-lib/link/poller.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/value/instant.h"

static bool add(const struct poller *poller, int fd)
{
    struct epoll_event interest = {.events = EPOLLIN};
    return epoll_ctl(poller->epoll, EPOLL_CTL_ADD, fd, &interest) == 0;
}

bool poller_open(struct poller *poller)
{
    *poller = (struct poller){.is_open = true, .deadline = INSTANT_NEVER};
    poller->epoll = epoll_create1(EPOLL_CLOEXEC);
    poller->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    poller->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (poller->epoll >= 0 && poller->timer >= 0 && poller->event >= 0 &&
        add(poller, poller->timer) && add(poller, poller->event))
        return true;
    poller_close(poller);
    return false;
}

bool poller_add_link(struct poller *poller, const struct server_link *link)
{
    return !poller->is_open || !link->socket ||
           (add(poller, link->fds[LINK_SOCKET_FD]) && add(poller, link->fds[LINK_MONITOR_FD]));
}

/* ZeroMQ closes its descriptors later, on another thread, so they would not leave by themselves. */
void poller_remove_link(struct poller *poller, const struct server_link *link)
{
    for (size_t i = 0; poller->is_open && link->socket && i < LINK_FD_COUNT; i++)
        epoll_ctl(poller->epoll, EPOLL_CTL_DEL, link->fds[i], NULL);
}

void poller_set(struct poller *poller, bool due, int64_t deadline)
{
    if (!poller->is_open)
        return;
    eventfd_t count;
    if (due && !poller->is_signalled)
        eventfd_write(poller->event, 1);
    else if (!due && poller->is_signalled)
        eventfd_read(poller->event, &count);
    poller->is_signalled = due;
    if (deadline == poller->deadline)
        return;
    poller->deadline = deadline;
    struct itimerspec when = {0}; /* Setting a timer also forgets that it has fired. */
    if (deadline != INSTANT_NEVER)
        when.it_value = (struct timespec){deadline / 1000, deadline % 1000 * 1000000};
    timerfd_settime(poller->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

void poller_close(struct poller *poller)
{
    int kept = errno;
    const int fds[] = {poller->epoll, poller->timer, poller->event};
    for (size_t i = 0; poller->is_open && i < COUNT_OF(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    *poller = (struct poller){0};
    errno = kept;
}
