/* The shell around the core: its socket, its clock and its sleep. */
#pragma once

#include "client-lib/core.h"
#include "client-lib/creds.h"
#include "client-lib/doorbell.h"
#include "client-lib/feed.h"
#include "client-lib/tables.h"
#include "client-lib/thread.h"

struct freshet_client {
    struct core core;
    struct creds creds;
    struct link link;
    struct doorbell doorbell;
    struct buffer frame;
    struct feeds feeds;
    struct tables tables;
    struct client_thread *thread; /* NULL until freshet_start_thread(). */
    bool is_processing;           /* So the caller is a callback. */
    unsigned failed_handshakes;   /* In a row. */
    bool send_failed;             /* The next turn drops the link. */
    bool monitor_rang;
};

/* Fails with the cause if the client has ended. */
int client_check_open(const freshet_client *client, struct error *error);

/* Likewise, and inside a callback. */
int client_check_may_block(const freshet_client *client, struct error *error);

/* Call after giving the core work from outside, so that the host's loop wakes for it. */
void client_stir(freshet_client *client);

/* Ends the client, and all waiting on it, ahead of freshet_close(). */
void client_hang_up(freshet_client *client);

int client_process_now(freshet_client *client, struct error *error); /* Without waiting. */

typedef bool client_goal_fn(freshet_client *client, const void *goal);

/* Processes, or lets the library's thread do so, until `is_done`, which may queue work. `what`
 * names the goal in a timeout's message. A negative timeout is none. */
int client_await_for(freshet_client *client, int timeout_ms, client_goal_fn *is_done,
                     const void *goal, const char *what, struct error *error);

static inline int client_await(freshet_client *client, client_goal_fn *is_done, const void *goal,
                               const char *what, struct error *error)
{
    return client_await_for(client, client->core.options.timeout_ms, is_done, goal, what, error);
}
