#include "tests/connectors/postgres/cluster.h"

#include <fcntl.h>
#include <libpq-fe.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/system/port.h"
#include "base/system/process.h"
#include "base/vector.h"

#define USER "postgres"
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { START_MS_MAX = 60000, PING_MS = 10, PORT_BYTES = 8 };

const char *cluster_program(const char *name)
{
    static VECTOR(char *) paths; /* Kept until the process ends. */
    const char *folder = getenv("PG_BIN");
    char *path;
    if (asprintf(&path, "%s/%s", folder && *folder ? folder : POSTGRES_PROGRAMS, name) < 0)
        abort();
    VECTOR_PUSH(&paths, path);
    return path;
}

/* PostgreSQL refuses root. A change of user clears the signal at the parent's death, so setpriv
 * sets it again. */
static pid_t spawn(const struct cluster *cluster, const char *const *command,
                   const char *const *flags)
{
    const char *const *parts[] = {
        LIST("setpriv", "--pdeathsig=QUIT"),
        geteuid() ? NULL : LIST("--reuid=" USER, "--regid=" USER, "--clear-groups"),
        LIST("env", "-C", cluster->folder), command, flags};
    VECTOR(const char *) words = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        for (const char *const *word = parts[i]; word && *word; word++)
            VECTOR_PUSH(&words, *word);
    VECTOR_PUSH(&words, NULL);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    pid_t process =
        process_spawn(words.items, (const char *const *)environ, (int[]){null, null, null});
    close(null);
    VECTOR_FREE(&words);
    return process;
}

static bool create(struct cluster *cluster)
{
    const struct passwd *account = getpwnam(USER);
    if (!geteuid() && (!account || chown(cluster->folder, account->pw_uid, account->pw_gid) != 0))
        return false;
    pid_t initdb = spawn(cluster, LIST(cluster_program("initdb")),
                         LIST("--no-sync", "--no-locale", "--encoding=UTF8", "--auth=trust",
                              "--username=owner", "."));
    if (initdb < 0 || process_wait(initdb) != 0 || port_reserve(&cluster->port) < 0)
        return false;
    snprintf(cluster->dsn, sizeof cluster->dsn,
             "host=127.0.0.1 port=%d user=owner dbname=postgres sslmode=disable gssencmode=disable",
             cluster->port);
    return true;
}

bool cluster_start(struct cluster *cluster, const char *const *flags)
{
    if (!cluster->port && !create(cluster))
        return false;
    char port[PORT_BYTES];
    snprintf(port, sizeof port, "%d", cluster->port);
    const char *program = cluster_program("postgres");
    for (int64_t end = clock_steady_ms() + START_MS_MAX; clock_steady_ms() < end;) {
        /* After a kill, it refuses to start until the last of the old backends has gone. */
        if (cluster->process <= 0 || waitpid(cluster->process, NULL, WNOHANG))
            cluster->process = spawn(
                cluster, LIST(program, "-D", ".", "-h", "127.0.0.1", "-p", port, "-k", ""), flags);
        poll(NULL, 0, PING_MS);
        if (PQping(cluster->dsn) == PQPING_OK)
            return true;
    }
    return false;
}

void cluster_stop(struct cluster *cluster, int signal_number)
{
    if (cluster->process > 0 && kill(cluster->process, signal_number) == 0)
        process_wait(cluster->process);
    cluster->process = 0;
}
