#include "cli/command/command.h"

enum {
    CONNECT_RETRY_MS = 3000, /* Long enough for a server that is restarting. */
    GIVE_UP_MS = 30000,
};

int command_connect(const struct invocation *invocation, const freshet_options *options,
                    freshet_client **client)
{
    freshet_options chosen = options ? *options : (freshet_options){0};
    chosen.creds = command_flag(invocation, "creds");
    chosen.token = command_flag(invocation, "token");
    chosen.connect_retry_ms = CONNECT_RETRY_MS;
    if (!chosen.give_up_ms)
        chosen.give_up_ms = GIVE_UP_MS;
    freshet_error error;
    return freshet_connect(&chosen, client, &error) ? command_fail_client(&error) : EXIT_DONE;
}
