/* The head of a request (its first line and headers), read as it arrives and ahead of libevent.
 *
 * libevent 2.1 shows a request only once it has all of the body. It answers some faults itself,
 * with no CORS header, and passes over others, such as two different lengths, by which a proxy and
 * this server could disagree on where the next request starts (RFC 9112, 6.3). */
#pragma once

#include "base/error.h"
#include "base/slice.h"

/* Zeroed at the start of a request. */
struct request_head {
    size_t size; /* Of the lines taken so far. */
    bool is_whole;
    bool is_head_method;
    bool is_old_version; /* HTTP/1.0. */
    bool has_token;      /* It has what looks like one. */
    unsigned seen;       /* A bit for each header that may be given only once. */
    uint64_t body_bytes; /* As Content-Length has it. */
    char *origin;        /* NULL if there is none. */
    const char *fault;   /* The first thing that is wrong with it, or NULL. */
    bool has_unknown_method;
};

/* Takes the whole lines among `bytes`, which follow those taken before, up to the blank one. */
void request_head_read(struct request_head *head, struct slice bytes);

void request_head_clear(struct request_head *head);
