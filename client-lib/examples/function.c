/* A live function that nests a workspace's tasks under their assignees, which no query can.
 *
 *   function &
 *   echo '{"function": "workload", "bindings": {"workspace": "w1"}}' | freshet watch
 */
#include <freshet.h>
#include <stdio.h>

#define TASKS                                                        \
    "{\"in\": [\"?workspace\"], \"find\": [\"?who\", \"?title\"],"   \
    " \"where\": [[\"?task\", \":task/workspace\", \"?workspace\"]," \
    "             [\"?task\", \":task/assignee\", \"?who\"],"        \
    "             [\"?task\", \":task/title\", \"?title\"]]}"

/* [{"who": "ann", "tasks": ["Plan", "Ship"]}, …] */
static void workload(void *context, freshet_call *call)
{
    (void)context;
    freshet_binding workspace = {"workspace", freshet_call_binding(call, "workspace")};
    freshet_table *tasks = freshet_call_query(call, TASKS, &workspace, 1);
    const freshet_value *row;
    freshet_call_write(call, "[");
    /* The rows are in order of assignee, so each one's tasks come together. */
    for (size_t i = 0; (row = freshet_table_row(tasks, i));) {
        freshet_value who = row[0];
        freshet_call_write(call, i ? ", " : "");
        freshet_call_writef(call, "{\"who\": ?, \"tasks\": [", &who, 1);
        for (size_t n = 0; (row = freshet_table_find(tasks, "who", who, n)); n++, i++)
            freshet_call_writef(call, n ? ", ?" : "?", &row[1], 1);
        freshet_call_write(call, "]}");
    }
    freshet_call_write(call, "]");
}

int main(void)
{
    const freshet_function functions[] = {{"workload", workload, NULL}};
    freshet_service *service;
    freshet_error error;
    if (!freshet_service_start(NULL, functions, 1, &service, &error))
        freshet_service_wait(service, -1, &error);
    fprintf(stderr, "%s\n", error.message);
    freshet_service_stop(service);
    return 1;
}
