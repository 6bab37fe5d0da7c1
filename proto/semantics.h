/* The versions of all that decides a result's bytes, other than the facts and the request. Resume
 * tokens and cursors of other versions are not continued, and a worker with others is refused. */
#pragma once

/* Text such as "arithmetic 2, ICU 72.1, …", the same throughout a process. Any thread. */
const char *semantics(void);

/* Adds the versions of the libraries that queries use, which this room must not link. A program
 * that serves or evaluates queries calls it before it starts threads. */
void semantics_name_libraries(const char *libraries);
