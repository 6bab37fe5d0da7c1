#include "store/index/checkpointer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/invariant.h"
#include "base/memory.h"
#include "base/system/background.h"
#include "base/system/clock.h"
#include "base/system/log.h"
#include "store/index/maintenance.h"
#include "store/log/envelope.h"

enum {
    CHECKPOINT_BYTES = 24 << 20,   /* Of the journal. Over: a checkpoint begins. */
    BACKLOG_BYTES_MAX = 128 << 20, /* Over: writers wait. */
    IDLE_MS = 250,                 /* With no write for this long, a checkpoint begins. */
    RETRY_MS = 1000,
    TRIM_PAUSE_MS = 1000, /* History that ages out is trimmed at most this often. */
    SLEEP_MS_MAX = 60000, /* While waiting on database time, which may leap. */
    NICENESS = 5,
};

struct keeper {
    const struct settings *settings;
    struct upkeep *upkeep;
    int wake;
    pthread_t thread;
    atomic_bool is_stopping;

    pthread_mutex_t lock; /* For all below. */
    pthread_cond_t changed;
    VECTOR(uint32_t) touched;
    uint64_t positions; /* Noted since the last checkpoint began. */
    uint64_t bytes;
    uint64_t backlog_bytes; /* Noted, and not yet in a durable checkpoint. */
    int64_t idle_at;        /* On the steady clock; INSTANT_NEVER if no checkpoint is wanted. */
    struct error failure;
};

static bool is_checkpoint_urgent(const struct keeper *keeper)
{
    return keeper->positions >= keeper->settings->checkpoint_positions ||
           keeper->bytes >= CHECKPOINT_BYTES;
}

void keeper_note(struct keeper *keeper, const struct commit_group *durable)
{
    if (!durable->segments.count && !durable->changes.count)
        return;
    pthread_mutex_lock(&keeper->lock);
    bool was_waiting = keeper->idle_at == INSTANT_NEVER, was_urgent = is_checkpoint_urgent(keeper);
    VECTOR_EACH (segment, &durable->segments) {
        struct segment_header header = segment_header(buffer_slice(&segment->bytes));
        keeper->positions += header.last - header.first + 1;
        keeper->bytes += segment->bytes.size;
        keeper->backlog_bytes += segment->bytes.size;
        if (!keeper->touched.count ||
            keeper->touched.items[keeper->touched.count - 1] != segment->database)
            VECTOR_PUSH(&keeper->touched, segment->database);
    }
    keeper->idle_at = clock_steady_ms() + IDLE_MS;
    if (was_waiting || (!was_urgent && is_checkpoint_urgent(keeper)))
        pthread_cond_signal(&keeper->changed);
    pthread_mutex_unlock(&keeper->lock);
}

bool keeper_is_far_behind(struct keeper *keeper, struct error *cause)
{
    pthread_mutex_lock(&keeper->lock);
    bool is_far_behind = keeper->backlog_bytes >= BACKLOG_BYTES_MAX;
    if (is_far_behind)
        *cause = keeper->failure;
    pthread_mutex_unlock(&keeper->lock);
    return is_far_behind;
}

/* ---- Its thread. Each function is called with the lock, and lets go of it to work or wait. */

static void sleep_until(struct keeper *keeper, int64_t steady_ms)
{
    if (keeper->is_stopping)
        return;
    struct timespec end = {steady_ms / 1000, steady_ms % 1000 * 1000000};
    if (steady_ms == INSTANT_NEVER)
        pthread_cond_wait(&keeper->changed, &keeper->lock);
    else
        pthread_cond_clockwait(&keeper->changed, &keeper->lock, CLOCK_MONOTONIC, &end);
}

