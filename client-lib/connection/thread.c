/* The library's own thread, which processes a client whenever freshet_fd() is readable. */
#include <errno.h>
#include <poll.h>

#include "client-lib/connection/state.h"

void freshet_lock(freshet_client *client)
{
    lock_acquire(&client->lock);
}

void freshet_unlock(freshet_client *client)
{
    lock_release(&(struct client_lock *){&client->lock});
}

/* False once the client has ended. */
static bool take_turn(freshet_client *client)
{
    LOCK_CLIENT(client);
    struct error ignored;
    client_process_now(client, &ignored);
    lock_wake_waiters(&client->lock);
    return client->core.state != CORE_ENDED;
}

static void thread_main(void *context)
{
    freshet_client *client = context;
    struct pollfd fds[] = {{client->thread.wake, POLLIN, 0}, {client->poller.epoll, POLLIN, 0}};
    while (!client->thread.is_stopping && take_turn(client))
        poll(fds, COUNT_OF(fds), -1);
}

static int start(freshet_client *client, struct error *error)
{
    if (client->lock.is_enabled)
        return FAIL(error, ERROR_USAGE, "the client already has its thread");
    if (client_check_may_block(client, error))
        return (int)error->code;
    lock_enable(&client->lock);
    if (freshet_fd(client) >= 0 && thread_init(&client->thread) &&
        thread_start(&client->thread, NULL, thread_main, client))
        return 0;
    error_set(error, errno == ENOMEM ? ERROR_NO_MEMORY : ERROR_UNAVAILABLE,
              "cannot start a thread: %m");
    client_stop_thread(client);
    return (int)error->code;
}

freshet_code freshet_start_thread(freshet_client *client, freshet_error *error)
{
    struct error cause;
    return error_export_if(start(client, &cause), &cause, error);
}

void client_stop_thread(freshet_client *client)
{
    thread_close(&client->thread);
    if (client->lock.is_enabled)
        lock_disable(&client->lock);
}
