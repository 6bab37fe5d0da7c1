#include "replication/relay.h"

#include <czmq.h>

#include "access/listener/listener.h"
#include "base/invariant.h"
#include "base/memory.h"
#include "base/system/clock.h"
#include "base/system/log.h"
#include "base/system/thread.h"
#include "base/table.h"
#include "base/vector.h"
#include "proto/frame.h"
#include "proto/limits.h"
#include "proto/semantics.h"
#include "proto/transport/endpoints.h"
#include "proto/transport/tunnel.h"
#include "proto/worker.pb-c.h"
#include "replication/shipper.h"

enum {
    MESSAGES_PER_TURN = 256, /* From one socket. */
    FRAMES_QUEUED_FOR_ROUTER = 64,
    PEER_BYTES_MAX = 255,
    WORKER_NAME_BYTES = 100,
    CHECK_MS_MAX = 1000,
    IDLE_MS = 60000,
};

struct worker_session {
    struct slice peer;
    uint8_t peer_bytes[PEER_BYTES_MAX];
    struct relay *relay;
    struct curve_key key;
    char name[WORKER_NAME_BYTES];
    struct tunnel tunnel;
    struct shipper *shipper; /* NULL until it has joined. */
    zsock_t *router;         /* NULL until it has caught up. */
    struct error end;        /* Has a code once the session is over. */
};

struct relay {
    struct store *store;
    const struct settings *settings;
    struct thread thread;
    zsock_t *workers;
    zsock_t *envelopes; /* Only while there are sessions, so that commits pay nothing otherwise. */
    struct table sessions;
    int64_t now;
    int64_t check_at;
    struct arena arena;
    struct buffer frame;
    VECTOR(zmq_pollitem_t) items;
};

static struct slice slice_of_part(zmq_msg_t *part)
{
    return slice_of(zmq_msg_data(part), zmq_msg_size(part));
}

/* False if the peer has gone. The queue has no bound of its own: the tunnel's credit is that. */
static bool send_to_peer(struct relay *relay, struct slice peer, struct slice piece)
{
    void *socket = zsock_resolve(relay->workers);
    return zmq_send(socket, peer.data, peer.size, ZMQ_SNDMORE | ZMQ_DONTWAIT) >= 0 &&
           zmq_send(socket, piece.data, piece.size, ZMQ_DONTWAIT) >= 0;
}

static void end_session(struct worker_session *session, const char *cause)
{
    if (!session->end.code)
        error_set(&session->end, ERROR_UNAVAILABLE, "%s", cause);
}

static void send_piece(void *context, struct slice piece)
{
    struct worker_session *session = context;
    if (!send_to_peer(session->relay, session->peer, piece))
        end_session(session, "its connection has closed");
}

static void send_to_router(struct worker_session *session, struct slice frame)
{
    TEMP_FAILURE_RETRY(zmq_send(zsock_resolve(session->router), frame.data, frame.size, 0));
}

static void tell_router(struct worker_session *session, const Wire__FromWorker *message)
{
    struct buffer frame = {0};
    frame_put(&frame, &message->base);
    send_to_router(session, buffer_slice(&frame));
    buffer_free(&frame);
}

static void send_replica_frame(struct worker_session *session)
{
    struct relay *relay = session->relay;
    tunnel_send(&session->tunnel, CHANNEL_REPLICA, buffer_slice(&relay->frame), relay->now);
    buffer_clear(&relay->frame);
}

/* A connection outlives its key, and must not go on getting every fact. */
static void check_key(struct worker_session *session)
{
    if (!listener_admits_operator(&session->key))
        end_session(session, "its key has been withdrawn");
}

static struct worker_session *session_new(struct relay *relay, struct slice peer,
                                          struct curve_key key)
{
    struct worker_session *session = memory_new(sizeof *session);
    session->peer = slice_of(memcpy(session->peer_bytes, peer.data, peer.size), peer.size);
    session->relay = relay;
    session->key = key;
    session->tunnel = (struct tunnel){.send = send_piece,
                                      .context = session,
                                      .lease_ms = (int64_t)relay->settings->worker_lease_ms};
    table_insert(&relay->sessions, session);
    check_key(session);
    return session;
}

