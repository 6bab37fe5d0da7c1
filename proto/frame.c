#include "proto/frame.h"

#include <errno.h>
#include <stdio.h>

#include "base/bytes.h"

enum {
    SIZE_BYTES = 4,
    VARINT_BYTES_MAX = 4, /* Enough for the size of any Updates. */
    RECORDS_FIELD = 1,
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

static bool cut_message(struct slice *rest, struct slice *message)
{
    errno = 0; /* Only a failed allocation sets it from here on. */
    if (rest->size < SIZE_BYTES || load_le32(rest->data) > rest->size - SIZE_BYTES)
        return false;
    *message = slice_take(rest, load_le32(slice_take(rest, SIZE_BYTES).data));
    return true;
}

/* protobuf-c keeps unknown fields, and can pack them as bytes that it will not unpack. So a peer's
 * message, passed on whole, could be malformed where it is trusted. */
static void drop_unknown_fields(ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    message->n_unknown_fields = 0;
    for (size_t index = 0; index < type->n_fields; index++) {
        const ProtobufCFieldDescriptor *field = &type->fields[index];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        const void *quantifier = (char *)message + field->quantifier_offset;
        if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF &&
            *(const uint32_t *)quantifier != field->id)
            continue;
        void *member = (char *)message + field->offset;
        bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
        ProtobufCMessage **parts = is_list ? *(ProtobufCMessage ***)member : member;
        for (size_t i = 0, count = is_list ? *(const size_t *)quantifier : 1; i < count; i++)
            if (parts[i])
                drop_unknown_fields(parts[i]);
    }
}

static void *unpack(struct slice message, const ProtobufCMessageDescriptor *type,
                    struct arena *arena)
{
    struct allowance allowance = {arena, 2 * message.size + UNPACK_SLACK_BYTES};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &allowance};
    ProtobufCMessage *unpacked =
        protobuf_c_message_unpack(type, &allocator, message.size, message.data);
    if (unpacked)
        drop_unknown_fields(unpacked);
    return unpacked;
}

void *frame_take(struct slice *rest, const ProtobufCMessageDescriptor *type, struct arena *arena)
{
    struct slice message;
    return cut_message(rest, &message) ? unpack(message, type, arena) : NULL;
}

/* Cuts off the first field if it has this number, which is below 16, and a length. */
static bool cut_field(struct slice *message, unsigned number, struct slice *field)
{
    if (!message->size || message->data[0] != (number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED))
        return false;
    size_t size = 0, at = 1;
    do {
        if (at == message->size || at > VARINT_BYTES_MAX)
            return false;
        size |= (size_t)(message->data[at] & 0x7f) << 7 * (at - 1);
    } while (message->data[at++] & 0x80);
    if (size > message->size - at)
        return false;
    slice_take(message, at);
    *field = slice_take(message, size);
    return true;
}

/* protobuf-c would copy the records, which are nearly all that a client receives. */
Wire__ToClient *frame_take_for_client(struct slice *rest, struct arena *arena)
{
    struct slice whole, updates, records;
    if (!cut_message(rest, &whole))
        return NULL;
    struct slice others = whole;
    if (!cut_field(&others, WIRE__TO_CLIENT__KIND_UPDATES, &updates) || others.size ||
        !cut_field(&updates, RECORDS_FIELD, &records))
        return unpack(whole, &wire__to_client__descriptor, arena);
    Wire__Updates *unpacked = unpack(updates, &wire__updates__descriptor, arena);
    Wire__ToClient *message = unpacked ? arena_alloc(arena, sizeof *message) : NULL;
    if (!message)
        return NULL;
    unpacked->records = wire_bytes(records);
    *message = (Wire__ToClient)WIRE__TO_CLIENT__INIT;
    message->kind_case = WIRE__TO_CLIENT__KIND_UPDATES;
    message->updates = unpacked;
    return message;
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
