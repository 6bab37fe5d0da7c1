#include "cli/daemon.h"

#include <czmq.h>
#include <sys/resource.h>

#include "base/memory.h"
#include "base/system/quota.h"

/* Each client takes a file descriptor. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

void daemon_fit_memory(struct settings *settings)
{
    struct machine machine = machine_measure("");
    settings_fit(settings, &machine);
    quota_set_budget(settings->memory_budget);
    if (machine.data != UINT64_MAX || machine.address_space != UINT64_MAX)
        memory_share_one_heap();
}

sigset_t daemon_prepare(void)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN); /* A limit on file size is then one more full disk. */
    allow_many_files();
    memory_spread_freeing();
    zsys_handler_set(NULL);
    return stops;
}
