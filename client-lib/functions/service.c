/* Which calls a service has, when each is due to run, and what the server is told of them. */
#include "client-lib/functions/state.h"

#include "base/memory.h"
#include "base/system/clock.h"
#include "base/value/instant.h"
#include "base/value/json.h"
#include "client-lib/common/message.h"

enum { RUNNERS_DEFAULT = 8, RUN_TIMEOUT_MS_DEFAULT = 10000 };

static void note_change(void *owner, uint64_t position)
{
    freshet_call *call = owner;
    if (call->state == CALL_FRESH || call->state == CALL_IDLE)
        call_schedule(call, position, clock_steady_ms() + call->window_ms);
}

static void end_call(freshet_call *call)
{
    call->is_ended = true;
    if (call->state == CALL_RUNNING)
        tables_detach(call->tables);
    else
        call_free(call);
}

static void end_all_calls(freshet_service *service)
{
    TABLE_EACH (freshet_call, call, &service->calls)
        end_call(call);
    table_free(&service->calls);
}

/* ---- From the server */

static const freshet_function *find_function(const freshet_service *service, struct slice name)
{
    for (size_t i = 0; i < service->function_count; i++)
        if (slice_equal(slice_of_text(service->functions[i].name), name))
            return &service->functions[i];
    return NULL;
}

/* NULL when out of memory. */
static char *bindings_for_users(struct slice stored)
{
    struct buffer text = {0};
    json_put_stored_for_users(&text, stored);
    if (!buffer_text(&text))
        buffer_free(&text);
    return (char *)text.data;
}

static int take_call(freshet_service *service, const Wire__Call *wire, struct error *error)
{
    const freshet_function *function = find_function(service, slice_of_wire(wire->name));
    if (!function || table_find(&service->calls, slice_of(&wire->call, sizeof wire->call)))
        return error_protocol(error, "a call that was not offered");
    freshet_call *call = memory_new(sizeof *call);
    if (!call)
        return error_no_memory(error);
    struct slice bindings =
        wire->bindings.len ? slice_of_wire(wire->bindings) : slice_of_text("{}");
    struct error unreadable; /* Bad bindings do not end the link: the function finds none. */
    *call = (freshet_call){
        .key = slice_of(&call->number, sizeof call->number),
        .number = wire->call,
        .service = service,
        .function = function,
        .bindings_text = bindings_for_users(bindings),
        .bindings = json_parse_stored(bindings, ERROR_QUERY_INVALID, &unreadable),
        .claims = json_parse_stored(slice_of_wire(wire->claims), ERROR_PROTOCOL, error),
        .window_ms = wire->coalesce_ms,
        .must_run = true,
        .needed = wire->position,
        .tables = tables_new(service->streams, client_lock(service->client), note_change, call)};
    call_move(call, CALL_WAITING);
    bool has_memory = call->bindings_text && (call->bindings || unreadable.code != ERROR_NO_MEMORY);
    if (has_memory && call->tables && call->claims && table_insert(&service->calls, call))
        return 0;
    call_free(call);
    return error_no_memory(error);
}

static void invalidate(freshet_service *service, uint64_t key, uint64_t position, int64_t now)
{
    struct key_bucket *bucket = &service->buckets[key % KEY_BUCKETS];
    if (bucket->invalid_through < position)
        bucket->invalid_through = position;
    LIST_EACH (const struct dependency, dependency, &bucket->dependencies, in_bucket) {
        freshet_call *call = dependency->call;
        if (dependency->key != key || position <= call->position)
            continue;
        if (call->invalid_through < position)
            call->invalid_through = position;
        call_schedule(call, position, now + call->window_ms);
    }
}

static int take_message(struct client_extension *extension, const Wire__ToClient *message,
                        struct error *error)
{
    freshet_service *service = (freshet_service *)extension;
    if (message->kind_case == WIRE__TO_CLIENT__KIND_CALL)
        return take_call(service, message->call, error);
    if (message->kind_case == WIRE__TO_CLIENT__KIND_CALL_ENDED) {
        uint64_t number = message->call_ended->call;
        freshet_call *call = table_remove(&service->calls, slice_of(&number, sizeof number));
        if (call)
            end_call(call);
        return 0;
    }
    const Wire__Invalidated *invalidated = message->invalidated;
    int64_t now = clock_steady_ms();
    for (size_t i = 0; i < invalidated->n_keys && i < invalidated->n_positions; i++)
        invalidate(service, invalidated->keys[i], invalidated->positions[i], now);
    return 0;
}

/* ---- Turns */

