/* Turns, and the dispatch of messages. */
#include "base/invariant.h"
#include "base/memory.h"
#include "base/system/database_clock.h"
#include "broker/router/state.h"

#define TIDY_INTERVAL (500 * MILLISECOND)

struct router_core *router_core_new(const struct router_core_options *options)
{
    struct router_core *core = memory_new(sizeof *core);
    core->options = *options;
    core->backlogs.log = options->log;
    return core;
}

static void free_buffers(struct router_core *core)
{
    buffer_free(&core->scratch);
    buffer_free(&core->records);
    buffer_free(&core->gathered);
    buffer_free(&core->journal_frame);
}

void router_core_free(struct router_core **owned)
{
    struct router_core *core = *owned;
    if (!core)
        return;
    LIST_EACH (struct connection, connection, &core->by_ping, in_all)
        connection_free(core, connection);
    calls_free(core);
    commits_free(core);
    admin_free(core);
    callers_free(core);
    survey_free(core);
    tenants_forget_unused(core, INT64_MAX);
    workers_free(core);
    struct table *tables[] = {&core->peers,       &core->sessions, &core->tenants, &core->databases,
                              &core->query_texts, &core->shapes,   &core->topics,  &core->openings};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        table_free(tables[i]);
    handles_free(&core->connections);
    handles_free(&core->views);
    block_release(&core->backlogs.loaded);
    free_buffers(core);
    arena_free(&core->arena);
    free(core);
    *owned = NULL;
}

void router_core_set_time(struct router_core *core, int64_t steady_us, int64_t database_ms)
{
    core->now = steady_us;
    if (clock_step_is_leap(database_ms - core->database_ms))
        core->callers.survey_at = core->callers.due_at = database_ms;
    core->database_ms = database_ms;
    if (database_ms >= core->callers.due_at)
        callers_expire(core);
}

static void unsubscribe(struct router_core *core, struct connection *connection, uint32_t stream)
{
    struct subscription *subscription = subscription_find(connection, stream);
    if (subscription)
        subscription_end(core, subscription, WIRE__ENDED__CAUSE__UNSUBSCRIBED);
}

/* Fails if the connection cannot go on. */
static int take_request(struct router_core *core, struct connection *connection,
                        const Wire__FromClient *message, struct error *error)
{
    bool is_query = message->kind_case == WIRE__FROM_CLIENT__KIND_QUERY ||
                    message->kind_case == WIRE__FROM_CLIENT__KIND_COMMAND;
    if (is_query && connection->query_count >= QUERIES_IN_FLIGHT_MAX)
        return FAIL(error, ERROR_PROTOCOL, "more than %d queries and commands await answers",
                    QUERIES_IN_FLIGHT_MAX);
    switch (message->kind_case) {
    case WIRE__FROM_CLIENT__KIND_COMMITS:
        return commits_accept(core, connection, message->commits, error);
    case WIRE__FROM_CLIENT__KIND_QUERY:
        return subscription_query(core, connection, message->query, error);
    case WIRE__FROM_CLIENT__KIND_SUBSCRIBE:
        return subscription_watch(core, connection, message->subscribe, error);
    case WIRE__FROM_CLIENT__KIND_UNSUBSCRIBE:
        unsubscribe(core, connection, message->unsubscribe->stream);
        return 0;
    case WIRE__FROM_CLIENT__KIND_CREDIT:
        if (message->credit->n_streams != message->credit->n_updates)
            return FAIL(error, ERROR_PROTOCOL, "a Credit's streams and updates differ in number");
        replay_credit(core, connection, message->credit);
        return 0;
    case WIRE__FROM_CLIENT__KIND_ASK_PROGRESS:
        progress_ask(core, connection, message->ask_progress->position);
        return 0;
    case WIRE__FROM_CLIENT__KIND_COMMAND:
        if (subscription_find(connection, message->command->stream))
            return FAIL(error, ERROR_PROTOCOL, "stream %u is already in use",
                        message->command->stream);
        admin_run(core, connection, message->command);
        return 0;
    case WIRE__FROM_CLIENT__KIND_RENEW:
        connection_renew(core, connection, slice_of_wire(message->renew->token));
        return 0;
    case WIRE__FROM_CLIENT__KIND_RENEW_WATCH:
        subscription_renew(core, connection, message->renew_watch);
        return 0;
    case WIRE__FROM_CLIENT__KIND_OFFER:
    case WIRE__FROM_CLIENT__KIND_OUTCOME:
    case WIRE__FROM_CLIENT__KIND_SETTLED:
        return host_take(core, connection, message, error);
    default:
        return FAIL(error, ERROR_PROTOCOL, "a message is of no kind that may follow a Hello");
    }
}

static void take_requests(struct router_core *core, struct connection *connection,
                          struct slice frame)
{
    struct error error;
    while (frame.size) {
        arena_clear(&core->arena);
        const Wire__FromClient *message =
            frame_take(&frame, &wire__from_client__descriptor, &core->arena);
        if (message && message->kind_case == WIRE__FROM_CLIENT__KIND_GOODBYE) {
            connection_free(core, connection);
            return;
        }
        int code = 0;
        if (!message)
            code = FAIL(&error, ERROR_PROTOCOL, "a message is malformed");
        else if (!connection->database)
            code = FAIL(&error, ERROR_PROTOCOL, "a message came before the Welcome");
        else if (!connection->is_leaving)
            code = take_request(core, connection, message, &error);
        if (code) {
            connection_dismiss(core, connection, &error);
            return;
        }
    }
}

