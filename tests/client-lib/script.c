#include "tests/client-lib/script.h"

#include <inttypes.h>

#include "base/value/instant.h"
#include "base/value/value.h"
#include "proto/frame.h"
#include "tests/support/scratch.h"

struct core core;
int64_t now;
static struct buffer trace;

static void trace_subscribe(const Wire__Subscribe *subscribe)
{
    struct resume resume;
    buffer_printf(&trace, "> subscribe %u credit %u", subscribe->stream, subscribe->credit);
    if (resume_parse(slice_of_wire(subscribe->resume), &resume))
        buffer_printf(&trace, " resume %" PRIu64 "%s", resume.position,
                      subscribe->have_rows ? " with rows" : "");
    if (subscribe->through)
        buffer_printf(&trace, " through %" PRIu64, subscribe->through);
}

static void trace_commits(const Wire__Commits *commits)
{
    buffer_printf(&trace, "> commits %" PRIu64 "..%" PRIu64, commits->first_sequence,
                  commits->first_sequence + commits->n_commits - 1);
    if (commits->history_case)
        buffer_printf(&trace, " resent after %" PRIu64, commits->resent_after);
}

static void trace_credit(const Wire__Credit *credit)
{
    buffer_put_text(&trace, "> credit");
    for (size_t i = 0; i < credit->n_streams; i++)
        buffer_printf(&trace, " %u+%u", credit->streams[i], credit->updates[i]);
    if (credit->n_streams == 0)
        buffer_printf(&trace, " %" PRIu64 " bytes", credit->bytes);
}

static void trace_message(const Wire__FromClient *message)
{
    switch (message->kind_case) {
    case WIRE__FROM_CLIENT__KIND_SUBSCRIBE:
        trace_subscribe(message->subscribe);
        break;
    case WIRE__FROM_CLIENT__KIND_COMMITS:
        trace_commits(message->commits);
        break;
    case WIRE__FROM_CLIENT__KIND_CREDIT:
        trace_credit(message->credit);
        break;
    case WIRE__FROM_CLIENT__KIND_QUERY:
        buffer_printf(&trace, "> query %u", message->query->stream);
        break;
    case WIRE__FROM_CLIENT__KIND_COMMAND:
        buffer_printf(&trace, "> command %u", message->command->stream);
        break;
    case WIRE__FROM_CLIENT__KIND_UNSUBSCRIBE:
        buffer_printf(&trace, "> unsubscribe %u", message->unsubscribe->stream);
        break;
    case WIRE__FROM_CLIENT__KIND_ASK_PROGRESS:
        buffer_printf(&trace, "> ask progress %" PRIu64, message->ask_progress->position);
        break;
    default:
        cr_assert_fail("the core sent a message of kind %d", message->kind_case);
    }
    buffer_put_byte(&trace, '\n');
}

const char *script_trace(void)
{
    struct buffer frame = {0};
    struct arena arena = {0};
    core_call_back(&core);
    for (; core_output(&core, &frame); buffer_clear(&frame))
        for (struct slice rest = buffer_slice(&frame); rest.size;)
            trace_message(frame_take(&rest, &wire__from_client__descriptor, &arena));
    buffer_free(&frame);
    arena_free(&arena);
    const char *text = scratch_printf("%s", buffer_text(&trace));
    buffer_clear(&trace);
    return text;
}

void script_expect(const char *lines, int source_line)
{
    const char *traced = script_trace();
    cr_assert_str_eq(traced, lines, "at line %d the trace is\n%sand not\n%s", source_line, traced,
                     lines);
}

static void greet(void)
{
    struct buffer frame = {0};
    cr_assert_eq(core.state, CORE_DIALING);
    core_greet(&core, slice_of_text("token"), now, &frame);
    buffer_free(&frame);
}

void script_start(freshet_options options)
{
    now = 1000;
    core_init(&core, &options, (const uint8_t *)"0123456789abcdef", now);
    greet();
    server_welcomes(7, 10);
    buffer_grow(&trace, 1 << 12); /* So that tracing takes none of the allocations that fail. */
}

void script_end(void)
{
    core_free(&core);
    buffer_free(&trace);
}

static void trace_rows(char sign, freshet_rows rows)
{
    for (freshet_value value; freshet_rows_next(&rows, &value, 1);)
        buffer_printf(&trace, " %c%s", sign, value.text);
}

void trace_event(void *label, const freshet_event *event)
{
    static const char *const kinds[] = {"initial", "delta",   "snapshot", "rehydrate", "progress",
                                        "error",   "revoked", "closed",   "result",    "answer"};
    buffer_printf(&trace, "%s: %s", (const char *)label, kinds[freshet_event_kind_of(event)]);
    if (freshet_event_error(event))
        buffer_printf(&trace, " %s", freshet_code_name(freshet_event_error(event)->code));
    if (freshet_event_cause(event))
        buffer_printf(&trace, " %s", freshet_event_cause(event));
    if (freshet_event_position(event))
        buffer_printf(&trace, " %" PRIu64, freshet_event_position(event));
    if (freshet_event_covered_after(event) >= 0)
        buffer_printf(&trace, " after %" PRId64, freshet_event_covered_after(event));
    trace_rows('+', freshet_event_rows(event));
    trace_rows('-', freshet_event_removes(event));
    buffer_put_byte(&trace, '\n');
}

