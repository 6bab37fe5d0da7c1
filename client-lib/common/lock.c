#include "client-lib/common/lock.h"

#include "base/value/instant.h"

void lock_enable(struct client_lock *lock)
{
    *lock = (struct client_lock){true, .mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&lock->turned, &steady);
    pthread_condattr_destroy(&steady);
}

void lock_disable(struct client_lock *lock)
{
    pthread_cond_destroy(&lock->turned);
    pthread_mutex_destroy(&lock->mutex);
    lock->is_enabled = false;
}

struct client_lock *lock_acquire(struct client_lock *lock)
{
    if (lock->is_enabled) {
        pthread_mutex_lock(&lock->mutex);
        lock->depth++;
    }
    return lock;
}

void lock_release(struct client_lock *const *lock)
{
    if ((*lock)->is_enabled) {
        (*lock)->depth--;
        pthread_mutex_unlock(&(*lock)->mutex);
    }
}

void lock_await_turn(struct client_lock *lock, int64_t until)
{
    unsigned depth = lock->depth;
    lock->depth = 0;
    for (unsigned i = 1; i < depth; i++)
        pthread_mutex_unlock(&lock->mutex);
    if (until == INSTANT_NEVER)
        pthread_cond_wait(&lock->turned, &lock->mutex);
    else
        pthread_cond_timedwait(&lock->turned, &lock->mutex,
                               &(struct timespec){until / 1000, until % 1000 * 1000000});
    for (unsigned i = 1; i < depth; i++)
        pthread_mutex_lock(&lock->mutex);
    lock->depth = depth;
}

void lock_wake_waiters(struct client_lock *lock)
{
    if (lock->is_enabled)
        pthread_cond_broadcast(&lock->turned);
}
