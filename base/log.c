#include "base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/json.h"

enum { MESSAGE_BYTES = 1024 };

void log_line(enum log_level level, const char *part, const char *format, ...)
{
    static const char *const levels[] = {"info", "warning", "error"};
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
