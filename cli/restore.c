/* `freshet restore`: makes a data folder from a backup. */
#include "cli/command/command.h"
#include "store/admin/store.h"

static int run(const struct invocation *invocation)
{
    struct error error;
    const char *keys = command_flag(invocation, "keys");
    if (store_restore(invocation->operands[0], command_data_folder(invocation), keys, &error))
        return command_fail(&error);
    if (!keys)
        command_say("the folder has new keys, so earlier creds and tokens do not work; to keep "
                    "them, restore with --keys OLD_DATA_FOLDER");
    return EXIT_DONE;
}

const struct command restore_command = {
    .name = "restore",
    .summary = "make a data folder from a backup",
    .operands = "BACKUP",
    .operands_min = 1,
    .operands_max = 1,
    .details =
        "The data folder must be missing or empty. Each database gets a new generation, so\n"
        "resume tokens from before are refused. The folder gets new keys, since those in\n"
        "the backup may have been withdrawn. With --keys it gets those of another folder:\n"
        "the old data folder's are up to date, and the backup's own are as they were then.\n",
    .examples = "  freshet restore /backups/monday --data restored --keys freshet-data\n"
                "  freshet serve --data restored\n",
    .flags =
        (const struct flag[]){{"data", "DIR", "the folder to make (FRESHET_DATA, or freshet-data)"},
                              {"keys", "DIR", "keep the keys of this data folder or backup"},
                              {0}},
    .run = run,
};
