/* Borrowed bytes. A slice never owns what it points to. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

struct slice {
    const uint8_t *data; /* May be NULL when size is 0. */
    size_t size;
};

static inline struct slice slice_of(const void *data, size_t size)
{
    return (struct slice){data, size};
}

static inline struct slice slice_of_text(const char *text)
{
    return slice_of(text, strlen(text));
}

static inline bool words_equal(const uint8_t *a, const uint8_t *b)
{
    return memcmp(a, b, sizeof(uint64_t)) == 0;
}

/* Most names and values are one or two words long and differ at the end, which needs no call. */
static inline bool slice_equal(struct slice a, struct slice b)
{
    const size_t word = sizeof(uint64_t);
    if (a.size != b.size)
        return false;
    if (a.size < word)
        return a.size == 0 || memcmp(a.data, b.data, a.size) == 0;
    if (!words_equal(a.data + a.size - word, b.data + a.size - word))
        return false;
    return a.size <= 2 * word ? words_equal(a.data, b.data) : memcmp(a.data, b.data, a.size) == 0;
}

/* Byte order; a prefix comes first. */
static inline int slice_compare(struct slice a, struct slice b)
{
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Copies the bytes to `to`, which has room for them, and returns the copy. */
static inline struct slice slice_copy_to(void *to, struct slice bytes)
{
    if (bytes.data)
        memcpy(to, bytes.data, bytes.size);
    return slice_of(to, bytes.size);
}

/* Cuts the first `size` bytes off `rest`, which must hold that many, and returns them. */
static inline struct slice slice_take(struct slice *rest, size_t size)
{
    struct slice taken = {rest->data, size};
    if (size) {
        rest->data += size;
        rest->size -= size;
    }
    return taken;
}
