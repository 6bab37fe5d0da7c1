#include "cli/postgres/stream.h"

#include <poll.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/vector.h"
#include "cli/postgres/pgoutput.h"

enum {
    IDLE_COMMIT_MS = 50, /* The least time before a commit that only moves the LSN. */
    CONFIRM_MS = 20,     /* The least time between confirmations. */
    STATUS_MS = 1000,    /* The most. */
    LOOK_MS = 1000,      /* The least time between looks at the catalog. */
    LOOK_REST = 50,      /* And so many times as long as the last look took. */
    LOOK_MS_MAX = 30000,
    SLOT_TRIES = 50,
    SLOT_RETRY_MS = 20,
};

#define POSTGRES_EPOCH_MS INT64_C(946684800000)

struct stream {
    struct stream_plan plan;
    PGconn *connection;
    struct transaction transaction;
    bool is_over;
    uint64_t passed_lsn; /* PostgreSQL has nothing more for us before this. */
    uint64_t confirmed_lsn;
    int64_t confirmed_ms;
    bool is_looking;
    int64_t look_ms;            /* When the look began, or when the next is due. */
    VECTOR(uint32_t) strangers; /* Tables in the stream that the catalog does not publish. */
    struct field old[TABLE_COLUMNS_MAX];
    struct field row[TABLE_COLUMNS_MAX];
};

/* ---- Watching the catalog, since no change of schema is streamed */

static int begin_look(struct stream *stream, struct error *error)
{
    stream->is_looking = true;
    stream->look_ms = clock_steady_ms();
    return PQsendQuery(stream->plan.sql, buffer_text(&stream->plan.schema->query))
               ? 0
               : source_fail(stream->plan.sql, NULL, error);
}

/* Waits for the look that is under way, if any. */
static int end_look(struct stream *stream, struct error *error)
{
    if (!stream->is_looking)
        return 0;
    stream->is_looking = false;
    PGresult *result = PQgetResult(stream->plan.sql);
    if (PQresultStatus(result) != PGRES_TUPLES_OK)
        return source_fail(stream->plan.sql, result, error);
    stream->is_over |= !schema_matches(stream->plan.schema, result);
    PQclear(result);
    PQclear(PQgetResult(stream->plan.sql));
    int64_t rest = (clock_steady_ms() - stream->look_ms) * LOOK_REST;
    stream->look_ms = clock_steady_ms() + (rest < LOOK_MS       ? LOOK_MS
                                           : rest > LOOK_MS_MAX ? LOOK_MS_MAX
                                                                : rest);
    return 0;
}

/* It may be a new table, or a partition, or one that has been dropped since. */
static int meet_stranger(struct stream *stream, uint32_t id, struct error *error)
{
    VECTOR_EACH (known, &stream->strangers)
        if (*known == id)
            return 0;
    VECTOR_PUSH(&stream->strangers, id);
    if (stream->plan.until)
        return 0;
    return end_look(stream, error) || begin_look(stream, error) ? (int)error->code
                                                                : end_look(stream, error);
}

/* ---- Messages */

static const struct schema_table *followed_table(const struct stream *stream, uint64_t id)
{
    const struct schema_table *table = schema_find(stream->plan.schema, (uint32_t)id);
    return table && !table->is_left_out && !table->is_stale ? table : NULL;
}

static int take_relation(struct stream *stream, struct message *message, struct error *error)
{
    uint32_t id = (uint32_t)message_take_number(message, 4);
    if (!schema_find(stream->plan.schema, id))
        return meet_stranger(stream, id, error);
    const struct schema_table *table = followed_table(stream, id);
    if (!table || message_describes(message, table))
        return 0;
    struct mirror *mirror = stream->plan.mirror;
    stream->is_over = true;
    freshet_commit_clear(mirror->commit); /* The transaction will come again. */
    mirror_note_table(mirror, table, false);
    return mirror_send(mirror, error);
}

/*  | table 4 | perhaps 'K' or 'O' and the old row | unless it is a delete, 'N' and the new row | */
static int take_write(struct stream *stream, struct message *message, bool is_delete,
                      struct error *error)
{
    const struct schema_table *table = followed_table(stream, message_take_number(message, 4));
    if (!table)
        return 0;
    bool has_old = message_take_number(message, 1) != 'N';
    if (has_old)
        message_take_row(message, table, stream->old);
    if (has_old && !is_delete)
        message_take_number(message, 1);
    if (!is_delete)
        message_take_row(message, table, stream->row);
    return message->is_bad
               ? 0
               : transaction_write(&stream->transaction, table, has_old ? stream->old : NULL,
                                   is_delete ? NULL : stream->row, error);
}

