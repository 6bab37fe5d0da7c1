/* Functions of text, one character at a time. They know the cases and accents of the characters
 * that random worlds have. Of regular expressions they know plain characters, `.`, `*`, `^` and
 * `$`, and the flags `i` and `g`. */
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/vector.h"
#include "tests/naive/values.h"

enum { SHARP_S = 0xdf, HALFWIDTH_STOP = 0xff61 };

struct text {
    int32_t *items;
    size_t count;
    size_t capacity;
};

/* Anything but a string has no characters. */
static struct text text_of(const json_t *string)
{
    struct text text = {0};
    const uint8_t *bytes = (const uint8_t *)json_string_value(string);
    for (size_t at = 0; at < json_string_length(string);) {
        int32_t character;
        at += (size_t)utf8proc_iterate(bytes + at, -1, &character);
        VECTOR_PUSH(&text, character);
    }
    return text;
}

/* Frees the text. */
static json_t *string_of(struct text *text)
{
    uint8_t *bytes = malloc(4 * text->count + 1);
    size_t size = 0;
    VECTOR_EACH (character, text)
        size += (size_t)utf8proc_encode_char(*character, bytes + size);
    json_t *string = json_stringn((char *)bytes, size);
    free(bytes);
    VECTOR_FREE(text);
    return string;
}

static void append(struct text *out, struct text text, int64_t from, int64_t to)
{
    for (int64_t at = from < 0 ? 0 : from; at < to && at < (int64_t)text.count; at++)
        VECTOR_PUSH(out, text.items[at]);
}

static bool has_at(struct text text, size_t at, struct text part)
{
    for (size_t i = 0; i < part.count; i++)
        if (at + i >= text.count || text.items[at + i] != part.items[i])
            return false;
    return true;
}

/* ---- Cases, accents and words */

static void map_characters(const json_t *function, struct text text, struct text *out)
{
    bool lowers = naive_is(function, "lower"), uppers = naive_is(function, "upper");
    VECTOR_EACH (character, &text) {
        int32_t parts[4] = {*character == HALFWIDTH_STOP ? '.' : *character};
        if (lowers) {
            VECTOR_PUSH(out, utf8proc_tolower(*character));
        } else if (*character == SHARP_S) {
            VECTOR_PUSH(out, uppers ? 'S' : 's');
            VECTOR_PUSH(out, uppers ? 'S' : 's');
        } else if (uppers) {
            VECTOR_PUSH(out, utf8proc_toupper(*character));
        } else {
            utf8proc_decompose_char(parts[0], parts, 4, UTF8PROC_DECOMPOSE, NULL);
            VECTOR_PUSH(out, parts[0]);
        }
    }
}

static bool is_in_word(struct text text, size_t at)
{
    return at < text.count && strchr("LMN", *utf8proc_category_string(text.items[at]));
}

static bool starts_word(struct text text, size_t at)
{
    return is_in_word(text, at) && (!at || !is_in_word(text, at - 1));
}

static struct text plain_text(const json_t *string)
{
    json_t *folded = naive_casefold(string);
    struct text text = text_of(folded), plain = {0};
    map_characters(NULL, text, &plain);
    json_decref(folded);
    VECTOR_FREE(&text);
    return plain;
}

bool naive_search(const json_t *string, const json_t *wanted)
{
    struct text text = plain_text(string), words = plain_text(wanted);
    bool has_all = true;
    for (size_t start = 0; start < words.count; start++) {
        if (!starts_word(words, start))
            continue;
        struct text word = {.items = &words.items[start]};
        while (is_in_word(words, start + word.count))
            word.count++;
        bool has_word = false;
        for (size_t at = 0; at < text.count; at++)
            has_word |= starts_word(text, at) && has_at(text, at, word);
        has_all &= has_word;
    }
    VECTOR_FREE(&text);
    VECTOR_FREE(&words);
    return has_all;
}

/* ---- Parts of a text */

