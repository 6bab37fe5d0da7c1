/* `freshet serve`: wires the store, the journal, the router and the workers into one process. */
#include <czmq.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/vector.h"
#include "broker/gate/gate.h"
#include "broker/journal/journal.h"
#include "broker/journal/relay.h"
#include "broker/router/access.h"
#include "broker/router/router.h"
#include "cli/command.h"
#include "cli/creds_file.h"
#include "cli/terminal.h"
#include "store/store.h"
#include "worker/worker.h"

/* Whoever can read admin.creds can read the key beside it, so a short life would guard nothing. */
#define ADMIN_TOKEN_MS (INT64_C(10) * 365 * 24 * 3600 * 1000)

struct parts {
    struct store *store;
    struct keyring keyring;
    struct journal *journal;
    struct relay *relay;
    struct router *router;
    VECTOR(struct worker *) workers;
};

/* Each client takes a file descriptor. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int start(struct settings *settings, struct parts *parts, struct error *error)
{
    if (gate_check_endpoint("listen", settings->listen, error) ||
        store_open(settings, &parts->store, error) ||
        keyring_open(settings->data, &parts->keyring, error))
        return (int)error->code;
    gate_admit(&parts->keyring);
    if (journal_start(parts->store, settings, &parts->journal, error) ||
        relay_start(parts->store, settings, &parts->relay, error) ||
        router_start(parts->store, settings, &parts->router, error))
        return (int)error->code;
    for (unsigned i = 0; i < settings->workers; i++)
        VECTOR_PUSH(&parts->workers, worker_start(parts->store, settings, i));
    return 0;
}

static void stop(struct parts *parts)
{
    if (parts->router)
        router_drain(parts->router);
    VECTOR_EACH (worker, &parts->workers)
        worker_stop(worker);
    VECTOR_FREE(&parts->workers);
    relay_stop(&parts->relay);
    router_stop(&parts->router);
    journal_stop(&parts->journal);
    gate_close();
    keyring_free(&parts->keyring);
    store_close(&parts->store);
}

/* Where the server's parts listen, for admin.creds. */
static json_t *list_endpoints(const struct parts *parts)
{
    json_t *creds = json_object();
    creds_file_set_endpoint(creds, "endpoint", router_endpoint(parts->router));
    json_object_set_new(creds, "encrypted", json_boolean(router_is_encrypted(parts->router)));
    return creds;
}

static int write_creds(const char *path, const struct parts *parts, struct error *error)
{
    json_t *claims = json_pack("{s:s, s:s, s:[s,s]}", "tenant", "default", "sub", "admin", "rights",
                               "admin", "operator");
    json_t *creds = list_endpoints(parts);
    struct buffer token = {0};
    int code = access_sign(claims, clock_wall_ms() + ADMIN_TOKEN_MS, store_secret(parts->store),
                           &token, error);
    if (!code) {
        creds_file_set_secrets(creds, buffer_text(&token), &parts->keyring, &parts->keyring.admin);
        code = creds_file_write(path, creds, error);
    }
    buffer_free(&token);
    json_decref(creds);
    json_decref(claims);
    return code;
}

static int announce(const struct settings *settings, const struct parts *parts, struct error *error)
{
    struct buffer path = {0};
    struct buffer shown = {0};
    buffer_printf(&path, "%s/admin.creds", settings->data);
    terminal_put_text(&shown, buffer_slice(&path));
    int code = write_creds(buffer_text(&path), parts, error);
    if (!code) {
        (void)printf("Freshet is ready on %s; commands connect with %s\n",
                     router_endpoint(parts->router), buffer_text(&shown));
        (void)fflush(stdout);
    }
    buffer_free(&path);
    buffer_free(&shown);
    return code;
}

static int serve(const struct invocation *invocation)
{
    /* Every thread inherits the mask, so these signals reach only sigwait(). */
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN); /* A limit on file size is then one more full disk. */
    allow_many_files();
    zsys_handler_set(NULL);

    struct settings settings = invocation->settings;
    struct parts parts = {0};
    struct error error;
    int received;
    bool is_up = !start(&settings, &parts, &error) && !announce(&settings, &parts, &error);
    if (is_up)
        sigwait(&stops, &received);
    stop(&parts);
    return is_up ? EXIT_DONE : command_fail(&error);
}

const struct command serve_command = {
    .name = "serve",
    .summary = "run the server",
    .details = "When it is ready it writes admin.creds in the data folder, which other commands\n"
               "use to connect, and prints one line. SIGTERM or Ctrl-C stops it once the commits\n"
               "that it has accepted are answered. A number may end in KiB, MiB, GiB or TiB.\n",
    .examples = "  freshet serve\n"
                "  freshet serve --data /var/lib/freshet --workers 4\n"
                "  FRESHET_RETAIN_BYTES=20GiB freshet serve --listen tcp://127.0.0.1:0\n",
    .takes_settings = true,
    .run = serve,
};
