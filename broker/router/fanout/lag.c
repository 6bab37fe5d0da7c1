#include "broker/router/fanout/lag.h"
#include "broker/router/fanout/subscription.h"

static uint64_t behind_head(const struct router_database *database, uint64_t position)
{
    return database->head > position ? database->head - position : 0;
}

static uint64_t waiting_bytes(const struct subscription *laggard)
{
    if (!laggard->is_lagging)
        return 0;
    const struct backlog_cursor *earlier = &laggard->before_merge;
    return laggard->view->backlog->end - laggard->offset +
           (earlier->backlog ? earlier->backlog->end - earlier->offset : 0);
}

static const char *cause_of_lag(const struct subscription *laggard)
{
    if (!outbox_has_room(&laggard->connection->outbox))
        return "not reading";
    return laggard->credit ? "catching up" : "no credit";
}

static void visit_list(const struct list *list, lag_visitor *visit, void *context)
{
    LIST_EACH (struct subscription, subscription, list, in_progress) {
        const struct router_database *database = subscription->connection->database;
        const struct routed_view *view = subscription->view;
        const struct start *start = &subscription->start;
        struct subscription_lag lag = {subscription, .caller = subscription_token(subscription)};
        if (subscription->is_lagging ||
            (!view && subscription->progress_state == PROGRESS_CATCHING_UP)) {
            lag.cause = cause_of_lag(subscription);
            lag.positions =
                behind_head(database, start->kind == START_AT_HEAD ? subscription->asked_head
                                                                   : start->position);
            lag.bytes = waiting_bytes(subscription);
        }
        if (view && view->state == VIEW_BEHIND) {
            lag.sweeper = view->worker;
            lag.sweep_positions = behind_head(database, view->last.position);
        }
        visit(context, subscription->connection, &lag);
    }
}

void lag_visit(const struct connection *connection, lag_visitor *visit, void *context)
{
    visit_list(&connection->subscriber->catching_up, visit, context);
    visit_list(&connection->subscriber->unstarted, visit, context);
}

/* One whose backlog was dropped has no view, and so perhaps no shape. */
void lag_label(const struct subscription *subscription, struct query_label *label)
{
    const struct routed_view *view =
        subscription->view ? subscription->view : subscription->topic->main;
    struct slice name = slice_of_wire(topic_terms(subscription->topic).request->name);
    if (view && view->shape)
        query_label_make(label, name, view->shape->message);
    else
        query_label_set(label, name.size ? name : slice_of_text("#unknown"), slice_of(NULL, 0));
}

bool lag_of_worker(const struct router_database *database, const struct worker_link *worker,
                   uint64_t *lag)
{
    if (worker->index >= database->fanout->by_worker.count)
        return false;
    const struct worker_progress *progress = database->fanout->by_worker.items[worker->index];
    *lag = behind_head(database, progress->scanned);
    return progress->current_views;
}

uint64_t lag_of_local_workers(const struct router_database *database)
{
    uint64_t lag = 0;
    VECTOR_EACH (progress, &database->fanout->by_worker)
        if ((*progress)->current_views && !(*progress)->is_remote)
            lag = later(lag, behind_head(database, (*progress)->scanned));
    return lag;
}

size_t lag_backlog_bytes(const struct fanout *fanout)
{
    return fanout->backlogs.memory_bytes;
}
