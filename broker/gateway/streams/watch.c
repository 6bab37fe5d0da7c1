/* POST /v1/watch: many subscriptions on one stream, with their progress. */
#include "broker/gateway/streams/sse.h"

enum { REQUESTS_MAX = 1000 }; /* Over: too_large. */

struct watch_progress {
    int64_t progress; /* The last that was sent; -1 if none. */
    bool has_news;    /* Events have been sent since. */
};

static void subscribe(struct api_call *call, const json_t *limits)
{
    static const char name[] = "connection-subscription-ceiling";
    uint64_t ceiling = (uint64_t)json_integer_value(json_object_get(limits, name));
    json_t *requests = call_read_body(call);
    if (!requests)
        return;
    size_t count = json_array_size(requests);
    if (!count) {
        call_refuse(call, ERROR_QUERY_INVALID, "the body must be an array of watch requests");
    } else if (count > REQUESTS_MAX) {
        call_refuse(call, ERROR_TOO_LARGE, "%zu requests are over the limit of %d for one stream",
                    count, REQUESTS_MAX);
    } else if (ceiling && count > ceiling) {
        call_push_back(call, name, ceiling);
    } else if (call_subscribe(call, requests)) {
        ((struct watch_progress *)call->state)->progress = -1;
        call_follow_progress(call, PROGRESS_PROMPT);
        sse_open(call);
    }
    json_decref(requests);
}

static void begin(struct api_call *call)
{
    sse_admit(call, subscribe);
}

static void on_event(struct api_call *call, const freshet_event *event)
{
    struct watch_progress *watch = call->state;
    if (!watch->has_news)
        call_follow_progress(call, PROGRESS_PROMPT);
    watch->has_news = true;
    /* After a rollback of the server's data, positions go back. */
    if (!freshet_event_error(event) && !freshet_event_is_terminal(event) &&
        (int64_t)freshet_event_position(event) < watch->progress)
        watch->progress = -1;
    sse_put_event(call, event, false);
}

static void on_progress(struct api_call *call)
{
    struct watch_progress *watch = call->state;
    if (sse_is_congested(call))
        return;
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < call->watch_count && least > watch->progress; i++) {
        const freshet_subscription *subscription = call->watches[i].subscription;
        int64_t progress = subscription ? freshet_progress_of(subscription) : INT64_MAX;
        least = progress < least ? progress : least;
    }
    if (least <= watch->progress)
        return;
    if (watch->has_news || watch->progress < 0)
        call_follow_progress(call, PROGRESS_PACED);
    *watch = (struct watch_progress){.progress = least};
    sse_put_progress(call, (uint64_t)least);
}

const struct call_kind watch_call = {.state_size = sizeof(struct watch_progress),
                                     .begin = begin,
                                     .on_event = on_event,
                                     .on_progress = on_progress};
