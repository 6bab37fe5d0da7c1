#include "cli/output/show.h"

#include "tests/support/story.h"

TestSuite(show, .timeout = 60);

static void show_to_person(void *out, const freshet_event *event)
{
    show_event(out, event, true);
}

Test(show, a_person_sees_nests_as_json_and_each_patch_on_a_line)
{
    freshet_client *client = connect_to(server_start(NULL));
    commit(client, "['put', 't', {'title': 'Fire', 'tag': 'hot'}]");
    const char *request =
        quoted("{'mode': 'patches', 'query': {'find': ['?t', '?title', {'as': '?tags', 'query':"
               " {'in': ['?t'], 'find': ['?tag'], 'where': [['?t', 'tag', '?tag']]}}],"
               " 'key': ['?t'], 'where': [['?t', 'title', '?title']]}}");
    struct buffer out = {0};
    cr_assert_eq(freshet_watch(client, request, show_to_person, &out, NULL, NULL), FRESHET_OK);
    catch_up(client, head_of(client));
    catch_up(client, commit(client, "['set', 't', 'title', 'Smoke\\u009b']"));
    ASSERT_CONTAINS(buffer_text(&out), quoted("[{'tag':'hot'}]"));
    ASSERT_CONTAINS(buffer_text(&out),
                    quoted("  ~ {'key':{'t':'t'},'from':0,'to':0,'set':{'title':'Smoke\\u009b'}"));
    buffer_free(&out);
}
