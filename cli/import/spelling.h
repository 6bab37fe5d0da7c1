/* How cells spell numbers, booleans and times. Spaces around them are ignored. Each text is
 * followed by a NUL. */
#pragma once

#include "base/value.h"

static inline bool is_spacing(uint8_t byte)
{
    return byte == ' ' || byte == '\t' || byte == '\n';
}

static inline struct slice trimmed(struct slice text)
{
    while (text.size && is_spacing(text.data[0]))
        slice_take(&text, 1);
    while (text.size && is_spacing(text.data[text.size - 1]))
        text.size--;
    return text;
}

struct spelled_number {
    struct number number;
    bool is_grouped; /* 1,234 */
    bool is_padded;  /* 007 or +7, which are more likely codes. */
    bool has_fraction;
};

/* `decimal_mark` is '.' or ','; the other one, or a no-break space, may stand between thousands.
 * False also for a whole number beyond 64 bits, and for one that no double is near. */
bool spelling_read_number(struct slice text, char decimal_mark, struct spelled_number *spelled);

bool spelling_read_boolean(struct slice text, bool *truth);

/* Takes `format` (for strptime, or "ms"; may be NULL), ISO 8601, and numbers that can hardly be
 * anything but milliseconds since 1970. A time without an offset is UTC. */
bool spelling_read_time(struct slice text, const char *format, int64_t *instant);

/* The start of a user's text, in quotes, for a message. Needs no NUL. */
struct quoted {
    char text[72];
};
struct quoted quoted(struct slice text);
