/* Admission and guards.
 *
 * A watch whose view may depend on its caller first has an ADMIT for its view. The answer names the
 * view that it is to share, and if the query has a guard, that ADMIT goes on as the subscription's
 * own guard. The subscription is sent a record only once the guard is known to hold through its
 * position, and lags until then. When the guard is over, it gets what came before, and ends. */
#include "base/memory.h"
#include "broker/router/state.h"

static struct charge *charge_of(const struct pass *pass)
{
    return &pass->subscription->connection->database->tenant->memory;
}

/* Each pass counts its guest's token, as it may be the only one that keeps it. */
static size_t pass_bytes(const struct pass *pass)
{
    size_t guest = pass->guest ? sizeof *pass->guest + strlen(pass->guest->access.claims) : 0;
    return sizeof *pass + OBJECT_OVERHEAD_BYTES + guest;
}

struct pass *pass_get(struct subscription *subscription)
{
    if (!subscription->pass) {
        subscription->pass = memory_new(sizeof *subscription->pass);
        subscription->pass->subscription = subscription;
        charge_add(charge_of(subscription->pass), pass_bytes(subscription->pass));
    }
    return subscription->pass;
}

void pass_set_guest(struct router_core *core, struct pass *pass, struct caller *guest)
{
    charge_remove(charge_of(pass), pass_bytes(pass));
    caller_hold(core, guest);
    caller_release(core, &pass->guest);
    pass->guest = guest;
    charge_add(charge_of(pass), pass_bytes(pass));
    list_append(&guest->passes, &pass->in_caller);
}

void pass_drop_guard(struct router_core *core, struct subscription *subscription)
{
    struct pass *pass = subscription->pass;
    if (pass->guard) {
        pass->guard->pass = NULL;
        view_release(core, pass->guard);
    }
    pass->guard = NULL;
    subscription->gate = GATE_NONE;
    link_remove(&pass->in_gated);
}

void pass_free(struct router_core *core, struct subscription *subscription)
{
    struct pass *pass = subscription->pass;
    if (!pass)
        return;
    pass_drop_guard(core, subscription);
    pass_leave_call(pass);
    link_remove(&pass->in_caller);
    charge_remove(charge_of(pass), pass_bytes(pass));
    caller_release(core, &pass->guest);
    free(pass);
    subscription->pass = NULL;
}

uint64_t guard_through(const struct subscription *subscription)
{
    return subscription->gate == GATE_NONE ? UINT64_MAX : view_through(subscription->pass->guard);
}

void guard_note_state(struct router_core *core, struct view *guard)
{
    struct subscription *subscription = guard->pass->subscription;
    if (guard != guard->pass->guard)
        return;
    subscription->gate = guard->state == VIEW_CURRENT ? GATE_CURRENT : GATE_BEHIND;
    subscription->guard_worker = guard->worker ? guard->worker->index : 0;
    progress_refile(core, subscription);
}

/* A guard that fell behind retention cannot speak for the gap; resuming gives a rehydrate. */
static void end_as_guard_did(struct router_core *core, struct subscription *subscription)
{
    const struct ending *ending = subscription->pass->guard->ending;
    if (subscription->purpose != PURPOSE_WATCH) {
        struct ending refusal = {0};
        if (ending && ending->cause == WIRE__ENDED__CAUSE__REVOKED)
            error_set(&refusal.error, ERROR_FORBIDDEN, "access was lost while the function ran");
        else
            error_set(&refusal.error, ERROR_UNAVAILABLE,
                      "the function's guard changed while it ran");
        subscription_finish(core, subscription, &refusal);
    } else if (!ending || ending->error.code == ERROR_HISTORY_UNAVAILABLE) {
        subscription_end(core, subscription, WIRE__ENDED__CAUSE__RESUBSCRIBE);
    } else {
        subscription_finish(core, subscription, ending);
    }
}

static void await_scanned(struct pass *pass)
{
    list_include(&pass->guard->topic->database->gated, &pass->in_gated);
}

