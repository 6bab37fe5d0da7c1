/* Progress: the position through which a connection has been sent everything.
 *
 * The problem. A view sends nothing while its result stays the same, so silence does not tell a
 * client that it is up to date. Yet a client must know that, to read its own writes or to apply the
 * updates of several watches as one. Telling each subscription of each position would cost
 * subscriptions times commits.
 *
 * The idea. One number speaks for a whole connection: the least of how far each of its watches is
 * complete. To find that cheaply, each watch is in one of four states:
 *
 * - Current: it is live on a view that keeps up with its worker, so it is complete through whatever
 *   that worker has scanned. Most watches are. They are only counted, by worker.
 * - Catching up: it lags, or its view or its guard is behind. Each has a position of its own. They
 *   are listed, and looked at only until one is found that allows no rise.
 * - Unstarted: it has had no first update. That will be no older than the head when it was asked
 *   for, so only the earliest of them matters.
 * - Suspended: it waits for a release, and its client knows. It holds back nothing.
 *
 * The invariant. A Progress of position P follows, in the connection's stream of messages, every
 * update at or before P of every watch that it covers. It covers the first `subscribes_covered`
 * Subscribe messages. It only rises, except to take in a new watch that resumes from earlier.
 *
 * An example. The head is 20. Ann has 1,000 current watches on a worker that has scanned 19, and
 * one laggard that has been sent position 12. Her progress is 12, found from one count and one list
 * entry. Once the laggard is live it is 19, and 20 with the worker's next Scanned.
 *
 * Listeners are told of every rise, at a bounded pace. Askers are told as soon as it reaches what
 * they asked for. Each ping carries it too. A gateway's connection has separate progress: its
 * callers must not hold each other back, so the watches that are catching up are listed in the
 * message with their own positions. */
#include "broker/router/fanout/subscription.h"

#define PACE (10 * MILLISECOND)
#define PACE_PER_LISTED (MILLISECOND / 50)

void progress_note(struct router_database *database)
{
    struct fanout_database *own = database->fanout;
    if (list_is_empty(&own->listeners) && list_is_empty(&own->askers))
        return;
    struct router_turn *turn = own->all->turn;
    list_include(&own->all->progress_due, &own->in_progress_due);
    own->has_news_for_askers = true;
    wake_by(turn, list_is_empty(&own->askers) ? own->listeners_due_at : turn->now);
}

static void unclassify(struct subscription *subscription)
{
    struct connection *connection = subscription->connection;
    if (subscription->progress_state == PROGRESS_CURRENT)
        connection->subscriber->current_by_worker.items[subscription->worker]--;
    connection->subscriber->suspended_count -= subscription->progress_state == PROGRESS_SUSPENDED;
    if (subscription->progress_state == PROGRESS_UNSTARTED || connection->has_separate_progress)
        connection->subscriber->owes_progress = true;
    link_remove(&subscription->in_progress);
    progress_note(connection->database);
}

/* A watch on a connection with separate progress has caught up, and someone is likely to be waiting
 * to hear that. The report comes early, but less so the more watches it must list. */
static void report_sooner(const struct connection *connection)
{
    struct router_database *database = connection->database;
    int64_t due_at = turn_of(database)->now +
                     (int64_t)connection->subscriber->catching_up_count * PACE_PER_LISTED;
    if (due_at < database->fanout->listeners_due_at)
        database->fanout->listeners_due_at = due_at;
    progress_note(database);
}

static void classify(struct subscription *subscription)
{
    struct connection *connection = subscription->connection;
    struct subscriber *subscriber = connection->subscriber;
    const struct routed_view *view = subscription->view;
    unclassify(subscription);
    if (!view || subscription->is_lagging || view->state != VIEW_CURRENT ||
        !guard_keeps_pace(subscription, view)) {
        subscription->progress_state = PROGRESS_CATCHING_UP;
        list_append(&subscriber->catching_up, &subscription->in_progress);
        return;
    }
    if (connection->has_separate_progress)
        report_sooner(connection);
    subscription->progress_state = PROGRESS_CURRENT;
    subscription->worker = view->worker->index;
    while (subscriber->current_by_worker.count <= subscription->worker)
        VECTOR_PUSH(&subscriber->current_by_worker, 0);
    subscriber->current_by_worker.items[subscription->worker]++;
}

