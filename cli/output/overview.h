/* The server's figures as a page for a person: what `stats` prints and `top` keeps redrawing. */
#pragma once

#include "base/value/json.h"

/* `stats` is the answer to the command of that name. With an `earlier` one, which may be NULL,
 * counts and times are those since then. Tables give up rows so that the page fits in `height`. */
void overview_put(struct buffer *out, const json_t *stats, const json_t *earlier, size_t width,
                  size_t height);
