/* Views: opening one or joining one that is opening, moving it between workers, and letting it go.
 */
#include "base/memory.h"
#include "broker/router/state.h"

enum { VIEW_BYTES = sizeof(struct view) + OBJECT_OVERHEAD_BYTES };

static void put_for_worker(struct worker_link *worker, const Wire__ToWorker *message)
{
    frame_put(&worker->frame, &message->base);
}

static void ask_to_open(struct router_core *core, const struct view *view)
{
    const struct topic *topic = view->topic;
    Wire__Basis basis = WIRE__BASIS__INIT;
    basis.digest_low = view->last.digest.low;
    basis.digest_high = view->last.digest.high;
    basis.row_count = view->last.row_count;
    Wire__Open open = topic_terms(topic, &core->arena);
    open.view = view->handle;
    open.database = topic->database->id;
    open.tenant = topic->database->tenant->number;
    open.tenant_name = wire_bytes(topic->database->tenant->name);
    open.memory_ceiling = topic->database->tenant->memory_ceiling;
    open.is_moved = view->is_moving;
    open.purpose = (Wire__Open__Purpose)view->purpose;
    if (view->pass)
        open.scope = view->pass->scope;
    open.first_kind = view->last.first_kind;
    open.head = topic->database->head;
    open.asked_at = core->database_ms;
    if (view->last.kind != START_AT_HEAD) {
        open.start_case = WIRE__OPEN__START_AT;
        open.at = view->last.position;
    }
    open.basis = view->last.kind == START_FROM_BASIS ? &basis : NULL;
    basis.page = view->last.page;
    open.expected = view->last.is_in_doubt ? &basis : NULL;
    /* A one-shot query may have a cursor, of any position. */
    uint64_t earliest = view->last.kind == START_AT_HEAD ? open.head : open.at;
    open.epochs = wire_bytes(epochs_from(
        buffer_slice(&topic->database->epochs),
        view->purpose == PURPOSE_WATCH || view->purpose == PURPOSE_ADMIT ? earliest : 0));
    open.seal_key = wire_bytes(slice_of(&topic->seal_key, IDENTITY_BYTES));
    open.cursor_key = wire_bytes(slice_of(&topic->database->cursor_key, IDENTITY_BYTES));
    Wire__ToWorker message = WIRE__TO_WORKER__INIT;
    message.kind_case = WIRE__TO_WORKER__KIND_OPEN;
    message.open = &open;
    put_for_worker(view->worker, &message);
}

/* Once it is no longer current. */
static void leave_worker(struct view *view, bool must_close)
{
    link_remove(&view->in_waiting);
    if (!view->worker)
        return;
    if (must_close) {
        Wire__Close close = WIRE__CLOSE__INIT;
        close.view = view->handle;
        Wire__ToWorker message = WIRE__TO_WORKER__INIT;
        message.kind_case = WIRE__TO_WORKER__KIND_CLOSE;
        message.close = &close;
        put_for_worker(view->worker, &message);
    }
    view->worker->view_count -= view->purpose == PURPOSE_WATCH;
    view->worker = NULL;
}

/* It takes a new name, so that nothing that is on its way from the old worker can find it. */
void view_move(struct router_core *core, struct view *view, struct worker_link *worker)
{
    if (view->worker) {
        view->is_moving = view->state != VIEW_OPENING;
        if (view->is_moving)
            view_set_state(core, view, VIEW_BEHIND);
        leave_worker(view, true);
        handles_remove(&core->views, view->handle);
        view->handle = handles_add(&core->views, view);
    }
    view->worker = worker;
    if (!worker)
        return;
    worker->view_count += view->purpose == PURPOSE_WATCH;
    ask_to_open(core, view);
}

static struct view *view_open(struct router_core *core, const struct subscription *subscription)
{
    struct view *view = memory_new(sizeof *view);
    view->topic = subscription->topic;
    view->topic->references++;
    charge_add(&view->topic->database->tenant->memory, VIEW_BYTES);
    view->handle = handles_add(&core->views, view);
    view->purpose = subscription->is_admitting ? PURPOSE_ADMIT : subscription->purpose;
    view->pass = subscription->is_admitting ? subscription->pass : NULL;
    view->last = subscription->start;
    if (subscription->is_function && !subscription->is_admitting) {
        seat_take(core, view);
        return view;
    }
    if (subscription
            ->is_function) /* It resumes with the present value, so its guard starts there. */
        view->last = (struct start){.kind = START_AT_HEAD};
    placement_add(core, view);
    return view;
}

static void release_unused_backlog(struct router_core *core, struct view *view)
{
    if (!view->backlog || view->opening || !list_is_empty(&view->lagging))
        return;
    view->backlog->view = NULL;
    backlog_release(&core->backlogs, &view->backlog);
}