void progress_add(struct subscription *subscription)
{
    subscription->progress_state = PROGRESS_UNSTARTED;
    list_append(&subscription->connection->subscriber->unstarted, &subscription->in_progress);
}

void progress_advance(struct subscription *subscription, uint64_t position)
{
    struct connection *connection = subscription->connection;
    if (subscription->progress_state != PROGRESS_UNSTARTED) {
        progress_note(connection->database);
        return;
    }
    if (position < connection->subscriber->progress)
        connection->subscriber->progress = position;
    classify(subscription);
}

void progress_reclassify(struct subscription *subscription)
{
    if (subscription->progress_state == PROGRESS_CATCHING_UP ||
        subscription->progress_state == PROGRESS_CURRENT)
        classify(subscription);
}

void progress_suspend(struct subscription *subscription)
{
    unclassify(subscription);
    subscription->progress_state = PROGRESS_SUSPENDED;
    subscription->connection->subscriber->suspended_count++;
}

void progress_wake(struct subscription *subscription)
{
    if (subscription->progress_state == PROGRESS_SUSPENDED)
        classify(subscription);
}

void progress_remove(struct subscription *subscription)
{
    if (subscription->progress_state != PROGRESS_NONE)
        unclassify(subscription);
    subscription->progress_state = PROGRESS_NONE;
}

static uint64_t complete_through(const struct subscription *subscription)
{
    const struct routed_view *view = subscription->view;
    bool is_live = view && !subscription->is_lagging;
    /* The rows that it resumed with may be wrong, and their rehydrate still to come. */
    if (subscription->start.is_in_doubt && (!is_live || view->state == VIEW_OPENING))
        return 0;
    uint64_t sent = is_live ? view_through(view) : subscription->start.position;
    uint64_t allowed = guard_through(subscription);
    return sent < allowed ? sent : allowed;
}

/* With separate progress, those that are catching up are listed and hold back no other. */
static void set_separate_progress(struct connection *connection, uint64_t position)
{
    struct subscriber *subscriber = connection->subscriber;
    uint64_t sum = 0;
    subscriber->catching_up_count = 0;
    LIST_EACH (struct subscription, subscription, &subscriber->catching_up, in_progress) {
        sum += complete_through(subscription);
        subscriber->catching_up_count++;
    }
    subscriber->owes_progress |=
        position != subscriber->progress || sum != subscriber->catching_up_sum;
    subscriber->progress = position;
    subscriber->catching_up_sum = sum;
}

/* Raises the connection's progress if it can go above `floor`. */
static void raise_progress(struct connection *connection, uint64_t floor)
{
    struct subscriber *subscriber = connection->subscriber;
    const struct router_database *database = connection->database;
    uint64_t position = connection->is_service
                            ? fanout_of(database)->options.functions->announced_through(database)
                            : database->head;
    /* A worker may have scanned past a release that the router has yet to hear of. Suspended
     * watches must be woken before progress passes it. */
    if (subscriber->suspended_count && database->fanout->releases_known_through < position)
        position = database->fanout->releases_known_through;
    for (size_t i = 0; i < subscriber->current_by_worker.count; i++)
        if (subscriber->current_by_worker.items[i] &&
            database->fanout->by_worker.items[i]->scanned < position)
            position = database->fanout->by_worker.items[i]->scanned;
    if (connection->has_separate_progress) {
        set_separate_progress(connection, position);
        return;
    }

    /* A first update is no earlier than the head when it was asked for. */
    const struct subscription *unstarted =
        LIST_HEAD_OF(&subscriber->unstarted, struct subscription, in_progress);
    if (unstarted && unstarted->asked_head < position)
        position = unstarted->asked_head;

    /* Each one passed goes to the back, so the next search starts at the one that ended this. */
    struct list *catching_up = &subscriber->catching_up;
    const struct subscription *last = LIST_TAIL_OF(catching_up, struct subscription, in_progress);
    LIST_DRAIN (struct subscription, subscription, catching_up, in_progress) {
        uint64_t through = complete_through(subscription);
        position = through < position ? through : position;
        if (position <= floor)
            return;
        list_append(catching_up, &subscription->in_progress);
        if (subscription == last)
            break;
    }
    if (position > floor) {
        subscriber->progress = position;
        subscriber->owes_progress = true;
    }
}

