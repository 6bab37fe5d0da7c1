#include "client-lib/events/event.h"

#include "base/value/instant.h"
#include "client-lib/common/errors.h"
#include "client-lib/events/shape.h"
#include "proto/json/event.h"
#include "proto/resume.h"

_Static_assert((int)FRESHET_DIGEST_BYTES == (int)DIGEST_TEXT_BYTES &&
                   (int)FRESHET_RESUME_BYTES == (int)RESUME_TEXT_BYTES,
               "the public sizes must be the real ones");

static const struct update *update_of(const freshet_event *event)
{
    static const struct update none = {.next_boundary = INSTANT_NEVER};
    return event->record ? &event->record->update : &none;
}

static const Wire__Shape *shape_of(const freshet_event *event)
{
    static const Wire__Shape none = WIRE__SHAPE__INIT;
    return event->record ? event->record->shape : &none;
}

freshet_event_kind freshet_event_kind_of(const freshet_event *event)
{
    return event->kind;
}

bool freshet_event_is_terminal(const freshet_event *event)
{
    return event->kind != FRESHET_EVENT_PROGRESS && !event->goes_on &&
           !(event->of_watch && event->record);
}

void event_explain_ending(const freshet_event *event, struct error *error)
{
    if (event->error)
        *error = error_import(event->error);
    else if (event->kind == FRESHET_EVENT_REVOKED)
        error_set(error, ERROR_FORBIDDEN, "access was revoked");
    else if (strcmp(event->cause, "token_expired") == 0)
        error_set(error, ERROR_UNAUTHENTICATED, "the token has expired");
    else
        error_set(error, ERROR_UNAVAILABLE, "the subscription was closed: %s", event->cause);
}

const freshet_error *freshet_event_error(const freshet_event *event)
{
    return event->error;
}

const char *freshet_event_watch_id(const freshet_event *event)
{
    return (const char *)event->watch_id.data;
}

const char *freshet_event_reason(const freshet_event *event)
{
    return event->of_watch && event->record ? update_reason_name(update_of(event)) : NULL;
}

const char *freshet_event_cause(const freshet_event *event)
{
    return event->record ? update_cause_name(update_of(event)) : event->cause;
}

uint64_t freshet_event_position(const freshet_event *event)
{
    return event->position;
}

uint64_t freshet_event_generation(const freshet_event *event)
{
    return event->generation;
}

int64_t freshet_event_covered_after(const freshet_event *event)
{
    return event->record ? event->covered_after : -1;
}

int64_t freshet_event_valid_at(const freshet_event *event)
{
    return update_of(event)->has_valid_at ? update_of(event)->valid_at : FRESHET_NEVER;
}

int64_t freshet_event_next_boundary(const freshet_event *event)
{
    return update_of(event)->next_boundary;
}

size_t freshet_event_row_count(const freshet_event *event)
{
    return update_of(event)->content == CONTENT_ROWS ? update_of(event)->row_count : 0;
}

int64_t freshet_event_total_count(const freshet_event *event)
{
    return update_of(event)->has_total_count ? (int64_t)update_of(event)->total_count : -1;
}

freshet_value freshet_event_next_cursor(const freshet_event *event)
{
    struct slice cursor = update_of(event)->cursor;
    return cursor.size ? freshet_text_sized((const char *)cursor.data, cursor.size)
                       : freshet_null();
}

freshet_value freshet_event_value(const freshet_event *event)
{
    if (update_of(event)->content != CONTENT_VALUE)
        return freshet_null();
    const struct buffer *text = &event->record->unescaped;
    return freshet_text_sized((const char *)text->data, text->size);
}

const char *freshet_event_digest(const freshet_event *event, char text[FRESHET_DIGEST_BYTES])
{
    if (!event->record)
        return NULL;
    update_format_digest(update_of(event), text);
    return text;
}

const char *freshet_event_resume(const freshet_event *event, char text[FRESHET_RESUME_BYTES])
{
    if (!event->record || !event->of_watch)
        return NULL;
    struct resume resume = resume_of_update(update_of(event));
    if (!event->record->resume[0])
        resume_format(&resume, event->record->resume);
    return memcpy(text, event->record->resume, RESUME_TEXT_BYTES);
}

size_t freshet_event_column_count(const freshet_event *event)
{
    return shape_of(event)->n_columns;
}

const char *freshet_event_column(const freshet_event *event, size_t index)
{
    const Wire__Shape *shape = shape_of(event);
    return index < shape->n_columns ? (const char *)shape->columns[index].data : NULL;
}

