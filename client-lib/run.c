/* One run of a live function: what its callback may do, and what is kept of it for the next. */
#include <errno.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/system/clock.h"
#include "base/value/json.h"
#include "base/value/value.h"
#include "client-lib/commit.h"
#include "client-lib/service.h"

enum { RETRY_MS_MIN = 250, RETRY_MS_MAX = 30000, IDLE_VALUE_BYTES_MAX = 256 };

static _Thread_local const char *running_function;

int run_check_may_commit(struct error *error)
{
    if (!running_function)
        return 0;
    return FAIL(error, ERROR_FORBIDDEN, "the live function \"%s\" cannot commit", running_function);
}

/* ---- The runner */

void call_forget_dependencies(freshet_call *call)
{
    for (struct dependency *dependency; (dependency = SLIST_FIRST(&call->dependencies));) {
        SLIST_REMOVE_HEAD(&call->dependencies, in_call);
        LIST_REMOVE(dependency, in_bucket);
        free(dependency);
    }
}

static void drop_reads(freshet_call *call, bool unused_too)
{
    for (freshet_table *table = TAILQ_FIRST(&call->tables.all), *next; table; table = next) {
        next = TAILQ_NEXT(table, in_group);
        struct read *read = table_find(&call->reads, slice_of(&table->request, IDENTITY_BYTES));
        if (table->failure || (unused_too && !read->is_used)) {
            free(table_remove(&call->reads, read->key));
            table_release(table);
            call->must_run |= !unused_too;
        }
    }
}

/* Brings what it read last time to the latest position that it can. False if that is all as it was.
 */
static bool begin_run(freshet_call *call)
{
    int64_t progress = (int64_t)call->service->progress;
    int64_t reach = tables_reach(&call->tables);
    call->must_run |= call->invalid_through > call->position;
    int64_t latest = reach < progress ? reach : progress;
    /* Progress dips while another call's read opens at an earlier position. */
    call->position = latest > (int64_t)call->needed ? (uint64_t)latest : call->needed;
    call->must_run |= tables_advance(&call->tables, call->position);
    drop_reads(call, false);
    call->due_at = clock_steady_ms();
    call_move(call, CALL_RUNNING);
    if (!call->must_run)
        return false;
    call->is_written_off = call->should_retry = false;
    call->failure.code = ERROR_NONE;
    call->query_count = 0;
    call_set_retry(call, 0);
    call_forget_dependencies(call);
    TABLE_EACH (struct read, read, &call->reads)
        read->is_used = false;
    return true;
}

static void take_result(freshet_call *call, int64_t now)
{
    if (call->value.failed && !call->failure.code)
        error_no_memory(&call->failure);
    if (!call->value.size)
        buffer_put_text(&call->value, "null");
    /* A late result is of a position that its callers have been told to look past. */
    if (!call->is_written_off)
        call_put_outcome(call, call->position, call->failure.code ? &call->failure : NULL);
    buffer_clear(&call->value);
    if (call->value.capacity > IDLE_VALUE_BYTES_MAX)
        buffer_free(&call->value);
    call->must_run = call->is_written_off;
    if (call->is_written_off || call->should_retry || error_is_retryable(call->failure.code)) {
        call->retry_ms = call->retry_ms ? 2 * call->retry_ms : RETRY_MS_MIN;
        call->retry_ms = call->retry_ms < RETRY_MS_MAX ? call->retry_ms : RETRY_MS_MAX;
        call_set_retry(call, now + call->retry_ms);
    } else {
        call->retry_ms = 0;
    }
}

static void finish_run(freshet_call *call, bool has_run, int64_t now)
{
    /* Of those that it has used, one that failed after its rows came may hide a change. */
    bool is_stale = call->invalid_through > call->position;
    uint64_t needed = call->position + is_stale;
    TABLE_EACH (struct read, read, &call->reads) {
        is_stale |= read->is_used && read->table->failure && read->table->shape;
        if (read->is_used && !STAILQ_EMPTY(&read->table->steps))
            needed = call->position + 1;
    }
    if (has_run) {
        take_result(call, now);
        drop_reads(call, true);
    }
    call->must_run |= is_stale;
    call->stands_through = call->position;
    call->service->owes_report = true;
    call_move(call, CALL_FRESH);
    if (is_stale || needed > call->position)
        call_disturb(call, needed, call->due_at + call->window_ms);
}

static void end_turn(freshet_service *service)
{
    service->hosting.end_turn(&service->hosting, clock_steady_ms());
    freshet_flush(service->client);
}

