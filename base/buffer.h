/* Growable bytes, empty when zeroed. One thread at a time.
 *
 * Running out of memory sets `failed` and drops that write, so a caller checks once, at the end. */
#pragma once

#include "base/slice.h"

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Makes room for `extra` more bytes, which may move `data`. */
bool buffer_grow(struct buffer *buffer, size_t extra);

/* Adds `size` bytes for the caller to fill; NULL when out of memory. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
    if (size >= buffer->capacity - buffer->size && !buffer_grow(buffer, size))
        return NULL;
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

static inline void buffer_put(struct buffer *buffer, struct slice bytes)
{
    uint8_t *to = buffer_extend(buffer, bytes.size);
    if (to && bytes.size)
        memcpy(to, bytes.data, bytes.size);
}

static inline void buffer_put_byte(struct buffer *buffer, uint8_t byte)
{
    buffer_put(buffer, slice_of(&byte, 1));
}

static inline void buffer_put_text(struct buffer *buffer, const char *text)
{
    buffer_put(buffer, slice_of_text(text));
}

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return slice_of(buffer->data, buffer->size);
}

static inline void buffer_clear(struct buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
}

/* Removes the first `size` bytes and moves the rest to the front, so drop many at a time. */
static inline void buffer_drop_first(struct buffer *buffer, size_t size)
{
    if (size && (buffer->size -= size))
        memmove(buffer->data, buffer->data + size, buffer->size);
}

void buffer_put_le32(struct buffer *buffer, uint32_t number);
void buffer_put_le64(struct buffer *buffer, uint64_t number);
void buffer_printf(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The contents with a NUL after them, valid until the next write; NULL if a write failed. */
const char *buffer_text(struct buffer *buffer);

void buffer_free(struct buffer *buffer);