static void offer(freshet_service *service)
{
    ProtobufCBinaryData names[FUNCTIONS_OFFERED_MAX];
    for (size_t i = 0; i < service->function_count; i++)
        names[i] = wire_bytes(slice_of_text(service->functions[i].name));
    Wire__Offer wire = WIRE__OFFER__INIT;
    wire.n_names = service->function_count;
    wire.names = names;
    PUT_MESSAGE(&service->extension.messages, OFFER, offer, &wire);
    service->has_offered = true;
}

/* The server has given the calls to others, and its positions may be another database's. */
static void forget_link(freshet_service *service)
{
    end_all_calls(service);
    buffer_clear(&service->extension.messages);
    for (size_t i = 0; i < KEY_BUCKETS; i++)
        service->buckets[i].invalid_through = 0;
    service->progress = service->progress_count = service->settled = 0;
    service->has_offered = false;
}

static void retry_due_calls(freshet_service *service, int64_t now)
{
    LIST_EACH (freshet_call, call, &service->retrying, in_retrying) {
        if (call->retry_at > now) {
            service_wake_by(service, call->retry_at);
            continue;
        }
        call_set_retry(call, 0);
        call->must_run = true;
        call_schedule(call, service->progress, now);
    }
}

static void start_due_calls(freshet_service *service, int64_t now)
{
    LIST_EACH (freshet_call, call, &service->by_state[CALL_WAITING], in_state) {
        if (call->due_at > now) {
            service_wake_by(service, call->due_at);
        } else if (service->progress < call->needed ||
                   tables_common_position(call->tables) < (int64_t)call->needed) {
            streams_need_progress(service->streams, call->needed);
        } else {
            call_move(call, CALL_READY);
            sem_post(&service->work);
        }
    }
}

static void report_overdue(freshet_call *call, const struct error *failure)
{
    uint64_t progress = call->service->progress;
    call_put_outcome(call, progress > call->position ? progress : call->position, failure);
    call->is_overdue = call->must_run = call->service->owes_report = true;
}

/* A callback cannot be killed. Its caller is told, and its runner is lost until it returns. */
static void time_out_runs(freshet_service *service, int64_t now)
{
    struct error failure;
    size_t stuck = 0;
    LIST_EACH (freshet_call, call, &service->by_state[CALL_RUNNING], in_state) {
        int64_t ends_at = call->due_at + service->timeout_ms;
        stuck += ends_at <= now;
        if (ends_at > now) {
            service_wake_by(service, ends_at);
        } else if (!call->is_overdue && !call->is_ended) {
            error_set(&failure, ERROR_TOO_EXPENSIVE, "it timed out after %d ms",
                      service->timeout_ms);
            report_overdue(call, &failure);
        }
    }
    if (!stuck || stuck < service->runner_count)
        return;
    error_set(&failure, ERROR_UNAVAILABLE, "every thread of its service is stuck in another run");
    LIST_EACH (freshet_call, call, &service->by_state[CALL_READY], in_state)
        if (!call->is_overdue)
            report_overdue(call, &failure);
}

static void report(freshet_service *service, struct streams_status status)
{
    Wire__Settled settled = WIRE__SETTLED__INIT;
    settled.position = status.progress_position;
    for (enum call_state state = 0; state < CALL_IDLE; state++)
        LIST_EACH (freshet_call, call, &service->by_state[state], in_state) {
            /* Once a Progress has covered all its reads, each later one will too. */
            if (state == CALL_FRESH && tables_have_had_progress(call->tables))
                call_move(call, CALL_IDLE);
            else if (call->is_answered && !call->is_overdue &&
                     call->valid_through < settled.position)
                settled.position = call->valid_through;
        }
    PUT_MESSAGE(&service->extension.messages, SETTLED, settled, &settled);
    service->settled = settled.position;
    service->progress_count = status.progress_count;
    service->owes_report = false;
}

static void end_turn(struct client_extension *extension, int64_t now)
{
    freshet_service *service = (freshet_service *)extension;
    struct streams_status status = streams_status(service->streams);
    extension->deadline = INSTANT_NEVER;
    if (!client_is_up(service->client)) {
        if (service->has_offered)
            forget_link(service);
        return;
    }
    if (!service->has_offered)
        offer(service);
    if (status.progress_count && service->progress < status.progress_position)
        service->progress = status.progress_position;
    retry_due_calls(service, now);
    start_due_calls(service, now);
    time_out_runs(service, now);
    /* A report looks at every call that is due, so amid many it waits for the next Progress. */
    if (status.progress_count &&
        (service->progress_count != status.progress_count ||
         (service->owes_report && list_is_empty(&service->by_state[CALL_READY]))))
        report(service, status);
}

