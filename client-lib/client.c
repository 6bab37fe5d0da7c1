#include "client-lib/client.h"

#include <limits.h>
#include <poll.h>
#include <sodium.h>

#include "base/memory.h"
#include "base/system/clock.h"
#include "base/value/instant.h"

enum {
    TIMEOUT_MS_DEFAULT = 30000,
    FRAMES_PER_TURN = 64, /* Then the host gets its thread back. */
    HANDSHAKE_TRIES = 3,
    GOODBYE_LINGER_MS = 200,
    IDLE_FRAME_BYTES_MAX = 1 << 20,
};

const char *freshet_version(void)
{
    return FRESHET_VERSION;
}

static void send_frame(freshet_client *client)
{
    struct buffer *frame = &client->frame;
    client->send_failed = frame->failed || !link_send(&client->link, buffer_slice(frame));
    if (frame->capacity > IDLE_FRAME_BYTES_MAX)
        buffer_free(frame);
    buffer_clear(frame);
}

static void send_queued(freshet_client *client)
{
    while (!client->send_failed && core_output(&client->core, &client->frame))
        send_frame(client);
}

static void close_link(freshet_client *client, int linger_ms)
{
    doorbell_remove_link(&client->doorbell, &client->link);
    link_close(&client->link, linger_ms);
    client->send_failed = client->monitor_rang = false;
}

static void dial(freshet_client *client, int64_t now)
{
    struct error cause;
    if (client->core.cause.code)
        creds_refresh(&client->creds);
    int code = link_open(&client->link, client->creds.endpoint,
                         client->creds.is_encrypted ? &client->creds.keys : NULL, &cause);
    if (!code && !doorbell_add_link(&client->doorbell, &client->link))
        code = FAIL(&cause, ERROR_UNAVAILABLE, "cannot watch a socket: %m");
    if (code) {
        close_link(client, 0);
        core_link_lost(&client->core, &cause, now);
        return;
    }
    core_greet(&client->core, slice_of_text(client->creds.token), now, &client->frame);
    send_frame(client);
}

/* A server hangs up without a word on a wrong server key, just as one does that is ending. Only the
 * first kind does so again and again. Keys that have worked before are given every chance. */
static void report_failed_handshake(freshet_client *client, int64_t now)
{
    if (!client->core.was_ever_up && ++client->failed_handshakes < HANDSHAKE_TRIES) {
        close_link(client, 0);
        dial(client, now);
        return;
    }
    struct error cause;
    error_set(&cause, client->core.was_ever_up ? ERROR_UNAVAILABLE : ERROR_UNAUTHENTICATED,
              "the handshake with %.200s failed: %s", client->creds.endpoint,
              client->creds.is_encrypted
                  ? "the creds file's \"serverKey\" is not that server's, or it does not encrypt"
                  : "if that server encrypts, connect with a creds file from 'freshet creds'");
    core_link_lost(&client->core, &cause, now);
}

static void report_broken_link(freshet_client *client, int64_t now)
{
    struct error cause;
    enum link_break kind = link_take_break(&client->link);
    if (kind == LINK_IPV6_UNTRIED) {
        close_link(client, 0);
        dial(client, now);
        return;
    }
    if (kind == LINK_HANDSHAKE_FAILED) {
        report_failed_handshake(client, now);
        return;
    }
    client->failed_handshakes = 0;
    if (kind == LINK_KEY_REFUSED)
        error_set(
            &cause, ERROR_UNAUTHENTICATED,
            "%.200s does not admit the creds file's \"clientKey\"; it may have been withdrawn",
            client->creds.endpoint);
    else if (client->core.state == CORE_UP)
        error_set(&cause, ERROR_UNAVAILABLE, "the link to %.200s was lost", client->creds.endpoint);
    else
        error_set(&cause, ERROR_UNAVAILABLE, "no server answers at %.200s%s",
                  client->creds.endpoint,
                  client->core.was_ever_up ? "" : "; " HOW_TO_START_A_SERVER);
    core_link_lost(&client->core, &cause, now);
}

struct turn {
    bool has_news; /* Callbacks may have been made. */
    bool ran_out_of_memory;
};

