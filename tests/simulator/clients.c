/* Clients and their connections. */
#include <sodium.h>

#include "base/memory.h"
#include "tests/naive/random/sight.h"
#include "tests/simulator/state.h"

#define TOKEN_LIFE_MS (INT64_C(24) * 3600 * 1000)

static int64_t time_to_notice(void)
{
    return schedule.now + some_time(chance(90) ? 5 * MS : 10000 * MS);
}

void channel_cut(struct channel *connection)
{
    if (connection->is_cut)
        return;
    trace_note("connection %u is cut", connection->peer);
    connection->is_cut = true;
    connection->client_notices_at = time_to_notice();
    connection->router_notices_at = time_to_notice();
    wire_cut(&connection->up);
    wire_cut(&connection->down);
    actor_wake(connection->down.reader, connection->client_notices_at);
}

static void release_connection(void *context)
{
    struct channel *connection = context;
    wire_free(&connection->up);
    wire_free(&connection->down);
    free(connection);
}

static void send_frame(struct client *client, struct buffer *frame)
{
    if (!client->connection->is_cut)
        wire_send(&client->connection->up, buffer_slice(frame));
    buffer_free(frame);
}

static void dial(struct client *client)
{
    struct channel *connection = scratch_keep(memory_new(sizeof *connection), release_connection);
    *connection = (struct channel){.peer = ++sim.last_peer,
                                   .era = sim.era,
                                   .up = {&sim.broker.router, &wire__from_client__descriptor},
                                   .down = {&client->actor, &wire__to_client__descriptor}};
    client->connection = connection;
    if (sim.broker.store)
        VECTOR_PUSH(&sim.broker.connections, connection);
    else
        channel_cut(connection);
    struct buffer frame = {0};
    core_greet(&client->core, buffer_slice(&sim.persons[client->person].token), steady_ms(),
               &frame);
    send_frame(client, &frame);
}

static void listen_to_link(struct client *client)
{
    static const struct error lost = {.code = ERROR_UNAVAILABLE, .message = "the link is cut"};
    struct core *core = &client->core;
    struct channel *connection = client->connection;
    for (struct slice frame; core_has_link(core) && wire_take(&connection->down, &frame);) {
        core_receive(core, frame, steady_ms());
        verdict_note_progress(client);
        if (core->state == CORE_UP)
            client->era = connection->era;
    }
    if (!core_has_link(core) || !connection->is_cut)
        return;
    if (connection->client_notices_at <= schedule.now)
        core_link_lost(core, &lost, steady_ms());
    else
        actor_wake(&client->actor, connection->client_notices_at);
}

static void step_client(void *context)
{
    struct client *client = context;
    struct core *core = &client->core;
    if (client->connection)
        listen_to_link(client);
    core_tick(core, steady_ms());
    REQUIRE(core->state != CORE_ENDED, "%s has ended: %s", client->actor.name, core->cause.message);
    if (client->connection && !core_has_link(core)) {
        path_counts[PATH_RESENT] += pipeline_count(core->pipeline);
        channel_cut(client->connection);
        client->connection = NULL;
    }
    if (core->state == CORE_DIALING)
        dial(client);
    core_call_back(core);
    for (struct buffer frame = {0}; core_output(core, &frame);)
        send_frame(client, &frame);
    actor_wake_ms(&client->actor, core_has_work(core) ? steady_ms() : core_deadline(core));
}

static void add_person(size_t index)
{
    struct person *person = &sim.persons[index];
    json_t *claims =
        scratch_json(json_pack("{ss ss s[sss]}", "tenant", "default", "sub", "someone", "rights",
                               "query", "history", index == ADMIN ? "admin" : "commit"));
    person->viewer = (struct viewer){scratch_json(world_claims(&sim.world)), index == ADMIN};
    json_object_update(claims, person->viewer.claims);
    struct error error;
    REQUIRE(!access_sign(claims, wall_ms() + TOKEN_LIFE_MS, sim.trust.keyring.entries.items,
                         &person->token, &error),
            "%s", error.message);
}

void clients_start(void)
{
    for (size_t i = 0; i < CLIENTS; i++) {
        struct client *client = &sim.clients[i];
        client->person = i ? below(PERSONS) : ADMIN;
        if (!sim.persons[client->person].token.size)
            add_person(client->person);
        freshet_options options = {.credit = (uint32_t)PICK(0, 1, 2, 3),
                                   .connect_retry_ms = INT32_MAX,
                                   .separate_progress = chance(20),
                                   .context = client};
        if (options.separate_progress || chance(70))
            options.on_progress = verdict_take_progress;
        uint8_t session[SESSION_BYTES];
        randombytes_buf(session, sizeof session);
        core_init(&client->core, &options, session, steady_ms());
        actor_start(&client->actor, scratch_printf("client %zu", i), step_client, client);
    }
}

void clients_stop(void)
{
    for (size_t i = 0; i < CLIENTS; i++) {
        core_free(&sim.clients[i].core);
        VECTOR_FREE(&sim.clients[i].by_sequence);
    }
    for (size_t i = 0; i < PERSONS; i++)
        buffer_free(&sim.persons[i].token);
}
