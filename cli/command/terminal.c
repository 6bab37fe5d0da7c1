#include "cli/command/terminal.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8proc.h>

enum { USUAL_WIDTH = 100, USUAL_HEIGHT = 24 };

static bool is_unsafe(utf8proc_int32_t character)
{
    const utf8proc_property_t *property = utf8proc_get_property(character);
    switch (property->bidi_class) {
    case UTF8PROC_BIDI_CLASS_LRE:
    case UTF8PROC_BIDI_CLASS_LRO:
    case UTF8PROC_BIDI_CLASS_RLE:
    case UTF8PROC_BIDI_CLASS_RLO:
    case UTF8PROC_BIDI_CLASS_PDF:
    case UTF8PROC_BIDI_CLASS_LRI:
    case UTF8PROC_BIDI_CLASS_RLI:
    case UTF8PROC_BIDI_CLASS_FSI:
    case UTF8PROC_BIDI_CLASS_PDI:
        return true;
    default:
        return property->category == UTF8PROC_CATEGORY_CC ||
               property->category == UTF8PROC_CATEGORY_ZL ||
               property->category == UTF8PROC_CATEGORY_ZP;
    }
}

/* Moves one character from `rest` to `out`, and returns its width. */
static size_t put_character(struct buffer *out, struct slice *rest)
{
    utf8proc_int32_t character;
    utf8proc_ssize_t size = utf8proc_iterate(rest->data, (utf8proc_ssize_t)rest->size, &character);
    struct slice bytes = slice_take(rest, size < 1 ? 1 : (size_t)size);
    if (size > 0 && !is_unsafe(character)) {
        buffer_put(out, bytes);
        return (size_t)utf8proc_charwidth(character);
    }
    size_t start = out->size;
    if (size < 1)
        buffer_printf(out, "\\x%02x", bytes.data[0]);
    else if (character == '\n' || character == '\t')
        buffer_put_text(out, character == '\n' ? "\\n" : "\\t");
    else
        buffer_printf(out, "\\u%04x", (unsigned)character);
    return out->size - start;
}

size_t terminal_put_clipped(struct buffer *out, struct slice text, size_t width_max)
{
    size_t width = 0;
    size_t cut_size = out->size; /* The last place that leaves room for the ellipsis. */
    size_t cut_width = 0;
    while (text.size) {
        width += put_character(out, &text);
        if (width > width_max) {
            out->size = cut_size;
            buffer_put_text(out, "…");
            return cut_width + 1;
        }
        if (width < width_max) {
            cut_size = out->size;
            cut_width = width;
        }
    }
    return width;
}

size_t terminal_put_text(struct buffer *out, struct slice text)
{
    return terminal_put_clipped(out, text, SIZE_MAX);
}

static bool wants_colour(void)
{
    static int answer = -1;
    if (answer < 0) {
        const char *refusal = getenv("NO_COLOR");
        const char *kind = getenv("TERM");
        answer =
            isatty(STDOUT_FILENO) && !(refusal && *refusal) && kind && strcmp(kind, "dumb") != 0;
    }
    return answer;
}

void terminal_put_styled(struct buffer *out, const char *style, const char *text)
{
    if (style && wants_colour())
        buffer_printf(out, "\033[%sm%s\033[0m", style, text);
    else
        buffer_put_text(out, text);
}

size_t terminal_width(void)
{
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_WIDTH;
}

size_t terminal_height(void)
{
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row ? size.ws_row : USUAL_HEIGHT;
}
