/* An HTTP server over libevent's: a table of routes, embedded files, CORS, typed errors, and
 * responses that stay open. Everything runs on the thread of its event base. The process must
 * ignore SIGPIPE, and treat a lack of memory as fatal (base/memory.h). */
#pragma once

#include <event2/event.h>
#include <event2/http.h>

#include "base/error.h"
#include "base/slice.h"

struct http_server;

/* One request. It is the handler's until it replies, calls http_end(), or hears `on_gone`. */
struct http_exchange;

struct http_route {
    enum evhttp_cmd_type method; /* GET also serves HEAD. */
    const char *path;            /* One segment may be a parameter: "/v1/queries/{name}". */
    void (*handle)(void *context, struct http_exchange *exchange, const void *detail);
    const void *detail;
};

/* CMake's embed_files() makes a table of these. "/index.html" is also served as "/". */
struct http_file {
    const char *path;
    const char *start;
    const char *end;
};

#define HTTP_EMBED(name, file)                                                         \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" file "\"\n" #name "_end:\n" \
            ".popsection");                                                            \
    extern __attribute__((visibility("hidden"))) const char name[], name##_end[]

enum { HTTP_HEADER_BYTES_MAX = 32 << 10 }; /* Over: 400. */

/* What it points to must outlive the server. */
struct http_options {
    const char *address;             /* Such as "127.0.0.1:7411" or "[::1]:0"; 0 picks a port. */
    bool may_be_public;              /* Otherwise only a loopback address is accepted. */
    const struct http_route *routes; /* Ends with a NULL path. */
    const struct http_file *files;   /* Likewise; may be NULL. */
    void *context;                   /* For the handlers. */
    const char *cors_origins;        /* Separated by commas, or "*"; NULL for none. */
    uint64_t body_bytes;             /* Over: 413. */
    uint64_t gathered_bytes; /* Of all responses, that may be held back to the end of a turn. */
    uint64_t idle_ms; /* A connection that neither sends nor takes what waits for it is cut. */
};

/* Fails with ERROR_USAGE, ERROR_UNAVAILABLE for a port that is busy, or ERROR_FORBIDDEN for an
 * address that is not loopback. */
int http_listen(struct event_base *base, const struct http_options *options,
                struct http_server **listening, struct error *error);
void http_close(struct http_server **owned); /* Open exchanges hear `on_gone`. */

const char *http_url(const struct http_server *server);       /* Such as "http://127.0.0.1:7411". */
size_t http_exchange_count(const struct http_server *server); /* Those still being written too. */
size_t http_unsent_total(const struct http_server *server);   /* Bytes, of all responses. */

static inline struct timeval http_interval(uint64_t ms)
{
    return (struct timeval){(time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000)};
}

/* ---- The request. What these return lasts as long as the exchange; NULL if it is absent. */

const char *http_header(const struct http_exchange *exchange, const char *name);
const char *http_bearer_token(const struct http_exchange *exchange);
const char *http_path_parameter(const struct http_exchange *exchange); /* Decoded. */
const char *http_url_parameter(const struct http_exchange *exchange, const char *name);
/* Has a NUL after it, and lasts only until the response. */
struct slice http_body(struct http_exchange *exchange);

/* The first parameter of the URL that is not in the NULL-ended `known`, which may be NULL. */
const char *http_unknown_parameter(const struct http_exchange *exchange, const char *const *known);

/* ---- A whole response */

enum { HTTP_CREATED = 201 };
#define HTTP_JSON "application/json"

void http_add_header(struct http_exchange *exchange, const char *name, const char *value);
void http_reply(struct http_exchange *exchange, int status, const char *type, struct slice body);
void http_fail(struct http_exchange *exchange, const struct error *error);
int http_status_of(enum error_code code);

/* ---- A response that comes later, or in pieces */

struct http_listener {
    void (*on_gone)(void *context);    /* The connection is lost, and the exchange with it. */
    void (*on_drained)(void *context); /* The socket has taken all that was put. May be NULL. */
    void *context;
};

/* Any handler that returns before it has replied calls this. */
void http_defer(struct http_exchange *exchange, struct http_listener listener);

/* For a long wait: notices at once if the client leaves. False, and no change, if descriptors are
 * so short that the rest are kept for brief requests. */
bool http_hold(struct http_exchange *exchange);

/* With status 200, and the first bytes of the body, of which there must be some. */
void http_begin(struct http_exchange *exchange, const char *type, struct slice first);

/* What is put in one turn of the loop goes out together. */
void http_put(struct http_exchange *exchange, struct slice bytes);
size_t http_unsent(const struct http_exchange *exchange);

/* Drops the latest puts, whole, until only `enough` is unsent or the rest is already under way. */
void http_take_back(struct http_exchange *exchange, size_t enough);
void http_end(struct http_exchange *exchange);
