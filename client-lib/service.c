/* Which calls a service has, when each is due to run, and what the server is told of them. */
#include "client-lib/service.h"

#include "base/memory.h"
#include "base/system/clock.h"
#include "base/value/instant.h"
#include "base/value/json.h"
#include "client-lib/message.h"

enum { RUNNERS_DEFAULT = 8, RUN_TIMEOUT_MS_DEFAULT = 10000 };

static freshet_service *service_of(struct hosting *hosting)
{
    return (freshet_service *)hosting;
}

void call_move(freshet_call *call, enum call_state state)
{
    TAILQ_REMOVE(&call->service->by_state[call->state], call, in_state);
    call->state = state;
    TAILQ_INSERT_TAIL(&call->service->by_state[state], call, in_state);
}

void call_disturb(freshet_call *call, uint64_t position, int64_t due_at)
{
    if (call->state != CALL_FRESH && call->state != CALL_IDLE)
        return;
    if (call->state == CALL_IDLE && call->stands_through < call->service->settled)
        call->stands_through = call->service->settled;
    call->needed = position > call->stands_through ? position : call->stands_through;
    call->due_at = due_at;
    call_move(call, CALL_WAITING);
}

static void note_change(struct tables *tables, uint64_t position)
{
    freshet_call *call = (freshet_call *)((char *)tables - offsetof(freshet_call, tables));
    if (call->state == CALL_FRESH || call->state == CALL_IDLE)
        call_disturb(call, position, clock_steady_ms() + call->window_ms);
}

void call_set_retry(freshet_call *call, int64_t retry_at)
{
    if (call->retry_at)
        TAILQ_REMOVE(&call->service->retrying, call, in_retrying);
    call->retry_at = retry_at;
    if (retry_at)
        TAILQ_INSERT_TAIL(&call->service->retrying, call, in_retrying);
}

void call_put_outcome(freshet_call *call, uint64_t position, const struct error *failure)
{
    Wire__Outcome outcome = WIRE__OUTCOME__INIT;
    Wire__Error wire;
    outcome.call = call->number;
    outcome.position = position;
    if (failure) {
        wire = error_to_wire(failure);
        outcome.error = &wire;
    } else {
        outcome.value = wire_bytes(buffer_slice(&call->value));
    }
    PUT_MESSAGE(&call->service->hosting.messages, OUTCOME, outcome, &outcome);
    call->is_answered = true;
}

void call_free(freshet_call *call)
{
    TAILQ_REMOVE(&call->service->by_state[call->state], call, in_state);
    call_set_retry(call, 0);
    call_forget_dependencies(call);
    TABLE_EACH (struct read, read, &call->reads)
        free(read);
    table_free(&call->reads);
    tables_free(&call->tables);
    rowset_free(&call->nothing.set);
    json_decref(call->bindings);
    json_decref(call->claims);
    free(call->bindings_text);
    buffer_free(&call->value);
    free(call);
}

static void end_call(freshet_call *call)
{
    call->is_ended = true;
    if (call->state == CALL_RUNNING)
        tables_disown(&call->tables);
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
    struct error unreadable; /* The caller's fault, so not the link's: the function finds none. */
    *call = (freshet_call){
        .key = slice_of(&call->number, sizeof call->number),
        .number = wire->call,
        .service = service,
        .function = function,
        .bindings_text = bindings_for_users(bindings),
        .bindings = json_parse_stored(bindings, ERROR_QUERY_INVALID, &unreadable),
        .claims = json_parse_stored(slice_of_wire(wire->claims), ERROR_PROTOCOL, error),
        .window_ms = wire->coalesce_ms,
        .state = CALL_WAITING,
        .must_run = true,
        .needed = wire->position,
        .tables.on_news = note_change,
        .nothing.client = service->client};
    TAILQ_INIT(&call->tables.all);
    TAILQ_INSERT_TAIL(&service->by_state[CALL_WAITING], call, in_state);
    bool has_memory = call->bindings_text && (call->bindings || unreadable.code != ERROR_NO_MEMORY);
    if (has_memory && call->claims && table_insert(&service->calls, call))
        return 0;
    call_free(call);
    return error_no_memory(error);
}

static void invalidate(freshet_service *service, uint64_t key, uint64_t position, int64_t now)
{
    struct key_bucket *bucket = &service->buckets[key % KEY_BUCKETS];
    if (bucket->invalid_through < position)
        bucket->invalid_through = position;
    for (const struct dependency *dependency = LIST_FIRST(&bucket->dependencies); dependency;
         dependency = LIST_NEXT(dependency, in_bucket)) {
        freshet_call *call = dependency->call;
        if (dependency->key != key || position <= call->position)
            continue;
        if (call->invalid_through < position)
            call->invalid_through = position;
        call_disturb(call, position, now + call->window_ms);
    }
}

