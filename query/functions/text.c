#include "query/functions/text.h"

#include <utf8proc.h>

#include "base/invariant.h"

enum { COMPARISONS_PER_STEP = 32, FOLDED_CHARACTERS_MAX = 3 };

/* Where one character folds to several, as ß does to ss, this byte stands before each but the
 * first. UTF-8 never has it. */
enum { CONTINUATION = 0xff };

static size_t character_size(const uint8_t *at)
{
    return *at == 0x01 ? 2 : (size_t)utf8proc_utf8class[*at]; /* 0x01 starts an escape. */
}

static const uint8_t *next_character(const uint8_t *at)
{
    at += *at == CONTINUATION;
    return at + character_size(at);
}

/* The tag, escapes and terminator are ASCII that folding leaves alone. */
static void put_folded_characters(struct buffer *out, struct slice string, bool marks)
{
    while (string.size) {
        utf8proc_int32_t character, folded[FOLDED_CHARACTERS_MAX];
        utf8proc_ssize_t size =
            utf8proc_iterate(string.data, (utf8proc_ssize_t)string.size, &character);
        INVARIANT(size > 0);
        slice_take(&string, (size_t)size);
        utf8proc_ssize_t count = utf8proc_decompose_char(character, folded, FOLDED_CHARACTERS_MAX,
                                                         UTF8PROC_CASEFOLD, NULL);
        INVARIANT(count > 0 && count <= FOLDED_CHARACTERS_MAX);
        for (utf8proc_ssize_t i = 0; i < count; i++) {
            uint8_t bytes[4];
            if (i && marks)
                buffer_put_byte(out, CONTINUATION);
            buffer_put(out, slice_of(bytes, (size_t)utf8proc_encode_char(folded[i], bytes)));
        }
    }
}

static void put_folded(struct buffer *out, struct slice string, bool marks)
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
    out->size = start;
    put_folded_characters(out, string, marks);
}

void text_put_folded(struct buffer *out, struct slice string)
{
    put_folded(out, string, false);
}

void text_put_folded_for_like(struct buffer *out, struct slice string)
{
    put_folded(out, string, true);
}

/* On a mismatch only the latest % needs to take one more character: what follows it ends later
 * whenever it starts later. */
bool text_is_like(struct slice string, struct slice pattern, struct budget *budget)
{
    const uint8_t *text = string.data + 1, *wanted = pattern.data + 1;
    const uint8_t *retry_text = NULL, *retry_wanted = NULL;
    for (size_t compared = 1; *text; compared++) {
        if (compared % COMPARISONS_PER_STEP == 0 && !budget_spend(budget, 1))
            return false;
        const uint8_t *literal = wanted + (*wanted == '\\' && wanted[1]);
        const uint8_t *character = text + (*text == CONTINUATION);
        size_t size = character_size(character);
        if (*wanted == '%') {
            retry_wanted = ++wanted;
            retry_text = text;
        } else if (*wanted == '_' && character == text) {
            wanted++;
            for (text += size; *text == CONTINUATION;)
                text = next_character(text);
        } else if (*literal == *character && memcmp(literal, character, size) == 0) {
            wanted = literal + size;
            text = character + size;
        } else if (retry_text) {
            wanted = retry_wanted;
            text = retry_text = next_character(retry_text);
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
