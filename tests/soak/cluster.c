#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/system/process.h"
#include "tests/soak/soak.h"

#define CREDS "server/admin.creds"

enum { SERVER, SPARED_WORKER, OTHER_WORKER, MEMBER_COUNT };
enum { SAMPLE_SECONDS = 5, SECONDS_BETWEEN_FAULTS = 6, ABSENCE_MS_MAX = 3000, CONNECT_MS = 30000 };

struct cluster cluster;

static struct member {
    const char *name; /* And its folder. */
    pid_t process;    /* 0 while it is down. */
    int signal;       /* What it was last sent, until it is back. */
    double back_at;
} members[MEMBER_COUNT] = {{.name = "server"}, {.name = "worker-1"}, {.name = "worker-2"}};

/* What an operator does meanwhile. The server is not killed until it is done. */
static const char chores[] = "\"$0\" stats --creds " CREDS "\n"
                             "\"$0\" creds visitor --rights query --data server\n"
                             "\"$0\" backup backup --creds " CREDS "\n"
                             "\"$0\" check --data backup\n"
                             "\"$0\" creds visitor --withdraw --data server\n"
                             "rm -rf backup visitor.creds";
static pid_t operator_process;

static const char *program;
static const char *endpoint;

static void start_server(void)
{
    struct buffer line = {0};
    // clang-format off
    members[SERVER].process = process_spawn_for_line(
        ARGUMENTS(program, "serve", "--data", members[SERVER].name, "--listen", endpoint,
                  "--http", cluster.http + strlen("http://"), "--log-level", "error",
                  "--workers", "1", "--worker-lease-ms", "2000", "--checkpoint-positions", "500",
                  "--retain-positions", "1000", "--retain-ms", "10000", "--cache-bytes", "1MiB",
                  "--update-log-bytes", "8MiB"),
        (const char *const *)environ, STDERR_FILENO, &line);
    // clang-format on
    if (!line.size)
        die("the server did not start");
    buffer_free(&line);
}

static void start(struct member *member)
{
    if (member == &members[SERVER])
        start_server();
    else
        member->process = process_start(
            (struct command){.arguments = ARGUMENTS(program, "worker", "--join", CREDS, "--data",
                                                    member->name, "--cache-bytes", "1MiB")});
}

static const char *mint_token(size_t tenant)
{
    struct buffer line = {0};
    pid_t process = process_spawn_for_line(
        ARGUMENTS(program, "token", "--data", members[SERVER].name, "--sub", "soak", "--rights",
                  "admin", "--tenant", text("tenant-%zu", tenant), "--ttl-ms", "604800000"),
        (const char *const *)environ, STDERR_FILENO, &line);
    REQUIRE(process_wait(process) == 0);
    return buffer_text(&line);
}

void cluster_start(void)
{
    program = path_beside_program("freshet");
    endpoint = text("tcp://127.0.0.1:%d", port_free());
    cluster.http = text("http://127.0.0.1:%d", port_free());
    REQUIRE(setenv("FRESHET_LOG_LEVEL", "error", 0) == 0);
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        start(&members[i]);
    for (size_t i = 0; i < TENANT_COUNT; i++)
        cluster.tokens[i] = mint_token(i);
}

freshet_client *cluster_connect(size_t tenant, freshet_options settings)
{
    settings.creds = CREDS;
    settings.token = cluster.tokens[tenant];
    settings.connect_retry_ms = CONNECT_MS;
    freshet_client *client;
    freshet_error error;
    if (freshet_connect(&settings, &client, &error))
        die("cannot connect: %s", error.message);
    return client;
}

static void disturb(struct member *member, int signal_number)
{
    if (member->signal)
        return;
    REQUIRE(kill(member->process, signal_number) == 0);
    member->signal = signal_number;
    member->back_at = now() + (double)random_below(&dice, ABSENCE_MS_MAX) / 1000;
    ++*(member == &members[SERVER] ? &tally.server_kills : &tally.worker_faults);
}

static void reap(struct member *member, int flags)
{
    int status;
    if (!member->process || waitpid(member->process, &status, flags) == 0)
        return;
    /* SIGTERM ends a worker outright in the instant before it has set up its signals. */
    bool is_as_told = WIFSIGNALED(status) ? WTERMSIG(status) == member->signal
                                          : member->signal == SIGTERM && status == 0;
    if (!is_as_told)
        die("%s ended by itself, with wait status %#x", member->name, (unsigned)status);
    member->process = 0;
}

static void bring_back(struct member *member)
{
    if (member->signal == SIGSTOP)
        REQUIRE(kill(member->process, SIGCONT) == 0);
    else if (member->process)
        return;
    else
        start(member);
    member->signal = 0;
}

void cluster_mend(void)
{
    int status;
    if (operator_process && waitpid(operator_process, &status, WNOHANG)) {
        if (status)
            die("an operator's command failed");
        operator_process = 0;
        tally.backups++;
    }
    for (struct member *member = members; member < members + MEMBER_COUNT; member++) {
        reap(member, WNOHANG);
        if (member->signal && now() > member->back_at)
            bring_back(member);
    }
}

bool cluster_is_whole(void)
{
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        if (members[i].signal)
            return false;
    return !operator_process;
}

void cluster_disturb(bool is_calm)
{
    static const int worker_signals[] = {SIGKILL, SIGKILL, SIGTERM, SIGSTOP};
    if (once_in(2 * SECONDS_BETWEEN_FAULTS))
        disturb(&members[OTHER_WORKER], RANDOM_PICK(&dice, worker_signals));
    if (!is_calm && once_in(2 * SECONDS_BETWEEN_FAULTS))
        disturb(&members[SPARED_WORKER], RANDOM_PICK(&dice, worker_signals));
    if (!is_calm && !operator_process && once_in(3 * SECONDS_BETWEEN_FAULTS))
        disturb(&members[SERVER], SIGKILL);
    if (!members[SERVER].signal && !operator_process && once_in(3 * SECONDS_BETWEEN_FAULTS))
        operator_process =
            process_start((struct command){.arguments = ARGUMENTS("sh", "-ec", chores, program)});

    static double sampled_at;
    if (is_calm && now() > sampled_at + SAMPLE_SECONDS) {
        sampled_at = now();
        for (size_t i = 0; i < WATCHED_COUNT; i++)
            if (!members[i].signal)
                growth_sample(i, members[i].name, members[i].process);
    }
}

void cluster_stop(void)
{
    for (size_t i = MEMBER_COUNT; i-- > 0;) {
        REQUIRE(members[i].process && kill(members[i].process, SIGTERM) == 0);
        members[i].signal = SIGTERM;
        reap(&members[i], 0);
    }
}