static bool is_trimmed(int32_t character, const struct text *set)
{
    for (size_t i = 0; set && i < set->count; i++)
        if (set->items[i] == character)
            return true;
    return !set && character == ' ';
}

static void trim(struct text text, const struct text *set, struct text *out)
{
    int64_t from = 0, to = (int64_t)text.count;
    while (from < to && is_trimmed(text.items[from], set))
        from++;
    while (from < to && is_trimmed(text.items[to - 1], set))
        to--;
    append(out, text, from, to);
}

static void replace(struct text text, struct text old, struct text with, struct text *out)
{
    for (size_t at = 0; at < text.count;) {
        bool is_old = old.count && has_at(text, at, old);
        if (is_old)
            append(out, with, 0, INT64_MAX);
        else
            VECTOR_PUSH(out, text.items[at]);
        at += is_old ? old.count : 1;
    }
}

/* `left` or `substring`. */
static json_t *take_part(const json_t *function, const json_t *operands)
{
    bool is_left = naive_is(function, "left");
    json_t *start = is_left ? NULL : json_array_get(operands, 1);
    json_t *count = json_array_get(operands, is_left ? 1 : 2);
    if ((start && !json_is_integer(start)) ||
        (count && (!json_is_integer(count) || json_integer_value(count) < 0)))
        return json_null();
    long double first = start ? (long double)json_integer_value(start) : 1;
    struct text text = text_of(json_array_get(operands, 0)), out = {0};
    for (size_t at = 1; at <= text.count; at++)
        if (at >= first && (!count || at < first + (long double)json_integer_value(count)))
            VECTOR_PUSH(&out, text.items[at - 1]);
    VECTOR_FREE(&text);
    return string_of(&out);
}

/* ---- Regular expressions */

struct matcher {
    struct text text;
    struct text pattern;
    bool ignores_case;
};

/* Where a match from `at` of the pattern from `next` on ends; -1 if there is none. */
static int64_t match_end(const struct matcher *matcher, size_t at, size_t next)
{
    if (next == matcher->pattern.count)
        return (int64_t)at;
    int32_t wanted = matcher->pattern.items[next];
    if (wanted == '^' || wanted == '$')
        return at == (wanted == '^' ? 0 : matcher->text.count) ? match_end(matcher, at, next + 1)
                                                               : -1;
    bool repeats = next + 1 < matcher->pattern.count && matcher->pattern.items[next + 1] == '*';
    bool fits = at < matcher->text.count &&
                (wanted == '.' || wanted == matcher->text.items[at] ||
                 (matcher->ignores_case &&
                  utf8proc_tolower(wanted) == utf8proc_tolower(matcher->text.items[at])));
    int64_t end = fits ? match_end(matcher, at + 1, repeats ? next : next + 1) : -1;
    return end < 0 && repeats ? match_end(matcher, at, next + 2) : end;
}

static json_t *apply_pattern(const json_t *function, const struct text *texts, const char *flags)
{
    struct matcher matcher = {texts[0], texts[1], strchr(flags, 'i')};
    struct text out = {0};
    int64_t copied = 0;
    for (int64_t at = 0; at <= (int64_t)matcher.text.count; at++) {
        int64_t end = at < copied ? -1 : match_end(&matcher, (size_t)at, 0);
        if (end < 0)
            continue;
        if (naive_is(function, "regexp-like"))
            return json_true();
        if (naive_is(function, "regexp-extract")) {
            append(&out, matcher.text, at, end);
            return string_of(&out);
        }
        append(&out, matcher.text, copied, at);
        append(&out, texts[2], 0, INT64_MAX);
        copied = end;
        if (!strchr(flags, 'g'))
            break;
    }
    if (!naive_is(function, "regexp-replace"))
        return naive_is(function, "regexp-like") ? json_false() : json_null();
    append(&out, matcher.text, copied, INT64_MAX);
    return string_of(&out);
}

