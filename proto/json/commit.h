/* The JSON forms of a commit and its receipt. Any thread. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends the document's ops (proto/ops.h) and its id. Fails with ERROR_COMMIT_INVALID or
 * ERROR_TOO_LARGE, naming the place; what was appended then means nothing. */
int commit_from_json(struct slice text, struct buffer *ops, struct buffer *id, struct error *error);

void receipt_put_json(struct buffer *out, uint64_t position, int64_t time, bool duplicate);
