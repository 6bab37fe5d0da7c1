#include "proto/json/event.h"

#include <sodium.h>

#include "base/value/instant.h"
#include "base/value/json.h"
#include "base/value/value.h"
#include "proto/frame.h"
#include "proto/json/rows.h"
#include "proto/resume.h"

#define KEY(name) ",\"" name "\":"

void update_format_digest(const struct update *update, char text[DIGEST_TEXT_BYTES])
{
    struct digest digest = update->digest;
    if (update->has_total_count) {
        uint8_t row[1 + 8] = {0}; /* No value starts with a zero. */
        store_le64(row + 1, update->total_count);
        digest_add(&digest, slice_of(row, sizeof row));
    }
    uint8_t bytes[16];
    store_be64(bytes, digest.high);
    store_be64(bytes + 8, digest.low);
    sodium_bin2hex(text, DIGEST_TEXT_BYTES, bytes, sizeof bytes);
}

const char *update_reason_name(const struct update *update)
{
    static const char *const names[REASON_COUNT] = {
        [REASON_INITIAL] = "initial",     [REASON_COMMIT] = "commit", [REASON_TIME] = "time",
        [REASON_COALESCED] = "coalesced", [REASON_RESUME] = "resume",
    };
    return names[update->reason];
}

const char *update_cause_name(const struct update *update)
{
    static const char *const names[UPDATE_KIND_COUNT] = {
        [UPDATE_REHYDRATE_HISTORY] = "history_unavailable",
        [UPDATE_REHYDRATE_ACCESS] = "access_changed",
        [UPDATE_REHYDRATE_SIZE] = "delta_too_large",
    };
    return names[update->kind];
}

/* For our own words, which need no escapes. */
static void put_word(struct buffer *out, const char *key, const char *word)
{
    buffer_put_text(out, key);
    buffer_put_byte(out, '"');
    buffer_put_text(out, word);
    buffer_put_byte(out, '"');
}

static void put_integer(struct buffer *out, const char *key, bool present, int64_t integer)
{
    buffer_put_text(out, key);
    if (present)
        json_put_integer(out, integer);
    else
        buffer_put_text(out, "null");
}

static void put_text(struct buffer *out, const char *key, bool present, struct slice text)
{
    buffer_put_text(out, key);
    if (present)
        json_put_string(out, text);
    else
        buffer_put_text(out, "null");
}

/* A short text is not worth a look. Numbers pass for text with many escapes, which covers them. */
static size_t escaped_bytes_max(struct slice bytes)
{
    enum { ESCAPE_BYTES = 6, SHORT_BYTES = 4 << 10 };
    if (bytes.size <= SHORT_BYTES)
        return ESCAPE_BYTES * bytes.size;
    size_t size = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        size += byte < ' ' ? ESCAPE_BYTES : 1 + (byte == '"' || byte == '\\' || byte >= 0x7f);
    }
    return size;
}

size_t row_json_overhead_max(const ProtobufCBinaryData *names, size_t count)
{
    size_t size = JSON_CELL_BYTES;
    for (size_t column = 0; column < count; column++)
        size += JSON_CELL_BYTES + escaped_bytes_max(slice_of_wire(names[column]));
    return size;
}

size_t update_json_bytes_max(const struct update *update, const Wire__Shape *shape)
{
    return escaped_bytes_max(update->rows) +
           row_json_overhead_max(shape->columns, shape->n_columns) *
               ((size_t)update->add_count + update->remove_count);
}

static void put_names(struct buffer *out, const char *key, const ProtobufCBinaryData *names,
                      size_t count)
{
    buffer_put_text(out, key);
    buffer_put_byte(out, '[');
    for (size_t i = 0; i < count; i++)
        put_text(out, i ? "," : "", true, slice_of_wire(names[i]));
    buffer_put_byte(out, ']');
}

static void put_order(struct buffer *out, const Wire__Shape *shape)
{
    struct buffer variable = {0};
    buffer_put_text(out, KEY("orderBy") "[");
    for (size_t i = 0; i < shape->n_order_by; i++) {
        const Wire__Shape__Order *order = shape->order_by[i];
        variable.size = 0;
        buffer_put_byte(&variable, '?');
        buffer_put(&variable, slice_of_wire(shape->columns[order->column]));
        buffer_put_text(out, i ? ",{" : "{");
        put_text(out, "\"variable\":", true, buffer_slice(&variable));
        put_word(out, KEY("direction"), order->descending ? "desc" : "asc");
        buffer_put_byte(out, '}');
    }
    buffer_put_byte(out, ']');
    out->failed |= variable.failed;
    buffer_free(&variable);
}

static void put_whole(struct buffer *out, const struct update *update, const Wire__Shape *shape)
{
    struct slice rows = update->rows;
    if (update->content == CONTENT_ROWS) {
        buffer_put_text(out, KEY("rows"));
        rows_put_json(out, &rows, update->add_count, shape);
        return;
    }
    buffer_put_text(out, KEY("value"));
    buffer_put(out, rows);
}

