/* The lock that guards a client, with its tables and subscriptions, once the library's thread
 * processes it. Until then it is disabled, and taking it costs one test. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Disabled when zeroed. */
struct client_lock {
    bool is_enabled;
    unsigned depth;        /* How many times its owner has taken it. */
    pthread_mutex_t mutex; /* Recursive, since callbacks call the library. */
    pthread_cond_t turned;
};

/* Only while no other thread uses the client. */
void lock_enable(struct client_lock *lock);
void lock_disable(struct client_lock *lock);

struct client_lock *lock_acquire(struct client_lock *lock); /* Returns it. */
void lock_release(struct client_lock *const *lock);

/* Takes the lock until the end of the block. */
#define LOCK(lock) \
    __attribute__((cleanup(lock_release), unused)) struct client_lock *locked = lock_acquire(lock)

/* Releases an enabled lock, however many times the caller has taken it, until lock_wake_waiters()
 * or until the steady clock shows `until` milliseconds. */
void lock_await_turn(struct client_lock *lock, int64_t until);
void lock_wake_waiters(struct client_lock *lock);
