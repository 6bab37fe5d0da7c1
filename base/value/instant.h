/* Instants: milliseconds since 1970, UTC. */
#pragma once

#include "base/buffer.h"

#define INSTANT_MAX ((INT64_C(1) << 53) - 1) /* Either side of zero; exact in JavaScript. */
#define INSTANT_PAST INT64_MIN               /* The open start of an interval. */
#define INSTANT_NEVER INT64_MAX              /* The open end of an interval; no deadline. */

/* Takes RFC 3339 text, or YYYY-MM-DD as midnight UTC. Digits past milliseconds are dropped. */
bool instant_parse(struct slice text, int64_t *instant);

/* Appends the value (base/value/value.h) of the same text, with microseconds as a fraction. False,
 * with nothing appended, if it is no instant. */
bool instant_put_value(struct buffer *out, struct slice text);
