/* Text for people. Whatever came from users goes through terminal_put_text(). */
#pragma once

#include "base/buffer.h"

/* Appends text with its control characters and invalid UTF-8 spelled out, so it can neither move
 * the cursor nor reorder the line. Returns its width in columns. */
size_t terminal_put_text(struct buffer *out, struct slice text);

/* The same, cut short with an ellipsis if it is wider than `width_max`. */
size_t terminal_put_clipped(struct buffer *out, struct slice text, size_t width_max);

#define STYLE_BOLD "1"
#define STYLE_FAINT "2"
#define STYLE_RED "31"
#define STYLE_GREEN "32"

/* Appends text that is already safe, styled if standard output is a terminal that wants colour.
 * `style` may be NULL. */
void terminal_put_styled(struct buffer *out, const char *style, const char *text);

size_t terminal_width(void); /* Of standard output; a usual one if that is no terminal. */
size_t terminal_height(void);
