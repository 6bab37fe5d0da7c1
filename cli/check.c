/* `freshet check`: verifies a data folder or a backup. */
#include "store/admin/check.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/command/command.h"

enum { FAULTS_SHOWN_MAX = 100 };

static void show_fault(void *context, const char *fault)
{
    const struct check *check = context;
    if (check->faults <= FAULTS_SHOWN_MAX)
        command_say(fault);
}

/* LMDB trusts its pages, and follows a damaged one out of its file or into an assertion. */
static void on_crash(int signal_number)
{
    static const char message[] =
        "freshet: journal.mdb or indexes.mdb is cut short, or its pages are too damaged to read\n";
    (void)signal_number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_REFUSED);
}

static int run(const struct invocation *invocation)
{
    static const int crashes[] = {SIGBUS, SIGSEGV, SIGABRT, SIGFPE};
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        (void)signal(crashes[i], on_crash);
    struct check check = {.report = show_fault, .context = &check};
    struct error error;
    if (check_folder(command_data_folder(invocation), &check, &error))
        return command_fail(&error);
    if (check.faults) {
        error_set(&error, ERROR_CORRUPT, "faults found: %" PRIu64 "; restore a backup",
                  check.faults);
        return command_fail(&error);
    }
    (void)printf("{\"databases\":%" PRIu64 ",\"positions\":%" PRIu64 ",\"facts\":%" PRIu64 "}\n",
                 check.databases, check.positions, check.facts);
    return EXIT_DONE;
}

const struct command check_command = {
    .name = "check",
    .summary = "verify a data folder or a backup",
    .details =
        "It reads every record against its checksum, and the indexes against each other and\n"
        "the journal. It names each fault, or else prints how much it has verified. It\n"
        "changes nothing. For a server that is running, make a backup and check that.\n",
    .examples = "  freshet check --data /var/lib/freshet\n"
                "  freshet backup /backups/monday && freshet check --data /backups/monday\n",
    .flags =
        (const struct flag[]){{"data", "DIR", "the folder (FRESHET_DATA, or freshet-data)"}, {0}},
    .run = run,
};
