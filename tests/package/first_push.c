/* A user's test in a few lines, in what C99 and C++ have in common. */
#undef NDEBUG
#include <assert.h>
#include <freshet.h>

/* The library has one of these too, and must keep it to itself. */
void buffer_free(void)
{
}

int main(void)
{
    freshet_test_server *server;
    freshet_client *client;
    freshet_feed *feed;
    const freshet_event *event = NULL;
    freshet_test_server_start(NULL, NULL, &server, NULL);
    assert(server);
    freshet_options options = freshet_test_server_options(server);
    freshet_connect(&options, &client, NULL);
    assert(client);

    freshet_feed_open(client, "{\"find\": [\"?v\"], \"where\": [[\"e\", \"a\", \"?v\"]]}", &feed,
                      NULL);
    freshet_next(feed, 10000, &event, NULL);
    freshet_transact_json(client, "{\"ops\": [[\"set\", \"e\", \"a\", 7]]}", NULL, NULL);
    freshet_next(feed, 10000, &event, NULL);
    assert(event && strstr(freshet_event_json(event, NULL), "\"adds\":[{\"v\":7}]"));

    freshet_close(client);
    freshet_test_server_stop(server);
    return 0;
}
