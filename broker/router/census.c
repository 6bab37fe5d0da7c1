/* Writes a survey's reports. It visits each tenant, database and connection once, and of the
 * subscriptions only those that are not up to date. */
#include <math.h>

#include "broker/router/state.h"
#include "proto/metrics/query_label.h"

/* Over: the others are left out. */
enum { LISTED_TENANTS = 50, LISTED_DATABASES = 50, LISTED_SUBSCRIBERS = 20, LISTED_QUERIES = 20 };

enum { LAG_STEP = 100 }; /* Smaller differences do not reorder the workers. */

/* The few items with the highest scores, highest first. */
struct ranking {
    size_t limit;
    size_t count;
    struct rank {
        double score;
        const void *item;
    } ranks[WORKERS_MAX + 1];
};

/* The laggards of one `sub` of one tenant. */
struct subscriber {
    struct slice key; /* The address of its account, then the sub. */
    const struct account *account;
    struct slice sub;
    const struct subscription *rearmost;
    uint64_t laggards;
    uint64_t behind;
    uint64_t behind_bytes;
};

/* One query of one tenant, on all workers. */
struct query_total {
    struct slice key; /* As a subscriber's, with the query's name. */
    const struct account *account;
    Wire__QueryCost cost;
};

struct worker_total {
    const struct database *database; /* In which it is furthest behind. */
    uint64_t lag;
    uint64_t sweep_lag;
};

struct census {
    struct router_core *core;
    struct reports *reports;
    struct arena arena;
    struct table subscribers;
    struct table queries;
    uint64_t laggards;
    struct worker_total workers[WORKERS_MAX];
};

static void rank(struct ranking *ranking, const void *item, double score)
{
    size_t place = ranking->count;
    for (; place && ranking->ranks[place - 1].score < score; place--)
        ranking->ranks[place] = ranking->ranks[place - 1];
    ranking->ranks[place] = (struct rank){score, item};
    ranking->count += ranking->count < ranking->limit;
}

static struct account *account_of(const struct router_core *core, uint32_t database)
{
    return database < core->metrics.by_database.count ? core->metrics.by_database.items[database]
                                                      : NULL;
}

/* Finds or makes the zeroed item of `size` bytes for this text of this tenant. The text counts only
 * as far as a report shows it, so that no two rows can have the same labels. */
static void *total_for(struct census *census, struct table *table, const struct account *account,
                       struct slice text, size_t size)
{
    struct buffer *key = &census->core->scratch;
    buffer_clear(key);
    buffer_put_le64(key, (uintptr_t)account);
    buffer_put(key, report_clip(text, REPORT_TEXT_BYTES_MAX));
    struct slice *item = table_find(table, buffer_slice(key));
    if (!item) {
        item = arena_new(&census->arena, size);
        *item = arena_copy(&census->arena, buffer_slice(key));
        table_insert(table, item);
    }
    return item;
}

static uint64_t behind_head(const struct database *database, uint64_t position)
{
    return database->head > position ? database->head - position : 0;
}

static double silence(const struct router_core *core, const struct respondent *respondent)
{
    return respondent->is_asked ? (double)(core->now - respondent->asked_at) / SECOND : 0;
}

/* NULL if it has never answered. */
static void *answer_of(struct census *census, const struct respondent *respondent,
                       const ProtobufCMessageDescriptor *type)
{
    struct slice frame = buffer_slice(&respondent->answer);
    return frame.size ? frame_take(&frame, type, &census->arena) : NULL;
}

/* ---- Subscribers */

static uint64_t waiting_bytes(const struct subscription *laggard)
{
    if (!laggard->is_lagging)
        return 0;
    const struct cursor *prelude = &laggard->prelude;
    return laggard->view->backlog->end - laggard->offset +
           (prelude->backlog ? prelude->backlog->end - prelude->offset : 0);
}

