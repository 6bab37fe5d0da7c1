/* A `freshet serve` of the caller's own, on free ports and in a temporary folder. */
#include <ftw.h>
#include <jansson.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/memory.h"
#include "base/system/port.h"
#include "base/system/process.h"
#include "client-lib/common/errors.h"

enum { OPEN_FOLDERS_MAX = 8, WORDS_MAX = 64 };

struct freshet_test_server {
    pid_t process;
    int reserved_port; /* A socket that keeps the HTTP port through a restart. */
    const char *program;
    char folder[PATH_MAX];
    char creds[PATH_MAX + sizeof "/admin.creds"];
    const char *token;
    const char *url;
    const char *flags[WORDS_MAX];
    struct arena arena;
};

static const char *keep(freshet_test_server *server, const char *text)
{
    return text ? (const char *)arena_copy(&server->arena, slice_of(text, strlen(text) + 1)).data
                : NULL;
}

static const char *variable_or(const char *name, const char *fallback)
{
    const char *text = getenv(name);
    return text && *text ? text : fallback;
}

/* Ours, without the settings that are meant for some other server. */
static const char **environment_new(void)
{
    size_t count = 0;
    while (environ[count])
        count++;
    const char **kept = memory_new((count + 1) * sizeof *kept);
    for (size_t from = 0, to = 0; kept && from < count; from++)
        if (strncmp(environ[from], "FRESHET_", strlen("FRESHET_")) != 0)
            kept[to++] = environ[from];
    return kept;
}

static int explain_failure(const char *const *words, FILE *log, struct error *error)
{
    char line[ERROR_MESSAGE_BYTES] = "it gave no reason";
    rewind(log);
    if (fgets(line, sizeof line, log))
        line[strcspn(line, "\n")] = '\0';
    return FAIL(error, ERROR_UNAVAILABLE, "'%.100s %s' failed: %s", words[0], words[1], line);
}

/* `words` starts a command, and has room for `flags`. Gives its first line of output. */
static int spawn(freshet_test_server *server, const char *words[WORDS_MAX],
                 const char *const *flags, pid_t *process, const char **output, struct error *error)
{
    size_t count = 0;
    while (words[count])
        count++;
    for (; flags && *flags; flags++) {
        if (count == WORDS_MAX - 1)
            return FAIL(error, ERROR_USAGE, "a command may have at most %d words", WORDS_MAX - 1);
        words[count++] = *flags;
    }
    FILE *log = tmpfile();
    if (!log)
        return FAIL(error, ERROR_UNAVAILABLE, "cannot make a temporary file: %m");
    const char **environment = environment_new();
    struct buffer line = {0};
    *process = environment ? process_spawn_for_line(words, environment, fileno(log), &line) : -1;
    int code = 0;
    if (*process < 0)
        code = FAIL(error, ERROR_UNAVAILABLE, "cannot start a process: %m");
    else if (line.size == 0)
        code = explain_failure(words, log, error);
    else if (!(*output = keep(server, buffer_text(&line))))
        code = error_no_memory(error);
    buffer_free(&line);
    free(environment);
    (void)fclose(log);
    return code;
}

static int serve(freshet_test_server *server, const char *http, struct error *error)
{
    const char *words[WORDS_MAX] = {server->program, "serve",    "--data",
                                    server->folder,  "--listen", "tcp://127.0.0.1:0",
                                    "--http",        http};
    const char *greeting;
    return spawn(server, words, server->flags, &server->process, &greeting, error);
}

static void kill_server(freshet_test_server *server)
{
    if (server->process > 0) {
        kill(server->process, SIGKILL);
        process_wait(server->process);
    }
    server->process = 0;
}

static int start(freshet_test_server *server, const char *program, const char *const *flags,
                 struct error *error)
{
    int port;
    if ((server->reserved_port = port_reserve(&port)) < 0)
        return FAIL(error, ERROR_UNAVAILABLE, "cannot reserve a port: %m");
    server->program = keep(server, program ? program : variable_or("FRESHET_PROGRAM", "freshet"));
    if (!server->program)
        return error_no_memory(error);
    const char *parent = variable_or("TMPDIR", P_tmpdir);
    (void)snprintf(server->folder, sizeof server->folder, "%s/freshet-XXXXXX", parent);
    if (!mkdtemp(server->folder)) {
        server->folder[0] = '\0';
        return FAIL(error, ERROR_UNAVAILABLE, "cannot make a folder in %.200s: %m", parent);
    }
    (void)snprintf(server->creds, sizeof server->creds, "%s/admin.creds", server->folder);
    for (size_t i = 0; flags && flags[i] && i < WORDS_MAX - 1; i++) /* spawn() refuses so many. */
        if (!(server->flags[i] = keep(server, flags[i])))
            return error_no_memory(error);
    char http[sizeof "127.0.0.1:65535"];
    (void)snprintf(http, sizeof http, "127.0.0.1:%d", port);
    if (serve(server, http, error))
        return (int)error->code;
    json_t *creds = json_load_file(server->creds, 0, NULL);
    server->token = keep(server, json_string_value(json_object_get(creds, "token")));
    server->url = keep(server, json_string_value(json_object_get(creds, "http")));
    json_decref(creds);
    return server->token && server->url
               ? 0
               : FAIL(error, ERROR_UNAVAILABLE, "cannot read %.200s", server->creds);
}

freshet_code freshet_test_server_start(const char *program, const char *const *flags,
                                       freshet_test_server **server, freshet_error *error)
{
    struct error cause;
    *server = memory_new(sizeof **server);
    if (!(*server ? start(*server, program, flags, &cause) : error_no_memory(&cause)))
        return FRESHET_OK;
    freshet_test_server_stop(*server);
    *server = NULL;
    return error_export(&cause, error);
}

freshet_options freshet_test_server_options(const freshet_test_server *server)
{
    return (freshet_options){.creds = server->creds, .token = server->token};
}

const char *freshet_test_server_url(const freshet_test_server *server)
{
    return server->url;
}

freshet_code freshet_test_server_restart(freshet_test_server *server, freshet_error *error)
{
    struct error cause;
    kill_server(server);
    return serve(server, server->url + strlen("http://"), &cause) ? error_export(&cause, error)
                                                                  : FRESHET_OK;
}

freshet_code freshet_test_server_token(freshet_test_server *server, const char *const *flags,
                                       const char **token, freshet_error *error)
{
    struct error cause;
    const char *words[WORDS_MAX] = {server->program, "token", "--data", server->folder};
    pid_t process = -1;
    int code = spawn(server, words, flags, &process, token, &cause);
    if (process > 0)
        process_wait(process);
    return error_export_if(code, &cause, error);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

void freshet_test_server_stop(freshet_test_server *server)
{
    if (!server)
        return;
    kill_server(server); /* Its data is about to go, so there is nothing to save. */
    if (server->folder[0])
        nftw(server->folder, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS);
    if (server->reserved_port >= 0)
        close(server->reserved_port);
    arena_free(&server->arena);
    free(server);
}
