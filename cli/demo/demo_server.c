#include "cli/demo/demo_server.h"

#include "broker/gateway/http/http.h"

#define YEAR_MS "31536000000"

/* The app has a database of its own, so that the tour's queries see none of its tasks. */
static freshet_code sign(void *server, const char *sub, const char *rights, const char **token,
                         freshet_error *error)
{
    const char *flags[] = {"--database", "team-tasks", "--sub", sub, "--rights",
                           rights,       "--ttl-ms",   YEAR_MS, NULL};
    return freshet_test_server_token(server, flags, token, error);
}

static freshet_code crash(void *server, freshet_error *error)
{
    return freshet_test_server_restart(server, error);
}

freshet_code demo_stage_open(struct demo_stage *stage, freshet_error *error)
{
    stage->loop = event_base_new();
    if (team_tasks_listen(stage->loop, &stage->app, error))
        return error->code;
    const char *flags[] = {"--cors-origin", team_tasks_origin(stage->app), NULL};
    if (freshet_test_server_start("/proc/self/exe", flags, &stage->server, error))
        return error->code;
    struct team_tasks_host host = {.creds = freshet_test_server_options(stage->server).creds,
                                   .gateway = freshet_test_server_url(stage->server),
                                   .sign = sign,
                                   .crash_server = crash,
                                   .context = stage->server};
    return team_tasks_start(stage->app, &host, error);
}

void demo_stage_serve(struct demo_stage *stage, int64_t ms)
{
    struct timeval interval = http_interval((uint64_t)ms);
    event_base_loopexit(stage->loop, &interval);
    event_base_dispatch(stage->loop);
}

void demo_stage_close(struct demo_stage *stage)
{
    team_tasks_close(stage->app);
    freshet_test_server_stop(stage->server);
    if (stage->loop)
        event_base_free(stage->loop);
}