void view_close_opening(struct router_core *core, struct view *view)
{
    if (view->opening) {
        link_remove(&view->opening->in_kept);
        free(table_remove(&core->openings, view->opening->key));
        view->opening = NULL;
    }
    release_unused_backlog(core, view);
}

/* The view that a watch shares with others who start alike. */
static struct view *share(struct router_core *core, const struct subscription *subscription)
{
    struct opening_name name = {subscription->topic, subscription->start};
    uint64_t head = name.topic->database->head;
    struct opening *opening = table_find(&core->openings, slice_of(&name, sizeof name));
    if (opening && (opening->view->state == VIEW_OPENING || opening->position >= head))
        return opening->view;
    if (opening)
        view_close_opening(core, opening->view);

    opening = memory_new(sizeof *opening);
    opening->key = slice_of(&opening->name, sizeof name);
    opening->name = name;
    opening->position = head;
    opening->view = view_open(core, subscription);
    opening->view->opening = opening;
    table_insert(&core->openings, opening);
    return opening->view;
}

void view_begin(struct router_core *core, struct view *view, struct subscription *subscription)
{
    subscription->has_retried = false;
    if (subscription->has_shape)
        return;
    subscription->has_shape = true;
    Wire__Begun begun = WIRE__BEGUN__INIT;
    begun.stream = subscription->stream;
    begun.shape = view->shape->message;
    Wire__ToClient message = WIRE__TO_CLIENT__INIT;
    message.kind_case = WIRE__TO_CLIENT__KIND_BEGUN;
    message.begun = &begun;
    outbox_put_message(core, subscription->connection, &message);
}

void view_join(struct router_core *core, struct subscription *subscription)
{
    struct view *view = subscription->purpose == PURPOSE_WATCH && !subscription->is_admitting &&
                                !subscription->is_function
                            ? share(core, subscription)
                            : view_open(core, subscription);
    subscription->view = view;
    view->references++;
    list_append(&view->live, &subscription->in_view);
    if (view->state != VIEW_OPENING) {
        view_begin(core, view, subscription);
        laggard_add(core, subscription, 0); /* The first record, which the opening has kept. */
    }
}

uint64_t view_through(const struct view *view)
{
    if (!view->worker || view->state != VIEW_CURRENT)
        return view->seat ? seat_through(view->seat) : view->last.position;
    const struct post *post = view->topic->database->posts.items[view->worker->index];
    return later(view->last.position, post->scanned);
}

void view_set_state(struct router_core *core, struct view *view, enum view_state state)
{
    if (view->state == state)
        return;
    view->last.position = view_through(view);
    if (view->state == VIEW_CURRENT)
        database_post(view->topic->database, view->worker)->current_views--;
    if (state == VIEW_CURRENT)
        database_post(view->topic->database, view->worker)->current_views++;
    view->state = (uint8_t)state;
    if (view->pass)
        guard_note_state(core, view);
    LIST_EACH (struct subscription, subscription, &view->live, in_view)
        progress_refile(core, subscription);
}

void view_retire(struct router_core *core, struct view *view, bool must_close)
{
    if (view->state == VIEW_OVER)
        return;
    if (view->topic->main == view)
        view->topic->main = NULL;
    view_set_state(core, view, VIEW_OVER);
    view_close_opening(core, view);
    leave_worker(view, must_close);
    placement_remove(core, view);
    seat_leave(core, view);
}

void view_release(struct router_core *core, struct view *view)
{
    release_unused_backlog(core, view);
    if (--view->references)
        return;
    view_retire(core, view, true);
    handles_remove(&core->views, view->handle);
    shape_forget(core, &view->shape);
    charge_remove(&view->topic->database->tenant->memory, VIEW_BYTES);
    topic_release(core, &view->topic);
    free(view->ending);
    free(view);
}

/* Leaves the subscription's `start` at what it has been sent. */
void view_leave(struct router_core *core, struct subscription *subscription)
{
    struct view *view = subscription->view;
    if (!view)
        return;
    if (subscription->is_lagging) {
        laggard_remove(core, subscription);
    } else if (view->shape && subscription->standing != STANDING_UNSTARTED) {
        subscription->start = view->last;
        subscription->start.position = view_through(view);
    }
    link_remove(&subscription->in_view);
    subscription->view = NULL;
    view->pass = NULL;
    progress_refile(core, subscription);
    view_release(core, view);
}

void views_tidy(struct router_core *core)
{
    LIST_EACH (struct opening, opening, &core->kept, in_kept)
        if (opening->kept_until <= core->now)
            view_close_opening(core, opening->view);
    LIST_DRAIN (struct view, view, &core->duplicates, in_waiting)
        list_append(&database_post(view->topic->database, view->worker)->arriving,
                    &view->in_waiting);
}
