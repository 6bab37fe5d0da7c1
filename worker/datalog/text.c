#include "worker/datalog/text.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "base/invariant.h"

enum { COMPARISONS_PER_STEP = 32 };

static size_t character_size(const uint8_t *at)
{
    return *at == 0x01 ? 2 : (size_t)utf8proc_utf8class[*at]; /* 0x01 starts an escape. */
}

void text_put_folded(struct buffer *out, struct slice string)
{
    size_t start = out->size;
    uint8_t *to = buffer_extend(out, string.size);
    uint8_t seen = 0;
    for (size_t i = 0; i < string.size; i++) {
        uint8_t byte = string.data[i];
        to[i] = byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte;
        seen |= byte;
    }
    if (seen < 0x80)
        return;
    /* The tag, escapes and terminator are ASCII that folding leaves alone. */
    uint8_t *folded;
    utf8proc_ssize_t size =
        utf8proc_map(string.data, (utf8proc_ssize_t)string.size, &folded, UTF8PROC_CASEFOLD);
    INVARIANT(size > 0);
    out->size = start;
    buffer_put(out, slice_of(folded, (size_t)size));
    free(folded);
}

void text_put_left(struct buffer *out, struct slice string, int64_t characters)
{
    size_t end = 1;
    for (; characters > 0 && string.data[end]; characters--)
        end += character_size(string.data + end);
    buffer_put(out, slice_of(string.data, end));
    buffer_put_byte(out, 0);
}

/* On a mismatch only the latest % needs to take one more character. */
bool text_is_like(struct slice string, struct slice pattern, struct budget *budget)
{
    const uint8_t *text = string.data + 1, *wanted = pattern.data + 1;
    const uint8_t *retry_text = NULL, *retry_wanted = NULL;
    for (size_t compared = 1; *text; compared++) {
        if (compared % COMPARISONS_PER_STEP == 0 && !budget_spend(budget, 1))
            return false;
        const uint8_t *literal = wanted + (*wanted == '\\' && wanted[1]);
        size_t size = character_size(text);
        if (*wanted == '%') {
            retry_wanted = ++wanted;
            retry_text = text;
        } else if (*wanted == '_' || (*literal == *text && memcmp(literal, text, size) == 0)) {
            wanted = *wanted == '_' ? wanted + 1 : literal + size;
            text += size;
        } else if (retry_text) {
            wanted = retry_wanted;
            text = retry_text += character_size(retry_text);
        } else {
            return false;
        }
    }
    return wanted[strspn((const char *)wanted, "%")] == 0;
}

struct slice text_like_prefix(struct slice pattern)
{
    return slice_of(pattern.data, strcspn((const char *)pattern.data, "%_\\"));
}
