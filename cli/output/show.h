/* Replies as lines of output: JSON for a pipe, or tables for a person. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "client-lib/freshet.h"

/* Any event but FRESHET_EVENT_ERROR. */
void show_event(struct buffer *out, const freshet_event *event, bool for_person);

void show_error(struct buffer *out, const struct error *error, bool for_person);

/* An event's rows alone, as a table; a delta's are marked "-" and "+". */
void show_rows(struct buffer *out, const freshet_event *event, size_t indent);

/* Any JSON document as indented lines, with a table for each list of flat objects. */
void show_document(struct buffer *out, struct slice json);

/* Writes `out` to standard output and empties it. Ends the process if that fails. */
void show_flush(struct buffer *out);
