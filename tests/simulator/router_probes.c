/* Counts the router's rare paths. */
#include "broker/router/state.h"
#include "tests/simulator/probes.h"
#include "tests/simulator/simulator.h"

WRAP(void, view_release, struct router_core *core, struct view *view)
{
    /* From another file, only a merge lets go of a view that is current and not the main one. */
    path_counts[PATH_MERGE] += view->references == 1 && view->state == VIEW_CURRENT &&
                               view->purpose == PURPOSE_WATCH && view->topic->main != view;
    __real_view_release(core, view);
}

WRAP(void, router_core_free, struct router_core **core)
{
    path_counts[PATH_REPLAY] += (*core)->metrics.replays;
    __real_router_core_free(core);
}

WRAP(void, update_log_append, struct update_log *log, uint64_t series, uint64_t offset,
     struct slice block)
{
    path_counts[PATH_SPILL]++;
    __real_update_log_append(log, series, offset, block);
}

WRAP(bool, update_log_commit, struct update_log *log)
{
    bool is_intact = __real_update_log_commit(log);
    path_counts[PATH_LOG_LOST] += !is_intact;
    return is_intact;
}

size_t probe_router_views(const struct router_core *core)
{
    return core->placement.view_count;
}
