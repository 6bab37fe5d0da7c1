/* The JSON forms of results, events and errors: one line each, and the same bytes for the same
 * input, so that a replayed event equals the live one. An update's rows must have been checked
 * against its shape. A watch id with NULL data is written as null. Any thread. */
#pragma once

#include "base/error.h"
#include "proto/common.pb-c.h"
#include "proto/update.h"

enum { DIGEST_TEXT_BYTES = 32 + 1 };

/* The digest that users see, in hexadecimal: that of the rows, with a totalCount as one more row.
 */
void update_format_digest(const struct update *update, char text[DIGEST_TEXT_BYTES]);

const char *update_reason_name(const struct update *update);
const char *update_cause_name(const struct update *update); /* NULL unless it is a rehydrate. */

enum { JSON_CELL_BYTES = 16 }; /* Punctuation, and a word such as false. */

/* The most that names and punctuation add to the values of one row. */
size_t row_json_overhead_max(const ProtobufCBinaryData *names, size_t count);

/* At least the size of the update's rows as JSON, which escapes and the columns' names can make
 * many times that of its record. The overhead of nested rows and of patches comes on top. */
size_t update_json_bytes_max(const struct update *update, const Wire__Shape *shape);

void result_put_json(struct buffer *out, const struct update *update, const Wire__Shape *shape);

/* A result event is its head, which is one subscriber's own, and then its body, which a view's
 * subscribers share once they are in step. `covered_after` is negative if no event came before. */
void event_put_json_head(struct buffer *out, const struct update *update, struct slice watch_id);
void event_put_json_body(struct buffer *out, const struct update *update, const Wire__Shape *shape,
                         uint64_t generation, int64_t covered_after);

void progress_put_json(struct buffer *out, uint64_t position);
void closed_put_json(struct buffer *out, struct slice watch_id, const char *cause);
void revoked_put_json(struct buffer *out, struct slice watch_id, uint64_t position);
void failure_put_json(struct buffer *out, struct slice watch_id, const struct error *error,
                      bool is_terminal);

void error_put_json(struct buffer *out, const struct error *error); /* {"error": {…}} */
