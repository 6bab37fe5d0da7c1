#include "bench/workload.h"

#include "base/memory.h"
#include "base/vector.h"

enum { PRIORITIES = 5, ROOTS = 2, PACED_RATE = 200 };

static int draw(struct workload *workload, int below)
{
    return (int)(mix(mix(++workload->draws, 0), 0) % (uint64_t)below);
}

static int draw_other(struct workload *workload, int below, int current)
{
    return (current + 1 + draw(workload, below - 1)) % below;
}

static int draw_link(struct workload *workload, int id)
{
    int workspace = id % workload->workspaces;
    int rank = id / workload->workspaces;
    if (workload->shape->link == LINK_DUE)
        return workspace * (workload->tasks / workload->workspaces) + rank;
    if (workload->shape->link == LINK_PARENT && rank >= ROOTS)
        return draw(workload, rank) * workload->workspaces + workspace;
    return -1;
}

struct workload workload_begin(struct workload plan)
{
    struct workload workload = {.shape = plan.shape ? plan.shape : &shape_board,
                                .workspaces = plan.workspaces ? plan.workspaces : WORKSPACES,
                                .tasks = plan.tasks ? plan.tasks : TASKS,
                                .hot = plan.hot};
    workload.stamp = workload.tasks;
    workload.task = memory_new((size_t)workload.tasks * sizeof *workload.task);
    for (int id = 0; id < workload.tasks; id++) {
        struct task *task = &workload.task[id];
        task->status = draw(&workload, STATUSES);
        task->assignee = draw(&workload, USERS);
        task->priority = draw(&workload, PRIORITIES);
        task->link = draw_link(&workload, id);
        if (workload.hot && id < workload.workspaces)
            task->status = task->assignee = 0;
    }
    return workload;
}

void workload_put_csv(const struct workload *workload, int id, struct buffer *out)
{
    const struct task *task = &workload->task[id];
    buffer_printf(out, "%d,%d," TASK_TITLE "%d,%d,%d,%d,%d\n", id, id % workload->workspaces, id,
                  task->status, task->assignee, task->priority, id);
}

char *numbered(char to[TITLE_BYTES], const char *prefix, int number)
{
    char *end = stpcpy(to, prefix) + 1;
    for (int rest = number; rest >= 10; rest /= 10)
        end++;
    *end = '\0';
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
    return to;
}

struct edit workload_edit(struct workload *workload)
{
    struct edit edit = {.updated = ++workload->stamp};
    if (workload->hot) {
        edit.kind = EDIT_RENAME;
        numbered(edit.text, USER_NAME, edit.updated);
        return edit;
    }
    edit.id = draw(workload, workload->tasks);
    struct task *task = &workload->task[edit.id];
    bool can_move = workload->shape->link == LINK_PARENT && task->link >= 0;
    bool was_open = task->status != STATUS_CLOSED;
    edit.kind = (enum edit_kind)draw(workload, can_move ? EDIT_PARENT + 1 : EDIT_PARENT);
    if (edit.kind == EDIT_STATUS)
        edit.number = task->status = draw_other(workload, STATUSES, task->status);
    else if (edit.kind == EDIT_TITLE)
        numbered(edit.text, "Edited task title ", edit.updated);
    else if (edit.kind == EDIT_ASSIGNEE)
        edit.number = task->assignee = draw_other(workload, USERS, task->assignee);
    else
        edit.number = task->link = draw_link(workload, edit.id);
    edit.changes_board = was_open || task->status != STATUS_CLOSED;
    return edit;
}

struct latency workload_latency(struct workload *workload,
                                double (*commit)(void *side, const struct edit *edit), void *side)
{
    VECTOR(double) samples = {0};
    double start = now();
    for (int i = 1; now() - start < options.seconds * PACED_WINDOWS; i++) {
        struct edit edit = workload_edit(workload);
        sleep_until(start + (double)i / PACED_RATE);
        double called = now();
        double seen = commit(side, &edit);
        if (edit.changes_board)
            VECTOR_PUSH(&samples, (seen - called) * 1000);
    }
    struct latency latency = {percentile(samples.items, samples.count, 0.5),
                              percentile(samples.items, samples.count, 0.99)};
    VECTOR_FREE(&samples);
    return latency;
}