/*  | count 4 | options 1 | table 4 | ... */
static int take_truncate(struct stream *stream, struct message *message, struct error *error)
{
    uint64_t count = message_take_number(message, 4);
    message_take_number(message, 1);
    for (; count && !message->is_bad; count--) {
        const struct schema_table *table = followed_table(stream, message_take_number(message, 4));
        if (table && transaction_truncate(&stream->transaction, table, error))
            return (int)error->code;
    }
    return 0;
}

static int take_change(struct stream *stream, uint64_t kind, struct message *message,
                       struct error *error)
{
    bool is_new;
    if (transaction_next_change(&stream->transaction, &is_new, error))
        return (int)error->code;
    if (!is_new)
        return 0;
    return kind == 'T' ? take_truncate(stream, message, error)
                       : take_write(stream, message, kind == 'D', error);
}

static void pass(struct stream *stream, uint64_t lsn)
{
    uint64_t until = stream->plan.until;
    if (until && lsn >= until) {
        lsn = until;
        stream->is_over = true;
    }
    if (lsn > stream->passed_lsn)
        stream->passed_lsn = lsn;
}

static int take_output(struct stream *stream, struct message *message, struct error *error)
{
    uint64_t kind = message_take_number(message, 1);
    switch (kind) {
    case 'B': { /* | LSN of the commit 8 | ... */
        uint64_t lsn = message_take_number(message, 8);
        if (stream->plan.until && lsn >= stream->plan.until)
            pass(stream, lsn);
        else
            transaction_begin(&stream->transaction, lsn);
        return 0;
    }
    case 'C': { /* | flags 1 | LSN of the commit 8 | LSN of its end 8 | ... */
        message_take_number(message, 1 + 8);
        uint64_t end = message_take_number(message, 8);
        pass(stream, end);
        return message->is_bad ? 0 : transaction_commit(&stream->transaction, end, error);
    }
    case 'R':
        return take_relation(stream, message, error);
    case 'I':
    case 'U':
    case 'D':
    case 'T':
        return take_change(stream, kind, message, error);
    default:
        message->is_bad |= kind != 'O' && kind != 'Y'; /* An origin, or a type. */
        return 0;
    }
}

/*  | 'w' | start 8 | end of the WAL 8 | time 8 | pgoutput's message |
 *  | 'k' | LSN sent 8 | time 8 | wants a reply 1 | */
static int take_message(struct stream *stream, struct slice bytes, struct error *error)
{
    struct message message = {.rest = bytes};
    bool is_keepalive = message_take_number(&message, 1) == 'k';
    uint64_t lsn = message_take_number(&message, 8);
    message_take_number(&message, is_keepalive ? 8 : 16);
    if (!is_keepalive && take_output(stream, &message, error))
        return (int)error->code;
    if (is_keepalive && !stream->transaction.lsn)
        pass(stream, lsn);
    if (is_keepalive && message_take_number(&message, 1))
        stream->confirmed_ms = 0;
    return message.is_bad
               ? FAIL(error, ERROR_PROTOCOL, "PostgreSQL sent a malformed message at " LSN_FORMAT,
                      LSN_PARTS(lsn))
               : 0;
}

/* Takes what libpq has already read. */
static int take_messages(struct stream *stream, struct error *error)
{
    int code = 0;
    for (char *bytes; !code && !stream->is_over; PQfreemem(bytes)) {
        int size = PQgetCopyData(stream->connection, &bytes, true);
        if (size == 0)
            break;
        if (size < 0)
            return source_fail(stream->connection,
                               size == -1 ? PQgetResult(stream->connection) : NULL, error);
        code = take_message(stream, slice_of(bytes, (size_t)size), error);
    }
    return code;
}

/* ---- What is due by the clock */

/*  | 'r' | written 8 | flushed 8 | applied 8 | time 8 | wants a reply 1 | */
static int confirm(struct stream *stream, struct error *error)
{
    enum { LSN_COUNT = 3, TIME_AT = 1 + 8 * LSN_COUNT };
    char status[TIME_AT + 8 + 1] = {'r'};
    stream->confirmed_lsn = stream->plan.mirror->durable_lsn;
    stream->confirmed_ms = clock_steady_ms();
    for (size_t i = 0; i < LSN_COUNT; i++)
        store_be64(status + 1 + 8 * i, stream->confirmed_lsn);
    store_be64(status + TIME_AT, (uint64_t)(clock_wall_ms() - POSTGRES_EPOCH_MS) * 1000);
    return PQputCopyData(stream->connection, status, sizeof status) == 1 &&
                   PQflush(stream->connection) == 0
               ? 0
               : source_fail(stream->connection, NULL, error);
}

static int64_t confirm_due(const struct stream *stream)
{
    bool has_news = stream->plan.mirror->durable_lsn > stream->confirmed_lsn;
    return stream->confirmed_ms + (has_news ? CONFIRM_MS : STATUS_MS);
}