static void session_destroy(struct worker_session *session)
{
    if (session->shipper)
        log_line(LOG_LEVEL_INFO, "relay", "worker %s has left: %s", session->name,
                 session->end.message);
    if (session->router) {
        Wire__FromWorker message = WIRE__FROM_WORKER__INIT;
        message.kind_case = WIRE__FROM_WORKER__KIND_GONE;
        message.gone = &(Wire__Gone)WIRE__GONE__INIT;
        tell_router(session, &message);
    }
    send_to_peer(session->relay, session->peer, slice_of("", 0));
    table_remove(&session->relay->sessions, session->peer);
    zsock_destroy(&session->router);
    shipper_destroy(&session->shipper);
    tunnel_free(&session->tunnel);
    free(session);
}

/* ---- From workers */

static void refuse_version(struct worker_session *session)
{
    error_set(&session->end, ERROR_USAGE,
              "the broker runs Freshet " FRESHET_VERSION " (%s), and a worker must run the same",
              semantics());
    Wire__Error refusal = error_to_wire(&session->end);
    Wire__ToReplica message = WIRE__TO_REPLICA__INIT;
    message.kind_case = WIRE__TO_REPLICA__KIND_REFUSAL;
    message.refusal = &refusal;
    frame_put(&session->relay->frame, &message.base);
}

static void take_join(struct worker_session *session, const Wire__Join *join)
{
    struct relay *relay = session->relay;
    for (size_t i = 0; i < join->name.len && i + 1 < sizeof session->name; i++)
        session->name[i] = (char)(isgraph(join->name.data[i]) ? join->name.data[i] : '?');
    if (!relay->envelopes)
        relay->envelopes = zsock_new_sub(">" ENDPOINT_ENVELOPES, "");
    INVARIANT(relay->envelopes);
    if (slice_equal(slice_of_wire(join->version), slice_of_text(FRESHET_VERSION)) &&
        slice_equal(slice_of_wire(join->semantics), slice_of_text(semantics())))
        session->shipper = shipper_new(relay->store, join, &relay->frame);
    else
        refuse_version(session);
    send_replica_frame(session);
}

static void take_replica_frame(struct worker_session *session, struct slice frame)
{
    struct arena *arena = &session->relay->arena;
    while (frame.size && !session->end.code) {
        const Wire__FromReplica *message =
            frame_take(&frame, &wire__from_replica__descriptor, arena);
        if (message && message->kind_case == WIRE__FROM_REPLICA__KIND_JOIN && !session->shipper)
            take_join(session, message->join);
        else if (message && message->kind_case == WIRE__FROM_REPLICA__KIND_WANT && session->shipper)
            shipper_touch(session->shipper, message->want->database);
        else
            end_session(session, "it broke the protocol");
        arena_clear(arena);
    }
}

static void introduce_to_router(struct worker_session *session)
{
    session->router = zsock_new(ZMQ_DEALER);
    INVARIANT(session->router);
    zsock_set_sndhwm(session->router, FRAMES_QUEUED_FOR_ROUTER);
    zsock_set_rcvhwm(session->router, 0);
    INVARIANT(zsock_connect(session->router, ENDPOINT_WORKERS) == 0);
    Wire__Ready ready = WIRE__READY__INIT;
    ready.name = wire_bytes(slice_of_text(session->name));
    ready.is_remote = true;
    Wire__FromWorker message = WIRE__FROM_WORKER__INIT;
    message.kind_case = WIRE__FROM_WORKER__KIND_READY;
    message.ready = &ready;
    tell_router(session, &message);
    log_line(LOG_LEVEL_INFO, "relay", "worker %s has joined", session->name);
}

/* A peer whose session has ended counts as new, and is turned away unless it sends a Join. */
static void take_piece(struct relay *relay, struct slice peer, zmq_msg_t *body, bool is_one_part)
{
    struct worker_session *session = table_find(&relay->sessions, peer);
    if (!session)
        session = session_new(relay, peer, listener_key_of(body));
    if (relay->sessions.count > REMOTE_WORKERS_MAX && !session->shipper)
        end_session(session, "there are too many");
    if (session->end.code)
        return;
    struct slice frame, piece = is_one_part ? slice_of_part(body) : slice_of("", 0);
    enum channel channel = tunnel_take(&session->tunnel, piece, relay->now, &frame);
    if (channel == CHANNEL_REPLICA) {
        take_replica_frame(session, frame);
    } else if (channel == CHANNEL_ROUTER && session->shipper) {
        if (!session->router)
            introduce_to_router(session);
        send_to_router(session, frame);
    } else if (channel != CHANNEL_NONE || (!session->shipper && !frame.size)) {
        end_session(session, "it has stopped");
    }
}