/* `last` is the subscriber of the laggard before, which is nearly always this one's too. */
static void count_laggard(struct census *census, struct account *account,
                          const struct subscription *laggard, struct subscriber **last)
{
    const struct caller *caller =
        laggard->pass && laggard->pass->guest ? laggard->pass->guest : laggard->connection->caller;
    struct slice sub = slice_of_text(caller->access.sub);
    if (!*last || !slice_equal((*last)->sub, sub))
        *last = total_for(census, &census->subscribers, account, sub, sizeof **last);
    struct subscriber *subscriber = *last;
    uint64_t behind = behind_head(laggard->connection->database,
                                  laggard->start.kind == START_AT_HEAD ? laggard->asked_head
                                                                       : laggard->start.position);
    if (!subscriber->rearmost || behind > subscriber->behind) {
        subscriber->rearmost = laggard;
        subscriber->behind = behind;
    }
    subscriber->account = account;
    subscriber->sub = sub;
    subscriber->laggards++;
    subscriber->behind_bytes += waiting_bytes(laggard);
    account->now.laggards++;
    census->laggards++;
}

static void count_unsettled(struct census *census, struct account *account, const struct list *list)
{
    struct subscriber *last = NULL;
    LIST_EACH (struct subscription, subscription, list, in_standing) {
        const struct view *view = subscription->view;
        if (subscription->is_lagging || (!view && subscription->standing == STANDING_TRAILING))
            count_laggard(census, account, subscription, &last);
        if (view && view->worker && view->state == VIEW_BEHIND) {
            uint64_t *lag = &census->workers[view->worker->index].sweep_lag;
            *lag = later(*lag, behind_head(view->topic->database, view->last.position));
        }
    }
}

static void count_connections(struct census *census)
{
    const struct router_core *core = census->core;
    TABLE_EACH (struct account, account, &core->metrics.accounts)
        account->now = (struct head_count){0};
    LIST_EACH (struct connection, connection, &core->by_ping, in_all) {
        if (!connection->database)
            continue;
        struct account *account = account_of(core, connection->database->id);
        account->now.connections++;
        account->now.subscriptions += connection->subscription_count;
        account->now.most_subscriptions =
            later(account->now.most_subscriptions, connection->subscription_count);
        account->now.most_streams = later(account->now.most_streams, connection->held_streams);
        count_unsettled(census, account, &connection->trailing);
        count_unsettled(census, account, &connection->unstarted);
    }
}

/* One whose backlog was dropped has no view, and so perhaps no shape. */
static void label_query(struct census *census, const struct subscription *subscription,
                        struct query_label *label)
{
    const struct view *view = subscription->view ? subscription->view : subscription->topic->main;
    struct slice name =
        slice_of_wire(topic_terms(subscription->topic, &census->arena).request->name);
    if (view && view->shape)
        query_label_make(label, name, view->shape->message);
    else
        query_label_set(label, name.size ? name : slice_of_text("#unknown"), slice_of(NULL, 0));
}

static const char *cause_of_lag(const struct subscription *laggard)
{
    if (!outbox_has_room(&laggard->connection->outbox))
        return "not reading";
    return laggard->credit ? "catching up" : "no credit";
}

static void report_subscribers(struct census *census)
{
    struct reports *reports = census->reports;
    struct ranking ranking = {.limit = LISTED_SUBSCRIBERS};
    TABLE_EACH (struct subscriber, subscriber, &census->subscribers)
        rank(&ranking, subscriber, (double)subscriber->behind);
    for (size_t i = 0; i < ranking.count; i++) {
        const struct subscriber *subscriber = ranking.ranks[i].item;
        struct query_label label;
        label_query(census, subscriber->rearmost, &label);
        reports_text(reports, FIGURE_SUBSCRIBERS_TENANT, subscriber->account->name);
        reports_text(reports, FIGURE_SUBSCRIBERS_SUB, subscriber->sub);
        reports_text(reports, FIGURE_SUBSCRIBERS_QUERY, slice_of_text(label.name));
        reports_text(reports, FIGURE_SUBSCRIBERS_OUTLINE, slice_of_text(label.outline));
        reports_text(reports, FIGURE_SUBSCRIBERS_CAUSE,
                     slice_of_text(cause_of_lag(subscriber->rearmost)));
        reports_count(reports, FIGURE_SUBSCRIBERS_LAGGARDS, subscriber->laggards);
        reports_count(reports, FIGURE_SUBSCRIBERS_BEHIND, subscriber->behind);
        reports_count(reports, FIGURE_SUBSCRIBERS_BEHIND_BYTES, subscriber->behind_bytes);
    }
}

/* ---- Tenants */