static bool checkpoint(struct keeper *keeper)
{
    VECTOR_EACH (database, &keeper->touched)
        upkeep_touch(keeper->upkeep, *database);
    /* An urgent one is followed by another, if only to let its memory go once writes stop. */
    bool is_urgent = is_checkpoint_urgent(keeper);
    keeper->touched.count = keeper->positions = keeper->bytes = 0;
    keeper->idle_at = is_urgent ? clock_steady_ms() + IDLE_MS : INSTANT_NEVER;
    uint64_t covered_bytes = keeper->backlog_bytes;
    pthread_mutex_unlock(&keeper->lock);
    struct error error = {0};
    while (!error.code && !keeper->is_stopping && upkeep_needs_checkpoint(keeper->upkeep))
        upkeep_checkpoint(keeper->upkeep, &error);
    if (!is_urgent)
        upkeep_rest(keeper->upkeep);
    pthread_mutex_lock(&keeper->lock);
    if (error.code && !keeper->failure.code)
        log_line(LOG_LEVEL_ERROR, "journal", "checkpoints are failing: %s", error.message);
    keeper->failure = error;
    if (!error.code)
        keeper->backlog_bytes -= covered_bytes;
    eventfd_write(keeper->wake, 1);
    return !error.code;
}

/* Returns when to trim again, on the steady clock. It goes on even if a checkpoint is due, or a
 * flood could outgrow retention; but not once writers have to wait for that checkpoint. */
static int64_t trim(struct keeper *keeper)
{
    int64_t now = clock_database_ms(), again = now;
    int code = 0;
    for (bool is_first = true; !code && again <= now && !keeper->is_stopping; is_first = false) {
        if (!is_first && keeper->backlog_bytes >= BACKLOG_BYTES_MAX)
            return 0;
        if (!is_first) /* Lets commits have the journal's write lock. */
            sleep_until(keeper, clock_steady_ms() + 1);
        pthread_mutex_unlock(&keeper->lock);
        struct error error;
        code = upkeep_trim(keeper->upkeep, now, &again, &error);
        pthread_mutex_lock(&keeper->lock);
    }
    if (!code && again == INSTANT_NEVER)
        return INSTANT_NEVER;
    int64_t wait = code || again <= now ? RETRY_MS : again - now + TRIM_PAUSE_MS;
    return clock_steady_ms() + (wait < SLEEP_MS_MAX ? wait : SLEEP_MS_MAX);
}

static void *run(void *context)
{
    struct keeper *keeper = context;
    background_begin(NICENESS);
    int64_t trim_at = 0, retry_at = 0;
    pthread_mutex_lock(&keeper->lock);
    while (!keeper->is_stopping) {
        int64_t now = clock_steady_ms();
        if (keeper->idle_at == INSTANT_NEVER && upkeep_needs_checkpoint(keeper->upkeep))
            keeper->idle_at = now + IDLE_MS;
        int64_t checkpoint_at = is_checkpoint_urgent(keeper) ? now : keeper->idle_at;
        if (checkpoint_at < retry_at)
            checkpoint_at = retry_at;
        if (checkpoint_at <= now) {
            retry_at = checkpoint(keeper) ? 0 : clock_steady_ms() + RETRY_MS;
            trim_at = trim(keeper);
        } else if (trim_at <= now) {
            trim_at = trim(keeper);
        } else {
            sleep_until(keeper, checkpoint_at < trim_at ? checkpoint_at : trim_at);
        }
    }
    pthread_mutex_unlock(&keeper->lock);
    return NULL;
}

struct keeper *keeper_start(struct store *store, const struct settings *settings, int wake)
{
    struct keeper *keeper = memory_new(sizeof *keeper);
    keeper->settings = settings;
    keeper->upkeep = upkeep_new(store);
    keeper->wake = wake;
    keeper->idle_at = upkeep_needs_checkpoint(keeper->upkeep) ? 0 : INSTANT_NEVER;
    pthread_mutex_init(&keeper->lock, NULL);
    pthread_cond_init(&keeper->changed, NULL);
    int status = pthread_create(&keeper->thread, NULL, run, keeper);
    INVARIANT(!status);
    pthread_setname_np(keeper->thread, "keeper");
    return keeper;
}

void keeper_stop(struct keeper **keeper)
{
    struct keeper *old = *keeper;
    if (!old)
        return;
    pthread_mutex_lock(&old->lock);
    old->is_stopping = true;
    pthread_cond_signal(&old->changed);
    pthread_mutex_unlock(&old->lock);
    pthread_join(old->thread, NULL);
    upkeep_destroy(&old->upkeep);
    pthread_cond_destroy(&old->changed);
    pthread_mutex_destroy(&old->lock);
    VECTOR_FREE(&old->touched);
    free(old);
    *keeper = NULL;
}
