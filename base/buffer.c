#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/memory.h"

enum { FIRST_CAPACITY = 64 };

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->size + extra + 1; /* Always one spare, for a closing NUL. */
    if (needed <= buffer->capacity)
        return true;
    size_t capacity = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY;
    if (capacity < needed)
        capacity = needed;
    uint8_t *data = memory_resize(buffer->data, capacity);
    if (!data) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_put_le32(struct buffer *buffer, uint32_t number)
{
    uint8_t *to = buffer_extend(buffer, sizeof number);
    if (to)
        store_le32(to, number);
}

void buffer_put_le64(struct buffer *buffer, uint64_t number)
{
    uint8_t *to = buffer_extend(buffer, sizeof number);
    if (to)
        store_le64(to, number);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *to = size > 0 ? (char *)buffer_extend(buffer, (size_t)size) : NULL;
    if (!to)
        return;
    va_start(arguments, format);
    (void)vsnprintf(to, (size_t)size + 1, format, arguments);
    va_end(arguments);
}

const char *buffer_text(struct buffer *buffer)
{
    if (buffer->failed || !buffer_grow(buffer, 0))
        return NULL;
    buffer->data[buffer->size] = '\0';
    return (const char *)buffer->data;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
