/* Workers as they come and go. One that comes back is another peer, and so another worker. */
#include "base/memory.h"
#include "base/system/log.h"
#include "broker/router/state.h"

static struct worker_link *find_worker(const struct router_core *core, struct slice peer)
{
    VECTOR_EACH (worker, &core->workers)
        if (slice_equal((*worker)->peer, peer))
            return *worker;
    return NULL;
}

static uint8_t free_index(const struct router_core *core)
{
    bool is_taken[WORKERS_MAX] = {0};
    VECTOR_EACH (worker, &core->workers)
        is_taken[(*worker)->index] = true;
    uint8_t index = 0;
    while (is_taken[index])
        index++;
    return index;
}

static void add_worker(struct router_core *core, struct slice peer, const Wire__Ready *ready)
{
    if (core->workers.count == WORKERS_MAX)
        return;
    struct worker_link *worker = memory_new(sizeof *worker + peer.size);
    worker->peer = slice_of(memcpy(worker + 1, peer.data, peer.size), peer.size);
    worker->name = memory_copy(ready->name.len ? (char *)ready->name.data : "", ready->name.len);
    worker->index = free_index(core);
    worker->is_remote = ready->is_remote;
    VECTOR_PUSH(&core->workers, worker);
    placement_unsettle(core);
}

static void free_worker(struct worker_link *worker)
{
    buffer_free(&worker->frame);
    buffer_free(&worker->respondent.answer);
    free(worker->name);
    free(worker);
}

/* What was still to be sent to it goes with it. */
static void remove_worker(struct router_core *core, struct worker_link *worker)
{
    placement_evacuate(core, worker);
    size_t kept = 0;
    VECTOR_EACH (each, &core->workers)
        if (*each != worker)
            core->workers.items[kept++] = *each;
    core->workers.count = kept;
    free_worker(worker);
}

void worker_dismiss(struct router_core *core, struct worker_link *worker)
{
    const struct router_core_ports *ports = &core->options.ports;
    Wire__ToWorker message = WIRE__TO_WORKER__INIT;
    message.kind_case = WIRE__TO_WORKER__KIND_DISMISSED;
    message.dismissed = &(Wire__Dismissed)WIRE__DISMISSED__INIT;
    buffer_clear(&worker->frame);
    frame_put(&worker->frame, &message.base);
    ports->to_worker(ports->context, worker->peer, buffer_slice(&worker->frame));
    remove_worker(core, worker);
}

static void take_message(struct router_core *core, struct slice peer,
                         const Wire__FromWorker *message)
{
    struct worker_link *worker = find_worker(core, peer);
    Wire__FromWorker__KindCase kind =
        message ? message->kind_case : WIRE__FROM_WORKER__KIND__NOT_SET;
    if (!worker) {
        if (kind == WIRE__FROM_WORKER__KIND_READY)
            add_worker(core, peer, message->ready);
    } else if (kind == WIRE__FROM_WORKER__KIND_GONE) {
        remove_worker(core, worker);
    } else if (kind == WIRE__FROM_WORKER__KIND_LEAVING) {
        worker->is_leaving = true;
        placement_unsettle(core);
    } else if (!message || !feed_take(core, worker, message)) {
        log_line(LOG_LEVEL_ERROR, "router", "worker %s broke the protocol", worker->name);
        worker_dismiss(core, worker);
    }
}

void router_core_from_worker(struct router_core *core, struct slice peer, struct slice frame)
{
    for (bool is_readable = true; is_readable && frame.size;) {
        arena_clear(&core->arena);
        const Wire__FromWorker *message =
            frame_take(&frame, &wire__from_worker__descriptor, &core->arena);
        is_readable = message;
        take_message(core, peer, message);
    }
}

void workers_free(struct router_core *core)
{
    VECTOR_EACH (worker, &core->workers)
        free_worker(*worker);
    VECTOR_FREE(&core->workers);
    placement_free(core);
}
