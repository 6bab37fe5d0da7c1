#include "base/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

static const char *const names[ERROR_CODE_COUNT] = {
    [ERROR_NONE] = "ok",
    [ERROR_QUERY_INVALID] = "query.invalid",
    [ERROR_COMMIT_INVALID] = "commit.invalid",
    [ERROR_RESUME_INVALID] = "query.resume_invalid",
    [ERROR_UNAUTHENTICATED] = "unauthenticated",
    [ERROR_FORBIDDEN] = "forbidden",
    [ERROR_NOT_FOUND] = "query.not_found",
    [ERROR_SUBSCRIPTION_NOT_FOUND] = "query.subscription_not_found",
    [ERROR_CONFLICT] = "commit.conflict",
    [ERROR_HISTORY_UNAVAILABLE] = "query.history_unavailable",
    [ERROR_TOO_LARGE] = "too_large",
    [ERROR_RESULT_TOO_LARGE] = "query.result_too_large",
    [ERROR_TOO_EXPENSIVE] = "query.too_expensive",
    [ERROR_BACKPRESSURE] = "tenant_backpressure",
    [ERROR_UNAVAILABLE] = "unavailable",
    [ERROR_STORAGE_FULL] = "storage_full",
    [ERROR_CORRUPT] = "storage_corrupt",
    [ERROR_PROTOCOL] = "protocol",
    [ERROR_NO_MEMORY] = "out_of_memory",
    [ERROR_TIMEOUT] = "timeout",
    [ERROR_USAGE] = "usage",
};

/* Messages quote users' text, which may be broken, or cut in the middle of a character. */
static void replace_invalid_utf8(char *text)
{
    for (utf8proc_ssize_t left = (utf8proc_ssize_t)strlen(text); left > 0;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text, left, &character);
        if (size < 1) {
            *text = '?';
            size = 1;
        }
        text += size;
        left -= size;
    }
}

void error_set(struct error *error, enum error_code code, const char *format, ...)
{
    struct error filled = {.code = code}; /* An argument may be the old message. */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(filled.message, sizeof filled.message, format, arguments);
    va_end(arguments);
    replace_invalid_utf8(filled.message);
    *error = filled;
}

int error_locate(struct error *error, const char *place_format, ...)
{
    char place[ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, place_format);
    (void)vsnprintf(place, sizeof place, place_format, arguments);
    va_end(arguments);
    struct error located;
    error_set(&located, error->code, "%s: %s", place, error->message);
    memcpy(error->message, located.message, sizeof error->message);
    return (int)error->code;
}

int error_backpressure(struct error *error, const char *ceiling, uint64_t limit, uint32_t retry_ms)
{
    error_set(error, ERROR_BACKPRESSURE, "the %s of %" PRIu64 " is reached", ceiling, limit);
    (void)snprintf(error->ceiling, sizeof error->ceiling, "%s", ceiling);
    error->limit = limit;
    error->retry_after_ms = retry_ms;
    return ERROR_BACKPRESSURE;
}

const char *error_name(enum error_code code)
{
    return (unsigned)code < ERROR_CODE_COUNT ? names[code] : "unknown";
}

bool error_is_retryable(enum error_code code)
{
    return code == ERROR_BACKPRESSURE || code == ERROR_UNAVAILABLE || code == ERROR_STORAGE_FULL ||
           code == ERROR_TIMEOUT;
}
