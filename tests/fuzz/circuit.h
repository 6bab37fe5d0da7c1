/* A client, a router, a journal and a worker, as cores in one thread on a fake clock. One link may
 * be tapped, to record what it carries or to put other frames in place of that. */
#pragma once

#include "access/token.h"
#include "client-lib/connection/core.h"
#include "client-lib/subscriptions/state.h"

enum link_name { LINK_NONE, LINK_FROM_CLIENT, LINK_TO_CLIENT, LINK_FROM_WORKER };

enum { CIRCUIT_START_MS = 1000000 };

/* As FORMAT_MESSAGES, with an empty frame after each circuit_settle(). */
struct tap {
    enum link_name link;
    struct buffer *recording; /* If NULL, the link carries `input`. */
    struct slice input;
};

extern const struct trust circuit_trust;

/* Gives the client, which connects as an administrator and operator. */
struct core *circuit_open(struct tap tap);
void circuit_close(void);

/* Runs every part until none has work. Aborts if that never happens. */
void circuit_settle(void);

void circuit_wait(int64_t ms); /* Then settles. */
void circuit_cut_client(void);

/* A token of ann, of team red, with these rights as a JSON array. It lasts as scratch does. */
const char *circuit_token(const char *rights);
