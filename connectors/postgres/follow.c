/* `freshet follow-postgres`: keeps PostgreSQL's tables in Freshet as facts. All state is in
 * Freshet, so after any trouble the follower starts a new session. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/system/log.h"
#include "client-lib/lsn.h"
#include "connectors/postgres/session.h"

#define PUBLICATION_DEFAULT "freshet"
#define SCHEMA_DEFAULT "public"

enum {
    PART_FACTS_MAX = 1000000,
    OVERDUE_MS_DEFAULT = 60000,
    OVERDUE_MS_MIN = 1000,
    RETRY_MS_MIN = 50,
    RETRY_MS_MAX = 2000,
    ENTITY_BYTES = 80,
};

#define OVERDUE_MS_MAX (UINT64_C(365) * 24 * 60 * 60 * 1000)

/* A delete does not say how much it removes, so only Freshet can tell that a part is too large. */
static bool shrink(struct part_limits *limits)
{
    limits->facts /= 2;
    limits->bytes /= 2;
    return limits->facts > 0;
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
    for (int retry_ms = RETRY_MS_MIN;;) {
        int code = session_run(follower, error);
        if (!session_may_retry(error) || (code == ERROR_TOO_LARGE && !shrink(&follower->limits)))
            return code;
        log_line(LOG_LEVEL_WARNING, "postgres", "%s; trying again", error->message);
        retry_ms = follower->has_followed ? RETRY_MS_MIN : retry_ms;
        poll(NULL, 0, retry_ms);
        retry_ms = retry_ms < RETRY_MS_MAX / 2 ? retry_ms * 2 : RETRY_MS_MAX;
    }
}

static int print_lag(struct follower *follower, struct error *error)
{
    const struct source *source = &follower->source;
    PGconn *sql = NULL;
    json_t *state = NULL;
    struct pg_slot slot;
    int code = source_connect(source, false, &sql, error) ||
                       mirror_load(&follower->mirror, &state, error) ||
                       slot_read(source, sql, &slot, error)
                   ? (int)error->code
               : follower->mirror.lsn
                   ? slot_check_owner(&slot, state, false, error)
                   : FAIL(error, ERROR_NOT_FOUND, "slot %s is not followed here", source->slot);
    if (!code)
        slot_print_lag(&slot, follower->mirror.lsn);
    json_decref(state);
    PQfinish(sql);
    return code;
}

static int act(const struct invocation *invocation, struct follower *follower, struct error *error)
{
    if (command_flag(invocation, "lag"))
        return print_lag(follower, error);
    return command_flag(invocation, "drop-slot") ? session_drop_slot(follower, error)
                                                 : follow(follower, error);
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
    mirror_close(&follower->mirror);
    return status;
}

/* A repeated flag's values, then NULL. There is room for one even if it has none. */
static const char **list_values(const struct invocation *invocation, const char *flag)
{
    const char **values = memory_new((invocation->flag_count + 2) * sizeof *values);
    for (size_t i = 0; i < invocation->flag_count; i++)
        values[i] = command_flag_at(invocation, flag, i);
    return values;
}

static int run(const struct invocation *invocation)
{
    const char *given_dsn = command_flag(invocation, "dsn");
    const char *slot = command_flag(invocation, "slot");
    const char *publication = command_flag(invocation, "publication");
    struct follower follower = {
        .invocation = invocation,
        .source = {.slot = slot ? slot : SLOT_DEFAULT,
                   .publication = publication ? publication : PUBLICATION_DEFAULT,
                   .manages_publication = !publication},
        .limits = {PART_FACTS_MAX, PART_BYTES_MAX},
        .must_recopy = command_flag(invocation, "recopy")};
    if (!given_dsn)
        return command_misused(invocation, "expected --dsn, such as postgresql://USER@HOST/NAME");
    if (!slot_name_is_valid(follower.source.slot))
        return command_misused(invocation, "--slot takes up to 63 small letters, digits and _");
    if (publication && command_flag(invocation, "schema"))
        return command_misused(invocation, "--schema is for the default publication");
    uint64_t overdue_ms = OVERDUE_MS_DEFAULT;
    int status =
        command_number(invocation, "part-facts", 1, PART_FACTS_MAX, &follower.limits.facts);
    if (!status)
        status =
            command_number(invocation, "overdue-ms", OVERDUE_MS_MIN, OVERDUE_MS_MAX, &overdue_ms);
    if (status)
        return status;
    follower.overdue_ms = (int64_t)overdue_ms;
    const char **exclusions = list_values(invocation, "exclude");
    const char **schemas = list_values(invocation, "schema");
    schemas[0] = schemas[0] ? schemas[0] : SCHEMA_DEFAULT;
    char *dsn = memory_copy(given_dsn, strlen(given_dsn));
    memset((char *)given_dsn, '*', strlen(dsn)); /* Anyone can read a process's arguments. */
    follower.source.dsn = dsn;
    follower.source.exclusions = exclusions;
    follower.source.schemas = schemas;
    status = connect_and_act(invocation, &follower);
    free(dsn);
    free(exclusions);
    free(schemas);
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
            {"publication", "NAME", "default: freshet, made of the tables that have a key"},
            {"schema", "NAME", "a schema that it is made of; may be repeated; default: public"},
            {"slot", "NAME", "the replication slot; default: freshet"},
            {"exclude", "NAME",
             "leave out a TABLE or TABLE/COLUMN, renamed or not; may be repeated"},
            {"part-facts", "N", "split a transaction past this many facts; default: 1000000"},
            {"overdue-ms", "N",
             "guards and policies fail once it is this far behind; default: 60000"},
            {"recopy", NULL, "start with a new slot, and bring every row up to date"},
            {"lag", NULL, "only print how far behind Freshet is, for Prometheus"},
            {"drop-slot", NULL, "only drop the slot, so that PostgreSQL keeps no WAL for it"},
            {0}},
    .connects = true,
    .run = run,
};
