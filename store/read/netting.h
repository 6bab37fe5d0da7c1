/* Nets a long stretch of changes on their way to an overlay. A counter's or a queue's facts come
 * and go within a few positions, and those need never become entries. One thread at a time. */
#pragma once

#include "store/log/fact.h"

struct netting;

/* `take` gets the changes that are left, those of any one fact in their order. */
struct netting *netting_new(void (*take)(void *context, const struct change *change),
                            void *context);

/* What the change borrows must last until the end. */
void netting_add(struct netting *netting, const struct change *change);

/* Passes on what it still holds, and frees it. Accepts NULL. */
void netting_end(struct netting **netting);
