/* Times in the trace count from the rig's start, which is 20 seconds before a whole minute. */
#include "tests/broker/router/rig.h"
#include "tests/support/story.h"

TestSuite(ticks, .timeout = 20, .init = rig_start_plain, .fini = rig_stop);

#define CLOCK(unit, ...)                                                                        \
    .clock = &(Wire__ClockUse)                                                                  \
    {                                                                                           \
        PROTOBUF_C_MESSAGE_INIT(&wire__clock_use__descriptor), .unit_ms = unit,                 \
                                                               .time = RIG_WALL_MS, __VA_ARGS__ \
    }

static const char *trace_without_pings(void)
{
    const char *kept = "";
    char *rest = scratch_printf("%s", rig_take_trace());
    for (const char *line; *(line = strsep(&rest, "\n"));)
        if (!strstr(line, ": ping"))
            kept = scratch_printf("%s%s\n", kept, line);
    return kept;
}

#define EXPECT_BUT_PINGS(lines) ASSERT_TEXT(trace_without_pings(), lines)

Test(ticks, follow_the_finest_unit_and_stop_with_the_last_view)
{
    struct client *ann = CONNECT("ann");
    WATCH(ann, 1, PLENTY);
    WATCH(ann, 2, PLENTY, "r");
    SKIP_TRACE();
    OPENED(1, 0, CLOCK(60000));
    OPENED(2, 0, CLOCK(1000));
    SKIP_TRACE();
    rig_wait(999);
    EXPECT_BUT_PINGS("");
    rig_wait(1);
    EXPECT_BUT_PINGS("journal: tick to 1000\n");
    journal_ticked(RIG_WALL_MS + 1000);
    client_unsubscribe(ann, 2);
    SKIP_TRACE();
    rig_wait(19000);
    EXPECT_BUT_PINGS("journal: tick to 20000\n");
    journal_ticked(RIG_WALL_MS + 20000);
    client_unsubscribe(ann, 1);
    SKIP_TRACE();
    rig_wait(120000);
    EXPECT_BUT_PINGS("");
}

Test(ticks, one_who_asks_after_a_boundary_does_not_get_an_older_result)
{
    struct client *ann = CONNECT("ann");
    WATCH(ann, 1, PLENTY);
    rig_wait(1000);
    WATCH(ann, 2, PLENTY);
    EXPECT_BUT_PINGS("w0: open v1\n");
    OPENED(1, 0, CLOCK(1000));
    EXPECT_BUT_PINGS("journal: tick to 1000\nw0: open v2\nann: begun 1\nann: update 1 @0\n");
}

Test(ticks, a_failed_one_is_asked_for_again_and_then_ends_only_what_rests_on_it)
{
    struct client *ann = CONNECT("ann");
    WATCH(ann, 1, PLENTY);
    WATCH(ann, 2, PLENTY, "r");
    WATCH(ann, 3, PLENTY, "s");
    SKIP_TRACE();
    OPENED(1, 0, CLOCK(1000));
    OPENED(2, 0, CLOCK(1000, .decides_access = true));
    OPENED(3, 0, CLOCK(60000, .decides_access = true));
    rig_wait(1000);
    SKIP_TRACE();
    journal_ticked(RIG_WALL_MS);
    EXPECT_BUT_PINGS("");
    rig_wait(4999);
    EXPECT_BUT_PINGS("journal: tick to 2000\n");
    rig_wait(1);
    EXPECT_BUT_PINGS("w0: close v2\nann: ended 2 unavailable\n");
}
