/* The thread that decides when to checkpoint and trim (store/index/maintenance.h), and does it. */
#pragma once

#include "store/admin/store.h"
#include "store/log/group.h"

struct keeper;

/* Signals the eventfd `wake` after each checkpoint or failure. */
struct keeper *keeper_start(struct store *store, const struct settings *settings, int wake);

/* Ends after the step that it is in: what is not checkpointed is read from the journal later. */
void keeper_stop(struct keeper **keeper);

void keeper_note(struct keeper *keeper, const struct commit_group *durable);

/* True if writers should wait. `cause` then has a code if checkpoints are failing. */
bool keeper_is_far_behind(struct keeper *keeper, struct error *cause);