static void exchange(freshet_client *client, int64_t now, struct turn *turn)
{
    struct core *core = &client->core;
    zmq_msg_t frame;
    send_queued(client);
    for (int left = FRAMES_PER_TURN;
         left && core_has_link(core) && link_receive(&client->link, &frame); left--) {
        turn->has_news = true;
        struct slice bytes = slice_of(zmq_msg_data(&frame), zmq_msg_size(&frame));
        turn->ran_out_of_memory |= core_receive(core, bytes, now) != 0;
        zmq_msg_close(&frame);
        send_queued(client);
    }
}

static void check_link(freshet_client *client, int64_t now, struct turn *turn)
{
    if (client->send_failed) {
        struct error cause;
        error_no_memory(&cause);
        core_link_lost(&client->core, &cause, now);
        turn->ran_out_of_memory = true;
    } else if (client->monitor_rang && !client->link.may_have_input) {
        /* Only now, as the last frame may be a Dismissal that says why. */
        client->monitor_rang = false;
        if (link_is_broken(&client->link))
            report_broken_link(client, now);
    }
}

static struct turn take_turn(freshet_client *client, int64_t now)
{
    struct core *core = &client->core;
    enum core_state state_before = core->state;
    struct turn turn = {0};
    client->is_processing = true;
    if (core_has_link(core))
        exchange(client, now, &turn);
    if (core_has_link(core))
        check_link(client, now, &turn);
    core_tick(core, now);
    if (client->link.socket && !core_has_link(core))
        close_link(client, 0);
    if (core->state == CORE_DIALING)
        dial(client, now);
    turn.has_news |= core_settle(core) || core->state != state_before;
    turn.has_news |= tables_settle(&client->tables, &core->streams);
    if (core->hosting)
        core->hosting->end_turn(core->hosting, now);
    client->is_processing = false;
    return turn;
}

static bool is_due(const freshet_client *client)
{
    return client->link.may_have_input || client->send_failed || client->monitor_rang ||
           client->tables.has_news || core_has_work(&client->core);
}

void client_stir(freshet_client *client)
{
    if (client->doorbell.is_open && !client->is_processing)
        doorbell_set(&client->doorbell, is_due(client), core_deadline(&client->core));
}

/* False if a signal cut it short. */
static bool sleep_until(freshet_client *client, int64_t until, int64_t now)
{
    if (core_deadline(&client->core) < until)
        until = core_deadline(&client->core);
    int64_t wait_ms = is_due(client) || until < now ? 0 : until - now;
    struct pollfd fds[LINK_FD_COUNT] = {{client->link.fds[0], POLLIN, 0},
                                        {client->link.fds[1], POLLIN, 0}};
    int ready = poll(fds, client->link.socket ? LINK_FD_COUNT : 0,
                     wait_ms < INT_MAX ? (int)wait_ms : INT_MAX);
    client->monitor_rang |= fds[LINK_MONITOR_FD].revents != 0;
    return ready >= 0;
}

static int process_until(freshet_client *client, int64_t until, int64_t now, struct error *error)
{
    struct turn turn = take_turn(client, now);
    /* Even with no time to wait it looks once, which is how the monitor is heard. */
    while (!turn.has_news && sleep_until(client, until, now)) {
        now = clock_steady_ms();
        turn = take_turn(client, now);
        if (now >= until)
            break;
    }
    client_stir(client);
    if (client_check_open(client, error))
        return (int)error->code;
    return turn.ran_out_of_memory ? error_no_memory(error) : 0;
}

int client_check_open(const freshet_client *client, struct error *error)
{
    if (client->core.state != CORE_ENDED)
        return 0;
    *error = client->core.cause;
    return (int)error->code;
}

int client_check_may_block(const freshet_client *client, struct error *error)
{
    if (client->is_processing)
        return FAIL(error, ERROR_USAGE, "a callback must not process or block; use an _async call");
    return client_check_open(client, error);
}

static int64_t deadline_after(int timeout_ms, int64_t now)
{
    return timeout_ms < 0 ? INSTANT_NEVER : now + timeout_ms;
}

int client_process_now(freshet_client *client, struct error *error)
{
    int64_t now = clock_steady_ms();
    return process_until(client, now, now, error);
}

freshet_code freshet_process(freshet_client *client, int timeout_ms, freshet_error *error)
{
    struct error cause;
    if (client->thread) {
        error_set(&cause, ERROR_USAGE, "the library's thread processes this client");
        return error_export(&cause, error);
    }
    int64_t now = clock_steady_ms();
    if (client_check_may_block(client, &cause) ||
        process_until(client, deadline_after(timeout_ms, now), now, &cause))
        return error_export(&cause, error);
    return FRESHET_OK;
}

