/* Making and deleting a lease. The server keeps it: a request, its owner, and where to resume. */
#include <sodium.h>

#include "broker/gateway/state.h"

enum { ID_BYTES = 16 };

struct creation {
    char id[2 * ID_BYTES + 1];
    json_t *request;
    struct buffer reply;
};

static void begin_creation(struct call *call)
{
    static const char *const barred[] = {"watchId", "resume",    "haveRows",
                                         "through", "rehydrate", NULL};
    struct creation *creation = call->state;
    creation->request = named_request(call, barred);
    if (!creation->request)
        return;
    uint8_t id[ID_BYTES];
    randombytes_buf(id, sizeof id);
    sodium_bin2hex(creation->id, sizeof creation->id, id, sizeof id);
    json_object_set_new(creation->request, "watchId", json_string(creation->id));
    json_t *requests = json_pack("[O]", creation->request);
    call_watch(call, requests);
    json_decref(requests);
}

static void on_created(struct call *call, const freshet_event *answer)
{
    struct creation *creation = call->state;
    if (freshet_event_error(answer))
        call_fail(call, freshet_event_error(answer));
    else
        call_reply(call, HTTP_CREATED, buffer_slice(&creation->reply));
}

static void on_initial(struct call *call, const freshet_event *event)
{
    struct creation *creation = call->state;
    if (creation->reply.size)
        return;
    if (freshet_event_error(event) || freshet_event_is_terminal(event)) {
        call_fail_watch(call, event);
        return;
    }
    struct slice members = event_json(event);
    slice_take(&members, 1);
    buffer_printf(&creation->reply, "{\"subscriptionId\":\"%s\",", creation->id);
    buffer_put(&creation->reply, members);

    char resume[FRESHET_RESUME_BYTES];
    json_int_t position = (json_int_t)freshet_event_position(event);
    char *request = json_format_stored(creation->request);
    call_command(call,
                 json_pack("{s:s, s:s, s:s, s:[[I,I,s]]}", "command", "lease-create", "id",
                           creation->id, "request", request, "marks", position, position,
                           freshet_event_resume(event, resume)),
                 on_created);
    free(request);
    freshet_unsubscribe(call->feeds[0].subscription);
}

static void release_creation(struct call *call)
{
    struct creation *creation = call->state;
    json_decref(creation->request);
    buffer_free(&creation->reply);
}

static void on_deleted(struct call *call, const freshet_event *answer)
{
    if (freshet_event_error(answer)) {
        call_fail(call, freshet_event_error(answer));
        return;
    }
    lease_end_readings(call->gateway, call->upstream, http_path_parameter(call->exchange));
    call_reply(call, HTTP_NOCONTENT, slice_of(NULL, 0));
}

static void begin_deletion(struct call *call)
{
    const char *id = http_path_parameter(call->exchange);
    call_command(call, json_pack("{s:s, s:s}", "command", "lease-delete", "id", id), on_deleted);
}

const struct call_kind lease_create_call = {.state_size = sizeof(struct creation),
                                            .begin = begin_creation,
                                            .on_event = on_initial,
                                            .release = release_creation};
const struct call_kind lease_delete_call = {.begin = begin_deletion};
