/* The journal's answer to the router's Survey. The journal's thread. */
#pragma once

#include "base/system/meter.h"
#include "broker/journal/ledger.h"

/* If a Survey has come, appends the Vitals to `effects`, with what only the shell knows. It does
 * not wait for the group that is being written, and asks the system about the disk. */
void vitals_answer(struct ledger *ledger, const struct histogram *syncs, bool is_failing,
                   struct ledger_effects *effects);
