/* Taking a viewset through one position. Views that fail, or that are too costly for the live lane,
 * leave the set for the desk's departures. */
#pragma once

#include "worker/views/viewset.h"

/* The reader has just made `step`. */
void advance_views(struct viewset *set, struct desk *desk, struct reader *reader,
                   const struct step *step);

/* Sends what views have held back until `deadline` or sooner. */
void release_holds(struct viewset *set, struct desk *desk, struct reader *reader, int64_t deadline);