void router_core_from_client(struct router_core *core, struct slice peer, struct slice frame)
{
    struct connection *connection = table_find(&core->peers, peer);
    if (connection) {
        outbox_retry(core, connection);
        take_requests(core, connection, frame);
    } else {
        arena_clear(&core->arena);
        connection_greet(core, peer, frame);
    }
}

static const Wire__FromJournal *take_from_journal(struct router_core *core, struct slice *frame)
{
    arena_clear(&core->arena);
    if (!frame->size)
        return NULL;
    const Wire__FromJournal *message =
        frame_take(frame, &wire__from_journal__descriptor, &core->arena);
    INVARIANT(message);
    return message;
}

void router_core_from_journal(struct router_core *core, struct slice frame)
{
    const Wire__FromJournal *message;
    while ((message = take_from_journal(core, &frame))) {
        if (message->kind_case == WIRE__FROM_JOURNAL__KIND_WRITTEN) {
            commits_written(core, message->written);
        } else if (message->kind_case == WIRE__FROM_JOURNAL__KIND_HEAD) {
            struct database *database = database_find(core, message->head->database);
            if (database) {
                database_reach(core, database, message->head->position);
                suspensions_take_head(core, database, message->head);
            }
        } else if (message->kind_case == WIRE__FROM_JOURNAL__KIND_ATTACHED) {
            connection_attached(core, message->attached);
        } else if (message->kind_case == WIRE__FROM_JOURNAL__KIND_TASK_DONE) {
            admin_done(core, message->task_done);
        } else if (message->kind_case == WIRE__FROM_JOURNAL__KIND_USAGE) {
            tally_usage(core, message->usage);
        } else if (message->kind_case == WIRE__FROM_JOURNAL__KIND_VITALS) {
            survey_take(&core->metrics.journal, &message->vitals->base);
        }
    }
}

static void send_to_parts(struct router_core *core)
{
    const struct router_core_ports *ports = &core->options.ports;
    if (core->journal_frame.size)
        ports->to_journal(ports->context, buffer_slice(&core->journal_frame));
    buffer_clear(&core->journal_frame);
    VECTOR_EACH (worker, &core->workers) {
        if ((*worker)->frame.size)
            ports->to_worker(ports->context, (*worker)->peer, buffer_slice(&(*worker)->frame));
        buffer_clear(&(*worker)->frame);
    }
}

static bool has_frames_for_parts(const struct router_core *core)
{
    VECTOR_EACH (worker, &core->workers)
        if ((*worker)->frame.size)
            return true;
    return core->journal_frame.size;
}

/* Gives back what a burst took. Only at the end of a turn. */
static void tidy(struct router_core *core)
{
    core->tidy_at = core->now + TIDY_INTERVAL;
    views_tidy(core);
    tenants_forget_unused(core, core->now - SECOND);
    block_release(&core->backlogs.loaded);
    if (has_frames_for_parts(core))
        return;
    VECTOR_EACH (worker, &core->workers)
        buffer_free(&(*worker)->frame);
    free_buffers(core);
}

int router_core_end_turn(struct router_core *core)
{
    int64_t next_step = placement_step(core);
    core->wake_at = core->now + TIDY_INTERVAL;
    commits_pass_on(core);
    suspensions_expire(core);
    replay_run(core);
    calls_run(core);
    replay_bound_memory(core);
    send_to_parts(core);
    wake_by(core, next_step);
    survey_turn(core);
    progress_report(core);
    connections_ping(core);
    outboxes_send(core);
    if (core->now >= core->tidy_at)
        tidy(core);

    /* Sending may have found connections gone, or able to take more. */
    if (has_frames_for_parts(core) || !list_is_empty(&core->replaying) ||
        !list_is_empty(&core->stirred_calls))
        return 0;
    wake_by(core, core->now + (core->callers.due_at - core->database_ms) * MILLISECOND);
    int64_t wait = core->wake_at - core->now;
    return wait > 0 ? (int)((wait + MILLISECOND - 1) / MILLISECOND) : 0;
}

struct quota *router_core_quota(const struct router_core *core, struct slice peer)
{
    const struct connection *connection = table_find(&core->peers, peer);
    return connection && connection->database ? connection->database->tenant->memory.quota : NULL;
}

size_t router_core_connection_count(const struct router_core *core)
{
    return core->peers.count;
}

size_t router_core_worker_count(const struct router_core *core)
{
    return core->workers.count;
}

int64_t router_core_contended_until(const struct router_core *core)
{
    return core->contended_until;
}

void router_core_drain(struct router_core *core)
{
    core->is_draining = true;
    LIST_EACH (struct connection, connection, &core->by_ping, in_all)
        connection_leave(core, connection, NULL);
}

bool router_core_is_drained(const struct router_core *core)
{
    return core->is_draining && !core->peers.count;
}