static int take(struct hosting *hosting, const Wire__ToClient *message, struct error *error)
{
    freshet_service *service = service_of(hosting);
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

static void wake_by(freshet_service *service, int64_t time)
{
    if (time < service->hosting.deadline)
        service->hosting.deadline = time;
}

static void offer(freshet_service *service)
{
    ProtobufCBinaryData names[FUNCTIONS_OFFERED_MAX];
    for (size_t i = 0; i < service->function_count; i++)
        names[i] = wire_bytes(slice_of_text(service->functions[i].name));
    Wire__Offer wire = WIRE__OFFER__INIT;
    wire.n_names = service->function_count;
    wire.names = names;
    PUT_MESSAGE(&service->hosting.messages, OFFER, offer, &wire);
    service->has_offered = true;
}

/* The server has given the calls to others, and its positions may be another database's. */
static void forget_link(freshet_service *service)
{
    end_all_calls(service);
    buffer_clear(&service->hosting.messages);
    for (size_t i = 0; i < KEY_BUCKETS; i++)
        service->buckets[i].invalid_through = 0;
    service->progress = service->progress_count = service->settled = 0;
    service->has_offered = false;
}

static void retry_due_calls(freshet_service *service, int64_t now)
{
    for (freshet_call *call = TAILQ_FIRST(&service->retrying), *next; call; call = next) {
        next = TAILQ_NEXT(call, in_retrying);
        if (call->retry_at > now) {
            wake_by(service, call->retry_at);
            continue;
        }
        call_set_retry(call, 0);
        call->must_run = true;
        call_disturb(call, service->progress, now);
    }
}

static void start_due_calls(freshet_service *service, int64_t now)
{
    struct streams *streams = &service->client->core.streams;
    for (freshet_call *call = TAILQ_FIRST(&service->by_state[CALL_WAITING]), *next; call;
         call = next) {
        next = TAILQ_NEXT(call, in_state);
        if (call->due_at > now) {
            wake_by(service, call->due_at);
        } else if (service->progress < call->needed ||
                   tables_reach(&call->tables) < (int64_t)call->needed) {
            streams_need_progress(streams, call->needed);
        } else {
            call_move(call, CALL_READY);
            sem_post(&service->work);
        }
    }
}

static void write_off(freshet_call *call, const struct error *failure)
{
    uint64_t progress = call->service->progress;
    call_put_outcome(call, progress > call->position ? progress : call->position, failure);
    call->is_written_off = call->must_run = call->service->owes_report = true;
}

/* A callback cannot be killed. Its caller is told, and its runner is lost until it returns. */
static void time_out_runs(freshet_service *service, int64_t now)
{
    struct error failure;
    freshet_call *call;
    size_t stuck = 0;
    TAILQ_FOREACH (call, &service->by_state[CALL_RUNNING], in_state) {
        int64_t ends_at = call->due_at + service->timeout_ms;
        stuck += ends_at <= now;
        if (ends_at > now) {
            wake_by(service, ends_at);
        } else if (!call->is_written_off && !call->is_ended) {
            error_set(&failure, ERROR_TOO_EXPENSIVE, "it timed out after %d ms",
                      service->timeout_ms);
            write_off(call, &failure);
        }
    }
    if (!stuck || stuck < service->runner_count)
        return;
    error_set(&failure, ERROR_UNAVAILABLE, "every thread of its service is stuck in another run");
    TAILQ_FOREACH (call, &service->by_state[CALL_READY], in_state)
        if (!call->is_written_off)
            write_off(call, &failure);
}

static void report(freshet_service *service)
{
    const struct streams *streams = &service->client->core.streams;
    uint64_t latest = streams->progress_position;
    Wire__Settled settled = WIRE__SETTLED__INIT;
    settled.position = latest;
    for (enum call_state state = 0; state < CALL_IDLE; state++)
        for (freshet_call *call = TAILQ_FIRST(&service->by_state[state]), *next; call;
             call = next) {
            next = TAILQ_NEXT(call, in_state);
            /* Once a Progress has spoken for all its reads, each later one will. */
            if (state == CALL_FRESH && tables_have_had_progress(&call->tables))
                call_move(call, CALL_IDLE);
            else if (call->is_answered && !call->is_written_off &&
                     call->stands_through < settled.position)
                settled.position = call->stands_through;
        }
    PUT_MESSAGE(&service->hosting.messages, SETTLED, settled, &settled);
    service->settled = settled.position;
    service->progress_count = streams->progress_count;
    service->owes_report = false;
}

static void end_turn(struct hosting *hosting, int64_t now)
{
    freshet_service *service = service_of(hosting);
    const struct core *core = &service->client->core;
    hosting->deadline = INSTANT_NEVER;
    if (core->state != CORE_UP) {
        if (service->has_offered)
            forget_link(service);
        return;
    }
    if (!service->has_offered)
        offer(service);
    if (core->streams.progress_count && service->progress < core->streams.progress_position)
        service->progress = core->streams.progress_position;
    retry_due_calls(service, now);
    start_due_calls(service, now);
    time_out_runs(service, now);
    /* A report looks at every call that is due, so amid many it waits for the next Progress. */
    if (core->streams.progress_count &&
        (service->progress_count != core->streams.progress_count ||
         (service->owes_report && TAILQ_EMPTY(&service->by_state[CALL_READY]))))
        report(service);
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
    for (; service->runner_count < count; service->runner_count++)
        if (thread_spawn(&service->runners[service->runner_count], runner_main, service, error))
            return (int)error->code;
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
    service->client->core.hosting = &service->hosting;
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
    if (!made) {
        error_no_memory(&cause);
        return error_export(&cause, error);
    }
    made->hosting = (struct hosting){take, end_turn, .deadline = INSTANT_NEVER};
    for (size_t i = 0; i < CALL_STATE_COUNT; i++)
        TAILQ_INIT(&made->by_state[i]);
    TAILQ_INIT(&made->retrying);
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
static void hang_up(freshet_service *service)
{
    LOCK_CLIENT(service->client);
    service->is_stopping = true;
    end_all_calls(service);
    client_hang_up(service->client);
}

void freshet_service_stop(freshet_service *service)
{
    if (!service)
        return;
    if (service->client)
        hang_up(service);
    for (size_t i = 0; i < service->runner_count; i++)
        sem_post(&service->work);
    for (size_t i = 0; i < service->runner_count; i++)
        pthread_join(service->runners[i], NULL);
    freshet_close(service->client);
    sem_destroy(&service->work);
    buffer_free(&service->hosting.messages);
    arena_free(&service->arena);
    free(service);
}
