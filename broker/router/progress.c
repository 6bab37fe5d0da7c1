/* Progress: the position through which a connection has been sent everything.
 *
 * Most subscriptions are live on current views, and one count for each worker speaks for them all.
 * Only the others are looked at one by one, and only until one is found that allows no rise. */
#include "broker/router/state.h"

#define PACE (10 * MILLISECOND)
#define PACE_PER_TRAILING (MILLISECOND / 50)

void progress_note(struct router_core *core, struct database *database)
{
    if (list_is_empty(&database->listeners) && list_is_empty(&database->askers))
        return;
    list_include(&core->moved, &database->in_moved);
    database->has_news_for_askers = true;
    if (!list_is_empty(&database->askers))
        wake_by(core, core->now);
    else
        wake_by(core, database->listeners_due_at);
}

static void unfile(struct router_core *core, struct subscription *subscription)
{
    struct connection *connection = subscription->connection;
    if (subscription->standing == STANDING_CURRENT)
        connection->current_by_worker.items[subscription->worker]--;
    connection->suspended_count -= subscription->standing == STANDING_SUSPENDED;
    if (subscription->standing == STANDING_UNSTARTED || connection->has_separate_progress)
        connection->owes_progress = true;
    link_remove(&subscription->in_standing);
    progress_note(core, connection->database);
}

/* Someone is likely to be waiting to hear that a subscription has caught up. The more there are to
 * list, the longer they wait. */
static void hasten(struct router_core *core, const struct connection *connection)
{
    struct database *database = connection->database;
    int64_t due_at = core->now + (int64_t)connection->trailing_count * PACE_PER_TRAILING;
    if (due_at < database->listeners_due_at)
        database->listeners_due_at = due_at;
    progress_note(core, database);
}

static void file(struct router_core *core, struct subscription *subscription)
{
    struct connection *connection = subscription->connection;
    const struct view *view = subscription->view;
    unfile(core, subscription);
    if (!view || subscription->is_lagging || view->state != VIEW_CURRENT ||
        !guard_keeps_pace(subscription, view)) {
        subscription->standing = STANDING_TRAILING;
        list_append(&connection->trailing, &subscription->in_standing);
        return;
    }
    if (connection->has_separate_progress)
        hasten(core, connection);
    subscription->standing = STANDING_CURRENT;
    subscription->worker = view->worker->index;
    while (connection->current_by_worker.count <= subscription->worker)
        VECTOR_PUSH(&connection->current_by_worker, 0);
    connection->current_by_worker.items[subscription->worker]++;
}

void progress_enrol(struct subscription *subscription)
{
    subscription->standing = STANDING_UNSTARTED;
    list_append(&subscription->connection->unstarted, &subscription->in_standing);
}

void progress_advance(struct router_core *core, struct subscription *subscription,
                      uint64_t position)
{
    struct connection *connection = subscription->connection;
    if (subscription->standing != STANDING_UNSTARTED) {
        progress_note(core, connection->database);
        return;
    }
    if (position < connection->progress)
        connection->progress = position;
    file(core, subscription);
}

void progress_refile(struct router_core *core, struct subscription *subscription)
{
    if (subscription->standing == STANDING_TRAILING || subscription->standing == STANDING_CURRENT)
        file(core, subscription);
}

void progress_suspend(struct router_core *core, struct subscription *subscription)
{
    unfile(core, subscription);
    subscription->standing = STANDING_SUSPENDED;
    subscription->connection->suspended_count++;
}

void progress_wake(struct router_core *core, struct subscription *subscription)
{
    if (subscription->standing == STANDING_SUSPENDED)
        file(core, subscription);
}

void progress_forget(struct router_core *core, struct subscription *subscription)
{
    if (subscription->standing != STANDING_NONE)
        unfile(core, subscription);
    subscription->standing = STANDING_NONE;
}

static uint64_t trailing_through(const struct subscription *subscription)
{
    const struct view *view = subscription->view;
    uint64_t sent =
        view && !subscription->is_lagging ? view_through(view) : subscription->start.position;
    uint64_t allowed = guard_through(subscription);
    return sent < allowed ? sent : allowed;
}

/* With separate progress no subscription holds back another: those that trail are listed. */
static void set_separate_progress(struct connection *connection, uint64_t position)
{
    uint64_t sum = 0;
    connection->trailing_count = 0;
    LIST_EACH (struct subscription, subscription, &connection->trailing, in_standing) {
        sum += trailing_through(subscription);
        connection->trailing_count++;
    }
    connection->owes_progress |=
        position != connection->progress || sum != connection->trailing_sum;
    connection->progress = position;
    connection->trailing_sum = sum;
}

