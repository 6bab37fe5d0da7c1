#include "worker/views/view.h"

#include "base/memory.h"
#include "proto/frame.h"
#include "proto/limits.h"
#include "worker/views/pending_delta.h"

static void take_request(struct view *view, const Wire__Open *open)
{
    const Wire__Request *request = open->request;
    view->max_rows = request->max_rows ? request->max_rows : MAX_ROWS_DEFAULT;
    view->coalesce_ms = (uint16_t)request->coalesce_ms;
    view->snapshots = request->snapshots;
    view->opening->sees_withheld = request->sees_withheld;
    if (open->basis && view->opening->has_basis) {
        view->digest = (struct digest){open->basis->digest_low, open->basis->digest_high};
        view->row_count = open->basis->row_count;
    }
    if (open->mac_key.len == sizeof view->mac_key)
        memcpy(view->mac_key, open->mac_key.data, sizeof view->mac_key);
}

static bool begin_charge(struct view *view, const Wire__Open *open)
{
    struct opening *opening = view->opening;
    opening->memory_use = open->is_moved ? QUOTA_GROWTH : QUOTA_NEW;
    if (!opening_goes_on(opening))
        opening->memory_use = QUOTA_TEMPORARY;
    view->charge = (struct charge){.quota = quota_open(slice_of_wire(open->tenant_name)),
                                   .is_temporary = !opening_goes_on(opening)};
    quota_set_ceiling(view->charge.quota, open->memory_ceiling);
    return charge_try(&view->charge, view_bytes(view), opening->memory_use);
}

static void take_epochs(struct view *view, struct slice epochs)
{
    struct epoch last = epochs_last(epochs);
    view->history = origin_history(last.id);
    if (epochs.size <= EPOCH_BYTES)
        return;
    view->epoch_first = last.first;
    view->epochs = slice_of(memory_copy(epochs.data, epochs.size), epochs.size);
}

static void take_expected(struct opening *opening, const Wire__Basis *expected)
{
    opening->has_expected = true;
    opening->expected_digest = (struct digest){expected->digest_low, expected->digest_high};
    opening->expected_page = expected->page;
}

int view_new(const Wire__Open *open, struct view **made, struct error *error)
{
    bool has_start = open->start_case == WIRE__OPEN__START_AT;
    if (has_start && open->at > open->head)
        return FAIL(error, ERROR_HISTORY_UNAVAILABLE,
                    "\"at\": position %llu is past the head, %llu", (unsigned long long)open->at,
                    (unsigned long long)open->head);
    struct view *view = *made = memory_new(sizeof *view);
    view->instance.id = open->view;
    view->name = slice_of(&view->instance.id, sizeof view->instance.id);
    view->database = open->database;
    view->tenant = open->tenant;
    view->position = open->head;
    view->opening = memory_new(sizeof *view->opening);
    *view->opening = (struct opening){.purpose = open->purpose,
                                      .asked_at = open->asked_at,
                                      .has_start = has_start,
                                      .start = open->at,
                                      .has_basis = has_start && open->basis &&
                                                   open->purpose == WIRE__OPEN__PURPOSE__WATCH,
                                      .first_kind = (enum update_kind)open->first_kind,
                                      .superseded_since = INSTANT_PAST};
    frame_put(&view->opening->open, &open->base);
    take_epochs(view, slice_of_wire(open->epochs));
    if (has_start && open->expected && open->purpose == WIRE__OPEN__PURPOSE__WATCH)
        take_expected(view->opening, open->expected);
    if (open->request)
        take_request(view, open);
    if (begin_charge(view, open))
        return 0;
    int code = quota_refuse(view->charge.quota, error);
    view_destroy(made);
    return code;
}

size_t view_bytes(const struct view *view)
{
    const struct opening *opening = view->opening;
    size_t bytes = sizeof *view + instance_bytes(&view->instance) + view->epochs.size;
    if (opening)
        bytes += sizeof *opening + opening->open.capacity + opening->claims.capacity +
                 opening->definition.capacity + opening->policies.capacity + opening->query_bytes +
                 (opening->guard ? view_bytes(opening->guard) : 0);
    return bytes + (view->pending ? pending_delta_bytes(view->pending) : 0);
}

void view_pin(struct view *view)
{
    view->opening->is_pinned = true;
    view->opening->has_start = false;
    view->position = view->opening->start;
}

void view_end_opening(struct view *view)
{
    if (!view->opening)
        return;
    buffer_free(&view->opening->open);
    buffer_free(&view->opening->claims);
    buffer_free(&view->opening->definition);
    buffer_free(&view->opening->policies);
    query_release(&view->opening->with_policies);
    view_destroy(&view->opening->guard);
    free(view->opening);
    view->opening = NULL;
}

void view_destroy(struct view **view)
{
    if (!*view)
        return;
    view_dequeue(*view);
    free((void *)(*view)->epochs.data);
    pending_delta_destroy(&(*view)->pending);
    instance_free(&(*view)->instance);
    view_end_opening(*view);
    charge_set(&(*view)->charge, 0);
    quota_release(&(*view)->charge.quota);
    free(*view);
    *view = NULL;
}

void view_enqueue(struct view *view, struct tree *queue, uint64_t rank)
{
    store_be64(view->queue_key, rank);
    store_be64(view->queue_key + 8, view->instance.id);
    view->node.key = slice_of(view->queue_key, sizeof view->queue_key);
    view->queue = queue;
    tree_insert(queue, &view->node);
}

void view_dequeue(struct view *view)
{
    if (view->queue)
        tree_remove(view->queue, view->node.key);
    view->queue = NULL;
}

uint64_t view_rank(const struct view *view)
{
    return load_be64(view->queue_key);
}

struct view *queue_first_from(const struct tree *queue, uint64_t rank)
{
    uint8_t key[8];
    store_be64(key, rank);
    char *node = tree_at(queue, rank ? tree_rank(queue, slice_of(key, sizeof key)) : 0);
    return node ? (struct view *)(node - offsetof(struct view, node)) : NULL;
}