static int await_turn(freshet_client *client, int64_t until, int64_t now, struct error *error)
{
    if (!client->thread)
        return process_until(client, until, now, error);
    freshet_flush(client);
    thread_await_turn(client->thread, until);
    return client_check_open(client, error);
}

int client_await_for(freshet_client *client, int timeout_ms, client_goal_fn *is_done,
                     const void *goal, const char *what, struct error *error)
{
    if (client_check_may_block(client, error))
        return (int)error->code;
    int64_t now = clock_steady_ms();
    int64_t until = deadline_after(timeout_ms, now);
    for (bool has_looked = false; !is_done(client, goal); has_looked = true) {
        if (has_looked && now >= until)
            return FAIL(error, ERROR_TIMEOUT, "no %s from %.200s within %d ms%s", what,
                        client->creds.endpoint, timeout_ms,
                        client->core.state == CORE_UP ? "" : "; the link is down");
        if (await_turn(client, until, now, error))
            return (int)error->code;
        now = clock_steady_ms();
    }
    return 0;
}

void freshet_flush(freshet_client *client)
{
    LOCK_CLIENT(client);
    if (client->is_processing) /* It sends when the callback returns. */
        return;
    send_queued(client);
    if (client->doorbell.is_open && client->link.may_have_input)
        link_check_input(&client->link);
    client_stir(client);
}

int freshet_fd(freshet_client *client)
{
    LOCK_CLIENT(client);
    struct doorbell *doorbell = &client->doorbell;
    if (!doorbell->is_open &&
        !(doorbell_open(doorbell) && doorbell_add_link(doorbell, &client->link))) {
        doorbell_close(doorbell);
        return -1;
    }
    client_stir(client);
    return doorbell->epoll;
}

static bool is_up(freshet_client *client, const void *goal)
{
    (void)goal;
    return client->core.state == CORE_UP;
}

static int open_client(freshet_options options, freshet_client **opened, struct error *error)
{
    if (sodium_init() < 0)
        return FAIL(error, ERROR_UNAVAILABLE, "there is no source of random numbers");
    if (link_hold_context(error))
        return (int)error->code;
    freshet_client *client = *opened = memory_new(sizeof *client);
    if (!client) {
        link_release_context();
        return error_no_memory(error);
    }
    if (!options.timeout_ms)
        options.timeout_ms = TIMEOUT_MS_DEFAULT;
    uint8_t session[SESSION_BYTES];
    randombytes_buf(session, sizeof session);
    core_init(&client->core, &options, session, clock_steady_ms());
    TAILQ_INIT(&client->tables.all);
    if (creds_find(&client->creds, &options, error))
        return (int)error->code;
    client->core.options.tenant = client->creds.tenant;
    client->core.options.database = client->creds.database;
    return options.connects_async ? 0 : client_await(client, is_up, NULL, "welcome", error);
}

freshet_code freshet_connect(const freshet_options *options, freshet_client **client,
                             freshet_error *error)
{
    struct error cause;
    *client = NULL;
    if (!open_client(options ? *options : (freshet_options){0}, client, &cause))
        return FRESHET_OK;
    freshet_close(*client);
    *client = NULL;
    return error_export(&cause, error);
}

static void say_goodbye(freshet_client *client)
{
    bool can_be_heard = client->core.state == CORE_UP;
    if (can_be_heard) {
        core_put_goodbye(&client->frame);
        send_frame(client);
    }
    close_link(client, can_be_heard ? GOODBYE_LINGER_MS : 0);
}

void client_hang_up(freshet_client *client)
{
    static const struct error closing = {.code = ERROR_USAGE, .message = "the client is closing"};
    say_goodbye(client);
    core_link_lost(&client->core, &closing, clock_steady_ms());
    thread_wake_waiters(client->thread);
}

void freshet_close(freshet_client *client)
{
    if (!client)
        return;
    thread_stop(client);
    say_goodbye(client);
    doorbell_close(&client->doorbell);
    feeds_free(&client->feeds);
    tables_free(&client->tables);
    core_free(&client->core);
    creds_free(&client->creds);
    buffer_free(&client->frame);
    free(client);
    link_release_context();
}

uint64_t freshet_generation(const freshet_client *client)
{
    LOCK_CLIENT(client);
    return client->core.streams.generation;
}
