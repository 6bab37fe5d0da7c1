#include "tests/support/server.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/system/port.h"
#include "base/system/process.h"
#include "tests/support/scratch.h"

enum { WORDS_MAX = 64 };

struct words {
    const char *items[WORDS_MAX + 1];
    size_t count;
};

static void add_words(struct words *words, const char *const *more)
{
    for (; more && *more; more++) {
        cr_assert_lt(words->count, WORDS_MAX);
        words->items[words->count++] = *more;
    }
}

static struct words command_of(const char *const *first, const char *const *rest)
{
    struct words arguments = {{FRESHET_BINARY}, 1};
    add_words(&arguments, first);
    add_words(&arguments, rest);
    return arguments;
}

static struct words environment_with(const char *creds)
{
    struct words environment = {0};
    if (creds)
        add_words(&environment, WORDS(scratch_printf("FRESHET_CREDS=%s", creds)));
    for (char **variable = environ; *variable; variable++)
        if (strstr(*variable, "SAN_OPTIONS=") || strncmp(*variable, "TMPDIR=", 7) == 0 ||
            strncmp(*variable, "TZ=", 3) == 0 || strncmp(*variable, "LD_PRELOAD=", 11) == 0 ||
            strncmp(*variable, "SYNC_SOCKET=", 12) == 0 ||
            strncmp(*variable, "WALL_CLOCK_FILE=", 16) == 0)
            add_words(&environment, WORDS(*variable));
    return environment;
}

static int end_server(struct server *server, int signal_number)
{
    if (server->pid <= 0)
        abort(); /* Signalling 0 would reach the whole process group. */
    kill(server->pid, signal_number);
    int status = process_wait(server->pid);
    server->pid = 0;
    return status;
}

/* Runs after Criterion has left the test, where only a crash still counts as a failure. */
static void release_server(void *thing)
{
    struct server *server = thing;
    int status = server->pid ? end_server(server, SIGTERM) : 0;
    free(server);
    if (status) {
        fprintf(stderr, "the server ended with status %d\n", status);
        abort();
    }
}

/* Returns the line with which it says so. */
static const char *start_until_ready(struct server *server, struct words command)
{
    cr_assert_eq(server->pid, 0);
    struct words environment = environment_with(NULL);
    struct buffer line = {0};
    server->pid = process_spawn_for_line(command.items, environment.items, STDERR_FILENO, &line);
    const char *greeting = scratch_keep((char *)buffer_text(&line), free);
    cr_assert_str_not_empty(greeting, "freshet %s did not start", command.items[1]);
    return greeting;
}

void server_restart(struct server *server, const char *const *flags)
{
    start_until_ready(
        server, command_of(WORDS("serve", "--data", server->data, "--listen", server->endpoint,
                                 "--http", server->http + strlen("http://")),
                           flags));
    server->creds = scratch_printf("%s/admin.creds", server->data);
    json_t *creds = scratch_json(json_load_file(server->creds, 0, NULL));
    cr_assert_eq(json_unpack(creds, "{s:s, s:s, s:s}", "endpoint", &server->endpoint, "http",
                             &server->http, "token", &server->token),
                 0);
}

struct server *server_start(const char *const *flags)
{
    return server_start_in(scratch_printf("%s/data", scratch_folder()), flags);
}

static void release_port(void *holder)
{
    close(*(int *)holder);
    free(holder);
}

static const char *reserve_address(const char *scheme)
{
    int port = 0;
    int *holder = scratch_keep(memory_new(sizeof *holder), release_port);
    cr_assert_geq(*holder = port_reserve(&port), 0);
    return scratch_printf("%s://127.0.0.1:%d", scheme, port);
}

struct server *server_start_in(const char *data, const char *const *flags)
{
    struct server *server = scratch_keep(memory_new(sizeof *server), release_server);
    server->data = data;
    server->endpoint = reserve_address("tcp");
    server->http = reserve_address("http");
    server_restart(server, flags);
    return server;
}

void remote_worker_restart(struct server *worker)
{
    start_until_ready(
        worker, command_of(WORDS("worker", "--join", worker->creds, "--data", worker->data), NULL));
}

struct server *remote_worker_start(const struct server *server)
{
    const char *data = scratch_folder();
    struct server *worker = scratch_keep(memory_new(sizeof *worker), release_server);
    worker->data = data;
    worker->creds = server->creds;
    remote_worker_restart(worker);
    return worker;
}

struct server *remote_gateway_start(const struct server *server, const char *const *flags)
{
    struct server *gateway = scratch_keep(memory_new(sizeof *gateway), release_server);
    const char *greeting = start_until_ready(
        gateway,
        command_of(WORDS("gateway", "--join", server->creds, "--http", "127.0.0.1:0"), flags));
    const char *url = strstr(greeting, "http://");
    cr_assert_not_null(url);
    gateway->http = scratch_printf("%.*s", (int)strcspn(url, "\n"), url);
    return gateway;
}

void server_crash(struct server *server)
{
    cr_assert_eq(end_server(server, SIGKILL), PROCESS_SIGNALLED + SIGKILL,
                 "the server had already ended");
}

int server_await_exit(struct server *server)
{
    return end_server(server, 0);
}

void server_stop(struct server *server)
{
    int status = end_server(server, SIGTERM);
    cr_assert_eq(status, 0, "the server ended with status %d", status);
}

static char *take_contents(int file)
{
    char *contents = scratch_read(scratch_printf("/proc/self/fd/%d", file));
    close(file);
    return contents;
}

struct outcome command_run(const struct server *server, const char *input,
                           const char *const *arguments)
{
    /* Files in memory never fill up, as pipes would. */
    int streams[PROCESS_STREAM_COUNT];
    for (int i = 0; i < PROCESS_STREAM_COUNT; i++)
        cr_assert_geq(streams[i] = memfd_create("stream", MFD_CLOEXEC), 0);
    if (input)
        cr_assert_eq(pwrite(streams[0], input, strlen(input), 0), (ssize_t)strlen(input));
    struct words command = command_of(arguments, NULL);
    struct words environment = environment_with(server ? server->creds : NULL);
    pid_t process = process_spawn(command.items, environment.items, streams);
    cr_assert_gt(process, 0);
    int status = process_wait(process);
    close(streams[0]);
    return (struct outcome){status, take_contents(streams[1]), take_contents(streams[2])};
}
