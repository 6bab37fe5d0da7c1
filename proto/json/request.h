/* The JSON form of a request. Its query, bindings and window are left for a worker to check. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "proto/common.pb-c.h"
#include "proto/resume.h"

enum request_use { REQUEST_ONCE, REQUEST_WATCH, REQUEST_EXPLAIN };

enum { WATCH_ID_BYTES_MAX = 1024 }; /* Over: too_large. */

struct parsed_request {
    Wire__Request wire;
    struct slice watch_id; /* With a NUL after it; NULL data if there is none. */
    bool has_at;
    bool has_resume;
    bool have_rows;
    bool rehydrates;
    uint64_t at;
    uint64_t through;
    struct resume resume;
    char *text; /* The one block that `wire` and `watch_id` point into: the caller frees it. */
};

enum { MEMO_QUERIES = 8 };

/* A caller sends the same few queries with ever other bindings, and parsing one costs more than all
 * the rest of a round trip. Empty when zeroed. One thread at a time. */
struct request_memo {
    struct known_query {
        struct buffer bytes; /* A request's text to the end of its query, then that query's form. */
        size_t text_size;
    } queries[MEMO_QUERIES];
    size_t oldest;
};

void request_memo_free(struct request_memo *memo);

/* Fails with ERROR_QUERY_INVALID, ERROR_RESUME_INVALID, ERROR_TOO_LARGE or ERROR_NO_MEMORY. Even
 * then `text` is to be freed, and `watch_id` is set if it could be read, to label the error. */
int request_from_json(struct slice text, enum request_use use, struct request_memo *memo,
                      struct parsed_request *request, struct error *error);
