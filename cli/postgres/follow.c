/* `freshet follow-postgres`: keeps PostgreSQL's tables in Freshet as facts.
 *
 * There is one way to come by a table's existing rows, for the first copy, an interrupted one and a
 * change of schema alike: take a snapshot, stream the sound tables up to its LSN, and copy the
 * stale ones from it. All state is in Freshet, so after any trouble the follower starts over. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/postgres/copy.h"
#include "cli/postgres/setup.h"
#include "cli/postgres/stream.h"
#include "client-lib/lsn.h"

#define PUBLICATION_DEFAULT "freshet"

enum {
    PART_FACTS_MAX = 1000000,
    PART_BYTES_MAX = 56 << 20, /* Leaves room in a commit for the row that passes it. */
    RETRY_MS_MIN = 50,
    RETRY_MS_MAX = 2000,
    ENTITY_BYTES = 80,
};

struct follower {
    struct source source;
    struct part_limits limits;
    bool must_recopy;
    bool has_checked; /* Until then no failure is waited out. */
    int retry_ms;
    PGconn *sql;
    struct mirror mirror;
    struct schema schema;
};

/* Reads the schema, and says whether any table needs copying or removing. */
static int survey(struct follower *follower, PGconn *connection, bool *is_stale,
                  struct error *error)
{
    struct schema *schema = &follower->schema;
    if (schema_read(schema, &follower->source, connection, error))
        return (int)error->code;
    *is_stale = copy_find_unfollowed(&follower->mirror, schema) != NULL;
    for (struct schema_table *table = schema->tables; table < schema->tables + schema->table_count;
         table++) {
        table->is_stale = !table->is_left_out && !mirror_has_current(&follower->mirror, table);
        *is_stale |= table->is_stale;
    }
    return 0;
}

static int stream(struct follower *follower, uint64_t until, struct error *error)
{
    return stream_follow((struct stream_plan){&follower->source, follower->sql, &follower->mirror,
                                              &follower->schema, follower->limits, until},
                         error);
}

static int copy_from(struct follower *follower, PGconn *snapshot, uint64_t lsn, struct error *error)
{
    struct mirror *mirror = &follower->mirror;
    bool is_stale;
    if (survey(follower, snapshot, &is_stale, error))
        return (int)error->code;
    mirror_set_state(mirror, SLOT_COPYING);
    mirror_distrust(mirror, &follower->schema);
    if (mirror_send(mirror, error) || stream(follower, lsn, error))
        return (int)error->code;
    /* Short of the snapshot, it has found one more stale table. */
    return mirror->lsn == lsn ? copy_stale_tables(mirror, &follower->schema, snapshot, error) : 0;
}

static int copy(struct follower *follower, struct error *error)
{
    PGconn *snapshot = NULL;
    uint64_t lsn;
    int code = setup_snapshot(&follower->source, &snapshot, &lsn, error);
    if (!code)
        code = copy_from(follower, snapshot, lsn, error);
    PQfinish(snapshot);
    return code;
}

static int go_live(struct follower *follower, struct error *error)
{
    struct mirror *mirror = &follower->mirror;
    mirror_set_state(mirror, mirror->partial_lsn ? SLOT_PARTIAL : SLOT_CURRENT);
    if (mirror_send(mirror, error) || mirror_drain(mirror, error))
        return (int)error->code;
    follower->retry_ms = RETRY_MS_MIN;
    printf("Following publication %s from " LSN_FORMAT "\n", follower->source.publication,
           LSN_PARTS(mirror->lsn));
    fflush(stdout);
    return stream(follower, 0, error);
}

/* Ends only by failing. */
static int follow_until_trouble(struct follower *follower, struct error *error)
{
    const struct source *source = &follower->source;
    if (source_connect(source, false, &follower->sql, error) ||
        (!follower->has_checked && setup_check_server(source, follower->sql, error)))
        return (int)error->code;
    follower->has_checked = true;
    /* The schema is checked before there is a slot, which would keep WAL after a refusal. */
    if (setup_lock(source, follower->sql, error) ||
        setup_publication(source, follower->sql, error) ||
        schema_read(&follower->schema, source, follower->sql, error) ||
        setup_slot(source, follower->sql, &follower->mirror, follower->must_recopy, error))
        return (int)error->code;
    follower->must_recopy = false;
    for (bool is_stale = false;;)
        if (survey(follower, follower->sql, &is_stale, error) ||
            (is_stale ? copy : go_live)(follower, error) ||
            setup_publication(source, follower->sql, error))
            return (int)error->code;
}

/* A delete does not say how much it removes, so only Freshet can tell that a part is too large. */
static bool shrink(struct part_limits *limits)
{
    limits->facts /= 2;
    limits->bytes /= 2;
    return limits->facts > 0;
}

static bool may_pass(struct follower *follower, const struct error *error)
{
    if (error->code == ERROR_TOO_LARGE)
        return shrink(&follower->limits);
    return follower->has_checked &&
           (error_is_retryable(error->code) || error->code == ERROR_CONFLICT ||
            error->code == ERROR_STORAGE_FULL);
}

static void quit(int signal_number)
{
    (void)signal_number;
    _exit(EXIT_DONE); /* Any moment is a safe one. */
}

