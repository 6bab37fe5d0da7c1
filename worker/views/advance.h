/* Taking a viewset through one position. Views that fail, or that are too costly for the live lane,
 * leave the set for the context's departures. */
#pragma once

#include "worker/views/viewset.h"

/* The reader has just made `step`. */
void advance_views(struct viewset *set, struct lane_context *ctx, struct reader *reader,
                   const struct step *step);

/* Sends the coalesced deltas that are due by `deadline`. */
void send_pending_deltas(struct viewset *set, struct lane_context *ctx, struct reader *reader,
                         int64_t deadline);