/* ---- To and from other values */

static json_t *to_text(json_t *value)
{
    if (json_is_boolean(value))
        return json_string(json_is_true(value) ? "true" : "false");
    return naive_is_number(value) ? naive_spell(value) : json_incref(value);
}

static json_t *concat(const json_t *operands)
{
    struct text out = {0};
    JSON_EACH (operand, operands) {
        json_t *string = to_text(operand);
        struct text text = text_of(string);
        append(&out, text, 0, INT64_MAX);
        VECTOR_FREE(&text);
        json_decref(string);
    }
    return string_of(&out);
}

/* It knows short exponents only. */
static json_t *to_number(json_t *value)
{
    if (!json_is_string(value))
        return naive_is_number(value) ? json_incref(value) : json_null();
    const char *start = json_string_value(value) + strspn(json_string_value(value), " ");
    char *end;
    (void)strtod(start, &end);
    if (end == start || strspn(start, "0123456789-.eE") < (size_t)(end - start) ||
        end + strspn(end, " ") != json_string_value(value) + json_string_length(value))
        return json_null();
    json_t *spelt = json_pack("{ss%}", "$decimal", start, (size_t)(end - start));
    json_t *number = naive_number(spelt);
    json_decref(spelt);
    return number;
}

static json_t *json_get(const json_t *operands)
{
    json_t *text = json_array_get(operands, 0);
    json_t *document =
        json_loadb(json_string_value(text), json_string_length(text), JSON_DECODE_ANY, NULL);
    json_t *found = document;
    for (size_t i = 1; i < json_array_size(operands); i++) {
        json_t *key = json_array_get(operands, i);
        json_int_t index = json_integer_value(key);
        if (json_is_integer(key))
            found = json_array_get(found, (size_t)index + (index < 0 ? json_array_size(found) : 0));
        else
            found = json_object_getn(found, json_string_value(key), json_string_length(key));
    }
    char *compact = json_dumps(found, JSON_COMPACT);
    json_t *value = compact ? json_string(compact) : found ? naive_normalise(found) : json_null();
    free(compact);
    json_decref(document);
    return value;
}

/* ---- Choosing the function */

static json_t *apply_to_strings(const json_t *function, const json_t *operands)
{
    struct text texts[] = {text_of(json_array_get(operands, 0)),
                           text_of(json_array_get(operands, 1)),
                           text_of(json_array_get(operands, 2))};
    struct text out = {0};
    json_t *value = NULL;
    json_t *flags = json_array_get(operands, naive_is(function, "regexp-replace") ? 3 : 2);
    if (naive_is(function, "length"))
        value = json_integer((json_int_t)texts[0].count);
    else if (naive_is(function, "lower upper unaccent"))
        map_characters(function, texts[0], &out);
    else if (naive_is(function, "trim"))
        trim(texts[0], json_array_size(operands) > 1 ? &texts[1] : NULL, &out);
    else if (naive_is(function, "replace"))
        replace(texts[0], texts[1], texts[2], &out);
    else
        value = apply_pattern(function, texts, flags ? json_string_value(flags) : "");
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        VECTOR_FREE(&texts[i]);
    return value ? value : string_of(&out);
}

json_t *naive_apply_to_text(const json_t *function, const json_t *operands)
{
    json_t *first = json_array_get(operands, 0);
    if (naive_is(function, "concat"))
        return concat(operands);
    if (naive_is(function, "to-text"))
        return to_text(first);
    if (naive_is(function, "to-number"))
        return to_number(first);
    if (!json_is_string(first))
        return json_null();
    if (naive_is(function, "casefold"))
        return naive_casefold(first);
    if (naive_is(function, "left substring"))
        return take_part(function, operands);
    if (naive_is(function, "json-get"))
        return json_get(operands);
    JSON_EACH (operand, operands)
        if (!json_is_string(operand))
            return json_null();
    return apply_to_strings(function, operands);
}
