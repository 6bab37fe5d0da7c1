#include "proto/frame.h"

#include <stdio.h>

#include "base/bytes.h"

enum {
    SIZE_BYTES = 4,
    /* Unpacking may take twice a message's size and this much more. */
    UNPACK_SLACK_BYTES = 16 << 20,
};

void frame_put(struct buffer *frame, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    uint8_t *to = buffer_extend(frame, SIZE_BYTES + size);
    if (!to)
        return;
    store_le32(to, (uint32_t)size);
    protobuf_c_message_pack(message, to + SIZE_BYTES);
}

struct allowance {
    struct arena *arena;
    size_t left;
};

static void *allocate(void *context, size_t size)
{
    struct allowance *allowance = context;
    if (size > allowance->left)
        return NULL;
    allowance->left -= size;
    return arena_alloc(allowance->arena, size);
}

static void leave_to_arena(void *context, void *block)
{
    (void)context;
    (void)block;
}

void *frame_take(struct slice *rest, const ProtobufCMessageDescriptor *type, struct arena *arena)
{
    if (rest->size < SIZE_BYTES || load_le32(rest->data) > rest->size - SIZE_BYTES)
        return NULL;
    size_t size = load_le32(slice_take(rest, SIZE_BYTES).data);
    struct allowance allowance = {arena, 2 * size + UNPACK_SLACK_BYTES};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &allowance};
    return protobuf_c_message_unpack(type, &allocator, size, slice_take(rest, size).data);
}

Wire__Error error_to_wire(const struct error *error)
{
    Wire__Error wire = WIRE__ERROR__INIT;
    wire.code = error->code;
    wire.message = wire_bytes(slice_of_text(error->message));
    wire.ceiling = wire_bytes(slice_of_text(error->ceiling));
    wire.limit = error->limit;
    wire.retry_after_ms = error->retry_after_ms;
    return wire;
}

static const char *characters(ProtobufCBinaryData bytes)
{
    return bytes.len ? (const char *)bytes.data : "";
}

int error_from_wire(struct error *error, const Wire__Error *wire)
{
    if (!wire || wire->code == ERROR_NONE || wire->code >= ERROR_CODE_COUNT)
        return FAIL(error, ERROR_PROTOCOL, "the peer sent an error of no known kind");
    error_set(error, (enum error_code)wire->code, "%.*s", (int)wire->message.len,
              characters(wire->message));
    (void)snprintf(error->ceiling, sizeof error->ceiling, "%.*s", (int)wire->ceiling.len,
                   characters(wire->ceiling));
    error->limit = wire->limit;
    error->retry_after_ms = wire->retry_after_ms;
    return (int)wire->code;
}
