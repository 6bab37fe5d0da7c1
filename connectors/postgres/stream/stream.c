#include "connectors/postgres/stream/stream.h"

#include <poll.h>

#include "base/bytes.h"
#include "base/system/clock.h"

enum {
    IDLE_COMMIT_MS = 50, /* The least time before a commit that only moves the LSN. */
    CONFIRM_MS = 20,     /* The least time between confirmations. */
    STATUS_MS = 1000,    /* The most. */
    PAUSE_EVERY_MS = 20,
    SLOT_TRIES = 50,
    SLOT_RETRY_MS = 20,
};

#define POSTGRES_EPOCH_MS INT64_C(946684800000)

static struct mirror *mirror_of(const struct pg_stream *stream)
{
    return stream->changes.transaction.mirror;
}

static bool is_in_transaction(const struct pg_stream *stream)
{
    return stream->changes.transaction.mark.lsn != 0;
}

bool stream_is_at_rest(const struct pg_stream *stream)
{
    return !is_in_transaction(stream) && !stream->awaits_last &&
           stream->passed_lsn >= mirror_of(stream)->lsn;
}

/* ---- Messages */

static int diverge(const struct pg_stream *stream, struct error *error)
{
    return FAIL(error, ERROR_HISTORY_UNAVAILABLE,
                "PostgreSQL's transactions up to " LSN_FORMAT
                " are not those that Freshet has, as after a restore",
                LSN_PARTS(mirror_of(stream)->lsn));
}

static int pass(struct pg_stream *stream, uint64_t lsn, struct error *error)
{
    if (stream->awaits_last && lsn > mirror_of(stream)->last.lsn)
        return diverge(stream, error);
    if (lsn > stream->passed_lsn)
        stream->passed_lsn = lsn;
    return 0;
}

/*  | LSN of the commit 8 | its time 8 | xid 4 | */
static int take_begin(struct pg_stream *stream, struct pg_message *message, struct error *error)
{
    const struct mirror *mirror = mirror_of(stream);
    struct pg_transaction *transaction = &stream->changes.transaction;
    struct transaction_mark mark;
    mark.lsn = message_take_number(message, 8);
    mark.time = message_take_number(message, 8);
    bool is_last = mark.lsn == mirror->last.lsn && mark.time == mirror->last.time;
    if (stream->awaits_last ? !is_last : mark.lsn < mirror->lsn)
        return diverge(stream, error);
    stream->skipped_changes = mark.lsn < mirror->lsn ? UINT64_MAX
                              : is_last              ? stream->resumed_changes
                                                     : 0;
    stream->awaits_last = false;
    stream->changes.xid = (uint32_t)message_take_number(message, 4);
    transaction->mark = mark;
    transaction->changes = 0;
    return 0;
}

/*  | flags 1 | LSN of the commit 8 | LSN of its end 8 | ... */
static int take_commit(struct pg_stream *stream, struct pg_message *message, struct error *error)
{
    struct mirror *mirror = mirror_of(stream);
    message_take_number(message, 1 + 8);
    uint64_t end = message_take_number(message, 8);
    if (message->is_bad)
        return 0;
    stream->passed_lsn = end;
    if (end > mirror->lsn) {
        mirror_set_lsn(mirror, end);
        if (stream->on_commit)
            stream->on_commit(stream->changes.owner.context);
    }
    int code = transaction_commit(&stream->changes.transaction, error);
    stream->has_more = mirror->sent_ms >= stream->paused_ms + PAUSE_EVERY_MS;
    return code;
}

static int take_output(struct pg_stream *stream, struct pg_message *message, struct error *error)
{
    uint64_t kind = message_take_number(message, 1);
    switch (kind) {
    case 'B':
        return take_begin(stream, message, error);
    case 'C':
        return take_commit(stream, message, error);
    case 'R':
        changes_take_relation(&stream->changes, message);
        return 0;
    case 'I':
    case 'U':
    case 'D':
    case 'T':
        /* PostgreSQL sends a transaction's changes in the same order every time. */
        return ++stream->changes.transaction.changes > stream->skipped_changes
                   ? changes_take(&stream->changes, kind, message, error)
                   : 0;
    default:
        message->is_bad |= kind != 'O' && kind != 'Y'; /* An origin, or a type. */
        return 0;
    }
}

/*  | 'w' | start 8 | end of the WAL 8 | time 8 | pgoutput's message |
 *  | 'k' | LSN sent 8 | time 8 | wants a reply 1 | */
static int take_message(struct pg_stream *stream, struct slice bytes, struct error *error)
{
    struct pg_message message = {.rest = bytes};
    bool is_keepalive = message_take_number(&message, 1) == 'k';
    uint64_t lsn = message_take_number(&message, 8);
    message_take_number(&message, is_keepalive ? 8 : 16);
    if (is_keepalive ? !is_in_transaction(stream) && pass(stream, lsn, error)
                     : take_output(stream, &message, error))
        return (int)error->code;
    if (is_keepalive && message_take_number(&message, 1))
        stream->confirmed_ms = 0;
    return message.is_bad
               ? FAIL(error, ERROR_PROTOCOL, "PostgreSQL sent a malformed message at " LSN_FORMAT,
                      LSN_PARTS(lsn))
               : 0;
}

