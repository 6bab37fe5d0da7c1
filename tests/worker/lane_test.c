/* The live lane: when it has not heard what the journal did, and what it keeps out of a turn. */
#include <criterion/criterion.h>

#include "tests/support/journal_fixture.h"
#include "tests/support/scratch.h"
#include "tests/support/text_facts.h"
#include "worker/dispatch.h"

static const atomic_bool is_stopping;
static struct journal_fixture *fixture;
static struct lane *lane;
static struct dispatch dispatch;
static struct arena arena;
static int64_t now_ms;

static void begin(void)
{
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

static void commit_rows(const char *attribute, int count)
{
    struct buffer ops = {0};
    buffer_put_text(&ops, "put e a x");
    for (int i = 0; i < count; i++)
        buffer_printf(&ops, "; put row%d %s %030d", i, attribute, i);
    commit(buffer_text(&ops));
    buffer_free(&ops);
}

static void send(Wire__ToWorker message)
{
    struct buffer frame = {0};
    frame_put(&frame, &message.base);
    dispatch_router_frame(&dispatch, buffer_slice(&frame));
    buffer_free(&frame);
}

static void open_query(uint64_t id, Wire__Open__Purpose purpose, uint64_t head, const char *query)
{
    Wire__Request request = WIRE__REQUEST__INIT;
    request.query = wire_bytes(slice_of_text(query));
    Wire__Open open = WIRE__OPEN__INIT;
    open.view = id;
    open.database = open.tenant = fixture->database;
    open.purpose = purpose;
    open.request = &request;
    open.head = head;
    Wire__ToWorker message = WIRE__TO_WORKER__INIT;
    message.kind_case = WIRE__TO_WORKER__KIND_OPEN;
    message.open = &open;
    send(message);
}

static void open_view(uint64_t id, Wire__Open__Purpose purpose, uint64_t head)
{
    open_query(id, purpose, head, "{\"find\":[\"?v\"],\"where\":[[\"?e\",\"a\",\"?v\"]]}");
}

static void close_view(uint64_t id)
{
    Wire__Close close = WIRE__CLOSE__INIT;
    close.view = id;
    Wire__ToWorker message = WIRE__TO_WORKER__INIT;
    message.kind_case = WIRE__TO_WORKER__KIND_CLOSE;
    message.close = &close;
    send(message);
}

/* Works whenever the lane asks to, through `until_ms`. Returns its last message of this kind. */
static const Wire__FromWorker *work(int64_t until_ms, Wire__FromWorker__KindCase kind)
{
    for (int64_t due = now_ms; due <= until_ms; due = dispatch_work(&dispatch, now_ms))
        now_ms = due;
    const Wire__FromWorker *found = NULL;
    for (struct slice rest = outbox_frame(&lane_context(lane)->outbox); rest.size;) {
        const Wire__FromWorker *message = frame_take(&rest, &wire__from_worker__descriptor, &arena);
        found = message->kind_case == kind ? message : found;
    }
    outbox_clear(&lane_context(lane)->outbox);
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

Test(lane, gives_no_turn_to_a_database_that_has_had_no_write)
{
    open_view(1, WIRE__OPEN__PURPOSE__WATCH, 0);
    work(0, WIRE__FROM_WORKER__KIND_SCANNED);
    for (int look = 0; look < 3; look++)
        dispatch_work(&dispatch, now_ms += (int64_t)fixture->settings.idle_check_ms);
    cr_assert_eq(outbox_frame(&lane_context(lane)->outbox).size, 0);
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
    commit_rows("b", 20000);
    open_view(1, WIRE__OPEN__PURPOSE__ONCE, 1);
    dispatch_work(&dispatch, 0);
    cr_assert_eq(dispatch.outgoing[LANE_QUICK].count, 1);
    journal_fixture_checkpoint(fixture);
    open_view(2, WIRE__OPEN__PURPOSE__ONCE, 1);
    cr_assert_eq(work(0, WIRE__FROM_WORKER__KIND_OPENED)->opened->view, 2);
}

Test(lane, takes_many_turns_over_the_first_query_after_many_commits)
{
    enum { COMMITS = 3000 };
    for (int i = 0; i < COMMITS; i++)
        commit(scratch_printf("put row%d b %030d", i, i));
    commit("put e a x");
    open_view(1, WIRE__OPEN__PURPOSE__ONCE, COMMITS + 1);
    int turns = 0;
    for (; dispatch.views.count; turns++)
        dispatch_work(&dispatch, 0);
    cr_assert_geq(turns, 4);
    cr_assert_eq(work(0, WIRE__FROM_WORKER__KIND_OPENED)->opened->basis->row_count, 1);
}

Test(lane, leaves_it_to_the_quick_lane_to_free_a_large_view)
{
    fixture->settings.live_steps = fixture->settings.query_steps;
    commit_rows("a", 5000);
    journal_fixture_checkpoint(fixture);
    open_query(1, WIRE__OPEN__PURPOSE__WATCH, 1,
               "{\"find\":[\"?v\",\"?n\"],\"where\":[[\"?e\",\"a\",\"?v\"]],"
               "\"aggregate\":[[\"count\",\"?e\",\"?n\"]]}");
    work(0, WIRE__FROM_WORKER__KIND_OPENED);
    close_view(1);
    cr_assert_eq(dispatch.outgoing[LANE_QUICK].count, 1);

    struct view *view = dispatch.outgoing[LANE_QUICK].items[0];
    struct lane *quick = lane_new(LANE_QUICK, fixture->store, &fixture->settings, &is_stopping);
    lane_accept(quick, view);
    lane_work(quick, 0);
    cr_assert_null(view->instance.result);
    struct lane_message *message = lane_message_from_lane(quick);
    dispatch_lane_message(&dispatch, message);
    cr_assert_eq(dispatch.views.count, 0);
    lane_message_destroy(&message);
    lane_destroy(&quick);
}

Test(lane, a_tenant_waits_for_only_the_turn_that_is_under_way)
{
    enum { BACKLOG = 1000 };
    uint32_t busy = fixture->database;
    journal_fixture_attach(fixture, "other", "default");
    uint32_t other = fixture->database;
    fixture->database = busy;
    for (uint64_t id = 1; id <= BACKLOG; id++)
        open_view(id, WIRE__OPEN__PURPOSE__ONCE, 0);
    cr_assert_eq(dispatch_work(&dispatch, 0), 0);
    size_t waiting = dispatch.views.count;
    fixture->database = other;
    open_view(BACKLOG + 1, WIRE__OPEN__PURPOSE__ONCE, 0);
    dispatch_work(&dispatch, 0);
    cr_assert_eq(dispatch.views.count, waiting);
}
