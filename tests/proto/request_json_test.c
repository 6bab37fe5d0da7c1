#include <criterion/criterion.h>

#include "proto/frame.h"
#include "proto/request_json.h"

TestSuite(request_json, .timeout = 30);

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
        cr_assert_eq(request_from_json(slice_of_text(texts[i]), REQUEST_WATCH, &request, &error),
                     0);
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
            request_from_json(slice_of_text(cases[i].text), cases[i].use, &request, &error),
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
    cr_assert_eq(request_from_json(slice_of_text(text), REQUEST_WATCH, &request, &error),
                 ERROR_RESUME_INVALID);
    cr_assert_str_eq((const char *)request.watch_id.data, "w");
    free(request.text);
}
