#include "broker/journal/async_call.h"

#include "base/invariant.h"

static void run(void *context)
{
    struct async_call *call = context;
    for (; !call->thread.is_stopping; thread_wait(&call->thread, -1)) {
        if (!atomic_exchange(&call->has_begun, false))
            continue;
        call->outcome.code = (enum error_code)call->function(call->context, &call->outcome);
        call->has_ended = true;
        thread_wake(call->caller);
    }
}

void async_call_start(struct async_call *call, const char *thread_name, struct thread *caller,
                      async_function *function, void *context)
{
    call->caller = caller;
    call->function = function;
    call->context = context;
    INVARIANT(thread_init(&call->thread) && thread_start(&call->thread, thread_name, run, call));
}

void async_call_begin(struct async_call *call)
{
    call->is_busy = true;
    call->has_begun = true;
    thread_wake(&call->thread);
}

const struct error *async_call_collect(struct async_call *call)
{
    if (!call->has_ended)
        return NULL;
    call->has_ended = false;
    call->is_busy = false;
    return &call->outcome;
}
