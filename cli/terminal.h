/* Text for people. Whatever came from users goes through terminal_put_text(). */
#pragma once

#include "base/buffer.h"

/* Appends text with its control characters and invalid UTF-8 spelled out, so it can neither move
 * the cursor nor reorder the line. Returns its width in columns. */
size_t terminal_put_text(struct buffer *out, struct slice text);

/* The same, cut short with an ellipsis if it is wider than `width_max`. */
size_t terminal_put_clipped(struct buffer *out, struct slice text, size_t width_max);
