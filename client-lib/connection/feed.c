/* Feeds: subscriptions whose events wait in a queue for freshet_next(). */
#include "base/memory.h"
#include "client-lib/connection/state.h"

enum { QUEUED_ENOUGH = 256 }; /* Then the subscription is paused, and the server keeps its place. */

struct queued_event {
    freshet_event *event;
    struct link in_feed;
};

struct freshet_feed {
    freshet_client *client;
    stream *subscription; /* NULL once it has ended. */
    struct error ending;  /* Why it has. */
    struct list queue;
    size_t queued_count;
    bool is_paused;
    freshet_event *given; /* The caller's, until its next call. */
    struct link in_client;
};

static bool enqueue(freshet_feed *feed, const freshet_event *event)
{
    struct queued_event *queued = memory_new(sizeof *queued);
    if (!queued || !(queued->event = freshet_event_copy(event))) {
        free(queued);
        return false;
    }
    list_append(&feed->queue, &queued->in_feed);
    feed->queued_count++;
    return true;
}

static freshet_event *dequeue(freshet_feed *feed)
{
    struct queued_event *first = LIST_POP(&feed->queue, struct queued_event, in_feed);
    freshet_event *event = first->event;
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
        stream_detach(&feed->subscription);
        error_no_memory(&feed->ending);
    } else if (feed->queued_count == QUEUED_ENOUGH) {
        stream_pause(feed->subscription, feed->is_paused = true);
    }
}

freshet_code freshet_feed_open(freshet_client *client, const char *request, freshet_feed **feed,
                               freshet_error *error)
{
    LOCK_CLIENT(client);
    freshet_feed *made = *feed = memory_new(sizeof *made);
    if (!made)
        return error_export_no_memory(error);
    made->client = client;
    list_prepend(&client->feeds, &made->in_client);
    freshet_code code =
        freshet_watch(client, request, take_event, made, &made->subscription, error);
    if (code) {
        freshet_feed_close(made);
        *feed = NULL;
    }
    return code;
}

static bool is_readable(freshet_client *client, const void *goal)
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
    if (!is_readable(client, feed) &&
        client_await_for(client, timeout_ms, is_readable, feed, "event", &cause) &&
        !is_readable(client, feed))
        return error_export(&cause, error);
    if (feed->queued_count == 0)
        return error_export(&feed->ending, error);
    *event = feed->given = dequeue(feed);
    if (feed->subscription && feed->is_paused && feed->queued_count < QUEUED_ENOUGH / 2)
        freshet_hold(feed->subscription, feed->is_paused = false);
    return FRESHET_OK;
}

static void feed_free(freshet_feed *feed)
{
    stream_detach(&feed->subscription);
    while (feed->queued_count)
        freshet_event_free(dequeue(feed));
    freshet_event_free(feed->given);
    link_remove(&feed->in_client);
    free(feed);
}

void freshet_feed_close(freshet_feed *feed)
{
    if (!feed)
        return;
    freshet_client *client = feed->client;
    LOCK_CLIENT(client);
    feed_free(feed);
    client_update_poller(client);
}

void client_free_feeds(freshet_client *client)
{
    LIST_EACH (freshet_feed, feed, &client->feeds, in_client)
        feed_free(feed);
}