int stream_read(struct pg_stream *stream, struct error *error)
{
    int code = 0;
    stream->has_more = false;
    for (char *bytes; !code && !stream->has_more; PQfreemem(bytes)) {
        int size = PQgetCopyData(stream->connection, &bytes, true);
        if (size == 0)
            break;
        if (size < 0)
            return source_fail(stream->connection,
                               size == -1 ? PQgetResult(stream->connection) : NULL, error);
        code = take_message(stream, slice_of(bytes, (size_t)size), error);
    }
    if (!is_in_transaction(stream))
        stream->paused_ms = clock_steady_ms();
    return code;
}

int stream_receive(struct pg_stream *stream, struct error *error)
{
    /* Otherwise libpq would buffer without limit, while reading pauses. */
    return stream->has_more || PQconsumeInput(stream->connection)
               ? 0
               : source_fail(stream->connection, NULL, error);
}

/* ---- What is due by the clock */

/* Nothing that has yet to be compared with the mirror's history is confirmed. */
static uint64_t confirmable_lsn(const struct pg_stream *stream)
{
    uint64_t durable = mirror_of(stream)->durable_lsn;
    return durable < stream->passed_lsn ? durable : stream->passed_lsn;
}

/*  | 'r' | written 8 | flushed 8 | applied 8 | time 8 | wants a reply 1 | */
static int confirm(struct pg_stream *stream, struct error *error)
{
    enum { LSN_COUNT = 3, TIME_AT = 1 + 8 * LSN_COUNT };
    char status[TIME_AT + 8 + 1] = {'r'};
    stream->confirmed_lsn = confirmable_lsn(stream);
    stream->confirmed_ms = clock_steady_ms();
    for (size_t i = 0; i < LSN_COUNT; i++)
        store_be64(status + 1 + 8 * i, stream->confirmed_lsn);
    store_be64(status + TIME_AT, (uint64_t)(clock_wall_ms() - POSTGRES_EPOCH_MS) * 1000);
    return PQputCopyData(stream->connection, status, sizeof status) == 1 &&
                   PQflush(stream->connection) == 0
               ? 0
               : source_fail(stream->connection, NULL, error);
}

static int64_t confirm_due(const struct pg_stream *stream)
{
    bool has_news = confirmable_lsn(stream) > stream->confirmed_lsn;
    return stream->confirmed_ms + (has_news ? CONFIRM_MS : STATUS_MS);
}

/* WAL with nothing in it for us still has to be passed: for those who wait for an LSN in it, and
 * so that PostgreSQL may delete it. */
static int64_t idle_commit_due(const struct pg_stream *stream)
{
    const struct mirror *mirror = mirror_of(stream);
    bool is_behind = stream_is_at_rest(stream) && stream->passed_lsn > mirror->lsn;
    return is_behind ? mirror->sent_ms + IDLE_COMMIT_MS : INT64_MAX;
}

int stream_tend(struct pg_stream *stream, struct error *error)
{
    struct mirror *mirror = mirror_of(stream);
    int64_t now = clock_steady_ms();
    if (now >= idle_commit_due(stream)) {
        mirror_set_lsn(mirror, stream->passed_lsn);
        if (mirror_send(mirror, error))
            return (int)error->code;
    }
    bool failed =
        mirror_process(mirror, error) || (now >= confirm_due(stream) && confirm(stream, error));
    return failed ? (int)error->code : 0;
}

int64_t stream_deadline(const struct pg_stream *stream)
{
    int64_t confirm_ms = confirm_due(stream);
    int64_t commit_ms = idle_commit_due(stream);
    return stream->has_more ? 0 : confirm_ms < commit_ms ? confirm_ms : commit_ms;
}

/* ---- Starting */

/* The name goes in an identifier in a string. */
static void put_publication(struct buffer *out, const char *name)
{
    for (; *name; name++)
        for (int copies = *name == '"' || *name == '\'' ? 2 : 1; copies; copies--)
            buffer_put_byte(out, (uint8_t)*name);
}

int stream_start(struct pg_stream *stream, struct error *error)
{
    const struct mirror *mirror = mirror_of(stream);
    char *name;
    if (charset_open(&stream->changes.charset, stream->connection,
                     stream->changes.source->publication, &name, error))
        return (int)error->code;
    struct buffer publication = {0};
    put_publication(&publication, name);
    free(name);
    stream->awaits_last = mirror->last.time && mirror->last.lsn >= stream->passed_lsn;
    /* PostgreSQL starts no earlier than where the slot is. */
    uint64_t start = mirror->last.lsn < mirror->lsn ? mirror->last.lsn : mirror->lsn;
    int code;
    /* The server of the connection that read the slot before takes a moment to let go. */
    for (int tries = 1;; tries++, poll(NULL, 0, SLOT_RETRY_MS)) {
        code = source_run(stream->connection, NULL, error,
                          "START_REPLICATION SLOT \"%s\" LOGICAL " LSN_FORMAT
                          " (proto_version '1', publication_names '\"%s\"')",
                          stream->slot, LSN_PARTS(start), buffer_text(&publication));
        if (code != ERROR_UNAVAILABLE || tries == SLOT_TRIES ||
            PQstatus(stream->connection) != CONNECTION_OK)
            break;
    }
    buffer_free(&publication);
    return code;
}

void stream_free(struct pg_stream *stream)
{
    changes_free(&stream->changes);
}