static void count_memory(struct router_core *core, struct slice tenant, uint64_t used,
                         uint64_t share)
{
    struct account *account = table_find(&core->metrics.accounts, tenant);
    if (!account)
        return;
    account->now.memory += used;
    account->now.most_memory = later(account->now.most_memory, used);
    account->now.fullness = fmax(account->now.fullness, (double)used / (double)later(share, 1));
}

static void count_quota(void *core, struct slice tenant, const struct quota *quota)
{
    count_memory(core, tenant, quota_used(quota), quota_share(quota));
}

/* Local workers are in the router's own process, and so in its quotas. */
static void count_all_memory(struct census *census)
{
    quota_visit_all(count_quota, census->core);
    VECTOR_EACH (worker, &census->core->workers) {
        const Wire__Costs *costs = (*worker)->is_remote ? answer_of(census, &(*worker)->respondent,
                                                                    &wire__costs__descriptor)
                                                        : NULL;
        for (size_t i = 0; costs && i < costs->n_tenants; i++)
            count_memory(census->core, slice_of_wire(costs->tenants[i]->name),
                         costs->tenants[i]->used, costs->tenants[i]->share);
    }
}

static double ceiling_used(const struct account *account, enum ceiling_kind ceiling)
{
    const double used[CEILING_COUNT] = {
        (double)account->now.most_subscriptions, (double)account->now.subscriptions,
        account->commit_rate.per_second,         (double)account->fact_bytes,
        (double)account->now.most_streams,       (double)account->leases,
        (double)account->now.most_memory};
    return used[ceiling];
}

/* Those that a ceiling has refused lately come first; then those nearest to one. Where a tenant has
 * no ceiling, it is held against a usual one. */
static double pressure(const struct router_core *core, const struct account *account)
{
    static const double usual[CEILING_COUNT] = {2e5, 1e6, 1e6, 64e9, 2e4, 1e6, 64e9};
    double most = account->now.fullness;
    for (enum ceiling_kind i = 0; i < CEILING_COUNT; i++)
        most = fmax(most, ceiling_used(account, i) /
                              (account->limits[i] ? (double)account->limits[i] : usual[i]));
    return most + (core->now < account->refused_until ? 1e6 : 0);
}

static void report_tenant(struct reports *reports, const struct account *account)
{
    reports_text(reports, FIGURE_TENANTS_NAME, account->name);
    reports_count(reports, FIGURE_TENANTS_CONNECTIONS, account->now.connections);
    reports_count(reports, FIGURE_TENANTS_SUBSCRIPTIONS, account->now.subscriptions);
    reports_count(reports, FIGURE_TENANTS_LAGGARDS, account->now.laggards);
    reports_count(reports, FIGURE_TENANTS_COMMITS, account->commits);
    reports_number(reports, FIGURE_TENANTS_COMMIT_RATE, account->commit_rate.per_second);
    reports_count(reports, FIGURE_TENANTS_FACT_BYTES, account->fact_bytes);
    reports_count(reports, FIGURE_TENANTS_MEMORY, account->now.memory);
    reports_number(reports, FIGURE_TENANTS_SHARE_USED, account->now.fullness);
    reports_count(reports, FIGURE_TENANTS_REFUSALS, account->refusals);
    for (enum ceiling_kind i = 0; i < CEILING_COUNT; i++) {
        reports_text(reports, FIGURE_CEILINGS_TENANT, account->name);
        reports_text(reports, FIGURE_CEILINGS_NAME, slice_of_text(ceiling_name(i)));
        reports_number(reports, FIGURE_CEILINGS_USED, ceiling_used(account, i));
        reports_count(reports, FIGURE_CEILINGS_LIMIT, account->limits[i]);
        reports_count(reports, FIGURE_CEILINGS_REFUSALS, account->ceiling_refusals[i]);
    }
}

static void report_tenants(struct census *census)
{
    const struct router_core *core = census->core;
    struct ranking ranking = {.limit = LISTED_TENANTS};
    TABLE_EACH (struct account, account, &core->metrics.accounts) {
        rate_read(&account->commit_rate, core->now - core->metrics.counted_at);
        rank(&ranking, account, pressure(core, account));
    }
    for (size_t i = 0; i < ranking.count; i++)
        report_tenant(census->reports, ranking.ranks[i].item);
}

/* ---- Databases and workers */

