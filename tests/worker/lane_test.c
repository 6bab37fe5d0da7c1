/* The live lane when it has not heard what the journal did. */
#include <criterion/criterion.h>

#include "tests/support/journal_fixture.h"
#include "tests/support/text_facts.h"
#include "worker/dispatch.h"

static struct journal_fixture *fixture;
static struct lane *lane;
static struct dispatch dispatch;
static struct arena arena;
static int64_t now_ms;

static void begin(void)
{
    static const atomic_bool is_stopping;
    fixture = journal_fixture_new();
    lane = lane_new(LANE_LIVE, fixture->store, &fixture->settings, &is_stopping);
    dispatch_init(&dispatch, lane, "worker");
}

static void end(void)
{
    lane_destroy(&lane);
    dispatch_free(&dispatch);
    arena_free(&arena);
    journal_fixture_destroy(&fixture);
}

TestSuite(lane, .init = begin, .fini = end, .timeout = 60);

/* The lane is not told. */
static void commit(const char *text)
{
    cr_assert_str_eq(text_commit(fixture, text), "ok");
}

static void open_view(uint64_t id, Wire__Open__Purpose purpose, uint64_t head)
{
    Wire__Request request = WIRE__REQUEST__INIT;
    request.query =
        wire_bytes(slice_of_text("{\"find\":[\"?v\"],\"where\":[[\"?e\",\"a\",\"?v\"]]}"));
    Wire__Open open = WIRE__OPEN__INIT;
    open.view = id;
    open.database = fixture->database;
    open.purpose = purpose;
    open.request = &request;
    open.head = head;
    Wire__ToWorker message = WIRE__TO_WORKER__INIT;
    message.kind_case = WIRE__TO_WORKER__KIND_OPEN;
    message.open = &open;
    struct buffer frame = {0};
    frame_put(&frame, &message.base);
    dispatch_router_frame(&dispatch, buffer_slice(&frame));
    buffer_free(&frame);
}

/* Works whenever the lane asks to, through `until_ms`. Returns its last message of this kind. */
static const Wire__FromWorker *work(int64_t until_ms, Wire__FromWorker__KindCase kind)
{
    for (int64_t due = now_ms; due <= until_ms; due = dispatch_work(&dispatch, now_ms))
        now_ms = due;
    const Wire__FromWorker *found = NULL;
    for (struct slice rest = outbox_frame(&lane_desk(lane)->outbox); rest.size;) {
        const Wire__FromWorker *message = frame_take(&rest, &wire__from_worker__descriptor, &arena);
        found = message->kind_case == kind ? message : found;
    }
    outbox_clear(&lane_desk(lane)->outbox);
    cr_assert_not_null(found);
    return found;
}

Test(lane, finds_the_head_though_every_publication_is_lost)
{
    open_view(1, WIRE__OPEN__PURPOSE__WATCH, 0);
    cr_assert_eq(work(0, WIRE__FROM_WORKER__KIND_SCANNED)->scanned->position, 0);
    commit("put e a x");
    int64_t soon = (int64_t)fixture->settings.idle_check_ms;
    cr_assert_eq(work(soon, WIRE__FROM_WORKER__KIND_SCANNED)->scanned->position, 1);
}

Test(lane, answers_at_the_new_head_when_its_own_position_has_been_trimmed)
{
    fixture->settings.retain_positions = fixture->settings.retain_ms = 0;
    open_view(1, WIRE__OPEN__PURPOSE__ONCE, 0);
    cr_assert_eq(work(0, WIRE__FROM_WORKER__KIND_OPENED)->opened->position, 0);
    commit("put e a x");
    commit("put e a y");
    journal_fixture_trim(fixture);
    open_view(2, WIRE__OPEN__PURPOSE__ONCE, 0);
    cr_assert_eq(work(0, WIRE__FROM_WORKER__KIND_OPENED)->opened->position, 2);
}

Test(lane, jumps_past_a_head_that_was_trimmed_since_it_heard_of_it)
{
    fixture->settings.retain_positions = fixture->settings.retain_ms = 0;
    fixture->settings.rewind_positions = 0;
    open_view(1, WIRE__OPEN__PURPOSE__ONCE, 0);
    work(0, WIRE__FROM_WORKER__KIND_OPENED);
    commit("put e a x");
    commit("put e a y");
    commit("put e a z");
    journal_fixture_trim(fixture);
    open_view(2, WIRE__OPEN__PURPOSE__ONCE, 1);
    cr_assert_eq(work(0, WIRE__FROM_WORKER__KIND_OPENED)->opened->position, 3);
}

Test(lane, leaves_a_query_to_the_quick_lane_until_a_bulk_load_has_its_checkpoint)
{
    struct buffer ops = {0};
    buffer_put_text(&ops, "put e a x");
    for (int i = 0; i < 20000; i++)
        buffer_printf(&ops, "; put row%d b %030d", i, i);
    commit(buffer_text(&ops));
    buffer_free(&ops);
    open_view(1, WIRE__OPEN__PURPOSE__ONCE, 1);
    dispatch_work(&dispatch, 0);
    cr_assert_eq(dispatch.outgoing[LANE_QUICK].count, 1);
    journal_fixture_checkpoint(fixture);
    open_view(2, WIRE__OPEN__PURPOSE__ONCE, 1);
    cr_assert_eq(work(0, WIRE__FROM_WORKER__KIND_OPENED)->opened->view, 2);
}
