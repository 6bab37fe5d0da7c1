/* What an earlier release's clients send gets the answers that it got then. */
#include <inttypes.h>
#include <zmq.h>

#include "base/system/file.h"
#include "proto/frame.h"
#include "proto/update.h"
#include "tests/compatibility/release.h"

enum { CONVERSATIONS = 9, ZMTP_GREETING_BYTES = 64, ZMTP_LONG = 2, ZMTP_COMMAND = 4 };
enum { PATIENCE_MS = 60000 };

static struct server *server;

static void start(void)
{
    server = server_start_in(release_path("data"), NULL);
}

TestSuite(clients, .init = start, .timeout = 120);

/* ---- The wire */

static struct slice read_recording(struct buffer *file, int number, const char *direction)
{
    cr_assert(file_read(release_path(scratch_printf("wire/%d.%s", number, direction)), file));
    struct slice rest = buffer_slice(file);
    slice_take(&rest, ZMTP_GREETING_BYTES);
    return rest;
}

/* Cuts the next message off a recording of ZeroMQ's own protocol. */
static bool take_frame(struct slice *rest, struct slice *frame)
{
    while (rest->size) {
        uint8_t flags = slice_take(rest, 1).data[0];
        size_t size =
            flags & ZMTP_LONG ? load_be64(slice_take(rest, 8).data) : slice_take(rest, 1).data[0];
        *frame = slice_take(rest, size);
        if (!(flags & ZMTP_COMMAND))
            return true;
    }
    return false;
}

static void put_hex(struct buffer *out, struct slice bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        buffer_printf(out, "%02x", bytes.data[i]);
}

/* Every byte but those of the time and the MAC. */
static void put_records(struct buffer *out, struct slice records)
{
    enum { VALID_AT = 16, DIGEST = 24, MAC = 40, ROW_COUNT = 48 };
    for (struct slice record; update_take(&records, &record);) {
        put_hex(out, slice_of(record.data, VALID_AT));
        put_hex(out, slice_of(record.data + DIGEST, MAC - DIGEST));
        put_hex(out, slice_of(record.data + ROW_COUNT, record.size - ROW_COUNT));
        buffer_put_byte(out, '\n');
    }
}

static void put_receipts(struct buffer *out, const Wire__Receipts *receipts)
{
    for (size_t i = 0; i < receipts->n_positions; i++)
        buffer_printf(out, "receipt %" PRIu64 " at %" PRIu64 "\n", receipts->first_sequence + i,
                      receipts->positions[i]);
    for (size_t i = 0; i < receipts->n_exceptions; i++) {
        const Wire__Receipts__Exception *exception = receipts->exceptions[i];
        buffer_printf(out, "exception %u, duplicate %d, error %u\n", exception->index,
                      exception->duplicate, exception->error ? exception->error->code : 0);
    }
}

/* Tells what a frame means to a released client, but for progress, whose timing varies. */
static void put_meaning(struct buffer *out, struct slice frame)
{
    struct arena arena = {0};
    while (frame.size) {
        const Wire__ToClient *message = frame_take_for_client(&frame, &arena);
        cr_assert_not_null(message);
        if (message->kind_case == WIRE__TO_CLIENT__KIND_UPDATES) {
            put_records(out, slice_of_wire(message->updates->records));
        } else if (message->kind_case == WIRE__TO_CLIENT__KIND_RECEIPTS) {
            put_receipts(out, message->receipts);
        } else if (message->kind_case == WIRE__TO_CLIENT__KIND_WELCOME) {
            buffer_printf(out, "welcome %" PRIu64 ":%" PRIu64 "\n", message->welcome->generation,
                          message->welcome->position);
        } else if (message->kind_case == WIRE__TO_CLIENT__KIND_ENDED) {
            buffer_printf(out, "ended %d, error %u\n", (int)message->ended->cause,
                          message->ended->error ? message->ended->error->code : 0);
        } else if (message->kind_case != WIRE__TO_CLIENT__KIND_PROGRESS) {
            struct buffer packed = {0};
            frame_put(&packed, &message->base);
            put_hex(out, buffer_slice(&packed));
            buffer_put_byte(out, '\n');
            buffer_free(&packed);
        }
    }
    arena_free(&arena);
}

