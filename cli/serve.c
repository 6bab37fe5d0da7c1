/* `freshet serve`: wires the store, the journal, the router and the workers into one process. */
#include <czmq.h>
#include <sys/resource.h>

#include "base/vector.h"
#include "broker/gate/gate.h"
#include "broker/journal/journal.h"
#include "broker/journal/relay.h"
#include "broker/router/router.h"
#include "cli/command.h"
#include "cli/serve_keys.h"
#include "cli/terminal.h"
#include "store/store.h"
#include "worker/worker.h"

enum { KEYRING_LOOK_NS = 100000000 };

struct parts {
    struct store *store;
    struct serve_keys keys;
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
        serve_keys_begin(&parts->keys, settings, error) ||
        store_open(settings, &parts->store, error) || serve_keys_open(&parts->keys, error) ||
        journal_start(parts->store, settings, &parts->journal, error) ||
        relay_start(parts->store, settings, &parts->relay, error) ||
        router_start(parts->store, settings, &parts->keys.trust, &parts->router, error))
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
    serve_keys_close(&parts->keys);
    store_close(&parts->store);
}

/* Where the server's parts listen, for admin.creds. */
static json_t *list_endpoints(const struct parts *parts)
{
    json_t *creds = json_object();
    creds_file_set_endpoint(creds, "endpoint", router_endpoint(parts->router));
    creds_file_set_endpoint(creds, "metrics", router_metrics_endpoint(parts->router));
    json_object_set_new(creds, "encrypted", json_boolean(router_is_encrypted(parts->router)));
    return creds;
}

static int announce(const struct settings *settings, struct parts *parts, struct error *error)
{
    struct buffer shown = {0};
    terminal_put_text(&shown, slice_of_text(settings->data));
    int code = serve_keys_publish(&parts->keys, list_endpoints(parts), error);
    if (!code) {
        (void)printf("Freshet is ready on %s; commands connect with %s/" ADMIN_CREDS_FILE "\n",
                     router_endpoint(parts->router), buffer_text(&shown));
        (void)fflush(stdout);
    }
    buffer_free(&shown);
    return code;
}

static void run_until_stopped(struct parts *parts, const sigset_t *signals)
{
    for (int received = 0; received != SIGINT && received != SIGTERM;) {
        received = sigtimedwait(signals, NULL, &(struct timespec){.tv_nsec = KEYRING_LOOK_NS});
        if (received == SIGHUP)
            serve_keys_reload_provider(&parts->keys, parts->router);
        serve_keys_follow_keyring(&parts->keys, parts->router);
    }
}

static int serve(const struct invocation *invocation)
{
    /* Every thread inherits the mask, so these signals reach only sigtimedwait(). */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN); /* A limit on file size is then one more full disk. */
    allow_many_files();
    zsys_handler_set(NULL);

    struct settings settings = invocation->settings;
    struct parts parts = {0};
    struct error error;
    bool is_up = !start(&settings, &parts, &error) && !announce(&settings, &parts, &error);
    if (is_up)
        run_until_stopped(&parts, &signals);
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
