#include "worker/remote.h"

#include <czmq.h>

#include "base/invariant.h"
#include "base/system/clock.h"
#include "proto/frame.h"
#include "proto/transport/endpoints.h"
#include "proto/transport/tunnel.h"
#include "proto/update.h"
#include "proto/worker.pb-c.h"
#include "worker/worker.h"

enum {
    MESSAGES_PER_TURN = 256,
    FRAMES_QUEUED_FROM_EVALUATOR = 64,
    JOIN_WAIT_MS = 10000, /* The lease, until the broker has named its own. */
    HANDOVER_MS = 20000,  /* Over: the worker stops, and the views that it still has reopen. */
    PAUSE_CHECK_MS = 20,
};

struct remote {
    const struct remote_options *options;
    zsock_t *broker;
    struct tunnel tunnel;
    int64_t now;
    struct error end; /* Has a code once the session is over. */
    int64_t stop_at;  /* 0 unless it is handing over. */

    struct worker *evaluator;
    zsock_t *envelopes;
    zsock_t *router;
    struct buffer waiting; /* The router's messages, from the first that is ahead of the replica. */
    struct {
        uint32_t database;
        uint64_t head;
    } wanted; /* What that one waits for. */

    struct arena arena;
    struct buffer frame;
};

static void end_session(struct remote *remote, enum error_code code, const char *cause)
{
    if (!remote->end.code)
        error_set(&remote->end, code, "%s", cause);
}

static void send_to(zsock_t *socket, struct slice frame)
{
    TEMP_FAILURE_RETRY(zmq_send(zsock_resolve(socket), frame.data, frame.size, ZMQ_DONTWAIT));
}

static void send_piece(void *context, struct slice piece)
{
    send_to(((struct remote *)context)->broker, piece);
}

static void send_frame(struct remote *remote, enum channel channel)
{
    tunnel_send(&remote->tunnel, channel, buffer_slice(&remote->frame), remote->now);
    buffer_clear(&remote->frame);
}

/* ---- The evaluator */

static zsock_t *bind_for_evaluator(int type, const char *endpoint)
{
    zsock_t *socket = zsock_new(type);
    INVARIANT(socket);
    zsock_set_sndhwm(socket, 0);
    zsock_set_rcvhwm(socket, FRAMES_QUEUED_FROM_EVALUATOR);
    INVARIANT(zmq_bind(zsock_resolve(socket), endpoint) == 0);
    return socket;
}

static void start_evaluator(struct remote *remote)
{
    struct replica *replica = remote->options->replica;
    remote->envelopes = bind_for_evaluator(ZMQ_PUB, ENDPOINT_ENVELOPES);
    remote->router = bind_for_evaluator(ZMQ_DEALER, ENDPOINT_WORKERS);
    remote->evaluator = worker_start(replica_store(replica), replica_settings(replica), 0);
    zsock_events(remote->envelopes); /* Takes in the subscription, which a send may put off. */
    remote->options->on_ready();
}

/* Closing alone would free the names too late for the next session. */
static void stop_evaluator(struct remote *remote)
{
    if (!remote->evaluator)
        return;
    worker_stop(&remote->evaluator);
    zmq_unbind(zsock_resolve(remote->envelopes), ENDPOINT_ENVELOPES);
    zmq_unbind(zsock_resolve(remote->router), ENDPOINT_WORKERS);
    zsock_destroy(&remote->envelopes);
    zsock_destroy(&remote->router);
}

static bool can_pass_on(const struct remote *remote)
{
    return remote->evaluator && tunnel_has_credit(&remote->tunnel);
}

static void pass_on_output(struct remote *remote)
{
    zmq_msg_t message;
    zmq_msg_init(&message);
    for (int count = 0; count < MESSAGES_PER_TURN && can_pass_on(remote) &&
                        zmq_msg_recv(&message, zsock_resolve(remote->router), ZMQ_DONTWAIT) >= 0;
         count++)
        tunnel_send(&remote->tunnel, CHANNEL_ROUTER,
                    slice_of(zmq_msg_data(&message), zmq_msg_size(&message)), remote->now);
    zmq_msg_close(&message);
}

/* ---- From the broker */

static void want(struct remote *remote, const Wire__Open *open)
{
    if (remote->wanted.database == open->database && remote->wanted.head == open->head)
        return;
    remote->wanted.database = open->database;
    remote->wanted.head = open->head;
    Wire__Want wanted = WIRE__WANT__INIT;
    wanted.database = open->database;
    Wire__FromReplica message = WIRE__FROM_REPLICA__INIT;
    message.kind_case = WIRE__FROM_REPLICA__KIND_WANT;
    message.want = &wanted;
    frame_put(&remote->frame, &message.base);
    send_frame(remote, CHANNEL_REPLICA);
}

static bool is_well_formed(const Wire__ToWorker *message)
{
    if (!message || message->kind_case != WIRE__TO_WORKER__KIND_OPEN)
        return message;
    const Wire__Open *open = message->open;
    return (open->request || open->definition) && open->first_kind < UPDATE_KIND_COUNT;
}

/* An evaluator takes an Open's head for durable, so it must not see one before the replica does. */
static bool may_pass(struct remote *remote, const Wire__ToWorker *message)
{
    if (!is_well_formed(message))
        end_session(remote, ERROR_PROTOCOL, "the router sent a malformed message");
    else if (message->kind_case == WIRE__TO_WORKER__KIND_DISMISSED)
        end_session(remote, ERROR_UNAVAILABLE, "the broker has dismissed this worker");
    else if (message->kind_case == WIRE__TO_WORKER__KIND_OPEN &&
             !replica_has(remote->options->replica, message->open->database, message->open->head))
        want(remote, message->open);
    else
        return true;
    return false;
}

