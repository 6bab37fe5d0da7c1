#include <criterion/criterion.h>

#include "base/value/instant.h"
#include "proto/frame.h"
#include "proto/json/event.h"

TestSuite(event_json, .timeout = 30);

static void expect_text(struct buffer *out, const char *text)
{
    cr_assert_str_eq(buffer_text(out), text, "%s", buffer_text(out));
    buffer_free(out);
}

Test(event_json, a_rehydrate_has_these_bytes)
{
    ProtobufCBinaryData column = wire_bytes(slice_of_text("x"));
    Wire__Shape__Order order = {.descending = true};
    Wire__Shape shape = {.n_columns = 1,
                         .columns = &column,
                         .n_order_by = 1,
                         .order_by = (Wire__Shape__Order *[]){&order}};
    struct update update = {.kind = UPDATE_REHYDRATE_HISTORY,
                            .reason = REASON_RESUME,
                            .is_window = true,
                            .position = 9,
                            .next_boundary = INSTANT_NEVER,
                            .digest = {1, 2},
                            .add_count = 2,
                            .rows = slice_of("\x30\"\0\x40", 4)};
    struct buffer out = {0};
    event_put_json_head(&out, &update, slice_of_text("w"));
    event_put_json_body(&out, &update, &shape, 7, 3);
    expect_text(&out,
                "{\"version\":1,\"kind\":\"rehydrate\",\"watchId\":\"w\",\"position\":9,"
                "\"eventId\":\"7:9\",\"coveredAfter\":3,\"reason\":\"resume\","
                "\"cause\":\"history_unavailable\",\"validAt\":null,\"columns\":[\"x\"],"
                "\"orderBy\":[{\"variable\":\"?x\",\"direction\":\"desc\"}],"
                "\"rows\":[{\"x\":\"\\\"\"},{\"x\":null}],\"nextCursor\":null,"
                "\"digest\":\"00000000000000020000000000000001\",\"nextTemporalBoundary\":null,"
                "\"resume\":\"CQAAAAAAAAABAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\"}");
}

Test(event_json, the_total_count_is_part_of_the_digest)
{
    char texts[3][DIGEST_TEXT_BYTES];
    update_format_digest(&(struct update){0}, texts[0]);
    update_format_digest(&(struct update){.has_total_count = true}, texts[1]);
    update_format_digest(&(struct update){.has_total_count = true, .total_count = 1}, texts[2]);
    cr_assert_str_neq(texts[0], texts[1]);
    cr_assert_str_neq(texts[1], texts[2]);
}

Test(event_json, backpressure_says_which_ceiling)
{
    struct buffer out = {0};
    error_put_json(&out, &(struct error){ERROR_BACKPRESSURE, "slow", "rate", 5, 200});
    expect_text(&out, "{\"error\":{\"code\":\"tenant_backpressure\",\"message\":\"slow\","
                      "\"retryable\":true,\"ceiling\":\"rate\",\"limit\":5,\"retryAfterMs\":200}}");
}
