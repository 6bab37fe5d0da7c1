/* Frames: the one ZeroMQ message part that every hop sends, holding a batch of messages.
 *
 *   +--------------+------------------+--------------+------------------+--
 *   | size, le u32 | protobuf message | size, le u32 | protobuf message | …
 *   +--------------+------------------+--------------+------------------+--
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"
#include "proto/client.pb-c.h"

void frame_put(struct buffer *frame, const ProtobufCMessage *message);

/* Cuts the next message off `rest` and unpacks it in `arena`, where it lives until that is cleared.
 * NULL if it is malformed or would take far more memory than its size suggests; or if memory runs
 * out, and only then is errno ENOMEM. Unknown fields are dropped, so it is safe to pack again. */
void *frame_take(struct slice *rest, const ProtobufCMessageDescriptor *type, struct arena *arena);

/* The same, but the records of an Updates are borrowed from the frame. */
Wire__ToClient *frame_take_for_client(struct slice *rest, struct arena *arena);

static inline struct slice slice_of_wire(ProtobufCBinaryData bytes)
{
    return slice_of(bytes.data, bytes.len);
}

/* Borrows the bytes; packing only reads them. */
static inline ProtobufCBinaryData wire_bytes(struct slice bytes)
{
    return (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}

Wire__Error error_to_wire(const struct error *error); /* Borrows its text. */

/* Returns the code, which is never 0. */
int error_from_wire(struct error *error, const Wire__Error *wire);