/* ---- Starting and stopping */

static int copy_functions(freshet_service *service, const freshet_function *functions, size_t count,
                          struct error *error)
{
    if (count > FUNCTIONS_OFFERED_MAX)
        return FAIL(error, ERROR_TOO_LARGE, "a service offers at most %d functions",
                    FUNCTIONS_OFFERED_MAX);
    service->functions = arena_new(&service->arena, count * sizeof *functions);
    for (size_t i = 0; service->functions && i < count; i++) {
        const char *name = functions[i].name;
        if (!name || !functions[i].run || find_function(service, slice_of_text(name)))
            return FAIL(error, ERROR_USAGE,
                        "functions[%zu] needs a callback, and a name of its own", i);
        service->functions[i] = functions[i];
        service->functions[i].name =
            (const char *)arena_copy(&service->arena, slice_of(name, strlen(name) + 1)).data;
        if (!service->functions[i].name)
            return error_no_memory(error);
        service->function_count++;
    }
    return service->functions ? 0 : error_no_memory(error);
}

static int start_runners(freshet_service *service, size_t count, struct error *error)
{
    LOCK_CLIENT(service->client);
    service->runners = arena_new(&service->arena, count * sizeof *service->runners);
    if (!service->runners)
        return error_no_memory(error);
    for (; service->runner_count < count; service->runner_count++) {
        struct thread *runner = &service->runners[service->runner_count];
        runner->wake = -1;
        if (!thread_start(runner, NULL, runner_main, service))
            return FAIL(error, ERROR_UNAVAILABLE, "cannot start a thread: %m");
    }
    return 0;
}

static freshet_code start(freshet_service *service, freshet_options options, freshet_error *error)
{
    struct error cause;
    service->timeout_ms =
        options.run_timeout_ms > 0 ? options.run_timeout_ms : RUN_TIMEOUT_MS_DEFAULT;
    options.separate_progress = false;
    freshet_code code = freshet_connect(&options, &service->client, error);
    if (code)
        return code;
    service->streams = client_extend(service->client, &service->extension);
    offer(service);
    /* The server answers in order, so this answer says that it has taken the offer. */
    freshet_event *answer;
    code = freshet_command(service->client, "{\"command\": \"whoami\"}", &answer, error);
    freshet_event_free(answer);
    if (!code)
        code = freshet_start_thread(service->client, error);
    size_t runners = options.run_threads > 0 ? (size_t)options.run_threads : RUNNERS_DEFAULT;
    return !code && start_runners(service, runners, &cause) ? error_export(&cause, error) : code;
}

freshet_code freshet_service_start(const freshet_options *options,
                                   const freshet_function *functions, size_t count,
                                   freshet_service **service, freshet_error *error)
{
    struct error cause;
    freshet_service *made = *service = memory_new(sizeof *made);
    if (!made)
        return error_export_no_memory(error);
    made->extension = (struct client_extension){take_message, end_turn, .deadline = INSTANT_NEVER};
    sem_init(&made->work, 0, 0);
    freshet_code code = copy_functions(made, functions, count, &cause)
                            ? error_export(&cause, error)
                            : start(made, options ? *options : (freshet_options){0}, error);
    if (code) {
        freshet_service_stop(made);
        *service = NULL;
    }
    return code;
}

static bool never(freshet_client *client, const void *goal)
{
    (void)client;
    (void)goal;
    return false;
}

freshet_code freshet_service_wait(freshet_service *service, int timeout_ms, freshet_error *error)
{
    LOCK_CLIENT(service->client);
    struct error cause;
    client_await_for(service->client, timeout_ms, never, NULL, "end", &cause);
    return client_check_open(service->client, &cause) ? error_export(&cause, error) : FRESHET_OK;
}

/* First of all, so that other instances take over while the last runs here finish. */
static void disconnect(freshet_service *service)
{
    LOCK_CLIENT(service->client);
    for (size_t i = 0; i < service->runner_count; i++) {
        thread_request_stop(&service->runners[i]);
        sem_post(&service->work);
    }
    end_all_calls(service);
    client_disconnect(service->client);
}

void freshet_service_stop(freshet_service *service)
{
    if (!service)
        return;
    if (service->client)
        disconnect(service);
    for (size_t i = 0; i < service->runner_count; i++)
        thread_close(&service->runners[i]);
    freshet_close(service->client);
    sem_destroy(&service->work);
    buffer_free(&service->extension.messages);
    arena_free(&service->arena);
    free(service);
}
