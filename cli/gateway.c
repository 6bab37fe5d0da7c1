/* `freshet gateway`: one more HTTP gateway for a running server. */
#include "broker/gateway/gateway.h"

#include <stdio.h>

#include "cli/command/command.h"
#include "cli/daemon.h"

enum { TRIAL_MS = 3000 };

/* A server that is down is waited for, but creds that can never work are refused now. */
static int try_creds(const char *creds)
{
    freshet_client *client;
    freshet_event *status = NULL;
    freshet_error error;
    freshet_options options = {.creds = creds, .timeout_ms = TRIAL_MS};
    bool failed = freshet_connect(&options, &client, &error) ||
                  freshet_command(client, "{\"command\":\"status\"}", &status, &error);
    freshet_event_free(status);
    freshet_close(client);
    return failed && !freshet_code_is_retryable(error.code) ? command_fail_client(&error)
                                                            : EXIT_DONE;
}

static int run(const struct invocation *invocation)
{
    const char *creds = command_flag(invocation, "join");
    if (!creds)
        return command_misused(invocation,
                               "expected --join CREDS, such as the server's admin.creds");
    FILE *file = fopen(creds, "re");
    if (!file)
        return command_misused(invocation, "cannot read %.200s: %m", creds);
    (void)fclose(file);
    struct settings settings = invocation->settings;
    settings.workers = 0;
    daemon_fit_memory(&settings);
    sigset_t stops = daemon_prepare();
    int status = try_creds(creds);
    if (status)
        return status;
    struct gateway *gateway;
    struct error error;
    if (gateway_open(&settings, &gateway, &error))
        return command_fail(&error);
    gateway_start(gateway, creds);
    (void)printf("The gateway is ready on %s\n", gateway_url(gateway));
    (void)fflush(stdout);
    int received;
    sigwait(&stops, &received);
    gateway_stop(&gateway);
    return EXIT_DONE;
}

const struct command gateway_command = {
    .name = "gateway",
    .summary = "add an HTTP gateway to a running server, from any host",
    .details = "Any gateway serves any lease. It prints one line when it listens, and outlasts\n"
               "restarts of the server. SIGTERM or Ctrl-C tells its streams to resume elsewhere.\n",
    .examples = "  freshet gateway --join freshet-data/admin.creds --http 127.0.0.1:7412\n",
    .flags =
        (const struct flag[]){{"join", "CREDS", "an operator's creds file for the server"}, {0}},
    .takes_settings = SETTINGS_OF_GATEWAY,
    .run = run,
};
