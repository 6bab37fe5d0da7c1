/* A view's beginning: its first evaluation, and the message that answers its Open. */
#pragma once

#include "worker/views/viewset.h"

/* Opens a resolved view at the reader's position, with the plans of `set`, which it does not join.
 * True if it goes on; otherwise it is among the context's departures: ended, or passed to a lane.
 */
bool open_view(struct lane_context *ctx, struct view *view, struct viewset *set,
               struct reader *reader);

/* Builds again the state that an open view has lost, if any. Departs likewise on failure. */
bool restore_view(struct lane_context *ctx, struct view *view, struct viewset *set,
                  struct reader *reader);

/* Answers an admission that has no guard to open. */
void admit_unguarded(struct lane_context *ctx, struct view *view);
