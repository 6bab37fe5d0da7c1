/* Runs the examples of docs/queries.md in order. The word after a block's "```json" says what it
 * is:
 *
 *   commit, query   input for that command
 *   reply           what the command before it prints; with no such block, it must succeed
 *   watch           a request to subscribe to
 *   events          what that subscription has had since it was last shown
 */
#include "tests/system/story.h"

TestSuite(manual, .timeout = 120);

#define OPENING "\n```json"

struct reader {
    struct server *server;
    struct outcome outcome; /* The last command's, until its reply has been compared. */
    struct feed *feed;
    size_t shown;
};

/* The page leaves out keys, but never rows or parts of them. */
static bool shows(json_t *shown, const json_t *actual)
{
    const char *key;
    json_t *value;
    json_object_foreach (shown, key, value) {
        json_t *other = json_object_get(actual, key);
        if (json_is_object(value) ? !shows(value, other) : !json_equal(value, other))
            return false;
    }
    return true;
}

/* Against the documents of `actual` from index `next` on. */
static void compare(struct reader *reader, const char *block, const json_t *actual, size_t next)
{
    while (*block) {
        json_error_t stop;
        json_t *shown = scratch_json(json_loads(block, JSON_DISABLE_EOF_CHECK, &stop));
        json_t *document = json_array_get(actual, next++);
        cr_expect(shows(shown, document), "the page shows %s\nbut there came %s", dump(shown),
                  dump(document));
        block += stop.position;
        block += strspn(block, "\n");
        reader->shown++;
    }
    cr_expect_eq(next, json_array_size(actual), "the page shows only part of %s", dump(actual));
}

static void run_block(struct reader *reader, const char *kind, const char *block)
{
    if (strcmp(kind, "reply") == 0) {
        compare(reader, block, lines_of(reader->outcome.out), 0);
        reader->outcome.status = 0;
        return;
    }
    cr_assert_eq(reader->outcome.status, 0, "%s%s", reader->outcome.out, reader->outcome.err);
    if (strcmp(kind, "watch") == 0) {
        reader->feed = feed_open(connect_to(reader->server), block);
    } else if (strcmp(kind, "events") == 0 && reader->feed) {
        size_t first = reader->feed->told;
        news_of(reader->feed);
        compare(reader, block, reader->feed->events, first);
    } else {
        cr_assert(strcmp(kind, "commit") == 0 || strcmp(kind, "query") == 0,
                  "a block of no known kind: %s", block);
        reader->outcome = command_run(reader->server, block, WORDS(kind));
    }
}

Test(manual, every_example_gives_what_the_page_shows)
{
    struct reader reader = {.server = server_start(NULL)};
    char *rest = scratch_read(FRESHET_SOURCE "/docs/queries.md");
    while ((rest = strstr(rest, OPENING))) {
        rest += strlen(OPENING " ");
        const char *kind = strsep(&rest, "\n");
        const char *block = strsep(&rest, "`");
        run_block(&reader, kind, block);
    }
    cr_assert_gt(reader.shown, 0);
}
