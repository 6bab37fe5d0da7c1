#include <criterion/criterion.h>
#include <stdio.h>

#include "proto/frame.h"
#include "proto/json/request.h"

static struct request_memo memo;

static void end(void)
{
    request_memo_free(&memo);
}

TestSuite(request_json, .fini = end, .timeout = 30);

Test(request_json, equal_requests_have_equal_bytes)
{
    static const char *const texts[] = {
        "{\"where\": [], \"find\": [\"?x\"]}",
        "{\"query\": {\"find\": [\"?x\"], \"where\": []}, \"bindings\": {}, \"maxRows\": 10000, "
        "\"mode\": \"deltas\", \"watchId\": \"w\"}",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct parsed_request request;
        struct error error;
        cr_assert_eq(
            request_from_json(slice_of_text(texts[i]), REQUEST_WATCH, &memo, &request, &error), 0);
        cr_assert(slice_equal(slice_of_wire(request.wire.query),
                              slice_of_text("{\"find\":[\"?x\"],\"where\":[]}")));
        cr_assert_eq(wire__request__get_packed_size(&request.wire), request.wire.query.len + 2);
        free(request.text);
    }
}

Test(request_json, mistakes_name_their_key)
{
    static const struct {
        enum request_use use;
        const char *text;
        const char *start;
    } cases[] = {
        {REQUEST_ONCE, "7", "a request must be an object"},
        {REQUEST_ONCE, "{}", "a request needs a \"query\""},
        {REQUEST_ONCE, "{\"query\": {}, \"limit\": 1}", "unknown key \"limit\""},
        {REQUEST_ONCE, "{\"query\": {}, \"coalesceMs\": 1}", "coalesceMs: only a watch"},
        {REQUEST_ONCE, "{\"query\": {}, \"maxRows\": 0}", "maxRows: must be"},
        {REQUEST_ONCE, "{\"query\": {}, \"at\": -1}", "at: must be"},
        {REQUEST_ONCE, "{\"query\": {}, \"bindings\": []}", "bindings: must be"},
        {REQUEST_ONCE, "{\"query\": {}, \"validTime\": {\"mode\": \"fixed\"}}", "validTime: must"},
        {REQUEST_WATCH, "{\"query\": {}, \"at\": 1}", "at: only a one-shot"},
        {REQUEST_WATCH, "{\"query\": {}, \"coalesceMs\": 1001}", "coalesceMs: must be"},
        {REQUEST_WATCH, "{\"query\": {}, \"mode\": \"all\"}", "mode: must be"},
        {REQUEST_WATCH, "{\"query\": {}, \"haveRows\": true}", "haveRows: needs"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct parsed_request request;
        struct error error;
        cr_assert_eq(
            request_from_json(slice_of_text(cases[i].text), cases[i].use, &memo, &request, &error),
            ERROR_QUERY_INVALID, "%s", cases[i].text);
        cr_assert_eq(strstr(error.message, cases[i].start), error.message, "%s", error.message);
        free(request.text);
    }
}

Test(request_json, a_refused_request_keeps_its_label)
{
    struct parsed_request request;
    struct error error;
    const char *text = "{\"query\": {}, \"resume\": \"x\", \"watchId\": \"w\"}";
    cr_assert_eq(request_from_json(slice_of_text(text), REQUEST_WATCH, &memo, &request, &error),
                 ERROR_RESUME_INVALID);
    cr_assert_str_eq((const char *)request.watch_id.data, "w");
    free(request.text);
}

Test(request_json, a_query_that_was_seen_before_reads_the_same)
{
    struct parsed_request request;
    struct error error;
    for (int i = 0; i < 6 * MEMO_QUERIES; i++) {
        char text[128], query[64], bindings[64];
        int number = i % 3 ? i / 3 : 0;
        snprintf(text, sizeof text,
                 " {\"query\" : {\"z\": \"\u00e9}\", \"a\": %d}, \"bindings\": {\"b\": %d}}",
                 number, i);
        snprintf(query, sizeof query, "{\"a\":%d,\"z\":\"\u00e9}\"}", number);
        snprintf(bindings, sizeof bindings, "{\"b\":%d}", i);
        cr_assert_eq(request_from_json(slice_of_text(text), REQUEST_ONCE, &memo, &request, &error),
                     0);
        cr_assert(slice_equal(slice_of_wire(request.wire.query), slice_of_text(query)));
        cr_assert(slice_equal(slice_of_wire(request.wire.bindings), slice_of_text(bindings)));
        free(request.text);
    }
    cr_assert_lt(memo.oldest, 3 * MEMO_QUERIES);
    for (int i = 0; i < 2; i++) {
        const char *text = "{\"query\": {\"find\": []}, \"query\": {}}";
        cr_assert_eq(request_from_json(slice_of_text(text), REQUEST_ONCE, &memo, &request, &error),
                     ERROR_QUERY_INVALID);
        cr_assert(strstr(error.message, "column 31: duplicate"), "%s", error.message);
    }
}
