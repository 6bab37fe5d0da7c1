/* The follower: keeps PostgreSQL's tables in Freshet as facts. It runs on the caller's thread, and
 * on one more while it copies. It is an ordinary client of both servers, and keeps nothing on disk.
 *
 * The problem. Logical replication sends each transaction's rows, in commit order, and nothing
 * else. It does not send a table's existing rows, nor any DDL, nor word that the server has been
 * restored. Yet readers must see only states that PostgreSQL had, and no more of them than they
 * were allowed.
 *
 * The idea. One stream applies transactions to the tables that are in step. Any table that may not
 * be is withheld from readers, copied on the side, and released once it is level with the stream. A
 * first copy, a migration, a bad value and an upgrade are all that one case. Tables and columns are
 * known by oid and number, so a rename is seen as a rename.
 *
 * The invariant. At every position, each table that is not withheld has PostgreSQL's rows as of the
 * stored LSN. The LSN, the marks that withhold and the follower's records change in the same
 * commits as the rows, so after any failure it starts a new session from what Freshet has. The
 * exception is DDL on a table that no one then writes to, which goes unseen until the next look at
 * the catalog.
 *
 * A worked case. At LSN 100 a migration adds a column to `orders`, and at 110 a row is inserted.
 *
 *   1. Before that row the stream describes `orders` again, so the follower reads the catalog. The
 *      commit for 110 withholds `orders` and declares its new columns, in place of applying the
 * row.
 *   2. The copier takes a snapshot at 150, and copies from it. Meanwhile the stream applies the
 *      other tables' changes, and reaches 300.
 *   3. The copier streams its own slot from 150, for `orders` alone. When it is nearly level the
 *      stream pauses, at 320, and the copier goes on to the end of a transaction, at 330.
 *   4. The stream passes over the changes to `orders` before 330, and there releases it.
 *
 * The rooms, from the lowest: catalog/ knows the tables, what is excluded and what they were
 * called; stream/ turns transactions into commits; copy/ is the copier; and this one has the
 * session, which owns the inventory of tables, the slot, the publication and the state that readers
 * see. */
#pragma once

#include "connectors/postgres/catalog/source.h"
#include "connectors/postgres/copy/host.h"

enum follower_task { FOLLOWER_FOLLOW, FOLLOWER_RECOPY, FOLLOWER_PRINT_LAG, FOLLOWER_DROP_SLOT };

struct follower_options {
    enum follower_task task;
    struct pg_source source;
    struct follower_host host;
    uint64_t part_facts; /* A transaction that touches more goes in parts. */
    uint64_t overdue_ms;
};

/* Closes the client. Following ends only by a failure that no retry can mend, and the process may
 * be killed at any moment. */
int follow_postgres(const struct follower_options *options, freshet_client *client,
                    struct error *error);
