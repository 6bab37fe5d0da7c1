/* From an Open to the query that its caller may run: the named query looked up, policies joined in,
 * claims bound. Definitions are always those at the head, wherever the view then starts. */
#pragma once

#include "base/value/json.h"
#include "worker/views/context.h"

/* The reader is at the head. True if the view is now ready to open; otherwise it has been answered
 * or refused, and is among the context's departures. If it must wait for a tick, this is true, but
 * it has its opening's `awaited_time` in place of a query, and is to be resolved again. */
bool resolve_view(struct lane_context *ctx, struct view *view, struct reader *reader);

/* For a view that is to open at a later head than the one it was resolved at. False if the
 * definitions have changed since; it has then departed, to be resolved again. */
bool resolution_stands(struct lane_context *ctx, struct view *view, struct reader *reader);

/* For a view that is pinned to the reader's position. The facts there have the names and types of
 * their time, so if the schema was another, a one-shot query is bound again under that. A watch
 * that would be bound differently starts over at the head. False if the view has departed. */
bool resolve_in_the_past(struct lane_context *ctx, struct view *view, struct reader *reader);

void resolve_again(struct lane_context *ctx, struct view *view, uint64_t head);

/* For a view whose position cannot be read. What was only to be at the head starts over at the new
 * one, as does a watch that has not opened, with a rehydrate. Any other fails. */
void resolve_lost(struct lane_context *ctx, struct view *view, struct reader *reader,
                  const struct error *error);

/* A scan that meets trimmed or damaged history ends as if there were no more facts. Ask this before
 * acting on what scans found; if they cannot be trusted, the view is lost. */
bool resolve_trusts(struct lane_context *ctx, struct view *view, struct reader *reader);

/* Whether a change to a definition at `position` ends the view. `policy` is the parsed value of a
 * change to one, and NULL for a named query. */
bool view_is_redefined(const struct view *view, uint64_t position, const struct change *change,
                       const json_t *policy);
