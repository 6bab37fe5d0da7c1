/* A thread that makes one slow call at a time, for a thread that must not wait for it. */
#pragma once

#include "base/error.h"
#include "base/system/thread.h"

typedef int async_function(void *context, struct error *error);

struct async_call {
    struct thread thread; /* End it with thread_close(), while it is not busy. */
    bool is_busy;         /* From async_call_begin() until the outcome is collected. */

    /* Private: */
    struct thread *caller;
    async_function *function;
    void *context;
    struct error outcome;
    atomic_bool has_begun;
    atomic_bool has_ended;
};

/* Starts the thread of a zeroed struct. It wakes `caller` as each call ends. */
void async_call_start(struct async_call *call, const char *thread_name, struct thread *caller,
                      async_function *function, void *context);

void async_call_begin(struct async_call *call); /* Not while busy. */

/* Once the call has ended: its outcome, with a code of 0 for success. Otherwise NULL. */
const struct error *async_call_collect(struct async_call *call);
