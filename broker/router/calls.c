/* Calls of live functions: who shares one, where it runs, and what each seat is sent. */
#include "base/memory.h"
#include "base/value/instant.h"
#include "broker/router/functions.h"
#include "proto/origin.h"

enum { TURN_VALUE_BYTES = 16 << 20 }; /* Each seat gets a copy. Over: the rest wait a turn. */

void call_stir(struct router_core *core, struct call *call)
{
    list_include(&core->stirred_calls, &call->in_stirred);
}

static size_t call_bytes(const struct call *call, size_t body_bytes)
{
    return sizeof *call + OBJECT_OVERHEAD_BYTES + strlen(call->reader.access.claims) + body_bytes;
}

static struct call *call_for(struct router_core *core, struct topic *topic)
{
    struct call *call = table_find(&core->calls, slice_of(&topic, sizeof topic));
    if (call)
        return call;
    Wire__Open terms = topic_terms(topic, &core->arena);
    call = memory_new(sizeof *call);
    call->topic = topic;
    call->key = slice_of(&call->topic, sizeof topic);
    call->handle = handles_add(&core->call_handles, call);
    call->name = topic->query->text.bytes;
    call->reader.access.claims = memory_copy(terms.caller->claims.data, terms.caller->claims.len);
    call->reader.access.rights = RIGHT_NAMED | RIGHT_QUERY |
                                 (terms.caller->is_admin ? RIGHT_ADMIN : 0) |
                                 (terms.caller->sees_sensitive ? RIGHT_SENSITIVE : 0);
    topic->references++;
    topic->database->references++;
    table_insert(&core->calls, call);
    call->charge.quota = topic->database->tenant->memory.quota;
    charge_set(&call->charge, call_bytes(call, 0));
    return call;
}

void seat_take(struct router_core *core, struct view *view)
{
    struct seat *seat = view->seat = memory_new(sizeof *seat);
    seat->view = view;
    seat->call = call_for(core, view->topic);
    list_append(&seat->call->seats, &seat->in_call);
    call_stir(core, seat->call);
}

void seat_stir(struct router_core *core, const struct view *view)
{
    if (view->seat)
        call_stir(core, view->seat->call);
}

void seat_leave(struct router_core *core, struct view *view)
{
    struct seat *seat = view->seat;
    if (!seat)
        return;
    link_remove(&seat->in_call);
    if (list_is_empty(&seat->call->seats))
        call_stir(core, seat->call);
    free(seat);
    view->seat = NULL;
}

/* How far its latest outcome is known to stand. */
static uint64_t call_through(const struct call *call)
{
    if (!call->is_answered)
        return call->position;
    if (!call->host)
        return call->topic->database->head;
    bool is_reported = call->host->reports > call->answered_after;
    return later(call->position, is_reported ? call->host->settled : 0);
}

static bool has_latest(const struct seat *seat)
{
    return seat->view->state != VIEW_OPENING &&
           digest_equal(seat->view->last.digest, seat->call->digest);
}

uint64_t seat_through(const struct seat *seat)
{
    return later(seat->view->last.position, has_latest(seat) ? call_through(seat->call) : 0);
}

/* ---- Outcomes */

static void set_outcome(struct call *call, bool is_failure, uint64_t position)
{
    call->is_answered = true;
    call->is_failure = is_failure;
    call->position = later(call->position, position);
    call->digest = (struct digest){0};
    digest_add(&call->digest, buffer_slice(&call->body));
    charge_set(&call->charge, call_bytes(call, call->body.capacity));
}

static void set_failure(struct call *call, struct error *error, uint64_t position)
{
    error_locate(error, "function %.*s", (int)call->name.size, (const char *)call->name.data);
    buffer_free(&call->body);
    update_put_failure(&call->body, error);
    set_outcome(call, true, position);
}

