/* `freshet follow-postgres`: the options of connectors/postgres. */
#include <signal.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/command/command.h"
#include "client-lib/lsn.h"
#include "connectors/common/progress.h"
#include "connectors/postgres/follow.h"

#define PUBLICATION_DEFAULT "freshet"
#define SCHEMA_DEFAULT "public"
#define OVERDUE_MS_MAX (UINT64_C(365) * 24 * 60 * 60 * 1000)

enum { PART_FACTS_MAX = 1000000, OVERDUE_MS_DEFAULT = 60000, OVERDUE_MS_MIN = 1000 };

/* A follower outwaits any outage of Freshet. */
static const freshet_options patient = {.timeout_ms = -1, .give_up_ms = -1};

struct terminal_host {
    const struct invocation *invocation;
    struct progress progress;
};

static freshet_client *connect_patiently(void *context)
{
    const struct terminal_host *host = context;
    freshet_client *client;
    return command_connect(host->invocation, &patient, &client) ? NULL : client;
}

static void show_progress(void *context, const char *table, uint64_t rows, uint64_t guess)
{
    struct progress *progress = &((struct terminal_host *)context)->progress;
    if (!table) {
        progress_end(progress);
        *progress = (struct progress){0};
        return;
    }
    if (!progress->label)
        *progress = progress_start(table, guess);
    progress_update(progress, rows, rows);
}

static void quit(int signal_number)
{
    (void)signal_number;
    _exit(EXIT_DONE); /* Any moment is a safe one. */
}

static int connect_and_act(const struct invocation *invocation,
                           const struct follower_options *options)
{
    struct error error;
    if (source_check_dsn(options->source.dsn, &error))
        return command_fail(&error);
    bool follows = options->task == FOLLOWER_FOLLOW || options->task == FOLLOWER_RECOPY;
    freshet_client *client;
    int status = command_connect(invocation, follows ? &patient : NULL, &client);
    if (status)
        return status;
    if (follows) {
        signal(SIGINT, quit);
        signal(SIGTERM, quit);
        signal(SIGPIPE, SIG_IGN);
    }
    if (!follow_postgres(options, client, &error))
        return EXIT_DONE;
    command_fail(&error);
    return EXIT_REFUSED;
}

static enum follower_task task_of(const struct invocation *invocation)
{
    return command_flag(invocation, "lag")         ? FOLLOWER_PRINT_LAG
           : command_flag(invocation, "drop-slot") ? FOLLOWER_DROP_SLOT
           : command_flag(invocation, "recopy")    ? FOLLOWER_RECOPY
                                                   : FOLLOWER_FOLLOW;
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
    struct terminal_host host = {.invocation = invocation};
    struct follower_options options = {
        .task = task_of(invocation),
        .source = {.slot = slot ? slot : SLOT_DEFAULT,
                   .publication = publication ? publication : PUBLICATION_DEFAULT,
                   .manages_publication = !publication},
        .host = {&host, connect_patiently, show_progress},
        .part_facts = PART_FACTS_MAX,
        .overdue_ms = OVERDUE_MS_DEFAULT};
    if (!given_dsn)
        return command_misused(invocation, "expected --dsn, such as postgresql://USER@HOST/NAME");
    if (!slot_name_is_valid(options.source.slot))
        return command_misused(invocation, "--slot takes up to 63 small letters, digits and _");
    if (publication && command_flag(invocation, "schema"))
        return command_misused(invocation, "--schema is for the default publication");
    int status = command_number(invocation, "part-facts", 1, PART_FACTS_MAX, &options.part_facts);
    if (!status)
        status = command_number(invocation, "overdue-ms", OVERDUE_MS_MIN, OVERDUE_MS_MAX,
                                &options.overdue_ms);
    if (status)
        return status;
    const char **exclusions = list_values(invocation, "exclude");
    const char **schemas = list_values(invocation, "schema");
    schemas[0] = schemas[0] ? schemas[0] : SCHEMA_DEFAULT;
    char *dsn = memory_copy(given_dsn, strlen(given_dsn));
    memset((char *)given_dsn, '*', strlen(dsn)); /* Anyone can read a process's arguments. */
    options.source.dsn = dsn;
    options.source.exclusions = exclusions;
    options.source.schemas = schemas;
    status = connect_and_act(invocation, &options);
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