/* True if it has taken all there was. */
static bool receive_from_workers(struct relay *relay)
{
    void *socket = zsock_resolve(relay->workers);
    zmq_msg_t peer, body;
    zmq_msg_init(&peer);
    zmq_msg_init(&body);
    int count = 0;
    for (; count < MESSAGES_PER_TURN && zmq_msg_recv(&peer, socket, ZMQ_DONTWAIT) >= 0; count++) {
        int parts = 0;
        for (bool has_more = true; has_more; has_more = zmq_msg_more(&body), parts++)
            TEMP_FAILURE_RETRY(zmq_msg_recv(&body, socket, 0));
        take_piece(relay, slice_of_part(&peer), &body, parts == 1);
    }
    zmq_msg_close(&peer);
    zmq_msg_close(&body);
    return count < MESSAGES_PER_TURN;
}

/* ---- To workers */

static void take_publications(struct relay *relay, struct slice frame)
{
    while (frame.size) {
        const Wire__Publication *message =
            frame_take(&frame, &wire__publication__descriptor, &relay->arena);
        INVARIANT(message); /* The journal packed it. */
        uint32_t database = message->kind_case == WIRE__PUBLICATION__KIND_HEAD
                                ? message->head->database
                                : message->envelopes->database;
        TABLE_EACH (struct worker_session, session, &relay->sessions)
            if (session->shipper)
                shipper_touch(session->shipper, database);
        arena_clear(&relay->arena);
    }
}

/* A publication only says where to look, so a worker that is behind needs nothing else. */
static void learn_what_moved(struct relay *relay)
{
    zmq_msg_t message;
    zmq_msg_init(&message);
    for (int count = 0; relay->envelopes && count < MESSAGES_PER_TURN &&
                        zmq_msg_recv(&message, zsock_resolve(relay->envelopes), ZMQ_DONTWAIT) >= 0;
         count++)
        take_publications(relay, slice_of_part(&message));
    zmq_msg_close(&message);
}

/* Also finds what no publication told: one that was dropped, or a change to the catalog. */
static void check_sessions(struct relay *relay)
{
    uint64_t interval = relay->settings->idle_check_ms;
    relay->check_at = relay->now + (int64_t)(interval < CHECK_MS_MAX ? interval : CHECK_MS_MAX);
    TABLE_EACH (struct worker_session, session, &relay->sessions) {
        check_key(session);
        if (session->shipper)
            shipper_touch_all(session->shipper);
    }
}

static bool can_ship(const struct worker_session *session)
{
    return session->shipper && shipper_has_more(session->shipper) &&
           tunnel_has_credit(&session->tunnel);
}

static bool can_pass_on(const struct worker_session *session)
{
    return session->router && tunnel_has_credit(&session->tunnel);
}

/* Returns when the session next needs a turn. */
static int64_t serve(struct relay *relay, struct worker_session *session)
{
    if (can_ship(session)) {
        shipper_next(session->shipper, &relay->frame, &session->end);
        send_replica_frame(session);
    }
    zmq_msg_t message;
    zmq_msg_init(&message);
    while (can_pass_on(session) &&
           zmq_msg_recv(&message, zsock_resolve(session->router), ZMQ_DONTWAIT) >= 0)
        tunnel_send(&session->tunnel, CHANNEL_ROUTER, slice_of_part(&message), relay->now);
    zmq_msg_close(&message);
    int64_t deadline = tunnel_tend(&session->tunnel, relay->now);
    return can_ship(session) ? relay->now : deadline;
}

