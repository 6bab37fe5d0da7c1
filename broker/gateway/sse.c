/* A response of server-sent events, and its backpressure.
 *
 * A stream with more than UNSENT_BYTES_FREE unsent is pressed: its feeds earn no credit until the
 * socket has taken it all, so the server keeps their place. It overflows, and is closed for its
 * client to resume, if that lasts too long or what was already on its way does not fit. When
 * the gateway's buffer is full, those that have been pressed for longest overflow first. */
#include <inttypes.h>

#include "base/memory.h"
#include "broker/gateway/state.h"

enum { UNSENT_BYTES_MAX = 16 << 20 };

#define HEARTBEAT ": heartbeat\n\n"

struct tenant {
    struct slice name;
    uint64_t stream_count;
};

struct stream {
    struct call *call;
    void (*then)(struct call *call, const json_t *limits);
    struct tenant *tenant;   /* NULL until it is admitted. */
    struct event *heartbeat; /* NULL until it is open. */
    struct event *stall;
    uint64_t event_count;
    struct link in_pressed;
    bool is_pressed;
    bool has_overflowed; /* Events have been dropped, so no later one may follow. */
};

uint64_t sse_held_streams(const struct upstream *upstream)
{
    const struct tenant *tenant =
        table_find(&upstream->gateway->tenants, slice_of_text((const char *)upstream->key.data));
    return tenant ? tenant->stream_count : 0;
}

static bool count_stream(struct call *call, uint64_t ceiling)
{
    struct table *tenants = &call->gateway->tenants;
    struct slice name = slice_of_text((const char *)call->upstream->key.data);
    struct tenant *tenant = table_find(tenants, name);
    if (tenant && ceiling && tenant->stream_count >= ceiling) {
        call->upstream->streams_refused++;
        return false;
    }
    if (!tenant) {
        tenant = memory_new(sizeof *tenant + name.size);
        tenant->name = slice_of(memcpy(tenant + 1, name.data, name.size), name.size);
        table_insert(tenants, tenant);
    }
    tenant->stream_count++;
    call->stream->tenant = tenant;
    return true;
}

static void on_limits(struct call *call, const freshet_event *answer)
{
    json_t *limits = call_read_answer(call, answer);
    if (!limits)
        return;
    quota_set_ceiling(call->upstream->quota,
                      (size_t)json_integer_value(json_object_get(limits, "tenant-memory-ceiling")));
    static const char name[] = "tenant-held-stream-ceiling";
    uint64_t ceiling = (uint64_t)json_integer_value(json_object_get(limits, name));
    if (!count_stream(call, ceiling))
        call_push_back(call, name, ceiling);
    else if (call_hold(call, 0))
        call->stream->then(call, limits);
    json_decref(limits);
}

void sse_admit(struct call *call, void (*then)(struct call *call, const json_t *limits))
{
    call->stream = memory_new(sizeof *call->stream);
    call->stream->call = call;
    call->stream->then = then;
    call_command(call, json_pack("{s:s}", "command", "limits"), on_limits);
}

void sse_free(struct call *call)
{
    struct stream *stream = call->stream;
    if (!stream)
        return;
    if (stream->tenant && --stream->tenant->stream_count == 0)
        free(table_remove(&call->gateway->tenants, stream->tenant->name));
    if (stream->heartbeat) {
        event_free(stream->heartbeat);
        event_free(stream->stall);
    }
    link_remove(&stream->in_pressed);
    free(stream);
    call->stream = NULL;
}

static void beat(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct call *call = context;
    if (!http_unsent(call->exchange))
        http_put(call->exchange, slice_of_text(HEARTBEAT));
}

static void overflow(evutil_socket_t unused, short what, void *call)
{
    (void)unused, (void)what;
    http_take_back(((struct call *)call)->exchange, UNSENT_BYTES_FREE);
    sse_close(call, "fanout_buffer_full");
}

bool sse_make_room(const struct call *call)
{
    struct gateway *gateway = call->gateway;
    while (http_unsent_total(gateway->http) > gateway->settings->http_buffer_bytes) {
        struct stream *oldest = LIST_HEAD_OF(&gateway->pressed, struct stream, in_pressed);
        if (!oldest || oldest == call->stream)
            return false;
        link_remove(&oldest->in_pressed);
        http_take_back(oldest->call->exchange, UNSENT_BYTES_FREE);
        oldest->has_overflowed = true;
        event_active(oldest->stall, EV_TIMEOUT, 0); /* Not now: a list of calls may be in hand. */
    }
    return true;
}

bool sse_is_open(const struct call *call)
{
    return call->stream && call->stream->heartbeat;
}

bool sse_is_pressed(const struct call *call)
{
    return call->stream->is_pressed;
}