/* Raises the connection's progress if it can go above `floor`. */
static void raise_progress(struct connection *connection, uint64_t floor)
{
    const struct database *database = connection->database;
    uint64_t position =
        connection->host ? invalidations_announced_through(database) : database->head;
    /* A worker may know of a release before the router does, which is to wake these first. */
    if (connection->suspended_count && database->releases_known_through < position)
        position = database->releases_known_through;
    for (size_t i = 0; i < connection->current_by_worker.count; i++)
        if (connection->current_by_worker.items[i] && database->posts.items[i]->scanned < position)
            position = database->posts.items[i]->scanned;
    if (connection->has_separate_progress) {
        set_separate_progress(connection, position);
        return;
    }

    /* A first update is no earlier than the head when it was asked for. */
    const struct subscription *unstarted =
        LIST_HEAD_OF(&connection->unstarted, struct subscription, in_standing);
    if (unstarted && unstarted->asked_head < position)
        position = unstarted->asked_head;

    /* Each one passed goes to the back, so the next search starts at the one that ended this. */
    struct list *trailing = &connection->trailing;
    const struct subscription *last = LIST_TAIL_OF(trailing, struct subscription, in_standing);
    LIST_DRAIN (struct subscription, subscription, trailing, in_standing) {
        uint64_t through = trailing_through(subscription);
        position = through < position ? through : position;
        if (position <= floor)
            return;
        list_append(trailing, &subscription->in_standing);
        if (subscription == last)
            break;
    }
    if (position > floor) {
        connection->progress = position;
        connection->owes_progress = true;
    }
}

static void send_progress(struct router_core *core, struct connection *connection, bool is_ping)
{
    const struct subscription *unstarted =
        LIST_HEAD_OF(&connection->unstarted, struct subscription, in_standing);
    Wire__Progress progress = WIRE__PROGRESS__INIT;
    progress.position = connection->progress;
    progress.subscribes_covered = unstarted ? unstarted->ordinal : connection->subscribes;
    progress.is_ping = is_ping;
    VECTOR(uint32_t) streams = {0};
    VECTOR(uint64_t) positions = {0};
    if (connection->has_separate_progress)
        LIST_EACH (struct subscription, subscription, &connection->trailing, in_standing) {
            VECTOR_PUSH(&streams, subscription->stream);
            VECTOR_PUSH(&positions, trailing_through(subscription));
        }
    progress.n_trailing_streams = progress.n_trailing_positions = streams.count;
    progress.trailing_streams = streams.items;
    progress.trailing_positions = positions.items;
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_PROGRESS;
    message.progress = &progress;
    outbox_put_message(core, connection, &message);
    VECTOR_FREE(&streams);
    VECTOR_FREE(&positions);
    if (!is_ping)
        connection->owes_progress = false;
}

void progress_ping(struct router_core *core, struct connection *connection)
{
    raise_progress(connection, connection->progress);
    send_progress(core, connection, true);
}

void progress_ask(struct router_core *core, struct connection *connection, uint64_t position)
{
    struct database *database = connection->database;
    bool is_asking = link_is_listed(&connection->in_askers);
    if (!is_asking || position < connection->least_asked)
        connection->least_asked = position;
    if (!is_asking || position > connection->most_asked)
        connection->most_asked = position;
    if (position < database->least_asked)
        database->least_asked = position;
    connection->owes_progress = true;
    list_include(&database->askers, &connection->in_askers);
    progress_note(core, database);
}

/* Several questions are answered by each rise from the least of them to the greatest. The last
 * answer is one that covers every subscription. */
static void answer(struct router_core *core, struct connection *connection)
{
    uint64_t wanted = connection->least_asked;
    if (connection->outbox.is_blocked)
        return;
    raise_progress(connection, later(connection->progress, wanted ? wanted - 1 : 0));
    if (connection->progress < wanted || !connection->owes_progress)
        return;
    send_progress(core, connection, false);
    if (connection->progress >= connection->most_asked && list_is_empty(&connection->unstarted))
        link_remove(&connection->in_askers);
}

static void answer_askers(struct router_core *core, struct database *database)
{
    if (!database->has_news_for_askers || database->head < database->least_asked)
        return;
    database->has_news_for_askers = false;
    database->least_asked = UINT64_MAX;
    LIST_EACH (struct connection, connection, &database->askers, in_askers) {
        answer(core, connection);
        if (link_is_listed(&connection->in_askers) &&
            connection->least_asked < database->least_asked)
            database->least_asked = connection->least_asked;
    }
}

static void tell_listeners(struct router_core *core, struct database *database)
{
    LIST_EACH (struct connection, connection, &database->listeners, in_listeners) {
        if (connection->outbox.is_blocked)
            continue;
        raise_progress(connection, connection->progress);
        if (!connection->owes_progress)
            continue;
        send_progress(core, connection, false);
        database->listeners_due_at = core->now + PACE;
    }
}

void progress_report(struct router_core *core)
{
    LIST_EACH (struct database, database, &core->moved, in_moved) {
        answer_askers(core, database);
        if (core->now < database->listeners_due_at) {
            wake_by(core, database->listeners_due_at);
            continue;
        }
        tell_listeners(core, database);
        link_remove(&database->in_moved);
    }
}