/* Returns the least position that a worker has scanned there. */
static uint64_t note_lags(struct census *census, const struct database *database)
{
    uint64_t least = database->head;
    for (size_t i = 0; i < database->posts.count; i++) {
        const struct post *post = database->posts.items[i];
        struct worker_total *worker = &census->workers[i];
        uint64_t lag = behind_head(database, post->scanned);
        if (!post->current_views)
            continue;
        least = post->scanned < least ? post->scanned : least;
        if (!worker->database || lag > worker->lag ||
            (lag == worker->lag && database->head > worker->database->head)) {
            worker->database = database;
            worker->lag = lag;
        }
    }
    return least;
}

static void report_databases(struct census *census)
{
    struct reports *reports = census->reports;
    struct ranking ranking = {.limit = LISTED_DATABASES};
    TABLE_EACH (struct database, database, &census->core->databases) {
        note_lags(census, database);
        rank(&ranking, database, (double)database->head);
    }
    for (size_t i = 0; i < ranking.count; i++) {
        const struct database *database = ranking.ranks[i].item;
        reports_text(reports, FIGURE_DATABASES_TENANT, database->tenant->name);
        reports_text(reports, FIGURE_DATABASES_NAME, database->name);
        reports_count(reports, FIGURE_DATABASES_HEAD, database->head);
        reports_count(reports, FIGURE_DATABASES_SCANNED, note_lags(census, database));
        reports_count(reports, FIGURE_DATABASES_DELIVERED, database->delivered);
    }
}

static void add_query(struct census *census, const Wire__QueryCost *cost)
{
    const struct account *account = account_of(census->core, cost->database);
    if (!account)
        return;
    struct query_total *total =
        total_for(census, &census->queries, account, slice_of_wire(cost->name), sizeof *total);
    total->account = account;
    total->cost.name = cost->name;
    total->cost.outline = cost->outline;
    total->cost.load += cost->load;
    total->cost.step_rate += cost->step_rate;
    total->cost.evaluation_rate += cost->evaluation_rate;
    total->cost.rerun_rate += cost->rerun_rate;
}

/* Containers can have one host name and process id, and a worker may be back before it is missed.
 */
static struct slice distinct_name(struct router_core *core, const struct worker_link *worker)
{
    buffer_clear(&core->scratch);
    buffer_put_text(&core->scratch, worker->name);
    for (struct worker_link **older = core->workers.items; *older != worker; older++) {
        if (strcmp((*older)->name, worker->name) == 0) {
            buffer_printf(&core->scratch, "#%d", worker->index);
            break;
        }
    }
    return buffer_slice(&core->scratch);
}

static void report_worker(struct census *census, const struct worker_link *worker)
{
    static const Wire__Costs none = WIRE__COSTS__INIT;
    struct reports *reports = census->reports;
    const struct worker_total *total = &census->workers[worker->index];
    const struct database *database = total->database;
    const Wire__Costs *costs = answer_of(census, &worker->respondent, &wire__costs__descriptor);
    costs = costs ? costs : &none;
    struct histogram turns = histogram_from_wire(costs->turns);
    struct slice empty = slice_of_text("");
    reports_text(reports, FIGURE_WORKERS_NAME, distinct_name(census->core, worker));
    reports_count(reports, FIGURE_WORKERS_VIEWS, worker->view_count);
    reports_text(reports, FIGURE_WORKERS_TENANT, database ? database->tenant->name : empty);
    reports_text(reports, FIGURE_WORKERS_DATABASE, database ? database->name : empty);
    reports_count(reports, FIGURE_WORKERS_HEAD, database ? database->head : 0);
    reports_count(reports, FIGURE_WORKERS_SCANNED, database ? database->head - total->lag : 0);
    reports_count(reports, FIGURE_WORKERS_LAG, total->lag);
    reports_count(reports, FIGURE_WORKERS_SWEEP_LAG, total->sweep_lag);
    reports_number(reports, FIGURE_WORKERS_SILENCE, silence(census->core, &worker->respondent));
    reports_number(reports, FIGURE_WORKERS_LOAD, costs->load);
    reports_count(reports, FIGURE_WORKERS_BUDGET, costs->budget);
    reports_count(reports, FIGURE_WORKERS_BUDGET_USED, costs->budget_used);
    reports_count(reports, FIGURE_WORKERS_EVALUATIONS, worker->evaluations);
    reports_count(reports, FIGURE_WORKERS_RERUNS, worker->reruns);
    reports_count(reports, FIGURE_WORKERS_SWEEPS, worker->sweeps);
    reports_histogram(reports, FIGURE_WORKERS_TURN_TIME, &turns);
    for (size_t i = 0; i < costs->n_queries; i++)
        add_query(census, costs->queries[i]);
}

