#include "base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/json.h"

enum { MESSAGE_BYTES = 1024 };

static const char *const levels[] = {"info", "warning", "error"};
static enum log_level least_level;

int log_set_level(const char *name, struct error *error)
{
    for (enum log_level level = LOG_LEVEL_INFO; level <= LOG_LEVEL_ERROR; level++) {
        if (strcmp(name, levels[level]) == 0) {
            least_level = level;
            return 0;
        }
    }
    return FAIL(error, ERROR_USAGE, "log-level must be info, warning or error, not \"%.40s\"",
                name);
}

void log_line(enum log_level level, const char *part, const char *format, ...)
{
    if (level < least_level)
        return;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct buffer line = {0};
    buffer_printf(&line, "{\"time\":%" PRId64 ",\"level\":\"%s\",\"part\":\"%s\",\"message\":",
                  clock_wall_ms(), levels[level], part);
    json_put_string(&line, slice_of_text(message));
    buffer_put_text(&line, "}\n");
    if (!line.failed)
        (void)fwrite(line.data, 1, line.size, stderr);
    buffer_free(&line);
}
