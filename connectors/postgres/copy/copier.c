#include "connectors/postgres/copy/copier.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/system/clock.h"
#include "base/system/log.h"
#include "base/system/thread.h"
#include "connectors/postgres/copy/copy.h"
#include "connectors/postgres/stream/stream.h"

enum { LEVEL_MS = 100, GLANCE_MS = 5, SLOT_BYTES = 32 };
enum connection { REPLICATION, SQL, CONNECTION_COUNT };

struct copier {
    struct copier_plan plan;
    struct thread thread;
    size_t taken;

    /* The thread's, until it ends: */
    struct mirror mirror;
    PGconn *connections[CONNECTION_COUNT];
    char slot[SLOT_BYTES];
    uint64_t snapshot_lsn;
    struct pg_stream stream;
    struct error failure;

    /* Shared: */
    atomic_int sockets[CONNECTION_COUNT]; /* Duplicates, for ending a wait; or -1. */
    atomic_bool is_ready;                 /* To end, or it has. */
    atomic_size_t finished;
    _Atomic uint64_t follower_lsn;
    _Atomic uint64_t last_lsn; /* Where it is to stop; 0 until the follower waits for that. */
};

/* ---- Copying */

static int open_connection(struct copier *copier, enum connection which, struct error *error)
{
    if (source_connect(copier->plan.source, which == REPLICATION, &copier->connections[which],
                       error))
        return (int)error->code;
    copier->sockets[which] = dup(PQsocket(copier->connections[which]));
    return copier->thread.is_stopping ? FAIL(error, ERROR_UNAVAILABLE, "the copy was stopped") : 0;
}

/* Any error on the slot's connection would drop the slot, so the copies run on the other. Waits for
 * the transactions that are writing now. */
static int take_snapshot(struct copier *copier, struct error *error)
{
    if (open_connection(copier, REPLICATION, error) || open_connection(copier, SQL, error))
        return (int)error->code;
    PGconn *replication = copier->connections[REPLICATION];
    PGresult *result;
    snprintf(copier->slot, sizeof copier->slot, "freshet_copy_%d", PQbackendPID(replication));
    if (source_run(replication, &result, error,
                   "CREATE_REPLICATION_SLOT %s TEMPORARY LOGICAL pgoutput (SNAPSHOT 'export')",
                   copier->slot))
        return (int)error->code;
    copier->snapshot_lsn = source_lsn(result, 1);
    int code =
        source_run(copier->connections[SQL], NULL, error,
                   "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '%s'",
                   PQgetvalue(result, 0, 2));
    PQclear(result);
    /* The next command ends the transaction that exported the snapshot. */
    return code ? code : source_run(replication, NULL, error, "IDENTIFY_SYSTEM");
}

/* A failure of the job alone is its outcome. */
static int run_job(struct copier *copier, struct copy_job *job, struct error *error)
{
    if (job->target.table && !copier->snapshot_lsn && take_snapshot(copier, error))
        return (int)error->code;
    struct copy_plan plan = {copier->plan.host,        copier->plan.source,
                             &copier->mirror,          copier->plan.limits,
                             copier->connections[SQL], copier->connections[REPLICATION]};
    int64_t start_ms = clock_steady_ms();
    struct error failure;
    if (job->target.table ? copy_table(&plan, job->target.table, job->old_attributes, &failure)
                          : copy_remove_rows(&plan, job->old_attributes, &failure))
        job->failure = failure;
    else if (job->target.table)
        job->target.from = copier->snapshot_lsn;
    else
        log_line(LOG_LEVEL_INFO, "postgres", "removed %s, which is no longer followed", job->name);
    job->spent_ms = clock_steady_ms() - start_ms;
    return mirror_flush(&copier->mirror, error);
}

/* ---- Catching up */

static struct stream_target *find_target(void *context, uint32_t id, bool *is_known)
{
    struct copier *copier = context;
    const struct pgcatalog_table *table = pgcatalog_find(copier->plan.catalog, id);
    *is_known = table != NULL;
    VECTOR_EACH (job, &copier->plan.jobs)
        if (table && job->target.table == table)
            return &job->target;
    return NULL;
}

static void give_up(void *context, struct stream_target *target, const struct error *cause)
{
    (void)context;
    target->from = TARGET_NOT_STREAMED;
    ((struct copy_job *)target)->failure = *cause;
}

static int stream_until(struct copier *copier, uint64_t lsn, struct error *error)
{
    struct pg_stream *stream = &copier->stream;
    for (;;) {
        if (stream_read(stream, error) || stream_tend(stream, error))
            return (int)error->code;
        uint64_t goal = lsn ? lsn : copier->last_lsn;
        if (goal && stream_is_at_rest(stream) && stream->passed_lsn >= goal)
            return 0;
        struct pollfd input = {.fd = PQsocket(stream->connection), .events = POLLIN};
        if (poll(&input, 1, stream->has_more ? 0 : GLANCE_MS) && stream_receive(stream, error))
            return (int)error->code;
    }
}

