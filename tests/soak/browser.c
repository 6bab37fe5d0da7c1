/* Follows the first writer's count through one lease for the whole run, with curl for a browser. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/system/process.h"
#include "tests/soak/soak.h"

#define CURL "curl", "--disable", "--noproxy", "*", "--silent", "--header", authorization

static struct stream stream = {"{\"name\":\"count\"", .counts_commits = true, .position = -1};
static freshet_client *client;
static const char *authorization;
static const char *stream_url;
static pid_t curl;
static int output;
static struct buffer line;

void browser_start(void)
{
    client = cluster_connect(0, (freshet_options){0});
    REQUIRE(!freshet_define(client, FRESHET_NAMED_QUERY, "count", "{\"query\":" COUNT_QUERY "}",
                            NULL, NULL));
    authorization = text("Authorization: Bearer %s", cluster.tokens[0]);
    process_run((struct command){
        .arguments = ARGUMENTS(CURL, "--fail", "--retry", "5", "--json", "{}", "--output", "lease",
                               text("%s/v1/queries/count/subscriptions", cluster.http))});
    json_t *initial = json_load_file("lease", 0, NULL);
    const char *id = json_string_value(json_object_get(initial, "subscriptionId"));
    REQUIRE(id);
    stream_url = text("%s/v1/queries/subscriptions/%s/stream", cluster.http, id);
    stream_take(&stream, json_dumps(initial, 0));
}

static void open_stream(void)
{
    char cursor[64];
    (void)snprintf(cursor, sizeof cursor, "Last-Event-ID: %" PRId64, stream.position);
    int ends[2];
    REQUIRE(pipe2(ends, O_CLOEXEC) == 0 && fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0);
    curl =
        process_spawn(ARGUMENTS(CURL, "--no-buffer", "--header", cursor, stream_url),
                      (const char *const *)environ, (int[]){STDIN_FILENO, ends[1], STDERR_FILENO});
    REQUIRE(curl > 0);
    close(ends[1]);
    output = ends[0];
    buffer_clear(&line);
}

static void close_stream(void)
{
    kill(curl, SIGKILL);
    process_wait(curl);
    close(output);
    curl = 0;
}

static void take_line(const char *whole)
{
    static const char prefix[] = "data: ";
    if (strncmp(whole, prefix, strlen(prefix)) != 0 || strstr(whole, "\"kind\":\"progress\"") ||
        strstr(whole, "\"kind\":\"closed\""))
        return;
    stream_take(&stream, whole + strlen(prefix));
    tally.http_events++;
}

static void read_stream(void)
{
    uint8_t block[BUFSIZ];
    ssize_t size;
    while ((size = read(output, block, sizeof block)) > 0)
        for (ssize_t i = 0; i < size; i++) {
            if (block[i] != '\n') {
                buffer_put_byte(&line, block[i]);
            } else if (line.size) {
                take_line(buffer_text(&line));
                buffer_clear(&line);
            }
        }
    if (size == 0 || once_in(30))
        close_stream();
}

void browser_turn(void)
{
    if (curl)
        read_stream();
    else if (once_in(0.5))
        open_stream();
    if (once_in(2))
        stream_compare(&stream, client, stream.position);
    REQUIRE(!freshet_process(client, 0, NULL));
}

bool browser_has_caught_up(void)
{
    return stream.position >= (int64_t)writer_head(0); /* A rehydrate may be at a later tick. */
}
