/* Subscriptions and queries that wait because something that they read is withheld.
 *
 * A worker ends such a view at the position of the withholding. Its subscriber first gets all that
 * came before, and then waits here with no view. The journal says when something may have been
 * released. Every waiter of that database then starts again at the head, admission included, and
 * gets a whole result, or comes back here. */
#include "broker/router/state.h"

#define QUERY_PATIENCE (5 * SECOND) /* Then a one-shot query gets the error. */

/* Its topic becomes the request as it was asked, with all of its caller's claims. */
static void prepare_admission(struct router_core *core, struct subscription *subscription)
{
    struct topic *admitted = subscription->topic;
    Wire__Open terms = topic_terms(admitted, &core->arena);
    if (!terms.caller)
        return;
    const struct caller *guest = subscription->pass->guest;
    const struct caller *caller = guest ? guest : subscription->connection->caller;
    terms.caller->claims = wire_bytes(slice_of_text(caller->access.claims));
    terms.scope = 0;
    subscription->topic = topic_get(core, admitted->database, &terms);
    topic_release(core, &admitted);
    subscription->is_admitting = true;
    pass_drop_guard(core, subscription);
}

/* One who holds an earlier result has it replaced. A function's is a value that no call gives. */
static void prepare_start(struct subscription *subscription)
{
    if (subscription->start.kind == START_AT_HEAD && !subscription->has_shape)
        return;
    subscription->start =
        subscription->is_function
            ? (struct start){.kind = START_FROM_BASIS, .row_count = 1}
            : (struct start){.kind = START_AT_HEAD, .first_kind = UPDATE_REHYDRATE_HISTORY};
}

static void tell(struct router_core *core, const struct subscription *subscription,
                 const struct error *why)
{
    Wire__Error error = error_to_wire(why);
    Wire__Suspended suspended = WIRE__SUSPENDED__INIT;
    suspended.stream = subscription->stream;
    suspended.error = &error;
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_SUSPENDED;
    message.suspended = &suspended;
    outbox_put_message(core, subscription->connection, &message);
}

static void wake(struct router_core *core, struct subscription *subscription)
{
    link_remove(&subscription->in_ready);
    subscription->asked_head = subscription->topic->database->head;
    progress_wake(core, subscription);
    replay_consider(core, subscription);
}

/* A function's run is retried by its service, and its one-shot call by the caller. */
static bool can_wait(const struct subscription *subscription)
{
    if (subscription->purpose == PURPOSE_WATCH)
        return !subscription->pass || !subscription->pass->call;
    return !subscription->is_function && !subscription->has_retried;
}

bool subscription_suspend(struct router_core *core, struct subscription *subscription,
                          const struct ending *cause)
{
    if (!can_wait(subscription))
        return false;
    const struct ending ending = *cause; /* It goes with its view. */
    struct database *database = subscription->topic->database;
    bool is_over = ending.position < database->released_at;
    view_leave(core, subscription);
    list_append(&database->suspended, &subscription->in_ready);
    if (subscription->purpose == PURPOSE_WATCH) {
        prepare_admission(core, subscription);
        prepare_start(subscription);
        if (!is_over && subscription->connection->takes_suspended) {
            tell(core, subscription, &ending.error);
            progress_suspend(core, subscription);
        }
    } else if (!link_is_listed(&subscription->in_standing)) {
        subscription->waits_until = core->now + QUERY_PATIENCE;
        list_append(&core->waiting_queries, &subscription->in_standing);
    }
    if (is_over)
        wake(core, subscription);
    return true;
}

void suspensions_take_head(struct router_core *core, struct database *database,
                           const Wire__Head *head)
{
    database->releases_known_through = head->position;
    if (!list_is_empty(&database->suspended))
        progress_note(core, database);
    if (head->released_at <= database->released_at)
        return;
    database->released_at = head->released_at;
    LIST_DRAIN (struct subscription, subscription, &database->suspended, in_ready)
        wake(core, subscription);
}

void suspensions_expire(struct router_core *core)
{
    LIST_DRAIN (struct subscription, query, &core->waiting_queries, in_standing) {
        if (query->waits_until > core->now)
            return;
        link_remove(&query->in_standing);
        query->has_retried = true; /* The last try, whose failure is the answer. */
        if (!query->view)
            wake(core, query);
    }
}
