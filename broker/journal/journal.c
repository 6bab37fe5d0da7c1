#include "broker/journal/journal.h"

#include <czmq.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/invariant.h"
#include "base/memory.h"
#include "base/system/clock.h"
#include "base/system/log.h"
#include "base/value/instant.h"
#include "broker/journal/errand.h"
#include "broker/journal/ledger.h"
#include "broker/journal/vitals.h"
#include "proto/transport/endpoints.h"
#include "store/admin/store.h"
#include "store/index/checkpointer.h"
#include "store/log/wal.h"

enum {
    /* Handing a group to another thread costs two wake-ups, which is only worth it if the next
     * group can be prepared meanwhile for longer than this. */
    SLOW_SYNC_US = 700,
    SYNC_AVERAGE_WEIGHT = 8,
    TIDY_MS = 1000,
    WAIT_MS_MAX = 1000,            /* So that a leap of the wall clock is noticed. */
    PUBLICATIONS_QUEUED_MAX = 128, /* For one worker. Over: it reads the journal instead. */
    COPIED_FRAME_BYTES_MAX = 64 << 10,
};

struct journal {
    struct store *store;
    const struct settings *settings;
    struct ledger *ledger;
    struct ledger_effects effects;
    zsock_t *router;
    zsock_t *workers;
    int wake;        /* An eventfd, for the other threads. */
    int64_t tidy_at; /* On the steady clock. */

    const struct commit_group *group; /* Being written. */
    int64_t sync_us;                  /* A moving average. */
    int64_t last_sync_us;
    struct histogram syncs;
    bool is_failing;
    const char *backup_path;

    struct checkpointer *checkpointer;
    struct errand *syncer;
    struct errand *copier;
    pthread_t thread;
    atomic_bool is_stopping;
};

static void free_frame(void *data, void *hint)
{
    (void)hint;
    free(data);
}

/* Neither socket ever blocks; with no peer there is no one to tell. */
static void send_frame(zsock_t *socket, struct buffer *frame)
{
    if (!frame->size)
        return;
    zmq_msg_t message;
    int status;
    if (frame->size > COPIED_FRAME_BYTES_MAX) {
        status = zmq_msg_init_data(&message, frame->data, frame->size, free_frame, NULL);
        *frame = (struct buffer){0};
    } else {
        status = zmq_msg_init_size(&message, frame->size);
        memcpy(zmq_msg_data(&message), frame->data, frame->size);
        buffer_clear(frame);
    }
    INVARIANT(!status);
    while (zmq_msg_send(&message, zsock_resolve(socket), ZMQ_DONTWAIT) < 0 && errno == EINTR)
        continue;
    zmq_msg_close(&message);
}

static void send_effects(struct journal *journal)
{
    send_frame(journal->workers, &journal->effects.publications);
    send_frame(journal->router, &journal->effects.replies);
}

static void receive(struct journal *journal)
{
    zmq_msg_t message;
    zmq_msg_init(&message);
    while (zmq_msg_recv(&message, zsock_resolve(journal->router), ZMQ_DONTWAIT) >= 0)
        ledger_receive(journal->ledger, slice_of(zmq_msg_data(&message), zmq_msg_size(&message)));
    zmq_msg_close(&message);
}

static int write_group(void *context, struct error *outcome)
{
    struct journal *journal = context;
    int64_t start = clock_steady_us();
    if (wal_commit(journal->store, journal->group, outcome))
        return (int)outcome->code;
    journal->last_sync_us = clock_steady_us() - start;
    if (journal->group->segments.count)
        journal->sync_us += (journal->last_sync_us - journal->sync_us) / SYNC_AVERAGE_WEIGHT;
    checkpointer_note(journal->checkpointer, journal->group);
    return 0;
}

static void settle(struct journal *journal, const struct error *outcome)
{
    if (outcome->code && !journal->is_failing)
        log_line(
            LOG_LEVEL_ERROR, "journal", "commits are refused%s: %s",
            outcome->code == ERROR_STORAGE_FULL
                ? ""
                : " until the server restarts, which will decide those that were being written",
            outcome->message);
    if (!outcome->code && journal->is_failing && journal->group->segments.count)
        log_line(LOG_LEVEL_INFO, "journal", "commits are accepted again");
    if (!outcome->code && journal->group->segments.count)
        histogram_add(&journal->syncs, journal->last_sync_us, 1);
    if (journal->group->segments.count || outcome->code)
        journal->is_failing = outcome->code;
    if (journal->group->segments.count && journal->tidy_at == INSTANT_NEVER)
        journal->tidy_at = clock_steady_ms() + TIDY_MS;
    ledger_settle(journal->ledger, outcome, &journal->effects);
    send_effects(journal);
}

static int make_backup(void *context, struct error *error)
{
    const struct journal *journal = context;
    return store_backup(journal->store, journal->backup_path, error);
}

static void attend_to_backups(struct journal *journal)
{
    const struct error *outcome = errand_collect(journal->copier);
    if (outcome)
        ledger_end_backup(journal->ledger, outcome, &journal->effects);
    if (!errand_is_busy(journal->copier) &&
        (journal->backup_path = ledger_next_backup(journal->ledger)))
        errand_begin(journal->copier, make_backup, journal);
}

