#include "cli/private_server.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPEN_FOLDERS_MAX = 8 };

_Noreturn static void become_server(const char *folder, int ready, FILE *log)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setsid(); /* Ctrl-C is for us; we then stop it. */
    dup2(ready, STDOUT_FILENO);
    dup2(fileno(log), STDERR_FILENO);
    execl("/proc/self/exe", "freshet", "serve", "--data", folder, "--listen", "tcp://127.0.0.1:0",
          (char *)NULL);
    perror("cannot run freshet serve");
    _exit(EXIT_FAILURE);
}

static int explain_failure(FILE *log, struct error *error)
{
    char line[ERROR_MESSAGE_BYTES] = "it gave no reason";
    rewind(log);
    while (fgets(line, sizeof line, log))
        line[strcspn(line, "\n")] = '\0';
    return FAIL(error, ERROR_UNAVAILABLE, "the server did not start: %s", line);
}

static int spawn(struct private_server *server, FILE *log, struct error *error)
{
    int ready[2];
    if (pipe2(ready, O_CLOEXEC) != 0)
        return FAIL(error, ERROR_UNAVAILABLE, "cannot make a pipe: %m");
    server->process = fork();
    if (server->process == 0)
        become_server(server->folder, ready[1], log);
    close(ready[1]);
    char byte = 0;
    while (byte != '\n' && read(ready[0], &byte, 1) == 1)
        continue;
    close(ready[0]);
    return byte == '\n' ? 0 : explain_failure(log, error);
}

int private_server_start(struct private_server *server, struct error *error)
{
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : P_tmpdir;
    *server = (struct private_server){0};
    (void)snprintf(server->folder, sizeof server->folder, "%s/freshet-XXXXXX", parent);
    if (!mkdtemp(server->folder)) {
        server->folder[0] = '\0';
        return FAIL(error, ERROR_UNAVAILABLE, "cannot make a folder in %.200s: %m", parent);
    }
    (void)snprintf(server->creds, sizeof server->creds, "%s/admin.creds", server->folder);
    FILE *log = tmpfile();
    if (!log)
        return FAIL(error, ERROR_UNAVAILABLE, "cannot make a temporary file: %m");
    int code = spawn(server, log, error);
    (void)fclose(log);
    return code;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

void private_server_stop(struct private_server *server)
{
    if (server->process > 0) {
        kill(server->process, SIGKILL); /* Its data is about to go, so there is nothing to save. */
        while (waitpid(server->process, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    if (server->folder[0])
        nftw(server->folder, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS);
}