static void run(freshet_service *service, freshet_call *call)
{
    bool is_needed = begin_run(call);
    if (is_needed) {
        int64_t ends_at = call->due_at + service->timeout_ms;
        if (ends_at < service->hosting.deadline)
            service->hosting.deadline = ends_at;
        freshet_flush(service->client);
        freshet_unlock(service->client);
        running_function = call->function->name;
        call->function->run(call->function->context, call);
        running_function = NULL;
        freshet_lock(service->client);
    }
    if (call->is_ended)
        call_free(call);
    else
        finish_run(call, is_needed, clock_steady_ms());
    end_turn(service);
}

void *runner_main(void *context)
{
    freshet_service *service = context;
    for (;;) {
        TEMP_FAILURE_RETRY(sem_wait(&service->work));
        LOCK_CLIENT(service->client);
        if (service->is_stopping)
            return NULL;
        freshet_call *call = TAILQ_FIRST(&service->by_state[CALL_READY]);
        if (call) /* Or it has ended meanwhile. */
            run(service, call);
    }
}

/* ---- What a callback may do */

static void keep_failure(freshet_call *call, const struct error *failure)
{
    if (!call->failure.code)
        call->failure = *failure;
}

void freshet_call_fail(freshet_call *call, freshet_code code, const char *message)
{
    struct error failure;
    error_set(&failure, code ? (enum error_code)code : ERROR_QUERY_INVALID, "%s", message);
    keep_failure(call, &failure);
}

uint64_t freshet_call_position(const freshet_call *call)
{
    return call->position;
}

const char *freshet_call_bindings(const freshet_call *call)
{
    return call->bindings_text;
}

static freshet_value value_of(const json_t *json)
{
    if (json_is_string(json))
        return freshet_text_sized(json_string_value(json), json_string_length(json));
    if (json_is_boolean(json))
        return freshet_boolean(json_is_true(json));
    if (json_is_integer(json))
        return freshet_integer(json_integer_value(json));
    if (json_is_real(json))
        return freshet_real(json_real_value(json));
    struct slice digits = json_long_digits(json);
    return freshet_decimal(digits.size ? (const char *)digits.data : NULL);
}

freshet_value freshet_call_binding(const freshet_call *call, const char *name)
{
    return value_of(json_object_get(call->bindings, name));
}

freshet_value freshet_call_claim(const freshet_call *call, const char *name)
{
    return value_of(json_object_get(call->claims, name));
}

static int put_json_value(struct buffer *out, freshet_value value, struct error *error)
{
    if (value.type == FRESHET_TEXT) {
        json_put_string(out, slice_of(value.text, value.size));
        return 0;
    }
    struct buffer encoded = {0};
    int code = 0;
    if (value.type == FRESHET_NULL)
        buffer_put_text(out, "null");
    else if (commit_put_value(&encoded, &value, error))
        code = FAIL(error, ERROR_QUERY_INVALID, "a number is not finite, or is past the limit");
    else if (!encoded.failed)
        json_put_value(out, buffer_slice(&encoded));
    out->failed |= encoded.failed;
    buffer_free(&encoded);
    return code;
}

void freshet_call_write(freshet_call *call, const char *json)
{
    buffer_put_text(&call->value, json);
    if (call->value.size <= FUNCTION_VALUE_BYTES_MAX)
        return;
    struct error failure;
    error_set(&failure, ERROR_RESULT_TOO_LARGE, "its value is over %d bytes",
              FUNCTION_VALUE_BYTES_MAX);
    keep_failure(call, &failure);
    buffer_clear(&call->value);
}

void freshet_call_writef(freshet_call *call, const char *json, const freshet_value *values,
                         size_t count)
{
    size_t used = 0;
    for (const char *mark; used < count && (mark = strchr(json, '?')); json = mark + 1) {
        struct error failure;
        buffer_put(&call->value, slice_of(json, (size_t)(mark - json)));
        if (put_json_value(&call->value, values[used++], &failure))
            keep_failure(call, &failure);
    }
    if (used < count || strchr(json, '?'))
        freshet_call_fail(call, FRESHET_USAGE, "freshet_call_writef() needs one value for each ?");
    freshet_call_write(call, json);
}

void freshet_call_depends_on(freshet_call *call, const char *key)
{
    LOCK_CLIENT(call->service->client);
    struct buffer encoded = {0};
    value_put_string(&encoded, slice_of_text(key));
    struct dependency *dependency = encoded.failed ? NULL : memory_new(sizeof *dependency);
    if (dependency) {
        *dependency = (struct dependency){hash_checksum(buffer_slice(&encoded)), .call = call};
        struct key_bucket *bucket = &call->service->buckets[dependency->key % KEY_BUCKETS];
        LIST_INSERT_HEAD(&bucket->dependencies, dependency, in_bucket);
        SLIST_INSERT_HEAD(&call->dependencies, dependency, in_call);
        /* It may have been invalidated since this run began, and read before that. */
        if (call->invalid_through < bucket->invalid_through)
            call->invalid_through = bucket->invalid_through;
    } else {
        freshet_call_fail(call, FRESHET_UNAVAILABLE, "its service is out of memory");
    }
    buffer_free(&encoded);
}

