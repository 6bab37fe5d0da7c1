#include "client-lib/doorbell.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/value/instant.h"

static bool add(const struct doorbell *doorbell, int fd)
{
    struct epoll_event interest = {.events = EPOLLIN};
    return epoll_ctl(doorbell->epoll, EPOLL_CTL_ADD, fd, &interest) == 0;
}

bool doorbell_open(struct doorbell *doorbell)
{
    *doorbell = (struct doorbell){.is_open = true, .deadline = INSTANT_NEVER};
    doorbell->epoll = epoll_create1(EPOLL_CLOEXEC);
    doorbell->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    doorbell->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (doorbell->epoll >= 0 && doorbell->timer >= 0 && doorbell->bell >= 0 &&
        add(doorbell, doorbell->timer) && add(doorbell, doorbell->bell))
        return true;
    doorbell_close(doorbell);
    return false;
}

bool doorbell_add_link(struct doorbell *doorbell, const struct link *link)
{
    return !doorbell->is_open || !link->socket ||
           (add(doorbell, link->fds[LINK_SOCKET_FD]) && add(doorbell, link->fds[LINK_MONITOR_FD]));
}

/* ZeroMQ closes its descriptors later, on another thread, so they would not leave by themselves. */
void doorbell_remove_link(struct doorbell *doorbell, const struct link *link)
{
    for (size_t i = 0; doorbell->is_open && link->socket && i < LINK_FD_COUNT; i++)
        epoll_ctl(doorbell->epoll, EPOLL_CTL_DEL, link->fds[i], NULL);
}

void doorbell_set(struct doorbell *doorbell, bool due, int64_t deadline)
{
    if (!doorbell->is_open)
        return;
    eventfd_t rings;
    if (due && !doorbell->is_ringing)
        eventfd_write(doorbell->bell, 1);
    else if (!due && doorbell->is_ringing)
        eventfd_read(doorbell->bell, &rings);
    doorbell->is_ringing = due;
    if (deadline == doorbell->deadline)
        return;
    doorbell->deadline = deadline;
    struct itimerspec when = {0}; /* Setting a timer also forgets that it has fired. */
    if (deadline != INSTANT_NEVER)
        when.it_value = (struct timespec){deadline / 1000, deadline % 1000 * 1000000};
    timerfd_settime(doorbell->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

void doorbell_close(struct doorbell *doorbell)
{
    int kept = errno;
    const int fds[] = {doorbell->epoll, doorbell->timer, doorbell->bell};
    for (size_t i = 0; doorbell->is_open && i < COUNT_OF(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    *doorbell = (struct doorbell){0};
    errno = kept;
}