static void pass_on_waiting(struct remote *remote)
{
    struct buffer *waiting = &remote->waiting;
    size_t passed = 0;
    for (struct slice rest = buffer_slice(waiting);
         rest.size &&
         may_pass(remote, frame_take(&rest, &wire__to_worker__descriptor, &remote->arena));
         arena_clear(&remote->arena))
        passed = waiting->size - rest.size;
    arena_clear(&remote->arena);
    if (!passed)
        return;
    send_to(remote->router, slice_of(waiting->data, passed));
    waiting->size -= passed;
    memmove(waiting->data, waiting->data + passed, waiting->size);
}

static void take_replica_frame(struct remote *remote, struct slice frame)
{
    struct replica *replica = remote->options->replica;
    struct error error;
    if (replica_take(replica, frame, &remote->frame, &error)) {
        remote->end = error;
        return;
    }
    remote->tunnel.lease_ms = (int64_t)replica_settings(replica)->worker_lease_ms;
    if (!remote->evaluator && replica_store(replica))
        start_evaluator(remote);
    else if (remote->evaluator && remote->frame.size)
        send_to(remote->envelopes, buffer_slice(&remote->frame));
    buffer_clear(&remote->frame);
}

static void receive(struct remote *remote)
{
    zmq_msg_t message;
    zmq_msg_init(&message);
    for (int count = 0; count < MESSAGES_PER_TURN && !remote->end.code &&
                        zmq_msg_recv(&message, zsock_resolve(remote->broker), ZMQ_DONTWAIT) >= 0;
         count++) {
        struct slice frame, piece = slice_of(zmq_msg_data(&message), zmq_msg_size(&message));
        enum channel channel = tunnel_take(&remote->tunnel, piece, remote->now, &frame);
        if (channel == CHANNEL_REPLICA)
            take_replica_frame(remote, frame);
        else if (channel == CHANNEL_ROUTER && remote->evaluator)
            buffer_put(&remote->waiting, frame);
        else if (channel != CHANNEL_NONE)
            end_session(remote, ERROR_UNAVAILABLE, "the broker has ended the session");
        tunnel_tend(&remote->tunnel, clock_steady_ms()); /* Writing may have taken a while. */
    }
    zmq_msg_close(&message);
    pass_on_waiting(remote);
}

/* ---- The session */

static void begin_handover(struct remote *remote)
{
    remote->stop_at = remote->now + (remote->evaluator ? HANDOVER_MS : 0);
    if (!remote->evaluator)
        return;
    Wire__FromWorker message = WIRE__FROM_WORKER__INIT;
    message.kind_case = WIRE__FROM_WORKER__KIND_LEAVING;
    message.leaving = &(Wire__Leaving)WIRE__LEAVING__INIT;
    frame_put(&remote->frame, &message.base);
    send_frame(remote, CHANNEL_ROUTER);
}

/* Returns when the next turn is due. */
static int64_t take_turn(struct remote *remote)
{
    receive(remote);
    pass_on_output(remote);
    struct error failure;
    remote->tunnel.is_paused = replica_needs_pause(remote->options->replica, &failure);
    if (failure.code)
        remote->end = failure;
    if (tunnel_has_lapsed(&remote->tunnel, remote->now))
        end_session(remote, ERROR_UNAVAILABLE, "the broker's port for workers does not answer");
    if (remote->stop_at && remote->now >= remote->stop_at)
        end_session(remote, ERROR_UNAVAILABLE, "the handover took too long");
    int64_t deadline = tunnel_tend(&remote->tunnel, remote->now);
    return remote->tunnel.is_paused && deadline > remote->now + PAUSE_CHECK_MS
               ? remote->now + PAUSE_CHECK_MS
               : deadline;
}

static void await(struct remote *remote, int64_t deadline)
{
    zmq_pollitem_t items[] = {
        {NULL, remote->options->stop, remote->stop_at ? 0 : ZMQ_POLLIN, 0},
        {zsock_resolve(remote->broker), 0, ZMQ_POLLIN, 0},
        {can_pass_on(remote) ? zsock_resolve(remote->router) : NULL, -1, ZMQ_POLLIN, 0}};
    zmq_poll(items, can_pass_on(remote) ? 3 : 2,
             deadline > remote->now ? deadline - remote->now : 0);
    remote->now = clock_steady_ms();
    if (items[0].revents & ZMQ_POLLIN)
        begin_handover(remote);
}

int remote_run(const struct remote_options *options, void *socket, struct error *error)
{
    struct remote remote = {.options = options, .broker = socket};
    replica_join(options->replica, options->name, &remote.frame);
    remote.now = clock_steady_ms();
    remote.tunnel = (struct tunnel){send_piece, &remote, JOIN_WAIT_MS, .heard_at = remote.now};
    send_frame(&remote, CHANNEL_REPLICA);
    for (int64_t deadline = 0; !remote.end.code; deadline = take_turn(&remote))
        await(&remote, deadline);
    send_to(remote.broker, slice_of("", 0));
    stop_evaluator(&remote);
    tunnel_free(&remote.tunnel);
    buffer_free(&remote.waiting);
    buffer_free(&remote.frame);
    arena_free(&remote.arena);
    *error = remote.end;
    return remote.stop_at ? 0 : (int)error->code;
}