/* What results and events both say of the rows as a whole. */
static void put_summary(struct buffer *out, const struct update *update)
{
    if (update->has_total_count)
        put_integer(out, KEY("totalCount"), true, (int64_t)update->total_count);
    if (update->is_window)
        put_text(out, KEY("nextCursor"), update->cursor.size > 0, update->cursor);
    char digest[DIGEST_TEXT_BYTES];
    update_format_digest(update, digest);
    put_word(out, KEY("digest"), digest);
}

void result_put_json(struct buffer *out, const struct update *update, const Wire__Shape *shape)
{
    put_integer(out, "{\"position\":", true, (int64_t)update->position);
    put_integer(out, KEY("validAt"), update->has_valid_at, update->valid_at);
    put_whole(out, update, shape);
    put_summary(out, update);
    buffer_put_byte(out, '}');
}

static void begin_event(struct buffer *out, const char *kind, struct slice watch_id)
{
    put_word(out, "{\"version\":1" KEY("kind"), kind);
    put_text(out, KEY("watchId"), watch_id.data != NULL, watch_id);
}

void event_put_json_head(struct buffer *out, const struct update *update, struct slice watch_id)
{
    static const char *const kinds[UPDATE_KIND_COUNT] = {
        [UPDATE_INITIAL] = "initial",
        [UPDATE_DELTA] = "delta",
        [UPDATE_SNAPSHOT] = "snapshot",
        [UPDATE_REHYDRATE_HISTORY] = "rehydrate",
        [UPDATE_REHYDRATE_ACCESS] = "rehydrate",
        [UPDATE_REHYDRATE_SIZE] = "rehydrate",
    };
    begin_event(out, kinds[update->kind], watch_id);
}

void event_put_json_body(struct buffer *out, const struct update *update, const Wire__Shape *shape,
                         uint64_t generation, int64_t covered_after)
{
    put_integer(out, KEY("position"), true, (int64_t)update->position);
    put_integer(out, KEY("eventId") "\"", true, (int64_t)generation);
    put_integer(out, ":", true, (int64_t)update->position);
    put_integer(out, "\"" KEY("coveredAfter"), covered_after >= 0, covered_after);
    const char *cause = update_cause_name(update);
    put_word(out, KEY("reason"), update_reason_name(update));
    if (cause)
        put_word(out, KEY("cause"), cause);
    put_integer(out, KEY("validAt"), update->has_valid_at, update->valid_at);
    bool is_first_of_rows = update->kind == UPDATE_INITIAL && update->content == CONTENT_ROWS;
    if (is_first_of_rows || cause) {
        put_names(out, KEY("columns"), shape->columns, shape->n_columns);
        put_order(out, shape);
    }
    if (is_first_of_rows)
        put_names(out, KEY("readSet"), shape->read_set, shape->n_read_set);

    if (update->kind == UPDATE_DELTA) {
        buffer_put_byte(out, ',');
        delta_put_json(out, update, shape);
    } else {
        put_whole(out, update, shape);
    }
    put_summary(out, update);
    put_integer(out, KEY("nextTemporalBoundary"), update->next_boundary != INSTANT_NEVER,
                update->next_boundary);
    char token[RESUME_TEXT_BYTES];
    struct resume resume = resume_of_update(update);
    resume_format(&resume, token);
    put_word(out, KEY("resume"), token);
    buffer_put_byte(out, '}');
}

void progress_put_json(struct buffer *out, uint64_t position)
{
    put_integer(out, "{\"kind\":\"progress\"" KEY("position"), true, (int64_t)position);
    buffer_put_byte(out, '}');
}

void closed_put_json(struct buffer *out, struct slice watch_id, const char *cause)
{
    begin_event(out, "closed", watch_id);
    put_word(out, KEY("cause"), cause);
    buffer_put_byte(out, '}');
}

void revoked_put_json(struct buffer *out, struct slice watch_id, uint64_t position)
{
    begin_event(out, "revoked", watch_id);
    buffer_put_text(out, KEY("position"));
    json_put_integer(out, (int64_t)position);
    buffer_put_byte(out, '}');
}

static void put_error(struct buffer *out, const struct error *error)
{
    put_word(out, "\"error\":{\"code\":", error_name(error->code));
    put_text(out, KEY("message"), true, slice_of_text(error->message));
    buffer_put_text(out, KEY("retryable"));
    buffer_put_text(out, error_is_retryable(error->code) ? "true" : "false");
    if (error->code == ERROR_BACKPRESSURE) {
        put_text(out, KEY("ceiling"), true, slice_of_text(error->ceiling));
        put_integer(out, KEY("limit"), true, (int64_t)error->limit);
        put_integer(out, KEY("retryAfterMs"), true, error->retry_after_ms);
    }
    buffer_put_byte(out, '}');
}

void failure_put_json(struct buffer *out, struct slice watch_id, const struct error *error,
                      bool is_terminal)
{
    begin_event(out, "error", watch_id);
    buffer_put_byte(out, ',');
    put_error(out, error);
    buffer_put_text(out, is_terminal ? KEY("terminal") "true}" : KEY("terminal") "false}");
}

void error_put_json(struct buffer *out, const struct error *error)
{
    buffer_put_byte(out, '{');
    put_error(out, error);
    buffer_put_byte(out, '}');
}
