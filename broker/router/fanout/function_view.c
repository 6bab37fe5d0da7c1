#include "base/value/instant.h"
#include "broker/router/fanout/subscription.h"
#include "proto/epochs.h"
#include "proto/origin.h"

/* Such a view has one subscription. NULL while that lags. */
static struct subscription *live_subscription(const struct routed_view *view)
{
    return LIST_HEAD_OF(&view->live, struct subscription, in_view);
}

bool function_view_has(const struct routed_view *view, const struct function_value *value)
{
    return view->state != VIEW_OPENING && digest_equal(view->last.digest, value->digest);
}

enum function_view_need function_view_need(const struct routed_view *view,
                                           const struct function_value *value, uint64_t *asked_head)
{
    if (!live_subscription(view) || function_view_has(view, value))
        return NEEDS_NOTHING;
    *asked_head = live_subscription(view)->asked_head;
    if (view->state != VIEW_OPENING)
        return NEEDS_NEW_VALUE;
    return view->last.kind == START_AT_HEAD && !view->last.first_kind ? NEEDS_FIRST_VALUE
                                                                      : NEEDS_RESUMING;
}

/* A record's row count says whether its subscriber has had a value, and so what the next is. */
static struct slice make_record(const struct routed_view *view, const struct function_value *value,
                                uint64_t position)
{
    bool has_value = view->last.kind == START_FROM_BASIS && view->last.row_count;
    bool is_resume = view->state == VIEW_OPENING && view->last.kind != START_AT_HEAD;
    struct update update = {.kind = has_value ? UPDATE_SNAPSHOT : UPDATE_INITIAL,
                            .reason = is_resume ? REASON_RESUME
                                                : (has_value ? REASON_COMMIT : REASON_INITIAL),
                            .content = value->is_failure ? CONTENT_FAILURE : CONTENT_VALUE,
                            .position = position,
                            .next_boundary = INSTANT_NEVER,
                            .digest = value->digest,
                            .row_count = has_value || !value->is_failure,
                            .rows = buffer_slice(&value->body)};
    struct resume resume = resume_of_update(&update);
    struct epoch epoch = epoch_at(buffer_slice(&view->topic->database->epochs), position);
    update.mac = resume_mac(&resume, view->topic->mac_key.bytes) ^
                 origin_encode((struct origin){.history = origin_history(epoch.id)});
    struct buffer *record = &turn_of(view->topic->database)->scratch;
    buffer_clear(record);
    update_put_header(record, &update);
    buffer_put(record, update.rows);
    return buffer_slice(record);
}

void function_view_begin(struct routed_view *view, const struct function_value *value,
                         uint64_t through)
{
    static const Wire__Shape no_columns = WIRE__SHAPE__INIT;
    struct subscription *subscription = live_subscription(view);
    bool has_one = view->last.kind == START_FROM_BASIS;
    view->shape = shape_intern(view->topic->database, &no_columns);
    view_begin(view, subscription);
    if (has_one)
        progress_advance(subscription, view->last.position);
    if (!has_one || !digest_equal(view->last.digest, value->digest)) {
        uint64_t position = later(view->last.position, through);
        view_deliver(view, make_record(view, value, position), true);
        if (!subscription->is_lagging)
            progress_advance(subscription, position);
    }
    view->state = VIEW_BEHIND;
    if (subscription->purpose != PURPOSE_WATCH && !subscription->is_lagging)
        subscription_free(subscription);
}

void function_view_update(struct routed_view *view, const struct function_value *value)
{
    view_deliver(view, make_record(view, value, later(view->last.position, value->position)),
                 false);
}

void function_view_fail(struct routed_view *view, const struct error *error)
{
    subscription_finish(live_subscription(view), &(struct ending){.error = *error});
}

void function_reader_end(struct function_reader *reader)
{
    LIST_DRAIN (struct authorization, auth, &reader->watches, in_reader)
        subscription_end(auth->subscription, WIRE__ENDED__CAUSE__UNSUBSCRIBED);
}

void function_reader_detach(struct function_reader *reader)
{
    LIST_DRAIN (struct authorization, auth, &reader->watches, in_reader)
        auth_leave_reader(auth);
}
