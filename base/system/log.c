#include "base/system/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/system/clock.h"
#include "base/value/json.h"

enum { MESSAGE_BYTES = 1024, RECENT_MESSAGES = 64, REPEAT_MS = 10000 };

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

/* True if the message was logged just now. Otherwise `*dropped` is how often that has been so. */
static bool is_repeat(const char *message, uint64_t *dropped)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct recent_message {
        uint64_t hash;
        int64_t until;
        uint64_t dropped;
    } recents[RECENT_MESSAGES];
    uint64_t hash = hash_checksum(slice_of_text(message));
    int64_t now = clock_steady_ms();
    struct recent_message *recent = &recents[hash % RECENT_MESSAGES];
    pthread_mutex_lock(&lock);
    bool repeats = recent->hash == hash && now < recent->until;
    *dropped = recent->hash == hash ? recent->dropped++ : 0;
    if (!repeats)
        *recent = (struct recent_message){hash, now + REPEAT_MS, 0};
    pthread_mutex_unlock(&lock);
    return repeats;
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
    uint64_t dropped = 0;
    if (level > LOG_LEVEL_INFO && is_repeat(message, &dropped))
        return;

    struct buffer line = {0};
    buffer_printf(&line, "{\"time\":%" PRId64 ",\"level\":\"%s\",\"part\":\"%s\",\"message\":",
                  clock_wall_ms(), levels[level], part);
    json_put_string(&line, slice_of_text(message));
    if (dropped)
        buffer_printf(&line, ",\"repeats\":%" PRIu64, dropped);
    buffer_put_text(&line, "}\n");
    if (!line.failed)
        (void)fwrite(line.data, 1, line.size, stderr);
    buffer_free(&line);
}
