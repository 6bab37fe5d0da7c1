/* `freshet restore`: makes a data folder from a backup. */
#include "cli/command.h"
#include "store/store.h"

static int run(const struct invocation *invocation)
{
    struct error error;
    if (store_restore(invocation->operands[0], command_data_folder(invocation), &error))
        return command_fail(&error);
    return EXIT_DONE;
}

const struct command restore_command = {
    .name = "restore",
    .summary = "make a data folder from a backup",
    .operands = "BACKUP",
    .operands_min = 1,
    .operands_max = 1,
    .details = "The data folder must be missing or empty. Each database gets a new generation, so\n"
               "resume tokens from before are refused. Access tokens stay valid. The keys are\n"
               "those of the backup: withdraw and rotate again if you have done so since.\n",
    .examples = "  freshet restore /backups/monday --data restored\n"
                "  freshet serve --data restored\n",
    .flags =
        (const struct flag[]){{"data", "DIR", "the folder to make (FRESHET_DATA, or freshet-data)"},
                              {0}},
    .run = run,
};
