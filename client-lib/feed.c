#include "client-lib/feed.h"

#include "base/memory.h"
#include "client-lib/client.h"

enum { QUEUED_ENOUGH = 256 }; /* Then the subscription is held, and the server keeps its place. */

struct queued {
    freshet_event *event;
    STAILQ_ENTRY(queued) in_feed;
};

struct freshet_feed {
    freshet_client *client;
    stream *subscription; /* NULL once it has ended. */
    struct error ending;  /* Why it has. */
    STAILQ_HEAD(, queued) queue;
    size_t queued_count;
    freshet_event *given; /* The caller's, until its next call. */
    LIST_ENTRY(freshet_feed) in_client;
};

static bool enqueue(freshet_feed *feed, const freshet_event *event)
{
    struct queued *queued = memory_new(sizeof *queued);
    if (!queued || !(queued->event = freshet_event_copy(event))) {
        free(queued);
        return false;
    }
    STAILQ_INSERT_TAIL(&feed->queue, queued, in_feed);
    feed->queued_count++;
    return true;
}

static freshet_event *dequeue(freshet_feed *feed)
{
    struct queued *first = STAILQ_FIRST(&feed->queue);
    freshet_event *event = first->event;
    STAILQ_REMOVE_HEAD(&feed->queue, in_feed);
    feed->queued_count--;
    free(first);
    return event;
}

static void take_event(void *context, const freshet_event *event)
{
    freshet_feed *feed = context;
    if (freshet_event_is_terminal(event)) {
        feed->subscription = NULL;
        event_explain_ending(event, &feed->ending);
    } else if (!enqueue(feed, event)) {
        stream_disown(&feed->subscription);
        error_no_memory(&feed->ending);
    } else if (feed->queued_count == QUEUED_ENOUGH) {
        stream_hold(feed->subscription, true);
    }
}

freshet_code freshet_feed_open(freshet_client *client, const char *request, freshet_feed **feed,
                               freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    freshet_feed *made = *feed = memory_new(sizeof *made);
    if (!made) {
        error_no_memory(&cause);
        return error_export(&cause, error);
    }
    made->client = client;
    STAILQ_INIT(&made->queue);
    LIST_INSERT_HEAD(&client->feeds, made, in_client);
    freshet_code code =
        freshet_watch(client, request, take_event, made, &made->subscription, error);
    if (code) {
        freshet_feed_close(made);
        *feed = NULL;
    }
    return code;
}

static bool has_news(freshet_client *client, const void *goal)
{
    (void)client;
    const freshet_feed *feed = goal;
    return feed->queued_count || !feed->subscription;
}

freshet_code freshet_next(freshet_feed *feed, int timeout_ms, const freshet_event **event,
                          freshet_error *error)
{
    freshet_client *client = feed->client;
    LOCK_CLIENT(client);
    freshet_event_free(feed->given);
    *event = feed->given = NULL;
    struct error cause;
    if (!has_news(client, feed) &&
        client_await_for(client, timeout_ms, has_news, feed, "event", &cause) &&
        !has_news(client, feed))
        return error_export(&cause, error);
    if (feed->queued_count == 0)
        return error_export(&feed->ending, error);
    *event = feed->given = dequeue(feed);
    if (feed->subscription && feed->subscription->held && feed->queued_count < QUEUED_ENOUGH / 2)
        freshet_hold(feed->subscription, false);
    return FRESHET_OK;
}

static void feed_free(freshet_feed *feed)
{
    stream_disown(&feed->subscription);
    while (feed->queued_count)
        freshet_event_free(dequeue(feed));
    freshet_event_free(feed->given);
    LIST_REMOVE(feed, in_client);
    free(feed);
}

void freshet_feed_close(freshet_feed *feed)
{
    if (!feed)
        return;
    freshet_client *client = feed->client;
    LOCK_CLIENT(client);
    feed_free(feed);
    client_stir(client);
}

void feeds_free(struct feeds *feeds)
{
    for (freshet_feed *feed = LIST_FIRST(feeds), *next; feed; feed = next) {
        next = LIST_NEXT(feed, in_client);
        feed_free(feed);
    }
}
