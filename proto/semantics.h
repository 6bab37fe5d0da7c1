/* The versions of all that decides a result's bytes, other than the facts and the request. Resume
 * tokens and cursors of other versions are not continued, and a worker with others is refused. */
#pragma once

/* Text such as "arithmetic 2", the same throughout a process. Any thread. */
const char *semantics(void);
