/* What `freshet demo` runs on: a private server, and the Team Tasks example in front of it. */
#pragma once

#include "examples/team-tasks/team_tasks.h"

/* Closed when zeroed. */
struct demo_stage {
    struct event_base *loop;
    struct team_tasks *app;
    freshet_test_server *server;
};

/* Close it after a failure too. */
freshet_code demo_stage_open(struct demo_stage *stage, freshet_error *error);

void demo_stage_serve(struct demo_stage *stage, int64_t ms); /* Answers browsers for this long. */

void demo_stage_close(struct demo_stage *stage);