static void report_workers(struct census *census)
{
    struct ranking ranking = {.limit = WORKERS_MAX};
    VECTOR_EACH (worker, &census->core->workers) {
        const struct worker_total *total = &census->workers[(*worker)->index];
        uint64_t steps = (total->lag + total->sweep_lag) / LAG_STEP;
        rank(&ranking, *worker, (*worker)->respondent.is_asked ? INFINITY : (double)steps);
    }
    for (size_t i = 0; i < ranking.count; i++)
        report_worker(census, ranking.ranks[i].item);
}

static void report_queries(struct census *census)
{
    struct reports *reports = census->reports;
    struct ranking ranking = {.limit = LISTED_QUERIES};
    TABLE_EACH (struct query_total, total, &census->queries)
        rank(&ranking, total, total->cost.load);
    for (size_t i = 0; i < ranking.count; i++) {
        const struct query_total *total = ranking.ranks[i].item;
        reports_text(reports, FIGURE_QUERIES_TENANT, total->account->name);
        reports_text(reports, FIGURE_QUERIES_NAME, slice_of_wire(total->cost.name));
        reports_text(reports, FIGURE_QUERIES_OUTLINE, slice_of_wire(total->cost.outline));
        reports_number(reports, FIGURE_QUERIES_LOAD, total->cost.load);
        reports_number(reports, FIGURE_QUERIES_STEPS, total->cost.step_rate);
        reports_number(reports, FIGURE_QUERIES_EVALUATIONS, total->cost.evaluation_rate);
        reports_number(reports, FIGURE_QUERIES_RERUNS, total->cost.rerun_rate);
    }
}

/* ---- The whole */

static void report_server(const struct census *census, const Wire__Vitals *vitals)
{
    const struct router_core *core = census->core;
    const struct metrics *metrics = &core->metrics;
    struct reports *reports = census->reports;
    size_t views = 0;
    size_t unplaced = core->placement.view_count;
    VECTOR_EACH (worker, &core->workers) {
        views += (*worker)->view_count;
        unplaced -= (*worker)->load;
    }

    reports_number(reports, FIGURE_SERVER_UPTIME,
                   (double)(core->now - metrics->started_at) / SECOND);
    reports_number(reports, FIGURE_SERVER_CPU, vitals->cpu_seconds);
    reports_count(reports, FIGURE_SERVER_MEMORY, vitals->memory_bytes);
    reports_count(reports, FIGURE_SERVER_BUDGET, quota_budget());
    reports_count(reports, FIGURE_SERVER_BUDGET_USED, quota_budget_used());
    reports_count(reports, FIGURE_SERVER_MEMORY_REFUSALS, metrics->memory_refusals);
    reports_count(reports, FIGURE_SERVER_TENANTS, metrics->accounts.count);
    reports_count(reports, FIGURE_SERVER_WORKERS, reports->sections[SECTION_WORKERS].n_rows);
    reports_count(reports, FIGURE_SERVER_CONNECTIONS, core->peers.count);
    reports_count(reports, FIGURE_SERVER_SUBSCRIPTIONS, core->subscription_count);
    reports_count(reports, FIGURE_SERVER_VIEWS, views);
    reports_count(reports, FIGURE_SERVER_UNPLACED, unplaced);
    reports_count(reports, FIGURE_SERVER_LAGGARDS, census->laggards);
    reports_count(reports, FIGURE_SERVER_BACKLOG, core->backlogs.memory_bytes);
    reports_count(reports, FIGURE_SERVER_COMMITS, histogram_count(&metrics->commit_times));
    reports_count(reports, FIGURE_SERVER_WAITING, core->held_bytes);
    reports_count(reports, FIGURE_SERVER_UPDATES, metrics->updates);
    reports_count(reports, FIGURE_SERVER_UPDATE_BYTES, metrics->update_bytes);
    reports_count(reports, FIGURE_SERVER_REPLAYS, metrics->replays);
    reports_count(reports, FIGURE_SERVER_REHYDRATES, metrics->rehydrates);
    reports_histogram(reports, FIGURE_SERVER_COMMIT_TIME, &metrics->commit_times);

    /* Every code is there from the start, or Prometheus would miss its first rise. */
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++) {
        if (code == ERROR_NO_MEMORY || code == ERROR_TIMEOUT)
            continue;
        reports_text(reports, FIGURE_REFUSALS_CODE, slice_of_text(error_name(code)));
        reports_count(reports, FIGURE_REFUSALS_COUNT, metrics->refusals[code]);
    }
}

