#include "examples/team-tasks/team_tasks.h"

#include <stdlib.h>

#include "base/memory.h"
#include "broker/gateway/http/http.h"
#include "client-lib/common/errors.h"
#include "examples/team-tasks/workspace.h"
#include "examples/team-tasks/writes.h"

enum {
    BODY_BYTES_MAX = 16 << 10,
    IDLE_MS = 60000,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
};

extern const struct http_file team_tasks_files[];

struct team_tasks {
    struct event_base *loop;
    struct http_server *http;
    struct team_tasks_host host;
    const char *tokens[PEOPLE_COUNT];
    freshet_client *client;
    struct event *client_ready;
};

/* A write that awaits its receipt. */
struct pending_write {
    struct http_exchange *exchange; /* NULL once the browser has gone. */
};

/* Takes `body`. */
static void reply(struct http_exchange *exchange, int status, json_t *body)
{
    char *text = json_dumps(body, JSON_COMPACT);
    http_reply(exchange, status, HTTP_JSON, slice_of_text(text ? text : "{}"));
    free(text);
    json_decref(body);
}

static void refuse(struct http_exchange *exchange, int status, const char *message)
{
    reply(exchange, status, json_pack("{s:s}", "message", message));
}

/* Anyone may be anyone: a real application asks for a password here. */
static void sign_in(struct team_tasks *app, struct http_exchange *exchange, json_t *body)
{
    const char *name = json_string_value(json_object_get(body, "name"));
    size_t chosen = 0;
    json_t *names = json_array();
    for (size_t i = 0; i < PEOPLE_COUNT; i++) {
        json_array_append_new(names, json_string(workspace_people[i].name));
        if (name && strcmp(name, workspace_people[i].name) == 0)
            chosen = i;
    }
    reply(exchange, HTTP_OK,
          json_pack("{s:s, s:s, s:s, s:s, s:s, s:o}", "user", workspace_people[chosen].user, "name",
                    workspace_people[chosen].name, "token", app->tokens[chosen], "workspace",
                    WORKSPACE, "gateway", app->host.gateway, "names", names));
}

static const char *signed_in_user(const struct team_tasks *app, struct http_exchange *exchange)
{
    const char *token = http_bearer_token(exchange);
    for (size_t i = 0; token && i < PEOPLE_COUNT; i++)
        if (strcmp(token, app->tokens[i]) == 0)
            return workspace_people[i].user;
    return NULL;
}

static void on_receipt(void *context, const freshet_receipt *receipt, const freshet_error *refusal)
{
    struct http_exchange *exchange = ((struct pending_write *)context)->exchange;
    free(context);
    if (!exchange)
        return;
    if (receipt)
        reply(exchange, HTTP_OK, json_object());
    else if (refusal->code == FRESHET_CONFLICT)
        refuse(exchange, STATUS_FORBIDDEN, "That needs a member or a task that is no longer here.");
    else
        refuse(exchange, http_status_of((enum error_code)refusal->code), refusal->message);
}

static void on_browser_gone(void *pending)
{
    ((struct pending_write *)pending)->exchange = NULL;
}

static void write_for(struct team_tasks *app, struct http_exchange *exchange, const char *user,
                      json_t *body)
{
    freshet_commit *commit = freshet_commit_new();
    const char *mistake = writes_build(commit, user, http_path_parameter(exchange), body);
    if (mistake) {
        refuse(exchange, HTTP_BADREQUEST, mistake);
    } else {
        freshet_error error;
        struct pending_write *pending = memory_new(sizeof *pending);
        pending->exchange = exchange;
        http_defer(exchange,
                   (struct http_listener){.on_gone = on_browser_gone, .context = pending});
        if (freshet_transact_async(app->client, commit, on_receipt, pending, &error))
            on_receipt(pending, NULL, &error);
    }
    freshet_commit_free(commit);
}

static void on_action(void *context, struct http_exchange *exchange, const void *detail)
{
    (void)detail;
    struct team_tasks *app = context;
    const char *action = http_path_parameter(exchange);
    const char *origin = http_header(exchange, "Origin");
    const char *user = signed_in_user(app, exchange);
    freshet_error error;
    struct slice text = http_body(exchange);
    json_t *body = json_loadb((const char *)text.data, text.size, 0, NULL);
    if (!origin || strcmp(origin, team_tasks_origin(app)) != 0)
        refuse(exchange, STATUS_FORBIDDEN, "Open Team Tasks at the address that it printed.");
    else if (!json_is_object(body))
        refuse(exchange, HTTP_BADREQUEST, "The body must be a JSON object.");
    else if (strcmp(action, "sign-in") == 0)
        sign_in(app, exchange, body);
    else if (!user)
        refuse(exchange, STATUS_UNAUTHORIZED, "Sign in first.");
    else if (strcmp(action, "crash-server") != 0)
        write_for(app, exchange, user, body);
    else if (app->host.crash_server(app->host.context, &error))
        refuse(exchange, HTTP_INTERNAL, error.message);
    else
        reply(exchange, HTTP_OK, json_object());
    json_decref(body);
}

static void on_client_ready(evutil_socket_t descriptor, short what, void *context)
{
    (void)descriptor, (void)what;
    struct team_tasks *app = context;
    freshet_code code = freshet_process(app->client, 0, NULL);
    if (code && code != FRESHET_NO_MEMORY) /* It has ended, and each write will say why. */
        event_del(app->client_ready);
}

freshet_code team_tasks_listen(struct event_base *loop, struct team_tasks **app,
                               freshet_error *error)
{
    static const struct http_route routes[] = {{EVHTTP_REQ_POST, "/api/{action}", on_action, NULL},
                                               {0}};
    *app = memory_new(sizeof **app);
    (*app)->loop = loop;
    struct http_options options = {.address = "127.0.0.1:0",
                                   .routes = routes,
                                   .files = team_tasks_files,
                                   .context = *app,
                                   .body_bytes = BODY_BYTES_MAX,
                                   .idle_ms = IDLE_MS};
    struct error failure;
    if (!http_listen(loop, &options, &(*app)->http, &failure))
        return FRESHET_OK;
    error_export(&failure, error);
    return error->code;
}

const char *team_tasks_origin(const struct team_tasks *app)
{
    return http_url(app->http);
}

freshet_code team_tasks_start(struct team_tasks *app, const struct team_tasks_host *host,
                              freshet_error *error)
{
    app->host = *host;
    for (size_t i = 0; i < PEOPLE_COUNT; i++)
        if (host->sign(host->context, workspace_people[i].user, "named", &app->tokens[i], error))
            return error->code;
    freshet_options options = {.creds = host->creds};
    if (host->sign(host->context, "team-tasks", "admin", &options.token, error) ||
        freshet_connect(&options, &app->client, error) || workspace_create(app->client, error))
        return error->code;
    app->client_ready =
        event_new(app->loop, freshet_fd(app->client), EV_READ | EV_PERSIST, on_client_ready, app);
    event_add(app->client_ready, NULL);
    return FRESHET_OK;
}

void team_tasks_close(struct team_tasks *app)
{
    if (!app)
        return;
    http_close(&app->http);
    if (app->client_ready) {
        event_free(app->client_ready);
        freshet_drain(app->client, 0, NULL);
    }
    freshet_close(app->client);
    free(app);
}