void guard_bar(struct router_core *core, struct subscription *subscription)
{
    struct pass *pass = subscription->pass;
    if (pass->guard->state == VIEW_OVER)
        end_as_guard_did(core, subscription);
    else if (pass->guard->state == VIEW_CURRENT)
        await_scanned(pass);
}

bool guard_takes_over(struct router_core *core, struct subscription *subscription)
{
    if (subscription->gate != GATE_BEHIND)
        return false;
    const struct ending *ending = subscription->view->ending;
    if (subscription->pass->guard->state != VIEW_OVER)
        return true;
    if (ending && ending->cause == WIRE__ENDED__CAUSE__REDEFINED &&
        ending->position <= guard_through(subscription))
        return false;
    end_as_guard_did(core, subscription);
    return true;
}

void guard_review(struct router_core *core, struct subscription *subscription)
{
    struct pass *pass = subscription->pass;
    const struct view *view = subscription->view;
    bool is_over = pass->guard->state == VIEW_OVER;
    if (is_over)
        await_scanned(pass); /* Its view may have yet to get that far. */
    else
        link_remove(&pass->in_gated);
    bool reads_view = view && !subscription->is_lagging;
    bool has_had_all = is_over && !subscription->is_function && reads_view &&
                       view->state != VIEW_OVER && view->shape &&
                       view_through(view) >= guard_through(subscription);
    /* A function owes no history, so it waits for no service. */
    if (is_over && (subscription->is_function || has_had_all))
        end_as_guard_did(core, subscription);
    else if (!reads_view)
        replay_consider(core, subscription);
    else if (view->state == VIEW_OVER)
        subscription_conclude(core, subscription);
}

void guards_review(struct router_core *core, struct database *database)
{
    LIST_EACH (struct pass, pass, &database->gated, in_gated)
        guard_review(core, pass->subscription);
}

/* The subscription leaves the request as it was asked, for the view that its caller gets. */
static void enter_scope(struct router_core *core, struct subscription *subscription,
                        const Wire__Admitted *admitted)
{
    struct topic *asked = subscription->topic;
    Wire__Open terms = topic_terms(asked, &core->arena);
    terms.caller->claims = admitted->claims;
    terms.caller->has_history = false;
    terms.scope = subscription->pass->scope = admitted->scope;
    subscription->topic = topic_get(core, asked->database, &terms);
    topic_release(core, &asked);
    subscription->is_admitting = false;

    /* The guard says nothing of earlier positions, so the first record must not be of one. */
    database_reach(core, subscription->topic->database, admitted->position);
    subscription->asked_head = later(subscription->asked_head, admitted->position);
    if (admitted->first_kind) {
        subscription->start =
            (struct start){.kind = START_AT_HEAD, .first_kind = (uint8_t)admitted->first_kind};
        /* Its client holds old rows, so no progress may pass it before the rehydrate has gone. */
        progress_advance(core, subscription, 0);
    }
}

void guard_admitted(struct router_core *core, struct view *view, const Wire__Admitted *admitted)
{
    struct pass *pass = view->pass;
    struct subscription *subscription = pass->subscription;
    if (pass->guard && (admitted->first_kind || !admitted->is_guarded)) {
        /* It was opened again, and could not go on from where it was. */
        view_retire(core, view, admitted->is_guarded);
        guard_review(core, subscription);
        return;
    }
    bool is_first = !pass->guard;
    if (is_first) {
        pass->guard = admitted->is_guarded ? view : NULL;
        view->references += admitted->is_guarded;
        view_leave(core, subscription);
        view->pass = admitted->is_guarded ? pass : NULL;
    }
    view->last = (struct start){.position = admitted->position, .kind = START_AT_POSITION};
    if (admitted->is_guarded)
        view_set_state(core, view, VIEW_BEHIND);
    else
        view_retire(core, view, false);
    if (is_first && subscription->has_shape && admitted->scope != pass->scope) {
        /* It was suspended, and its client knows the columns of what is no longer its query. */
        subscription_end(core, subscription, WIRE__ENDED__CAUSE__REDEFINED);
    } else if (is_first) {
        enter_scope(core, subscription, admitted);
        view_join(core, subscription);
    }
}
