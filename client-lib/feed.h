/* Subscriptions whose events wait in a queue for freshet_next(). */
#pragma once

#include <sys/queue.h>

#include "client-lib/freshet.h"

LIST_HEAD(feeds, freshet_feed);

void feeds_free(struct feeds *feeds); /* As the client closes. */
