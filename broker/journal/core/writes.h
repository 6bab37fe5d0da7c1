/* Deciding the commits of a Write, one by one, and their receipts. */
#pragma once

#include "broker/journal/core/state.h"

/* Queues it for its database. */
void writes_admit(struct journal_core *core, struct request *request);

/* Decides a bounded number of its waiting commits, and adds the finished Writes to the open group.
 */
void writes_take_turn(struct journal_core *core, struct database *database);
void writes_refuse_waiting(struct journal_core *core, struct database *database); /* At a drop. */

/* After a failed group and registry_load(): refuses what was decided but is not durable. Unless the
 * disk was merely full, it also marks the outcome as unknown. */
void writes_undo(const struct journal_core *core, struct request *request,
                 const struct error *cause);

void writes_put_reply(struct request *request, struct buffer *replies);