const char *freshet_event_read_set(const freshet_event *event, size_t index)
{
    const Wire__Shape *shape = shape_of(event);
    return index < shape->n_read_set ? (const char *)shape->read_set[index].data : NULL;
}

int freshet_event_order_by(const freshet_event *event, size_t index, bool *descending)
{
    const Wire__Shape *shape = shape_of(event);
    if (index >= shape->n_order_by)
        return -1;
    *descending = shape->order_by[index]->descending;
    return (int)shape->order_by[index]->column;
}

freshet_rows freshet_event_rows(const freshet_event *event)
{
    return (freshet_rows){update_of(event)->add_count, event, 0};
}

freshet_rows freshet_event_removes(const freshet_event *event)
{
    return (freshet_rows){update_of(event)->remove_count, event,
                          event->record ? event->record->removes_offset : 0};
}

static void put_update_json(struct buffer *out, const freshet_event *event)
{
    struct record *record = event->record;
    struct buffer *body = &record->json_body;
    if (body->size == 0 || body->failed || record->json_covered_after != event->covered_after) {
        buffer_clear(body);
        event_put_json_body(body, &record->update, record->shape, event->generation,
                            event->covered_after);
        record->json_covered_after = event->covered_after;
    }
    event_put_json_head(out, &record->update, event->watch_id);
    buffer_put(out, buffer_slice(body));
    out->failed |= body->failed;
}

static void put_error_json(struct buffer *out, const freshet_event *event)
{
    struct error error = error_import(event->error);
    if (event->of_watch)
        failure_put_json(out, event->watch_id, &error, !event->goes_on);
    else
        error_put_json(out, &error);
}

size_t event_json_bytes_max(const freshet_event *event)
{
    return update_json_bytes_max(update_of(event), shape_of(event)) +
           (event->record ? event->record->nested_json_bytes : 0);
}

const char *freshet_event_json(const freshet_event *event, size_t *size)
{
    struct buffer *out = event->json;
    buffer_clear(out);
    if (event->kind == FRESHET_EVENT_RESULT)
        result_put_json(out, update_of(event), shape_of(event));
    else if (event->record)
        put_update_json(out, event);
    else if (event->kind == FRESHET_EVENT_PROGRESS)
        progress_put_json(out, event->position);
    else if (event->kind == FRESHET_EVENT_CLOSED)
        closed_put_json(out, event->watch_id, event->cause);
    else if (event->kind == FRESHET_EVENT_REVOKED)
        revoked_put_json(out, event->watch_id, event->position);
    else if (event->kind == FRESHET_EVENT_ERROR)
        put_error_json(out, event);
    else
        buffer_put(out, event->answer);
    const char *text = buffer_text(out);
    if (size)
        *size = text ? out->size : 0;
    return text;
}

/* An event with all that it would otherwise borrow. */
struct event_copy {
    freshet_event event;
    struct record record;
    freshet_error error;
    struct buffer json;
    struct arena arena; /* Holds this struct too. */
};

static bool copy_record(struct event_copy *copy, const struct record *record)
{
    struct error ignored;
    struct slice bytes = arena_copy(&copy->arena, record->bytes);
    const Wire__Shape *shape = shape_copy(record->shape, &copy->arena);
    copy->event.record = &copy->record;
    return bytes.data && shape && record_load(&copy->record, bytes, shape, &ignored) == 0;
}

static bool copy_borrowed(struct event_copy *copy, const freshet_event *event)
{
    if (event->error) {
        copy->error = *event->error;
        copy->event.error = &copy->error;
    }
    if (event->watch_id.data) {
        struct slice with_nul = slice_of(event->watch_id.data, event->watch_id.size + 1);
        copy->event.watch_id.data = arena_copy(&copy->arena, with_nul).data;
        if (!copy->event.watch_id.data)
            return false;
    }
    copy->event.answer = arena_copy(&copy->arena, event->answer);
    return copy->event.answer.data && (!event->record || copy_record(copy, event->record));
}

freshet_event *freshet_event_copy(const freshet_event *event)
{
    struct arena arena = {0};
    struct event_copy *copy = arena_new(&arena, sizeof *copy);
    if (!copy)
        return NULL;
    copy->arena = arena;
    copy->event = *event;
    copy->event.json = &copy->json;
    if (copy_borrowed(copy, event))
        return &copy->event;
    freshet_event_free(&copy->event);
    return NULL;
}

void freshet_event_free(freshet_event *event)
{
    if (!event)
        return;
    struct event_copy *copy = (struct event_copy *)event;
    record_free(&copy->record);
    buffer_free(&copy->json);
    struct arena arena = copy->arena;
    arena_free(&arena);
}
