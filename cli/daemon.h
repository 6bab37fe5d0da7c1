/* What the commands that run until they are stopped have in common. */
#pragma once

#include <signal.h>

/* Call before starting threads. Returns the signals that mean "stop": they are blocked in every
 * thread, for sigwait() or signalfd(). */
sigset_t daemon_prepare(void);
