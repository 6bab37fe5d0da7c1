#include "broker/journal/errand.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/invariant.h"
#include "base/memory.h"

struct errand {
    pthread_t thread;
    sem_t begun;
    int wake;
    errand_call *call; /* NULL while it is not busy. */
    void *context;
    struct error outcome;
    atomic_bool has_ended;
};

static void *run(void *context)
{
    struct errand *errand = context;
    for (;;) {
        if (sem_wait(&errand->begun))
            continue;
        if (!errand->call)
            return NULL;
        errand->outcome.code = (enum error_code)errand->call(errand->context, &errand->outcome);
        errand->has_ended = true;
        eventfd_write(errand->wake, 1);
    }
}

struct errand *errand_new(const char *thread_name, int wake)
{
    struct errand *errand = memory_new(sizeof *errand);
    errand->wake = wake;
    sem_init(&errand->begun, 0, 0);
    int status = pthread_create(&errand->thread, NULL, run, errand);
    INVARIANT(!status);
    pthread_setname_np(errand->thread, thread_name);
    return errand;
}

void errand_destroy(struct errand **errand)
{
    if (!*errand)
        return;
    sem_post(&(*errand)->begun);
    pthread_join((*errand)->thread, NULL);
    sem_destroy(&(*errand)->begun);
    free(*errand);
    *errand = NULL;
}

void errand_begin(struct errand *errand, errand_call *call, void *context)
{
    errand->call = call;
    errand->context = context;
    sem_post(&errand->begun);
}

bool errand_is_busy(const struct errand *errand)
{
    return errand->call;
}

const struct error *errand_collect(struct errand *errand)
{
    if (!errand->has_ended)
        return NULL;
    errand->has_ended = false;
    errand->call = NULL;
    return &errand->outcome;
}
