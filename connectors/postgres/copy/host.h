/* What the follower needs of the program that runs it. Either may be called on the copier's thread.
 */
#pragma once

#include "client-lib/freshet.h"

struct follower_host {
    void *context;
    /* A new client that outwaits any outage, or NULL once the user has been told why not. */
    freshet_client *(*connect)(void *context);
    /* How far a table's copy has got; `guess` is 0 if its size is unknown. With NULL, it has ended.
     */
    void (*show_progress)(void *context, const char *table, uint64_t rows, uint64_t guess);
};
