#include <sys/eventfd.h>
#include <unistd.h>

#include "base/invariant.h"
#include "base/memory.h"
#include "base/system/clock.h"
#include "broker/gateway/state.h"

enum { TIDY_MS = 1000, STOP_CHECK_MS = 5, STOP_MS_MAX = 2000 };

static bool is_quiet(const struct gateway *gateway)
{
    TABLE_EACH (struct upstream, upstream, &gateway->upstreams)
        if (!list_is_empty(&upstream->calls))
            return false;
    return !http_exchange_count(gateway->http);
}

static void tidy(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct gateway *gateway = context;
    bool is_over = gateway->stop_by && (is_quiet(gateway) || clock_steady_ms() >= gateway->stop_by);
    upstreams_tidy(gateway, is_over);
    /* One more turn, for the last replies. */
    struct timeval none = {0};
    if (is_over)
        event_base_loopexit(gateway->base, &none);
}

static void begin_stopping(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct gateway *gateway = context;
    gateway->stop_by = clock_steady_ms() + STOP_MS_MAX;
    TABLE_EACH (struct upstream, upstream, &gateway->upstreams)
        LIST_EACH (struct call, call, &upstream->calls, in_upstream)
            if (call->is_held)
                call_interrupt(call);
    struct timeval interval = http_interval(STOP_CHECK_MS);
    event_add(gateway->tidying, &interval);
    event_active(gateway->tidying, 0, 0);
}

static int listen_for(struct gateway *gateway, struct error *error)
{
    const struct settings *settings = gateway->settings;
    struct http_options options = {.address = settings->http,
                                   .may_be_public = settings->http_public,
                                   .routes = gateway_routes,
                                   .files = gateway_files,
                                   .context = gateway,
                                   .cors_origins = settings->cors_origin,
                                   .body_bytes = settings->http_body_bytes,
                                   .gathered_bytes = settings->http_buffer_bytes / 2,
                                   .idle_ms = settings->http_idle_ms};
    int code = http_listen(gateway->base, &options, &gateway->http, error);
    if (code == ERROR_FORBIDDEN)
        return FAIL(error, ERROR_USAGE,
                    "--http: %s, and plain HTTP carries tokens in the clear; put a TLS proxy in "
                    "front, and if it is on another host add --http-public 1",
                    error->message);
    return code ? error_locate(error, "--http") : 0;
}

int gateway_open(const struct settings *settings, struct gateway **opened, struct error *error)
{
    struct gateway *gateway = *opened = memory_new(sizeof *gateway);
    gateway->settings = settings;
    gateway->stop_signal = eventfd(0, EFD_CLOEXEC);
    struct event_base *base = gateway->base = event_base_new();
    INVARIANT(base && gateway->stop_signal >= 0);
    gateway->stopping = event_new(base, gateway->stop_signal, EV_READ, begin_stopping, gateway);
    gateway->tidying = event_new(base, -1, EV_PERSIST, tidy, gateway);
    gateway->sweeping = event_new(base, -1, 0, calls_sweep, gateway);
    struct timeval interval = http_interval(TIDY_MS);
    event_add(gateway->stopping, NULL);
    event_add(gateway->tidying, &interval);
    int code = listen_for(gateway, error);
    if (code)
        gateway_stop(opened);
    return code;
}

const char *gateway_url(const struct gateway *gateway)
{
    return http_url(gateway->http);
}

static void *run(void *context)
{
    struct gateway *gateway = context;
    event_base_dispatch(gateway->base);
    return NULL;
}

void gateway_start(struct gateway *gateway, const char *creds)
{
    gateway->creds = memory_copy(creds, strlen(creds));
    int status = pthread_create(&gateway->thread, NULL, run, gateway);
    INVARIANT(!status);
    pthread_setname_np(gateway->thread, "gateway");
}

void gateway_stop(struct gateway **owned)
{
    struct gateway *gateway = *owned;
    if (!gateway)
        return;
    if (gateway->creds) {
        eventfd_write(gateway->stop_signal, 1);
        pthread_join(gateway->thread, NULL);
    }
    http_close(&gateway->http);
    calls_sweep(-1, 0, gateway);
    event_free(gateway->stopping);
    event_free(gateway->tidying);
    event_free(gateway->sweeping);
    event_base_free(gateway->base);
    close(gateway->stop_signal);
    table_free(&gateway->upstreams);
    table_free(&gateway->known_tokens);
    table_free(&gateway->tenants);
    table_free(&gateway->leases);
    buffer_free(&gateway->scratch);
    free(gateway->creds);
    free(gateway);
    *owned = NULL;
}
