#include "tests/simulator/frame_text.h"

#include <inttypes.h>
#include <stdio.h>

#include "proto/update.h"

static void put_message(struct buffer *out, const ProtobufCMessage *message);

static void put_bytes(struct buffer *out, const char *name, struct slice bytes)
{
    struct slice record;
    buffer_printf(out, "<%zu>", bytes.size);
    while (strncmp(name, "record", strlen("record")) == 0 && update_take(&bytes, &record))
        buffer_printf(out, "%d@%" PRIu64 ",", update_kind_of(record), update_position(record));
}

static size_t size_of(ProtobufCType type)
{
    if (type == PROTOBUF_C_TYPE_BYTES)
        return sizeof(ProtobufCBinaryData);
    bool is_narrow = type == PROTOBUF_C_TYPE_UINT32 || type == PROTOBUF_C_TYPE_BOOL ||
                     type == PROTOBUF_C_TYPE_ENUM;
    return is_narrow ? sizeof(uint32_t) : sizeof(uint64_t);
}

static void put_field(struct buffer *out, const ProtobufCFieldDescriptor *field, const void *at)
{
    buffer_printf(out, " %s=", field->name);
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        put_message(out, *(ProtobufCMessage *const *)at);
    else if (field->type == PROTOBUF_C_TYPE_BYTES)
        put_bytes(out, field->name, slice_of_wire(*(const ProtobufCBinaryData *)at));
    else
        buffer_printf(out, "%" PRIu64,
                      size_of(field->type) == sizeof(uint32_t) ? load_le32(at) : load_le64(at));
}

static void put_message(struct buffer *out, const ProtobufCMessage *message)
{
    static const ProtobufCBinaryData zero;
    buffer_put_byte(out, '{');
    for (size_t i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        const uint8_t *at = (const uint8_t *)message + field->offset;
        const void *quantifier = (const uint8_t *)message + field->quantifier_offset;
        size_t size = size_of(field->type);
        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            for (size_t item = 0; item < *(const size_t *)quantifier; item++)
                put_field(out, field, *(const uint8_t *const *)at + item * size);
        else if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF ? load_le32(quantifier) == field->id
                                                            : memcmp(at, &zero, size) != 0)
            put_field(out, field, at);
    }
    buffer_put_byte(out, '}');
}

void frame_print(int64_t time, const char *reader, struct slice frame,
                 const ProtobufCMessageDescriptor *type)
{
    struct arena arena = {0};
    struct buffer text = {0};
    while (frame.size) {
        buffer_clear(&text);
        put_message(&text, frame_take(&frame, type, &arena));
        fprintf(stderr, "%10" PRId64 " %s <- %s\n", time, reader, buffer_text(&text));
    }
    buffer_free(&text);
    arena_free(&arena);
}
