/* Threads whose long work must not delay a delta. A low priority is not enough: once such a thread
 * has a core it may keep it to the kernel's next tick, for milliseconds, and a core that is never
 * idle takes over no thread that waits for another. So while asked to, they pause often.
 *
 * The state is the process's, like the cores. Any thread. */
#pragma once

#include <stdint.h>

/* Makes the calling thread one of them, and lowers its priority by `niceness`. */
void background_begin(int niceness);

/* They pause until then, on the steady clock. */
void background_give_way_until(int64_t steady_us);

/* For long work to call often, with no lock held that a commit needs. In one of these threads it
 * reads the clock and may sleep for a moment; in any other it does nothing. */
void background_pause(void);

/* For any other thread, between turns while it has a backlog. During that same time it lets the
 * threads that wait for its core go first, but does not sleep. */
void background_yield(void);
