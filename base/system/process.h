/* Child processes. A child is killed when the thread that started it ends, however that happens,
 * and gets none of the terminal's signals. Any thread. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

enum { PROCESS_STREAM_COUNT = 3, PROCESS_SIGNALLED = 128 };

/* Runs arguments[0], looked up in PATH unless it has a slash, with these as its standard streams.
 * Both lists end with NULL. Returns -1, with errno set, if it cannot fork; a program that cannot be
 * run says so on its standard error, and exits. */
pid_t process_spawn(const char *const *arguments, const char *const *environment,
                    const int streams[PROCESS_STREAM_COUNT]);

/* Likewise, with standard error on `log`, and then waits for its first line of output, which is how
 * a server says that it is ready. `line` is left empty if it ends without one. */
pid_t process_spawn_for_line(const char *const *arguments, const char *const *environment, int log,
                             struct buffer *line);

/* Its exit status, or PROCESS_SIGNALLED plus the signal that ended it; -1 if it is no child. */
int process_wait(pid_t process);
