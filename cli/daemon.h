/* What the commands that run until they are stopped have in common. */
#pragma once

#include <signal.h>

#include "base/system/settings.h"

/* Fits the defaults to this machine, and sets the budget of base/system/quota.h. Call before any
 * thread.
 */
void daemon_fit_memory(struct settings *settings);

/* Call before starting threads. Returns the signals that mean "stop": they are blocked in every
 * thread, for sigwait() or signalfd(). */
sigset_t daemon_prepare(void);