static void report_journal(const struct census *census, const Wire__Vitals *vitals)
{
    struct reports *reports = census->reports;
    struct histogram syncs = histogram_from_wire(vitals->syncs);
    struct histogram lateness = histogram_from_wire(vitals->tick_lateness);
    reports_number(reports, FIGURE_JOURNAL_SILENCE,
                   silence(census->core, &census->core->metrics.journal));
    reports_count(reports, FIGURE_JOURNAL_POSITIONS, vitals->positions);
    reports_count(reports, FIGURE_JOURNAL_TICKS, histogram_count(&lateness));
    reports_count(reports, FIGURE_JOURNAL_FAILING, vitals->is_failing != 0);
    reports_count(reports, FIGURE_JOURNAL_HELD, vitals->is_held != 0);
    reports_number(reports, FIGURE_JOURNAL_CLOCK_LEAP, (double)vitals->clock_leap_ms / 1000);
    reports_number(reports, FIGURE_JOURNAL_CLOCK_AHEAD, (double)vitals->clock_ahead_ms / 1000);
    reports_histogram(reports, FIGURE_JOURNAL_SYNC_TIME, &syncs);
    reports_histogram(reports, FIGURE_JOURNAL_LATENESS, &lateness);
    reports_count(reports, FIGURE_JOURNAL_FILE_BYTES, vitals->journal_bytes);
    reports_count(reports, FIGURE_JOURNAL_INDEX_BYTES, vitals->index_bytes);
    reports_count(reports, FIGURE_JOURNAL_UPDATE_LOG_BYTES, vitals->update_log_bytes);
    reports_count(reports, FIGURE_JOURNAL_DISK_FREE, vitals->disk_free_bytes);
    reports_count(reports, FIGURE_JOURNAL_DISK_SIZE, vitals->disk_bytes);
}

static void report_followers(struct reports *reports, const Wire__Vitals *vitals)
{
    for (size_t i = 0; i < vitals->n_followers; i++) {
        const Wire__Follower *follower = vitals->followers[i];
        reports_text(reports, FIGURE_FOLLOWERS_TENANT, slice_of_wire(follower->tenant));
        reports_text(reports, FIGURE_FOLLOWERS_DATABASE, slice_of_wire(follower->database));
        reports_text(reports, FIGURE_FOLLOWERS_SLOT, slice_of_wire(follower->slot));
        reports_text(reports, FIGURE_FOLLOWERS_STATE, slice_of_wire(follower->state));
        reports_count(reports, FIGURE_FOLLOWERS_STALE, follower->is_stale != 0);
        reports_number(reports, FIGURE_FOLLOWERS_LAG, follower->lag_seconds);
        reports_number(reports, FIGURE_FOLLOWERS_LAG_BYTES, follower->lag_bytes);
        reports_number(reports, FIGURE_FOLLOWERS_RETAINED_BYTES, follower->retained_bytes);
    }
}

void census_take(struct router_core *core)
{
    static const Wire__Vitals none = WIRE__VITALS__INIT;
    struct census census = {.core = core, .reports = &core->metrics.reports};
    reports_begin(census.reports, core->database_ms);
    count_connections(&census);
    count_all_memory(&census);
    report_subscribers(&census);
    report_tenants(&census);
    report_databases(&census);
    report_workers(&census);
    report_queries(&census);
    const Wire__Vitals *vitals =
        answer_of(&census, &core->metrics.journal, &wire__vitals__descriptor);
    report_server(&census, vitals ? vitals : &none);
    report_journal(&census, vitals ? vitals : &none);
    report_followers(census.reports, vitals ? vitals : &none);
    core->metrics.counted_at = core->now;
    table_free(&census.subscribers);
    table_free(&census.queries);
    arena_free(&census.arena);
}