static int follow(struct follower *follower, struct error *error)
{
    signal(SIGINT, quit);
    signal(SIGTERM, quit);
    signal(SIGPIPE, SIG_IGN);
    while (follow_until_trouble(follower, error) && may_pass(follower, error)) {
        PQfinish(follower->sql);
        log_line(LOG_LEVEL_WARNING, "postgres", "%s; trying again", error->message);
        poll(NULL, 0, follower->retry_ms);
        follower->retry_ms =
            follower->retry_ms < RETRY_MS_MAX / 2 ? follower->retry_ms * 2 : RETRY_MS_MAX;
    }
    return (int)error->code;
}

static int act(const struct invocation *invocation, struct follower *follower, struct error *error)
{
    const struct source *source = &follower->source;
    bool wants_lag = command_flag(invocation, "lag");
    if (!wants_lag && !command_flag(invocation, "drop-slot"))
        return follow(follower, error);
    if (source_connect(source, false, &follower->sql, error))
        return (int)error->code;
    if (wants_lag)
        return setup_print_lag(source, follower->sql, &follower->mirror, error);
    return setup_lock(source, follower->sql, error)
               ? (int)error->code
               : setup_drop_slot(source, follower->sql, &follower->mirror, error);
}

static int connect_and_act(const struct invocation *invocation, struct follower *follower)
{
    struct error error;
    if (source_check_dsn(follower->source.dsn, &error))
        return command_fail(&error);
    /* A follower outwaits any outage of Freshet. */
    bool is_brief = command_flag(invocation, "lag") || command_flag(invocation, "drop-slot");
    freshet_options patient = {.timeout_ms = -1, .give_up_ms = -1};
    freshet_client *client;
    int status = command_connect(invocation, is_brief ? NULL : &patient, &client);
    if (status)
        return status;
    char entity[ENTITY_BYTES];
    snprintf(entity, sizeof entity, SLOT_ENTITY_PREFIX "%s", follower->source.slot);
    mirror_open(&follower->mirror, client, entity);
    if (act(invocation, follower, &error)) {
        command_fail(&error);
        status = EXIT_REFUSED;
    }
    PQfinish(follower->sql);
    schema_free(&follower->schema);
    mirror_close(&follower->mirror);
    return status;
}

static int run(const struct invocation *invocation)
{
    const char *given_dsn = command_flag(invocation, "dsn");
    const char *slot = command_flag(invocation, "slot");
    const char *publication = command_flag(invocation, "publication");
    struct follower follower = {
        .source = {.slot = slot ? slot : SLOT_DEFAULT,
                   .publication = publication ? publication : PUBLICATION_DEFAULT,
                   .may_create_publication = !publication},
        .limits = {PART_FACTS_MAX, PART_BYTES_MAX},
        .must_recopy = command_flag(invocation, "recopy"),
        .retry_ms = RETRY_MS_MIN};
    if (!given_dsn)
        return command_misused(invocation, "expected --dsn, such as postgresql://USER@HOST/NAME");
    if (!slot_name_is_valid(follower.source.slot))
        return command_misused(invocation, "--slot takes up to 63 small letters, digits and _");
    int status =
        command_number(invocation, "part-facts", 1, PART_FACTS_MAX, &follower.limits.facts);
    if (status)
        return status;
    const char **left_out = memory_new((invocation->flag_count + 1) * sizeof *left_out);
    for (size_t i = 0; i < invocation->flag_count; i++)
        left_out[i] = command_flag_at(invocation, "exclude", i);
    char *dsn = memory_copy(given_dsn, strlen(given_dsn));
    memset((char *)given_dsn, '*', strlen(dsn)); /* Anyone can read a process's arguments. */
    follower.source.dsn = dsn;
    follower.source.left_out = left_out;
    status = connect_and_act(invocation, &follower);
    free(dsn);
    free(left_out);
    return status;
}

const struct command follow_postgres_command = {
    .name = "follow-postgres",
    .summary = "keep the tables of a PostgreSQL database here as live facts",
    .details =
        "It copies the tables, then makes each transaction one commit, until it is stopped. A\n"
        "row is the entity TABLE:KEY, with attributes :TABLE/COLUMN. PostgreSQL needs\n"
        "wal_level = logical, and keeps its WAL for a stopped follower until --drop-slot.\n",
    .examples = "  freshet follow-postgres --dsn postgresql://app@localhost/shop\n"
                "  freshet follow-postgres --dsn dbname=shop --exclude users/password_hash\n",
    .flags =
        (const struct flag[]){
            {"dsn", "DSN", "the database, as psql takes it; PGPASSWORD and ~/.pgpass work too"},
            {"publication", "NAME", "default: freshet, made of every table that has a key"},
            {"slot", "NAME", "the replication slot; default: freshet"},
            {"exclude", "NAME", "leave out a TABLE or TABLE/COLUMN; may be repeated"},
            {"part-facts", "N", "split a transaction past this many facts; default: 1000000"},
            {"recopy", NULL, "start with a new slot, and bring every row up to date"},
            {"lag", NULL, "only print how far behind Freshet is, for Prometheus"},
            {"drop-slot", NULL, "only drop the slot, so that PostgreSQL keeps no WAL for it"},
            {0}},
    .connects = true,
    .run = run,
};
