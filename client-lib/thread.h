/* The library's own thread, and the lock that then guards a client. Without that thread, locking
 * costs one test. */
#pragma once

#include <pthread.h>

#include "client-lib/errors.h"

struct client_thread;

const freshet_client *client_lock(const freshet_client *client); /* Returns it. */
void client_unlock_at_exit(const freshet_client *const *client);

/* Holds the client's lock to the end of the block. Every public call on a client starts so. */
#define LOCK_CLIENT(client)                                                                \
    __attribute__((cleanup(client_unlock_at_exit), unused)) const freshet_client *locked = \
        client_lock(client)

/* Lets go of the lock, however often the caller holds it, until the thread has taken another turn
 * or it is `until` in steady milliseconds. */
void thread_await_turn(struct client_thread *thread, int64_t until);

void thread_wake_waiters(struct client_thread *thread); /* Accepts NULL. */

/* Starts a thread that takes none of the host's signals. */
int thread_spawn(pthread_t *id, void *(*body)(void *), void *context, struct error *error);

void thread_stop(freshet_client *client); /* If it has one. */