/* ---- Reading */

static int put_request(struct buffer *out, const char *query, const freshet_binding *bindings,
                       size_t count, struct error *error)
{
    bool is_text = query[strspn(query, " \t\r\n")] == '{';
    buffer_put_text(out, is_text ? "{\"query\":" : "{\"name\":");
    if (is_text)
        buffer_put_text(out, query);
    else
        json_put_string(out, slice_of_text(query));
    buffer_put_text(out, ",\"bindings\":{");
    for (size_t i = 0; i < count; i++) {
        buffer_put_text(out, i ? "," : "");
        json_put_string(out, slice_of_text(bindings[i].name));
        buffer_put_byte(out, ':');
        if (put_json_value(out, bindings[i].value, error))
            return (int)error->code;
    }
    buffer_printf(out, "},\"maxRows\":%d}", MAX_ROWS_MAX);
    return buffer_text(out) ? 0 : error_no_memory(error);
}

struct awaited_read {
    const freshet_call *call;
    const freshet_table *table;
};

static bool has_answer(freshet_client *client, const void *goal)
{
    (void)client;
    const struct awaited_read *awaited = goal;
    return awaited->call->is_ended || awaited->table->failure ||
           !STAILQ_EMPTY(&awaited->table->steps);
}

static int await_rows(freshet_call *call, freshet_table *table, struct error *error)
{
    int64_t left_ms = call->due_at + call->service->timeout_ms - clock_steady_ms();
    if (client_await_for(call->service->client, left_ms > 0 ? (int)left_ms : 0, has_answer,
                         &(struct awaited_read){call, table}, "rows", error))
        return FAIL(error, ERROR_TOO_EXPENSIVE, "it timed out after %d ms",
                    call->service->timeout_ms);
    table_advance_alone(table, call->position);
    if (table->shape)
        return 0;
    if (!table->failure)
        return FAIL(error, ERROR_UNAVAILABLE, "the position of its run is no longer retained");
    *error = error_import(table->failure);
    return (int)error->code;
}

static int open_read(freshet_call *call, const char *request, struct read **opened,
                     struct error *error)
{
    struct read *read = *opened = memory_new(sizeof *read);
    if (!read)
        return error_no_memory(error);
    int code = table_open(call->service->client, &call->tables, request, &read->table, error);
    if (!code) {
        read->table->subscription->call = call->number;
        read->table->subscription->request.at = call->position;
        read->key = slice_of(&read->table->request, IDENTITY_BYTES);
        code = await_rows(call, read->table, error);
    }
    if (!code && !table_insert(&call->reads, read))
        code = error_no_memory(error);
    if (code && read->table)
        table_release(read->table);
    if (code)
        free(read);
    return code;
}

static int find_rows(freshet_call *call, const char *request, freshet_table **table,
                     struct error *error)
{
    LOCK_CLIENT(call->service->client);
    if (call->is_ended || call->is_written_off)
        return FAIL(error, ERROR_UNAVAILABLE, "no one is waiting for this run any more");
    struct identity identity = hash_identity(slice_of_text(request));
    struct read *read = table_find(&call->reads, slice_of(&identity, IDENTITY_BYTES));
    if (!read && open_read(call, request, &read, error))
        return (int)error->code;
    read->is_used = true;
    *table = read->table;
    return 0;
}

freshet_table *freshet_call_query(freshet_call *call, const char *query,
                                  const freshet_binding *bindings, size_t count)
{
    struct error failure;
    struct buffer request = {0};
    freshet_table *table = &call->nothing;
    if (++call->query_count > FUNCTION_READS_MAX) {
        error_set(&failure, ERROR_TOO_EXPENSIVE, "a run may make at most %d queries",
                  FUNCTION_READS_MAX);
        keep_failure(call, &failure);
    } else if (!call->failure.code && (put_request(&request, query, bindings, count, &failure) ||
                                       find_rows(call, buffer_text(&request), &table, &failure))) {
        error_locate(&failure, "query %zu", call->query_count);
        keep_failure(call, &failure);
        call->should_retry = true; /* There is no result whose change could tell of a cure. */
    }
    buffer_free(&request);
    if (table == &call->nothing) {
        table->failure = &table->failure_storage;
        error_export(&call->failure, table->failure);
    }
    return table;
}
