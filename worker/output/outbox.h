/* What a lane has to tell the router, as one frame of FromWorker messages. Empty when zeroed. */
#pragma once

#include "base/vector.h"
#include "proto/frame.h"
#include "proto/worker.pb-c.h"

struct outbox {
    struct buffer frame;
    VECTOR(uint64_t) views; /* Updates not yet in the frame. */
    struct buffer records;
};

/* Returns the buffer to which the caller appends exactly one record. */
struct buffer *outbox_update(struct outbox *outbox, uint64_t view);

void outbox_put(struct outbox *outbox, const Wire__FromWorker *message);
void outbox_behind(struct outbox *outbox, uint64_t view, uint64_t through);
void outbox_current(struct outbox *outbox, uint64_t view);
void outbox_scanned(struct outbox *outbox, uint32_t database, uint64_t position);
void outbox_failed(struct outbox *outbox, uint64_t view, const struct error *error);

static inline size_t outbox_size(const struct outbox *outbox)
{
    return outbox->frame.size + outbox->records.size;
}

/* Everything so far, valid until the next call; outbox_clear() it once sent. */
struct slice outbox_frame(struct outbox *outbox);
void outbox_clear(struct outbox *outbox);
void outbox_free(struct outbox *outbox);

#define FROM_WORKER(KIND, member, pointer)                                        \
    (&(Wire__FromWorker){PROTOBUF_C_MESSAGE_INIT(&wire__from_worker__descriptor), \
                         .kind_case = WIRE__FROM_WORKER__KIND_##KIND, .member = (pointer)})
