/* The real `freshet` program: a private server on loopback, and commands beside it. Whatever is
 * started here ends with the test, and what is returned lasts until then. The test's main thread
 * only. A step that goes wrong fails the test. */
#pragma once

#include <sys/types.h>

/* A NULL-ended list: WORDS("--workers", "2"). Plain NULL is the empty one. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct server {
    const char *data;     /* Its folder. */
    const char *creds;    /* The path of its admin.creds. */
    const char *endpoint; /* The same after a restart. */
    const char *http;     /* Its base URL, likewise. */
    const char *token;    /* An admin of tenant `default`, and an operator. */
    pid_t pid;            /* 0 while it is down. */
};

/* Runs `freshet serve` on a new folder and a free port, and returns once it is ready. If it is
 * still up when the test ends it is stopped, and must exit with status 0. */
struct server *server_start(const char *const *flags);
struct server *server_start_in(const char *data, const char *const *flags);

void server_crash(struct server *server);     /* kill -9. */
void server_stop(struct server *server);      /* SIGTERM; it must exit with status 0. */
int server_await_exit(struct server *server); /* Gives its status. */

/* Starts a server that is down again, on the same port and on `server->data`. */
void server_restart(struct server *server, const char *const *flags);

/* Runs `freshet worker` on a new folder, and returns once it has caught up. It is stopped and
 * crashed as a server is, and has only `data`, `pid` and the `creds` that it joins by. */
struct server *remote_worker_start(const struct server *server);
void remote_worker_restart(struct server *worker);

/* Runs `freshet gateway` on a free port. It is stopped and crashed as a server is, and has only
 * `http` and `pid`. */
struct server *remote_gateway_start(const struct server *server, const char *const *flags);

struct outcome {
    int status; /* 128 plus the signal, if one ended it. */
    char *out;
    char *err;
};

/* Runs `freshet` with these arguments to its end. It finds `server`, which may be NULL, through
 * FRESHET_CREDS, and reads `input`, which may be NULL, on standard input. */
struct outcome command_run(const struct server *server, const char *input,
                           const char *const *arguments);