static void destroy_ended_sessions(struct relay *relay)
{
    VECTOR(struct worker_session *) ended = {0};
    TABLE_EACH (struct worker_session, session, &relay->sessions)
        if (session->end.code)
            VECTOR_PUSH(&ended, session);
    VECTOR_EACH (session, &ended)
        session_destroy(*session);
    VECTOR_FREE(&ended);
    if (!relay->sessions.count) {
        zsock_destroy(&relay->envelopes);
        buffer_free(&relay->frame);
    }
}

/* Returns the milliseconds until the next turn. */
static int64_t take_turn(struct relay *relay)
{
    relay->now = clock_steady_ms();
    bool has_heard_all = receive_from_workers(relay);
    learn_what_moved(relay);
    if (relay->now >= relay->check_at)
        check_sessions(relay);
    int64_t deadline = relay->sessions.count ? relay->check_at : relay->now + IDLE_MS;
    TABLE_EACH (struct worker_session, session, &relay->sessions) {
        /* Its pings may be waiting behind others' messages, but not for another whole lease. */
        int64_t grace = has_heard_all ? 0 : session->tunnel.lease_ms;
        if (tunnel_has_lapsed(&session->tunnel, relay->now - grace))
            end_session(session, "its lease has run out");
        int64_t due = session->end.code ? deadline : serve(relay, session);
        deadline = due < deadline ? due : deadline;
    }
    destroy_ended_sessions(relay);
    return deadline > relay->now ? deadline - relay->now : 0;
}

static void watch(struct relay *relay, zsock_t *socket)
{
    if (socket)
        VECTOR_PUSH(&relay->items, (zmq_pollitem_t){zsock_resolve(socket), 0, ZMQ_POLLIN, 0});
}

static void run(void *context)
{
    struct relay *relay = context;
    do {
        int64_t wait_ms = take_turn(relay);
        relay->items.count = 0;
        VECTOR_PUSH(&relay->items, (zmq_pollitem_t){NULL, relay->thread.wake, ZMQ_POLLIN, 0});
        watch(relay, relay->workers);
        watch(relay, relay->envelopes);
        TABLE_EACH (struct worker_session, session, &relay->sessions)
            watch(relay, can_pass_on(session) ? session->router : NULL);
        zmq_poll(relay->items.items, (int)relay->items.count, wait_ms);
    } while (!relay->thread.is_stopping);
    TABLE_EACH (struct worker_session, session, &relay->sessions)
        end_session(session, "the broker is stopping");
    destroy_ended_sessions(relay);
}

static int listen_for_workers(zsock_t *socket, struct settings *settings, struct error *error)
{
    zsock_set_sndhwm(socket, 0);
    zsock_set_router_mandatory(socket, 1);
    zsock_set_maxmsgsize(socket, 2 * TUNNEL_PIECE_BYTES);
    char wanted[LISTENER_ENDPOINT_BYTES], bound[LISTENER_ENDPOINT_BYTES];
    int host_size = (int)(strrchr(settings->listen, ':') - settings->listen);
    (void)snprintf(wanted, sizeof wanted, "%.*s:%u", host_size, settings->listen,
                   (unsigned)settings->worker_port);
    const char *at_fault = settings->worker_port ? "worker-port" : "listen";
    if (listener_bind(socket, at_fault, wanted, LISTEN_FOR_OPERATORS, bound, error))
        return (int)error->code;
    settings->worker_port = strtoul(strrchr(bound, ':') + 1, NULL, 10);
    return 0;
}

int relay_start(struct store *store, struct settings *settings, struct relay **started,
                struct error *error)
{
    struct relay *relay = *started = memory_new(sizeof *relay);
    relay->store = store;
    relay->settings = settings;
    relay->workers = zsock_new(ZMQ_ROUTER);
    INVARIANT(relay->workers);
    if (listen_for_workers(relay->workers, settings, error)) {
        relay_stop(started);
        return (int)error->code;
    }
    INVARIANT(thread_init(&relay->thread) && thread_start(&relay->thread, "relay", run, relay));
    return 0;
}

void relay_stop(struct relay **relay)
{
    struct relay *old = *relay;
    if (!old)
        return;
    thread_close(&old->thread);
    zsock_destroy(&old->workers);
    table_free(&old->sessions);
    arena_free(&old->arena);
    VECTOR_FREE(&old->items);
    free(old);
    *relay = NULL;
}
