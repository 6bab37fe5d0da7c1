/* Requests whose evaluation ran out of memory. Their clients ask again, and would keep a thread
 * busy with work that is bound to fail, so these are refused untried while little has changed.
 * Empty when zeroed. One thread. */
#pragma once

#include "worker/views/view.h"

struct refusals {
    struct table by_request;
    int64_t latest_ms;
};

/* For a resolved view whose opening `was_refused`. */
void refusals_add(struct refusals *refusals, const struct view *view, int64_t now_ms);

/* Whether a resolved view would be refused again at its position. */
bool refusals_cover(const struct refusals *refusals, const struct view *view, int64_t now_ms);

void refusals_expire(struct refusals *refusals, int64_t now_ms);
void refusals_free(struct refusals *refusals);
