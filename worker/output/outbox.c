#include "worker/output/outbox.h"

enum { BATCH_BYTES = 256 << 10, KEPT_BYTES_MAX = 4 << 20 };

static void clear_buffer(struct buffer *buffer)
{
    if (buffer->capacity > KEPT_BYTES_MAX)
        buffer_free(buffer);
    buffer_clear(buffer);
}

static void flush_updates(struct outbox *outbox)
{
    if (!outbox->views.count)
        return;
    Wire__ViewUpdates updates = WIRE__VIEW_UPDATES__INIT;
    updates.n_views = outbox->views.count;
    updates.views = outbox->views.items;
    updates.records = wire_bytes(buffer_slice(&outbox->records));
    frame_put(&outbox->frame, &FROM_WORKER(UPDATES, updates, &updates)->base);
    outbox->views.count = 0;
    clear_buffer(&outbox->records);
}

struct buffer *outbox_update(struct outbox *outbox, uint64_t view)
{
    if (outbox->records.size > BATCH_BYTES)
        flush_updates(outbox);
    VECTOR_PUSH(&outbox->views, view);
    return &outbox->records;
}

void outbox_put(struct outbox *outbox, const Wire__FromWorker *message)
{
    flush_updates(outbox);
    frame_put(&outbox->frame, &message->base);
}

void outbox_behind(struct outbox *outbox, uint64_t view, uint64_t through)
{
    Wire__Behind behind = WIRE__BEHIND__INIT;
    behind.n_views = 1;
    behind.views = &view;
    behind.through = through;
    outbox_put(outbox, FROM_WORKER(BEHIND, behind, &behind));
}

void outbox_current(struct outbox *outbox, uint64_t view)
{
    Wire__Current current = WIRE__CURRENT__INIT;
    current.n_views = 1;
    current.views = &view;
    outbox_put(outbox, FROM_WORKER(CURRENT, current, &current));
}

void outbox_scanned(struct outbox *outbox, uint32_t database, uint64_t position)
{
    Wire__Scanned scanned = WIRE__SCANNED__INIT;
    scanned.database = database;
    scanned.position = position;
    outbox_put(outbox, FROM_WORKER(SCANNED, scanned, &scanned));
}

void outbox_failed(struct outbox *outbox, uint64_t view, const struct error *error)
{
    Wire__Error cause = error_to_wire(error);
    Wire__Failed failed = WIRE__FAILED__INIT;
    failed.view = view;
    failed.error = &cause;
    outbox_put(outbox, FROM_WORKER(FAILED, failed, &failed));
}

struct slice outbox_frame(struct outbox *outbox)
{
    flush_updates(outbox);
    return buffer_slice(&outbox->frame);
}

void outbox_clear(struct outbox *outbox)
{
    clear_buffer(&outbox->frame);
}

void outbox_free(struct outbox *outbox)
{
    buffer_free(&outbox->frame);
    buffer_free(&outbox->records);
    VECTOR_FREE(&outbox->views);
}
