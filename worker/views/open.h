/* A view's beginning: its first evaluation, and the Opened or Explained that answers it. */
#pragma once

#include "worker/views/desk.h"

/* Opens the view at the reader's position, with `plan` as its query's. True if it is a watch that
 * goes on; otherwise it is among the desk's departures: ended, or passed to a slower lane. */
bool open_view(struct desk *desk, struct view *view, struct plan *plan, struct reader *reader);

/* Builds again the state that an open view has lost, if any. Departs likewise on failure. */
bool restore_view(struct desk *desk, struct view *view, struct plan *plan, struct reader *reader);

void explain_view(struct desk *desk, struct view *view, struct statistics *statistics,
                  struct reader *reader);
