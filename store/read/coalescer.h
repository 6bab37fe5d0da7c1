/* Combines successive changes of the same fact on their way to an overlay. A counter's or a queue's
 * facts come and go within a few positions, and those need never become entries. It remembers a few
 * hundred facts, so it may miss a pair; the overlay then combines that. One thread at a time. */
#pragma once

#include "store/log/fact.h"

struct coalescer;

/* `take` gets the changes that are left, those of any one fact in their order. */
struct coalescer *coalescer_new(void (*take)(void *context, const struct change *change),
                                void *context);

/* What the change borrows must last until the end. */
void coalescer_add(struct coalescer *coalescer, const struct change *change);

/* Passes on what it still holds, and frees it. Accepts NULL. */
void coalescer_end(struct coalescer **coalescer);
