/* store/index: the indexes on disk. The room owns their entries (entry.h) and blocks (blocks.h),
 * and the checkpoints that write them (maintenance.h, which explains them).
 *
 * This is the thread that decides when to checkpoint and trim, and does it. One other thread, the
 * one that writes the journal, makes all these calls. */
#pragma once

#include "base/error.h"
#include "base/system/settings.h"
#include "store/log/group.h"

struct store;
struct checkpointer;

/* Signals the eventfd `wake` after each checkpoint or failure. */
struct checkpointer *checkpointer_start(struct store *store, const struct settings *settings,
                                        int wake);

/* Ends after the step that it is in: what is not checkpointed is read from the journal later. */
void checkpointer_stop(struct checkpointer **checkpointer);

/* Tells it of a group that has become durable. */
void checkpointer_note(struct checkpointer *checkpointer, const struct commit_group *durable);

/* True if writers should wait. `cause` then has a code if checkpoints are failing. */
bool checkpointer_is_far_behind(struct checkpointer *checkpointer, struct error *cause);