static void receive(void *socket, struct buffer *meaning)
{
    zmq_msg_t message;
    zmq_msg_init(&message);
    cr_assert_geq(zmq_msg_recv(&message, socket, 0), 0);
    put_meaning(meaning, slice_of(zmq_msg_data(&message), zmq_msg_size(&message)));
    zmq_msg_close(&message);
}

static void replay_conversation(void *context, int number)
{
    struct buffer sent = {0}, got = {0}, then = {0}, now = {0};
    struct slice frame;
    for (struct slice rest = read_recording(&got, number, "got"); take_frame(&rest, &frame);)
        put_meaning(&then, frame);

    void *socket = zmq_socket(context, ZMQ_DEALER);
    zmq_setsockopt(socket, ZMQ_RCVTIMEO, &(int){PATIENCE_MS}, sizeof(int));
    cr_assert_eq(zmq_connect(socket, server->endpoint), 0);
    for (struct slice rest = read_recording(&sent, number, "sent"); take_frame(&rest, &frame);) {
        /* The first frame is the Hello, and the last is the Goodbye. */
        while (!rest.size && now.size < then.size && !memcmp(now.data, then.data, now.size))
            receive(socket, &now);
        cr_assert_geq(zmq_send(socket, frame.data, frame.size, 0), 0);
        if (!now.size)
            receive(socket, &now);
    }
    zmq_close(socket);
    cr_assert_str_eq(buffer_text(&now), buffer_text(&then), "conversation %d\nthen:\n%s now:\n%s",
                     number, buffer_text(&then), buffer_text(&now));
    buffer_free(&sent);
    buffer_free(&got);
    buffer_free(&then);
    buffer_free(&now);
}

Test(clients, the_released_librarys_frames_get_the_same_answers)
{
    void *context = zmq_ctx_new();
    for (int number = 1; number <= CONVERSATIONS; number++)
        replay_conversation(context, number);
    zmq_ctx_term(context);
}

/* ---- HTTP, and what clients kept */

Test(clients, the_released_http_requests_get_the_same_answers)
{
    release_replay_http(server, "calls.jsonl");
}

Test(clients, a_released_token_gives_a_rehydrate_if_its_result_is_now_another)
{
    freshet_client *client = connect_to(server);
    for (int has_rows = 0; has_rows <= 1; has_rows++) {
        struct feed *feed = watch(
            client,
            "{'query': {'find': ['?sum'], 'where': [['sum', ':a', '?a'], ['sum', ':b', '?b'], "
            "['bind', '?sum', ['+', '?a', '?b']]]}, 'resume': '%s', 'haveRows': %s}",
            release_saved("sumToken"), has_rows ? "true" : "false");
        cr_assert(is_kind(last_event(feed), "rehydrate"), "%s", dump(last_event(feed)));
        ASSERT_CONTAINS(json_string_value(json_array_get(feed->lines, 0)), "[{\"sum\":0.3}]");
    }
}

/* The lease's mark is of position 7, and its reader has had position 8 by the old arithmetic. */
Test(clients, a_released_lease_passes_over_no_event)
{
    struct visitor ann = {server, .token = release_saved("ann")};
    ASSERT_CONTAINS(batch_told(lease_batch(ann, release_saved("passedLease"), 8)), "rehydrate@9");
}

Test(clients, a_released_page_cursor_is_refused)
{
    ASSERT_ROWS(
        ask(connect_to(server),
            "{'query': {'find': ['?title'], 'where': [['?task', ':task/title', '?title']]}, "
            "'window': {'limit': 1, 'cursor': '%s'}}",
            release_saved("cursor")),
        "query.invalid");
}