static int catch_up(struct copier *copier, struct error *error)
{
    struct pg_stream *stream = &copier->stream;
    stream->connection = copier->connections[REPLICATION];
    stream->slot = copier->slot;
    stream->passed_lsn = copier->snapshot_lsn;
    stream->changes.source = copier->plan.source;
    stream->changes.sql = copier->connections[SQL];
    stream->changes.owner = (struct target_owner){copier, find_target, NULL, give_up};
    stream->changes.transaction =
        (struct pg_transaction){.mirror = &copier->mirror, .limits = copier->plan.limits};
    mirror_set_lsn(&copier->mirror, copier->snapshot_lsn);
    if (source_run(stream->changes.sql, NULL, error, "COMMIT") || stream_start(stream, error))
        return (int)error->code;
    /* Each round has only what came during the one before. They end when one is short, or is no
     * shorter, as under a load that keeps both streams busy. */
    for (int64_t before = INT64_MAX;;) {
        int64_t start_ms = clock_steady_ms();
        if (stream_until(copier, copier->follower_lsn, error))
            return (int)error->code;
        int64_t took = clock_steady_ms() - start_ms;
        if (took < LEVEL_MS || took >= before)
            break;
        before = took;
    }
    copier->is_ready = true;
    if (stream_until(copier, 0, error) || mirror_drain(&copier->mirror, error))
        return (int)error->code;
    VECTOR_EACH (job, &copier->plan.jobs)
        job->target.from = stream->passed_lsn;
    return 0;
}

static int run_jobs(struct copier *copier, struct error *error)
{
    copier->mirror.client = copier->plan.host->connect(copier->plan.host->context);
    if (!copier->mirror.client)
        return FAIL(error, ERROR_UNAVAILABLE, "its copy could not connect to Freshet");
    bool has_rows = false;
    VECTOR_EACH (job, &copier->plan.jobs) {
        if (copier->thread.is_stopping)
            return FAIL(error, ERROR_UNAVAILABLE, "the copy was stopped");
        if (run_job(copier, job, error))
            return (int)error->code;
        has_rows |= job->target.from != TARGET_NOT_STREAMED;
        copier->finished += !copier->plan.catches_up;
    }
    return copier->plan.catches_up && has_rows ? catch_up(copier, error) : 0;
}

static void run(void *context)
{
    struct copier *copier = context;
    struct error error;
    if (run_jobs(copier, &error)) {
        copier->failure = error;
        for (size_t i = copier->finished; i < copier->plan.jobs.count; i++)
            copier->plan.jobs.items[i].failure = error;
    }
    for (enum connection which = 0; which < CONNECTION_COUNT; which++)
        PQfinish(copier->connections[which]);
    copier->is_ready = true;
}

/* ---- The follower's side */

int copier_start(struct copier_plan plan, struct mirror *mirror, struct copier **copier,
                 struct error *error)
{
    struct copier *made = *copier = memory_new(sizeof *made);
    made->plan = plan;
    made->follower_lsn = mirror->lsn;
    made->sockets[REPLICATION] = made->sockets[SQL] = -1;
    pgcatalog_hold(plan.catalog);
    mirror_branch(mirror, &made->mirror);
    if (mirror_flush(mirror, error))
        return (int)error->code;
    return thread_init(&made->thread) && thread_start(&made->thread, "copier", run, made)
               ? 0
               : FAIL(error, ERROR_UNAVAILABLE, "cannot start a thread for the copy: %m");
}

/* Once it is ready, the thread no longer heeds the request to stop that this makes. */
static void join(struct copier *copier)
{
    thread_close(&copier->thread);
    copier->finished = copier->plan.jobs.count;
}

bool copier_meet(struct copier *copier, uint64_t lsn)
{
    copier->follower_lsn = lsn;
    if (!copier->is_ready)
        return false;
    copier->last_lsn = lsn;
    join(copier);
    return true;
}

const struct copy_job *copier_take_job(struct copier *copier)
{
    return copier->taken < copier->finished ? &copier->plan.jobs.items[copier->taken++] : NULL;
}

const struct error *copier_failure(const struct copier *copier)
{
    return &copier->failure;
}

void copier_free(struct copier *copier)
{
    if (!copier)
        return;
    copier->thread.is_stopping = true;
    for (enum connection which = 0; which < CONNECTION_COUNT; which++)
        if (copier->sockets[which] >= 0)
            shutdown(copier->sockets[which], SHUT_RDWR);
    join(copier);
    for (enum connection which = 0; which < CONNECTION_COUNT; which++)
        if (copier->sockets[which] >= 0)
            close(copier->sockets[which]);
    VECTOR_EACH (job, &copier->plan.jobs)
        json_decref(job->old_attributes);
    VECTOR_FREE(&copier->plan.jobs);
    stream_free(&copier->stream);
    mirror_close(&copier->mirror);
    pgcatalog_release(copier->plan.catalog);
    free(copier);
}