stream *app_open(enum stream_kind kind, const char *label, const char *json)
{
    stream *opened;
    struct error error;
    cr_assert_eq(
        streams_open(core.streams, kind, json, NULL, trace_event, (void *)label, &opened, &error),
        0);
    return opened;
}

static void trace_receipt(void *label, const freshet_receipt *receipt, const freshet_error *refusal)
{
    if (refusal)
        buffer_printf(&trace, "%s: %s\n", (const char *)label, freshet_code_name(refusal->code));
    else
        buffer_printf(&trace, "%s: at %" PRIu64 "\n", (const char *)label, receipt->position);
}

void app_commit(const char *label, const char *json)
{
    struct error error;
    freshet_commit *commit = freshet_commit_new();
    freshet_commit_parse(commit, json ? json : "{\"ops\":[[\"set\",\"e\",\"a\",1]]}");
    cr_assert_eq(pipeline_add(core.pipeline, commit, NULL, trace_receipt, (void *)label, &error),
                 0);
    freshet_commit_free(commit);
}

void server_says(Wire__ToClient message)
{
    size_t size = protobuf_c_message_get_packed_size(&message.base);
    uint8_t *frame = malloc(4 + size); /* Exactly, so that a sanitizer sees any read past it. */
    store_le32(frame, (uint32_t)size);
    protobuf_c_message_pack(&message.base, frame + 4);
    core_receive(&core, slice_of(frame, 4 + size), now);
    free(frame);
}

void server_welcomes(uint64_t generation, uint64_t position)
{
    Wire__Welcome welcome = WIRE__WELCOME__INIT;
    welcome.generation = generation;
    welcome.position = position;
    server_says(TO_CLIENT(WELCOME, welcome, &welcome));
}

void server_begins(uint32_t number)
{
    ProtobufCBinaryData column = wire_bytes(slice_of_text("x"));
    Wire__Shape shape = WIRE__SHAPE__INIT;
    shape.n_columns = 1;
    shape.columns = &column;
    Wire__Begun begun = WIRE__BEGUN__INIT;
    begun.stream = number;
    begun.shape = &shape;
    server_says(TO_CLIENT(BEGUN, begun, &begun));
}

struct slice record_of(enum update_kind kind, uint64_t position, uint32_t row_count,
                       const char *adds, const char *removes)
{
    struct buffer rows = {0};
    for (const char *letter = scratch_printf("%s%s", adds, removes); *letter; letter++)
        value_put_string(&rows, slice_of(letter, 1));
    struct update update = {.kind = kind,
                            .position = position,
                            .next_boundary = INSTANT_NEVER,
                            .row_count = row_count,
                            .add_count = (uint32_t)strlen(adds),
                            .remove_count = (uint32_t)strlen(removes),
                            .rows = buffer_slice(&rows)};
    struct buffer record = {0};
    update_put_header(&record, &update);
    buffer_put(&record, update.rows);
    buffer_free(&rows);
    return slice_of(scratch_keep(record.data, free), record.size);
}

void server_updates(uint32_t number, struct slice record)
{
    Wire__Updates updates = WIRE__UPDATES__INIT;
    updates.records = wire_bytes(record);
    updates.n_runs = 2;
    updates.runs = (uint32_t[]){1, 1};
    updates.n_streams = 1;
    updates.streams = &number;
    server_says(TO_CLIENT(UPDATES, updates, &updates));
}

void server_chunks(uint32_t number, struct slice piece)
{
    Wire__Chunk chunk = WIRE__CHUNK__INIT;
    chunk.stream = number;
    chunk.bytes = wire_bytes(piece);
    server_says(TO_CLIENT(CHUNK, chunk, &chunk));
}

void server_ends(uint32_t number, Wire__Ended__Cause cause)
{
    Wire__Ended ended = WIRE__ENDED__INIT;
    ended.stream = number;
    ended.cause = cause;
    server_says(TO_CLIENT(ENDED, ended, &ended));
}

void server_progresses(uint64_t position, uint64_t subscribes_covered)
{
    Wire__Progress progress = WIRE__PROGRESS__INIT;
    progress.position = position;
    progress.subscribes_covered = subscribes_covered;
    server_says(TO_CLIENT(PROGRESS, progress, &progress));
}

void server_acknowledges(uint64_t sequence, uint64_t position)
{
    int64_t time = 0;
    Wire__Receipts receipts = WIRE__RECEIPTS__INIT;
    receipts.first_sequence = sequence;
    receipts.n_positions = receipts.n_times = 1;
    receipts.positions = &position;
    receipts.times = &time;
    server_says(TO_CLIENT(RECEIPTS, receipts, &receipts));
}

void server_dismisses(enum error_code code)
{
    Wire__Error error = WIRE__ERROR__INIT;
    error.code = code;
    Wire__Dismissal dismissal = WIRE__DISMISSAL__INIT;
    dismissal.error = code ? &error : NULL;
    server_says(TO_CLIENT(DISMISSAL, dismissal, &dismissal));
}

void link_breaks(void)
{
    core_link_lost(&core, &(struct error){.code = ERROR_UNAVAILABLE}, now);
}

void link_returns(uint64_t generation, uint64_t position)
{
    cr_assert_eq(core.state, CORE_BACKING_OFF);
    now = core.deadline;
    core_tick(&core, now);
    greet();
    server_welcomes(generation, position);
}
