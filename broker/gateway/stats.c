/* The server's metrics over HTTP, and the gateway's own part in them. */
#include "broker/gateway/state.h"

static void begin_stats(struct call *call)
{
    call_command(call, json_pack("{s:s}", "command", "stats"), call_relay);
}

static void reply_with_text(struct call *call, const freshet_event *answer)
{
    json_t *json = call_read_answer(call, answer);
    if (json)
        call_reply_as(call, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                      json_text(json_object_get(json, "text")));
    json_decref(json);
}

static void begin_prometheus(struct call *call)
{
    call_command(call, json_pack("{s:s}", "command", "prometheus"), reply_with_text);
}

const struct call_kind stats_call = {.begin = begin_stats};
const struct call_kind prometheus_call = {.begin = begin_prometheus};

static void ignore_answer(void *context, const freshet_event *answer)
{
    (void)context, (void)answer;
}

void stats_tell_streams(struct upstream *upstream)
{
    if (!upstream->key.size || upstream->down_since)
        return;
    uint64_t count = sse_held_streams(upstream);
    if (count == upstream->streams_told && !upstream->streams_refused)
        return;
    json_t *command =
        json_pack("{s:s, s:I, s:I}", "command", "held-streams", "count", (json_int_t)count,
                  "refused", (json_int_t)upstream->streams_refused);
    char *text = json_dumps(command, JSON_COMPACT);
    (void)freshet_act_as(upstream->client, NULL, NULL);
    (void)freshet_command_async(upstream->client, text, ignore_answer, NULL, NULL);
    upstream->streams_told = count;
    upstream->streams_refused = 0;
    free(text);
    json_decref(command);
}
