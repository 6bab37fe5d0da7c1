/* Private to client-lib/connection. */
#pragma once

#include "base/list.h"
#include "base/system/thread.h"
#include "client-lib/connection/core.h"
#include "client-lib/link/creds.h"
#include "client-lib/link/poller.h"
#include "client-lib/tables/tables.h"

struct freshet_client {
    struct core core; /* First, so that the owner of a stream is also its client. */
    struct creds creds;
    struct server_link link;
    struct poller poller;
    struct buffer frame;
    struct token *acting; /* For the streams and commits made from now on. */
    struct list feeds;
    struct table_group *tables;
    struct client_lock lock; /* Enabled exactly while there is a `thread`. */
    struct thread thread;
    bool is_processing;         /* So the caller is a callback. */
    unsigned failed_handshakes; /* In a row. */
    bool send_failed;           /* The next turn drops the link. */
    bool monitor_is_readable;
};

/* loop.c */

/* Like client_check_open(), and fails inside a callback too. */
int client_check_may_block(const freshet_client *client, struct error *error);

/* Call after giving the core work outside a turn, so that freshet_fd() wakes its watcher for it. */
void client_update_poller(freshet_client *client);

int client_process_now(freshet_client *client, struct error *error); /* Without waiting. */
void client_say_goodbye(freshet_client *client);                     /* And closes the link. */

static inline int client_await(freshet_client *client, client_goal_fn *is_done, const void *goal,
                               const char *what, struct error *error)
{
    return client_await_for(client, client->core.options.timeout_ms, is_done, goal, what, error);
}

/* thread.c and feed.c, as the client closes. */
void client_stop_thread(freshet_client *client); /* If it has one. */
void client_free_feeds(freshet_client *client);
