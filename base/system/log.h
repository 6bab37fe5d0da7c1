/* The server's log: one JSON object a line on standard error. A warning or an error that recurs is
 * written once in ten seconds. Any thread. */
#pragma once

#include "base/error.h"

enum log_level { LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR };

/* By its name; lines below it are dropped. Call it before starting threads. */
int log_set_level(const char *name, struct error *error);

void log_line(enum log_level level, const char *part, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
