/* The shell around the core: its socket, its clock and its sleep. */
#pragma once

#include "client-lib/core.h"
#include "client-lib/creds.h"
#include "client-lib/doorbell.h"

struct freshet_client {
    struct core core;
    struct creds creds;
    struct link link;
    struct doorbell doorbell;
    struct buffer frame;
    bool is_processing;         /* So the caller is a callback. */
    unsigned failed_handshakes; /* In a row. */
    bool send_failed;           /* The next turn drops the link. */
    bool monitor_rang;
};

/* Fails with the cause if the client has ended. */
int client_check_open(const freshet_client *client, struct error *error);

/* Likewise, and inside a callback. */
int client_check_may_block(const freshet_client *client, struct error *error);

/* Call after giving the core work from outside, so that the host's loop wakes for it. */
void client_stir(freshet_client *client);

/* Processes until `is_done`, within the client's timeout. `what` names it in a timeout's message.
 */
int client_await(freshet_client *client, bool (*is_done)(const freshet_client *, const void *),
                 const void *goal, const char *what, struct error *error);