static void send_progress(struct connection *connection, bool is_ping)
{
    struct subscriber *subscriber = connection->subscriber;
    const struct subscription *unstarted =
        LIST_HEAD_OF(&subscriber->unstarted, struct subscription, in_progress);
    Wire__Progress progress = WIRE__PROGRESS__INIT;
    progress.position = subscriber->progress;
    progress.subscribes_covered = unstarted ? unstarted->ordinal : subscriber->subscribes;
    progress.is_ping = is_ping;
    VECTOR(uint32_t) streams = {0};
    VECTOR(uint64_t) positions = {0};
    if (connection->has_separate_progress)
        LIST_EACH (struct subscription, subscription, &subscriber->catching_up, in_progress) {
            VECTOR_PUSH(&streams, subscription->stream);
            VECTOR_PUSH(&positions, complete_through(subscription));
        }
    progress.n_trailing_streams = progress.n_trailing_positions = streams.count;
    progress.trailing_streams = streams.items;
    progress.trailing_positions = positions.items;
    outbox_put_message(connection, TO_CLIENT(PROGRESS, progress, &progress));
    VECTOR_FREE(&streams);
    VECTOR_FREE(&positions);
    if (!is_ping)
        subscriber->owes_progress = false;
}

void progress_ping(struct connection *connection)
{
    raise_progress(connection, connection->subscriber->progress);
    send_progress(connection, true);
}

void progress_ask(struct connection *connection, uint64_t position)
{
    struct subscriber *subscriber = connection->subscriber;
    struct router_database *database = connection->database;
    bool is_asking = link_is_listed(&subscriber->in_askers);
    if (!is_asking || position < subscriber->least_asked)
        subscriber->least_asked = position;
    if (!is_asking || position > subscriber->most_asked)
        subscriber->most_asked = position;
    if (position < database->fanout->least_asked)
        database->fanout->least_asked = position;
    subscriber->owes_progress = true;
    list_include(&database->fanout->askers, &subscriber->in_askers);
    progress_note(database);
}

void progress_listen(struct connection *connection)
{
    list_include(&connection->database->fanout->listeners, &connection->subscriber->in_listeners);
}

/* A client may have asked for several positions. Each rise is sent, from the least of them to the
 * greatest, and the last one sent covers every subscription. */
static void answer(struct connection *connection)
{
    struct subscriber *subscriber = connection->subscriber;
    uint64_t wanted = subscriber->least_asked;
    if (connection->outbox.is_blocked)
        return;
    raise_progress(connection, later(subscriber->progress, wanted ? wanted - 1 : 0));
    if (subscriber->progress < wanted || !subscriber->owes_progress)
        return;
    send_progress(connection, false);
    if (subscriber->progress >= subscriber->most_asked && list_is_empty(&subscriber->unstarted))
        link_remove(&subscriber->in_askers);
}

static void answer_askers(const struct router_database *database)
{
    if (!database->fanout->has_news_for_askers || database->head < database->fanout->least_asked)
        return;
    database->fanout->has_news_for_askers = false;
    database->fanout->least_asked = UINT64_MAX;
    LIST_EACH (struct subscriber, asker, &database->fanout->askers, in_askers) {
        answer(asker->connection);
        if (link_is_listed(&asker->in_askers) && asker->least_asked < database->fanout->least_asked)
            database->fanout->least_asked = asker->least_asked;
    }
}

static void tell_listeners(const struct router_database *database)
{
    LIST_EACH (struct subscriber, listener, &database->fanout->listeners, in_listeners) {
        struct connection *connection = listener->connection;
        if (connection->outbox.is_blocked)
            continue;
        raise_progress(connection, listener->progress);
        if (!listener->owes_progress)
            continue;
        send_progress(connection, false);
        database->fanout->listeners_due_at = turn_of(database)->now + PACE;
    }
}

void progress_report(struct fanout *fanout)
{
    LIST_EACH (struct fanout_database, due, &fanout->progress_due, in_progress_due) {
        answer_askers(due->database);
        if (fanout->turn->now < due->listeners_due_at) {
            wake_by(fanout->turn, due->listeners_due_at);
            continue;
        }
        tell_listeners(due->database);
        link_remove(&due->in_progress_due);
    }
}
