#include "bench/harness.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/system/port.h"

enum { SERVER_START_SECONDS = 30 };

struct options options = {.peers = true, .seconds = 2};

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(1);
}

char *text(const char *format, ...)
{
    char *result;
    va_list arguments;
    va_start(arguments, format);
    REQUIRE(vasprintf(&result, format, arguments) >= 0);
    va_end(arguments);
    return result;
}

double now(void)
{
    return (double)clock_steady_us() / 1e6;
}

void sleep_until(double time)
{
    double left = time - now();
    if (left > 0)
        usleep((useconds_t)(left * 1e6));
}

static int compare_samples(const void *a, const void *b)
{
    double x = *(const double *)a;
    double y = *(const double *)b;
    return (x > y) - (x < y);
}

double percentile(double *samples, size_t count, double fraction)
{
    REQUIRE(count > 0);
    qsort(samples, count, sizeof *samples, compare_samples);
    return samples[fraction < 1 ? (size_t)((double)count * fraction) : count - 1];
}

char *path_beside_program(const char *name)
{
    char *program = realpath("/proc/self/exe", NULL);
    REQUIRE(program);
    char *path = text("%s/%s", dirname(program), name);
    free(program);
    return path;
}

char *folder_new(void)
{
    char name[] = "XXXXXX";
    REQUIRE(mkdtemp(name));
    return realpath(name, NULL);
}

int port_free(void)
{
    int port;
    REQUIRE(port_reserve(&port) >= 0);
    return port;
}

int port_connect(int port)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    for (double start = now(); now() - start < SERVER_START_SECONDS; sleep_until(now() + 0.002)) {
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0)
            die("cannot make a socket: %m");
        REQUIRE(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
            return fd;
        close(fd);
        if (waitpid(-1, NULL, WNOHANG) > 0)
            break;
    }
    die("the server for port %d did not start", port);
}

_Noreturn static void become(struct command command, pid_t parent)
{
    int output = open(command.output ? command.output : "/dev/null",
                      O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    REQUIRE(output >= 0 && dup2(output, STDOUT_FILENO) >= 0);
    REQUIRE(prctl(PR_SET_PDEATHSIG, SIGINT) == 0 && getppid() == parent);
    int errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    REQUIRE(errors >= 0 && (!command.noisy || dup2(output, STDERR_FILENO) >= 0));
    execvp(command.arguments[0], (char *const *)command.arguments);
    dup2(errors, STDERR_FILENO);
    die("cannot run %s: %m", command.arguments[0]);
}

pid_t process_start(struct command command)
{
    pid_t parent = getpid();
    pid_t process = fork();
    REQUIRE(process >= 0);
    if (process == 0)
        become(command, parent);
    return process;
}

void process_run(struct command command)
{
    int status;
    if (waitpid(process_start(command), &status, 0) < 0 || status != 0)
        die("%s %s failed", command.arguments[0], command.arguments[1]);
}

/* To each server that we run, SIGINT means an orderly end that waits for no client. */
void process_stop(pid_t process)
{
    REQUIRE(kill(process, SIGINT) == 0 && waitpid(process, NULL, 0) == process);
}

double process_anonymous_bytes(pid_t process)
{
    static const char field[] = "RssAnon:";
    char line[256];
    FILE *status = fopen(text("/proc/%d/status", process), "re");
    REQUIRE(status);
    do
        REQUIRE(fgets(line, sizeof line, status));
    while (strncmp(line, field, strlen(field)) != 0);
    fclose(status);
    return strtod(line + strlen(field), NULL) * 1024;
}

double process_cpu_seconds(pid_t process)
{
    clockid_t clock;
    struct timespec time;
    REQUIRE(clock_getcpuclockid(process, &clock) == 0 && clock_gettime(clock, &time) == 0);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void syncs_make_slow(void)
{
    /* A copy, since PostgreSQL's user may not be able to read the build folder. */
    static const char shim[] = "libfreshet-slow-sync.so";
    process_run(
        (struct command){.arguments = ARGUMENTS("install", path_beside_program(shim), shim)});
    REQUIRE(setenv("LD_PRELOAD", realpath(shim, NULL), 1) == 0);
    REQUIRE(setenv("SLOW_SYNC_US", text("%d", SLOW_SYNC_US), 1) == 0);
}