/* True if there may be more to do at once. */
static bool work(struct journal *journal)
{
    const struct error *synced = errand_collect(journal->syncer);
    if (synced)
        settle(journal, synced);
    receive(journal);
    struct error outcome;
    ledger_hold(journal->ledger, checkpointer_is_far_behind(journal->checkpointer, &outcome),
                &outcome);
    bool has_more = ledger_prepare(journal->ledger, clock_read());
    clock_set_database_offset(ledger_clock(journal->ledger)->offset);
    const struct commit_group *group = ledger_seal(journal->ledger);
    if (group) {
        journal->group = group;
        if (journal->sync_us > SLOW_SYNC_US) {
            errand_begin(journal->syncer, write_group, journal);
        } else {
            write_group(journal, &outcome);
            settle(journal, &outcome);
        }
    }
    attend_to_backups(journal);
    vitals_answer(journal->ledger, &journal->syncs, journal->is_failing, &journal->effects);
    if (journal->tidy_at <= clock_steady_ms())
        journal->tidy_at =
            ledger_tidy(journal->ledger) ? clock_steady_ms() + TIDY_MS : INSTANT_NEVER;
    send_effects(journal);
    return has_more || (group && !ledger_is_idle(journal->ledger));
}

static struct timespec longest_wait(const struct journal *journal)
{
    int64_t wait_ms = journal->tidy_at - clock_steady_ms();
    int64_t tick_in_ms = ledger_deadline(journal->ledger) - clock_database_ms();
    wait_ms = tick_in_ms < wait_ms ? tick_in_ms : wait_ms;
    wait_ms = WAIT_MS_MAX < wait_ms ? WAIT_MS_MAX : wait_ms;
    if (wait_ms <= 0)
        return (struct timespec){0};
    struct timespec now; /* Part of the present millisecond has passed already. */
    clock_gettime(CLOCK_REALTIME, &now);
    return (struct timespec){.tv_nsec = wait_ms * 1000000 - now.tv_nsec % 1000000 - 1};
}

static void wait_for_work(struct journal *journal)
{
    /* The socket's descriptor only signals what arrives after this has said no. */
    if (zsock_events(journal->router) & ZMQ_POLLIN)
        return;
    struct pollfd events[] = {{.fd = journal->wake, .events = POLLIN},
                              {.fd = zsock_fd(journal->router), .events = POLLIN}};
    struct timespec wait = longest_wait(journal);
    ppoll(events, COUNT_OF(events), &wait, NULL);
    eventfd_t count;
    if (events[0].revents)
        eventfd_read(journal->wake, &count);
}

static void *run(void *context)
{
    struct journal *journal = context;
    for (;;) {
        bool was_stopping = journal->is_stopping;
        if (work(journal))
            continue;
        if (was_stopping && ledger_is_idle(journal->ledger))
            return NULL;
        wait_for_work(journal);
    }
}

static int open_sockets(struct journal *journal, struct error *error)
{
    journal->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    journal->router = zsock_new(ZMQ_PAIR);
    journal->workers = zsock_new(ZMQ_PUB);
    if (journal->wake >= 0 && journal->router && journal->workers) {
        zsock_set_unbounded(journal->router); /* The router bounds the commits in flight. */
        zsock_set_sndhwm(journal->workers, PUBLICATIONS_QUEUED_MAX);
        if (!zsock_bind(journal->router, ENDPOINT_JOURNAL) &&
            !zsock_bind(journal->workers, ENDPOINT_ENVELOPES))
            return 0;
    }
    return FAIL(error, ERROR_UNAVAILABLE, "cannot open the journal's sockets: %s",
                zmq_strerror(errno));
}

static void destroy(struct journal **journal)
{
    struct journal *old = *journal;
    errand_destroy(&old->syncer);
    errand_destroy(&old->copier);
    checkpointer_stop(&old->checkpointer);
    ledger_close(&old->ledger);
    zsock_destroy(&old->router);
    zsock_destroy(&old->workers);
    close(old->wake);
    buffer_free(&old->effects.replies);
    buffer_free(&old->effects.publications);
    free(old);
    *journal = NULL;
}

int journal_start(struct store *store, const struct settings *settings, struct journal **journal,
                  struct error *error)
{
    signal(SIGXFSZ, SIG_IGN); /* A limit on file size is then just a full disk. */
    struct journal *self = *journal = memory_new(sizeof *self);
    self->store = store;
    self->settings = settings;
    self->tidy_at = INSTANT_NEVER;
    if (open_sockets(self, error) || ledger_open(store, settings, &self->ledger, error)) {
        destroy(journal);
        return (int)error->code;
    }
    self->checkpointer = checkpointer_start(store, settings, self->wake);
    self->syncer = errand_new("sync", self->wake);
    self->copier = errand_new("backup", self->wake);
    int status = pthread_create(&self->thread, NULL, run, self);
    INVARIANT(!status);
    pthread_setname_np(self->thread, "journal");
    return 0;
}

void journal_stop(struct journal **journal)
{
    if (!*journal)
        return;
    (*journal)->is_stopping = true;
    eventfd_write((*journal)->wake, 1);
    pthread_join((*journal)->thread, NULL);
    struct error ignored; /* The segments then stay where they are, and are as durable. */
    wal_flush((*journal)->store, &ignored);
    destroy(journal);
}