/* Subscribers get a value's text as it is, in the midst of an event, so it must be JSON. */
static int take_value(struct router_core *core, struct call *call, struct slice value,
                      struct error *error)
{
    if (value.size > FUNCTION_VALUE_BYTES_MAX)
        return FAIL(error, ERROR_RESULT_TOO_LARGE, "its value is over %d bytes",
                    FUNCTION_VALUE_BYTES_MAX);
    buffer_clear(&core->scratch);
    json_put_compact(&core->scratch, value);
    if (call->body.size && !call->is_failure &&
        slice_equal(buffer_slice(&core->scratch), buffer_slice(&call->body)))
        return 0;
    call->lacks_room =
        json_heap_estimate(value) > quota_room(call->charge.quota, QUOTA_TEMPORARY) ||
        !charge_try(&call->charge, call_bytes(call, core->scratch.size), QUOTA_GROWTH);
    if (call->lacks_room)
        return quota_refuse(call->charge.quota, error);
    json_t *json = json_parse(value, ERROR_QUERY_INVALID, error);
    if (!json)
        return error_locate(error, "its value");
    json_decref(json);
    buffer_free(&call->body);
    buffer_put(&call->body, buffer_slice(&core->scratch));
    return 0;
}

void call_answer(struct router_core *core, struct call *call, const Wire__Outcome *outcome)
{
    struct error error;
    uint64_t position = later(outcome->position, call->hosted_at);
    call->answered_after = call->host->reports;
    call->lacks_room = false;
    if (outcome->error ? error_from_wire(&error, outcome->error)
                       : take_value(core, call, slice_of_wire(outcome->value), &error))
        set_failure(call, &error, position);
    else
        set_outcome(call, false, position);
    call_stir(core, call);
}

/* ---- Hosting */

void call_leave_host(struct router_core *core, struct call *call)
{
    call->position = call_through(call);
    call->is_answered = false;
    call->host->call_count--;
    call->host = NULL;
    link_remove(&call->in_host);
    link_remove(&call->in_awaited);
    LIST_DRAIN (struct pass, pass, &call->reads, in_call)
        pass_leave_call(pass);
    call_stir(core, call);
}

void pass_leave_call(struct pass *pass)
{
    if (pass->call)
        pass->call->read_count--;
    pass->call = NULL;
    link_remove(&pass->in_call);
}

static void send_to_host(struct router_core *core, const struct call *call)
{
    const Wire__Request *request = topic_terms(call->topic, &core->arena).request;
    Wire__Call wire = WIRE__CALL__INIT;
    wire.call = call->handle;
    wire.name = request->name;
    wire.bindings = request->bindings;
    wire.claims = wire_bytes(slice_of_text(call->reader.access.claims));
    wire.position = call->hosted_at;
    wire.coalesce_ms = request->coalesce_ms;
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_CALL;
    message.call = &wire;
    outbox_put_message(core, call->host->connection, &message);
    host_hurry(core, call->host, call->hosted_at);
}

static void place(struct router_core *core, struct call *call)
{
    struct database *database = call->topic->database;
    call->host = host_choose(database, call->name);
    list_append(call->host ? &call->host->calls : &database->unhosted_calls, &call->in_host);
    if (!call->host) {
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE, "no service offers it now");
        set_failure(call, &error, database->head);
        return;
    }
    call->host->call_count++;
    call->hosted_at = database->head;
    call->is_answered = false;
    send_to_host(core, call);
}

static void call_end(struct router_core *core, struct call *call)
{
    if (call->host) {
        Wire__CallEnded ended = WIRE__CALL_ENDED__INIT;
        ended.call = call->handle;
        Wire__ToClient message = WIRE__TO_CLIENT__INIT;
        message.kind_case = WIRE__TO_CLIENT__KIND_CALL_ENDED;
        message.call_ended = &ended;
        outbox_put_message(core, call->host->connection, &message);
        LIST_DRAIN (struct pass, pass, &call->reads, in_call)
            subscription_end(core, pass->subscription, WIRE__ENDED__CAUSE__UNSUBSCRIBED);
        call_leave_host(core, call);
    }
    struct database *database = call->topic->database;
    link_remove(&call->in_host);
    link_remove(&call->in_stirred);
    table_remove(&core->calls, call->key);
    handles_remove(&core->call_handles, call->handle);
    charge_set(&call->charge, 0);
    topic_release(core, &call->topic);
    database_release(core, &database);
    free(call->reader.access.claims);
    buffer_free(&call->body);
    free(call);
}

/* ---- Serving seats */

