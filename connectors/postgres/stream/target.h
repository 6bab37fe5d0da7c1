/* What a stream knows of a table, and tells its owner about it. */
#pragma once

#include "connectors/postgres/catalog/pgcatalog.h"

#define TARGET_NOT_STREAMED UINT64_MAX

struct stream_target {
    /* Set by the owner: */
    const struct pgcatalog_table *table; /* Not NULL while it is streamed. */
    uint64_t from; /* Transactions that commit before this LSN are in its rows already. */

    /* Set by the stream: */
    bool has_changed;     /* PostgreSQL has sent a change of it, streamed or not. */
    uint64_t written_lsn; /* The last transaction that was applied to it. */
};