/* WAL with nothing in it for us still has to be passed: for those who wait for an LSN in it, and
 * so that PostgreSQL may delete it. */
static int64_t idle_commit_due(const struct stream *stream)
{
    const struct mirror *mirror = stream->plan.mirror;
    bool is_behind = !stream->transaction.lsn && stream->passed_lsn > mirror->lsn;
    return is_behind ? mirror->sent_ms + IDLE_COMMIT_MS : INT64_MAX;
}

static int commit_passed_lsn(struct stream *stream, struct error *error)
{
    mirror_set_lsn(stream->plan.mirror, stream->passed_lsn);
    return mirror_send(stream->plan.mirror, error);
}

static int64_t look_due(const struct stream *stream)
{
    return stream->is_looking || stream->plan.until ? INT64_MAX : stream->look_ms;
}

static int do_what_is_due(struct stream *stream, struct error *error)
{
    int64_t now = clock_steady_ms();
    bool failed = (now >= idle_commit_due(stream) && commit_passed_lsn(stream, error)) ||
                  mirror_process(stream->plan.mirror, error) ||
                  (now >= confirm_due(stream) && confirm(stream, error)) ||
                  (now >= look_due(stream) && begin_look(stream, error));
    return failed ? (int)error->code : 0;
}

/* ---- The loop */

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int await_input(struct stream *stream, struct error *error)
{
    PGconn *sql = stream->plan.sql;
    struct pollfd inputs[] = {{.fd = PQsocket(stream->connection), .events = POLLIN},
                              {.fd = PQsocket(sql), .events = POLLIN},
                              {.fd = freshet_fd(stream->plan.mirror->client), .events = POLLIN}};
    int64_t wait =
        earlier(confirm_due(stream), earlier(idle_commit_due(stream), look_due(stream))) -
        clock_steady_ms();
    poll(inputs, COUNT_OF(inputs), wait > 0 ? (int)wait : 0);
    if (inputs[0].revents && !PQconsumeInput(stream->connection))
        return source_fail(stream->connection, NULL, error);
    if (inputs[1].revents && !PQconsumeInput(sql))
        return source_fail(sql, NULL, error);
    return inputs[1].revents && !PQisBusy(sql) ? end_look(stream, error) : 0;
}

/* The name goes in an identifier in a string. */
static void put_publication(struct buffer *out, const char *name)
{
    for (; *name; name++)
        for (int copies = *name == '"' || *name == '\'' ? 2 : 1; copies; copies--)
            buffer_put_byte(out, (uint8_t)*name);
}

static int start(struct stream *stream, struct error *error)
{
    const struct source *source = stream->plan.source;
    if (source_connect(source, true, &stream->connection, error))
        return (int)error->code;
    struct buffer publication = {0};
    put_publication(&publication, source->publication);
    int code;
    /* The server of the connection that read the slot before takes a moment to let go. */
    for (int tries = 1;; tries++, poll(NULL, 0, SLOT_RETRY_MS)) {
        code = source_run(stream->connection, NULL, error,
                          "START_REPLICATION SLOT \"%s\" LOGICAL " LSN_FORMAT
                          " (proto_version '1', publication_names '\"%s\"')",
                          source->slot, LSN_PARTS(stream->plan.mirror->lsn),
                          buffer_text(&publication));
        if (code != ERROR_UNAVAILABLE || tries == SLOT_TRIES ||
            PQstatus(stream->connection) != CONNECTION_OK)
            break;
    }
    buffer_free(&publication);
    return code;
}

static int run(struct stream *stream, struct error *error)
{
    struct mirror *mirror = stream->plan.mirror;
    if (start(stream, error))
        return (int)error->code;
    while (!stream->is_over)
        if (take_messages(stream, error) ||
            (!stream->is_over && (do_what_is_due(stream, error) || await_input(stream, error))))
            return (int)error->code;
    freshet_commit_clear(mirror->commit); /* An unfinished transaction will come again. */
    if (end_look(stream, error) || (stream->plan.until && stream->passed_lsn > mirror->lsn &&
                                    commit_passed_lsn(stream, error)))
        return (int)error->code;
    return mirror_drain(mirror, error);
}

int stream_follow(struct stream_plan plan, struct error *error)
{
    struct stream stream = {
        .plan = plan,
        .transaction = {.mirror = plan.mirror, .limits = plan.limits, .is_for_copy = plan.until},
        .look_ms = clock_steady_ms() + LOOK_MS};
    int code = run(&stream, error);
    PQfinish(stream.connection);
    transaction_free(&stream.transaction);
    VECTOR_FREE(&stream.strangers);
    return code;
}
