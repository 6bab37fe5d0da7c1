#include "broker/router/placement/workers.h"
#include "base/memory.h"

void metrics_poll_take(struct metrics_poll *poll, const ProtobufCMessage *answer)
{
    poll->is_asked = false;
    buffer_clear(&poll->answer);
    frame_put(&poll->answer, answer);
}

struct worker_link *workers_find(const worker_vector *workers, struct slice peer)
{
    VECTOR_EACH (worker, workers)
        if (slice_equal((*worker)->peer, peer))
            return *worker;
    return NULL;
}

static uint8_t free_index(const worker_vector *workers)
{
    bool is_taken[WORKERS_MAX] = {0};
    VECTOR_EACH (worker, workers)
        is_taken[(*worker)->index] = true;
    uint8_t index = 0;
    while (is_taken[index])
        index++;
    return index;
}

void workers_add(worker_vector *workers, struct slice peer, const Wire__Ready *ready)
{
    struct worker_link *worker = memory_new(sizeof *worker + peer.size);
    worker->peer = slice_of(memcpy(worker + 1, peer.data, peer.size), peer.size);
    worker->name = memory_copy(ready->name.len ? (char *)ready->name.data : "", ready->name.len);
    worker->index = free_index(workers);
    worker->is_remote = ready->is_remote;
    VECTOR_PUSH(workers, worker);
}

void workers_remove(worker_vector *workers, struct worker_link *worker)
{
    size_t kept = 0;
    VECTOR_EACH (each, workers)
        if (*each != worker)
            workers->items[kept++] = *each;
    workers->count = kept;
    buffer_free(&worker->frame);
    buffer_free(&worker->poll.answer);
    free(worker->name);
    free(worker);
}