/* A record's row count says whether its subscriber has had a value, and so what the next is. */
static struct slice make_record(struct router_core *core, const struct seat *seat,
                                uint64_t position)
{
    const struct call *call = seat->call;
    const struct start *last = &seat->view->last;
    bool has_value = last->kind == START_FROM_BASIS && last->row_count;
    bool is_resume = seat->view->state == VIEW_OPENING && last->kind != START_AT_HEAD;
    struct update update = {.kind = has_value ? UPDATE_SNAPSHOT : UPDATE_INITIAL,
                            .reason = is_resume ? REASON_RESUME
                                                : (has_value ? REASON_COMMIT : REASON_INITIAL),
                            .content = call->is_failure ? CONTENT_FAILURE : CONTENT_VALUE,
                            .position = position,
                            .next_boundary = INSTANT_NEVER,
                            .digest = call->digest,
                            .row_count = has_value || !call->is_failure,
                            .rows = buffer_slice(&call->body)};
    struct resume resume = resume_of_update(&update);
    struct epoch epoch = epoch_at(buffer_slice(&call->topic->database->epochs), position);
    update.seal = resume_seal(&resume, call->topic->seal_key.bytes) ^
                  origin_encode((struct origin){.history = origin_history(epoch.id)});
    buffer_clear(&core->scratch);
    update_put_header(&core->scratch, &update);
    buffer_put(&core->scratch, update.rows);
    return buffer_slice(&core->scratch);
}

static void begin(struct router_core *core, const struct seat *seat,
                  struct subscription *subscription)
{
    static const Wire__Shape no_columns = WIRE__SHAPE__INIT;
    struct view *view = seat->view;
    bool holds_one = view->last.kind == START_FROM_BASIS;
    view->shape = shape_intern(core, view->topic->database->tenant, &no_columns);
    view_begin(core, view, subscription);
    if (holds_one)
        progress_advance(core, subscription, view->last.position);
    if (!holds_one || !digest_equal(view->last.digest, seat->call->digest)) {
        uint64_t position = later(view->last.position, call_through(seat->call));
        feed_deliver(core, view, make_record(core, seat, position), true);
        if (!subscription->is_lagging)
            progress_advance(core, subscription, position);
    }
    view->state = VIEW_BEHIND;
    if (subscription->purpose != PURPOSE_WATCH && !subscription->is_lagging)
        subscription_free(core, subscription);
}

static void refuse(struct router_core *core, const struct call *call,
                   struct subscription *subscription)
{
    struct ending ending = {0};
    error_set(&ending.error, ERROR_NOT_FOUND, "no service offers a function named \"%.*s\"",
              (int)call->name.size, (const char *)call->name.data);
    subscription_finish(core, subscription, &ending);
}

/* A laggard is left until it has caught up, and then gets only the latest. May free the seat. */
static void serve(struct router_core *core, struct seat *seat)
{
    struct call *call = seat->call;
    struct view *view = seat->view;
    struct subscription *subscription = LIST_HEAD_OF(&view->live, struct subscription, in_view);
    if (!subscription || !call->is_answered || has_latest(seat))
        return;
    if (call->lacks_room) {
        subscription_refuse(core, subscription);
    } else if (view->state != VIEW_OPENING) {
        uint64_t position = later(view->last.position, call->position);
        feed_deliver(core, view, make_record(core, seat, position), false);
    } else if (!call->host && view->last.kind == START_AT_HEAD && !view->last.first_kind) {
        refuse(core, call, subscription); /* One that resumes has met it, and waits for it. */
    } else if (call_through(call) >= subscription->asked_head) {
        begin(core, seat, subscription);
    } else if (call->host) {
        list_include(&call->host->awaited, &call->in_awaited);
        if (!seat->has_hurried)
            host_hurry(core, call->host, subscription->asked_head);
        seat->has_hurried = true;
    }
}

static size_t turn_bytes(const struct router_core *core)
{
    return core->records.size + core->backlogs.memory_bytes;
}

void calls_run(struct router_core *core)
{
    size_t limit = turn_bytes(core) + TURN_VALUE_BYTES;
    LIST_DRAIN (struct call, call, &core->stirred_calls, in_stirred) {
        link_remove(&call->in_stirred);
        if (list_is_empty(&call->seats)) {
            call_end(core, call);
            continue;
        }
        if (!call->host)
            place(core, call);
        progress_note(core, call->topic->database);
        LIST_EACH (struct seat, seat, &call->seats, in_call) {
            if (turn_bytes(core) > limit) {
                call_stir(core, call);
                return;
            }
            serve(core, seat);
        }
    }
}

void calls_free(struct router_core *core)
{
    calls_run(core); /* With no connection left, that ends them all. */
    table_free(&core->calls);
    handles_free(&core->call_handles);
}
