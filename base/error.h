/* Typed errors. Functions return 0 or a code, and describe the failure in a `struct error`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The numbers travel on the wire: add at the end. */
enum error_code {
    ERROR_NONE,
    ERROR_QUERY_INVALID,
    ERROR_COMMIT_INVALID,
    ERROR_RESUME_INVALID,
    ERROR_UNAUTHENTICATED,
    ERROR_FORBIDDEN,
    ERROR_NOT_FOUND,
    ERROR_SUBSCRIPTION_NOT_FOUND,
    ERROR_CONFLICT,
    ERROR_HISTORY_UNAVAILABLE,
    ERROR_TOO_LARGE,
    ERROR_RESULT_TOO_LARGE,
    ERROR_TOO_EXPENSIVE,
    ERROR_BACKPRESSURE,
    ERROR_UNAVAILABLE,
    ERROR_STORAGE_FULL,
    ERROR_CORRUPT,   /* Stored bytes are damaged. */
    ERROR_PROTOCOL,  /* A peer sent what the protocol forbids. */
    ERROR_NO_MEMORY, /* In the client library. */
    ERROR_TIMEOUT,   /* In the client library. */
    ERROR_USAGE,     /* A wrong argument, setting or file. */
    ERROR_CODE_COUNT
};

enum { ERROR_MESSAGE_BYTES = 400, ERROR_CEILING_BYTES = 48 };

struct error {
    enum error_code code;
    char message[ERROR_MESSAGE_BYTES]; /* Valid UTF-8; names the cause and the place. */
    /* For ERROR_BACKPRESSURE: */
    char ceiling[ERROR_CEILING_BYTES];
    uint64_t limit;
    uint32_t retry_after_ms;
};

void error_set(struct error *error, enum error_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fills `error` and yields `code`: `return FAIL(error, ERROR_USAGE, "…")`. */
#define FAIL(error, code, ...) (error_set(error, code, __VA_ARGS__), (int)(code))

/* Puts "place: " before the message, and returns the error's code. */
int error_locate(struct error *error, const char *place_format, ...)
    __attribute__((format(printf, 2, 3)));

/* Says that a ceiling is reached, and returns ERROR_BACKPRESSURE. */
int error_backpressure(struct error *error, const char *ceiling, uint64_t limit, uint32_t retry_ms);

const char *error_name(enum error_code code); /* Such as "query.invalid". */
bool error_is_retryable(enum error_code code);
