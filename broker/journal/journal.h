/* The journal's shell: sockets, clocks and threads around the ledger (ledger.h). */
#pragma once

#include "base/system/settings.h"

struct store;
struct journal;

/* Recovers, and binds ENDPOINT_JOURNAL and ENDPOINT_ENVELOPES before it returns. Borrows the store
 * and the settings until stopped. */
int journal_start(struct store *store, const struct settings *settings, struct journal **journal,
                  struct error *error);

/* Applies, syncs and answers what it has been sent, then joins its threads. */
void journal_stop(struct journal **journal);
