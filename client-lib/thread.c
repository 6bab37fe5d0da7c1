#include "client-lib/thread.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/value/instant.h"
#include "client-lib/client.h"

struct client_thread {
    pthread_t id;
    pthread_mutex_t mutex; /* Recursive, since callbacks call the library. */
    unsigned depth;        /* How often its owner holds it. */
    pthread_cond_t turned;
    int work; /* The client's descriptor. */
    int stop;
};

const freshet_client *client_lock(const freshet_client *client)
{
    if (client->thread) {
        pthread_mutex_lock(&client->thread->mutex);
        client->thread->depth++;
    }
    return client;
}

void client_unlock_at_exit(const freshet_client *const *client)
{
    struct client_thread *thread = (*client)->thread;
    if (thread) {
        thread->depth--;
        pthread_mutex_unlock(&thread->mutex);
    }
}

void freshet_lock(freshet_client *client)
{
    client_lock(client);
}

void freshet_unlock(freshet_client *client)
{
    client_unlock_at_exit(&(const freshet_client *){client});
}

void thread_await_turn(struct client_thread *thread, int64_t until)
{
    unsigned depth = thread->depth;
    thread->depth = 0;
    for (unsigned i = 1; i < depth; i++)
        pthread_mutex_unlock(&thread->mutex);
    if (until == INSTANT_NEVER)
        pthread_cond_wait(&thread->turned, &thread->mutex);
    else
        pthread_cond_timedwait(&thread->turned, &thread->mutex,
                               &(struct timespec){until / 1000, until % 1000 * 1000000});
    for (unsigned i = 1; i < depth; i++)
        pthread_mutex_lock(&thread->mutex);
    thread->depth = depth;
}

void thread_wake_waiters(struct client_thread *thread)
{
    if (thread)
        pthread_cond_broadcast(&thread->turned);
}

int thread_spawn(pthread_t *id, void *(*body)(void *), void *context, struct error *error)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(id, NULL, body, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = failure;
    return failure ? FAIL(error, ERROR_UNAVAILABLE, "cannot start a thread: %m") : 0;
}

/* False once the client has ended. */
static bool take_turn(freshet_client *client)
{
    LOCK_CLIENT(client);
    struct error ignored;
    client_process_now(client, &ignored);
    thread_wake_waiters(client->thread);
    return client->core.state != CORE_ENDED;
}

static void *run(void *context)
{
    freshet_client *client = context;
    struct pollfd fds[] = {{client->thread->stop, POLLIN, 0}, {client->thread->work, POLLIN, 0}};
    while (!fds[0].revents && take_turn(client))
        poll(fds, COUNT_OF(fds), -1);
    return NULL;
}

static struct client_thread *thread_new(int work)
{
    struct client_thread *thread = memory_new(sizeof *thread);
    if (!thread)
        return NULL;
    *thread = (struct client_thread){.mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                                     .work = work,
                                     .stop = eventfd(0, EFD_CLOEXEC)};
    if (thread->stop < 0) {
        free(thread);
        return NULL;
    }
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&thread->turned, &steady);
    pthread_condattr_destroy(&steady);
    return thread;
}

static void thread_free(freshet_client *client)
{
    close(client->thread->stop);
    pthread_cond_destroy(&client->thread->turned);
    pthread_mutex_destroy(&client->thread->mutex);
    free(client->thread);
    client->thread = NULL;
}

static int start(freshet_client *client, struct error *error)
{
    if (client->thread)
        return FAIL(error, ERROR_USAGE, "the client already has its thread");
    if (client_check_may_block(client, error))
        return (int)error->code;
    int work = freshet_fd(client);
    client->thread = work < 0 ? NULL : thread_new(work);
    if (!client->thread)
        return FAIL(error, errno == ENOMEM ? ERROR_NO_MEMORY : ERROR_UNAVAILABLE,
                    "cannot start a thread: %m");
    int code = thread_spawn(&client->thread->id, run, client, error);
    if (code)
        thread_free(client);
    return code;
}

freshet_code freshet_start_thread(freshet_client *client, freshet_error *error)
{
    struct error cause;
    return start(client, &cause) ? error_export(&cause, error) : FRESHET_OK;
}

void thread_stop(freshet_client *client)
{
    if (!client->thread)
        return;
    eventfd_write(client->thread->stop, 1);
    pthread_join(client->thread->id, NULL);
    thread_free(client);
}