void sse_open(struct call *call)
{
    if (sse_is_open(call))
        return;
    struct gateway *gateway = call->gateway;
    struct timeval interval = http_interval(gateway->settings->stream_heartbeat_ms);
    call->stream->heartbeat = event_new(gateway->base, -1, EV_PERSIST, beat, call);
    call->stream->stall = evtimer_new(gateway->base, overflow, call);
    event_add(call->stream->heartbeat, &interval);
    evtimer_del(call->deadline);
    http_begin(call->exchange, "text/event-stream", slice_of_text(HEARTBEAT));
}

static void set_pressed(struct call *call, bool is_pressed)
{
    struct stream *stream = call->stream;
    struct timeval patience = http_interval(call->gateway->settings->stream_stall_ms);
    stream->is_pressed = is_pressed;
    if (is_pressed) {
        evtimer_add(stream->stall, &patience);
        list_append(&call->gateway->pressed, &stream->in_pressed);
    } else {
        evtimer_del(stream->stall);
        link_remove(&stream->in_pressed);
    }
    for (size_t i = 0; i < call->feed_count; i++)
        if (call->feeds[i].subscription)
            freshet_hold(call->feeds[i].subscription, is_pressed);
}

void sse_drained(struct call *call)
{
    if (!call->stream->is_pressed || call->stream->has_overflowed)
        return;
    set_pressed(call, false);
    if (link_is_listed(&call->in_progress))
        call->kind->on_progress(call);
}

void closed_event_put(struct buffer *out, const json_t *watch_id, const char *cause)
{
    buffer_put_text(out, "{\"version\":1,\"kind\":\"closed\",\"watchId\":");
    if (json_is_string(watch_id))
        json_put_string(out, json_text(watch_id));
    else
        buffer_put_text(out, "null");
    buffer_printf(out, ",\"cause\":\"%s\"}", cause);
}

static void put_closed(struct call *call, const json_t *watch_id, const char *cause)
{
    struct buffer *out = &call->gateway->scratch;
    buffer_clear(out);
    buffer_put_text(out, "event: closed\ndata: ");
    closed_event_put(out, watch_id, cause);
    buffer_put_text(out, "\n\n");
    http_put(call->exchange, buffer_slice(out));
}

void sse_close(struct call *call, const char *cause)
{
    for (size_t i = 0; i < call->feed_count; i++)
        if (call->feeds[i].subscription)
            put_closed(call, call->feeds[i].watch_id, cause);
    call_end_stream(call);
}

static bool has_room(const struct call *call, size_t size)
{
    size_t unsent = http_unsent(call->exchange);
    return unsent + size <= UNSENT_BYTES_FREE ||
           (unsent <= UNSENT_BYTES_MAX && sse_make_room(call));
}

static const char *kind_name(const freshet_event *event)
{
    static const char *const names[] = {
        [FRESHET_EVENT_INITIAL] = "initial",   [FRESHET_EVENT_DELTA] = "delta",
        [FRESHET_EVENT_SNAPSHOT] = "snapshot", [FRESHET_EVENT_REHYDRATE] = "rehydrate",
        [FRESHET_EVENT_ERROR] = "error",       [FRESHET_EVENT_REVOKED] = "revoked",
        [FRESHET_EVENT_CLOSED] = "closed",
    };
    return names[freshet_event_kind_of(event)];
}

static void put_event(struct call *call, const freshet_event *event, bool has_id, struct slice json)
{
    struct buffer *out = &call->gateway->scratch;
    buffer_clear(out);
    if (has_id) {
        buffer_put_text(out, "id: ");
        json_put_integer(out, (int64_t)freshet_event_position(event));
        buffer_put_byte(out, '\n');
    }
    buffer_put_text(out, "event: ");
    buffer_put_text(out, kind_name(event));
    buffer_put_text(out, "\ndata: ");
    buffer_put(out, json);
    buffer_put_text(out, "\n\n");
    http_put(call->exchange, buffer_slice(out));
    if (out->size > UNSENT_BYTES_FREE)
        buffer_free(out);
}

void sse_put_event(struct call *call, const freshet_event *event, bool has_id)
{
    struct stream *stream = call->stream;
    struct slice json = event_json(event);
    bool is_terminal = freshet_event_is_terminal(event);
    sse_open(call);
    if (stream->has_overflowed || (!is_terminal && !has_room(call, json.size))) {
        overflow(-1, 0, call);
        return;
    }
    put_event(call, event, has_id, json);
    if (!call->live_feed_count)
        call_end_stream(call);
    else if (!is_terminal && ++stream->event_count == call->gateway->settings->stream_budget)
        sse_close(call, "stream_budget");
    else if (!stream->is_pressed && http_unsent(call->exchange) > UNSENT_BYTES_FREE)
        set_pressed(call, true);
}

void sse_put_progress(struct call *call, uint64_t position)
{
    struct buffer *out = &call->gateway->scratch;
    buffer_clear(out);
    buffer_printf(out,
                  "event: progress\ndata: {\"kind\":\"progress\",\"position\":%" PRIu64 "}\n\n",
                  position);
    http_put(call->exchange, buffer_slice(out));
    if (http_unsent(call->exchange) > UNSENT_BYTES_FREE)
        set_pressed(call, true);
}
