/* Every route. public/openapi.json describes them, and a test holds the two together. */
#include "broker/gateway/state.h"

#define ALL_IS_WELL "{\"status\":\"ok\"}"

static void say_alive(void *gateway, struct http_exchange *exchange, const void *detail)
{
    (void)gateway, (void)detail;
    http_reply(exchange, HTTP_OK, HTTP_JSON, slice_of_text(ALL_IS_WELL));
}

static void say_ready(struct call *call)
{
    call_reply(call, HTTP_OK, slice_of_text(ALL_IS_WELL));
}

static const struct call_kind ready_call = {.is_for_anyone = true, .begin = say_ready};

const struct http_route gateway_routes[] = {
    {EVHTTP_REQ_POST, "/v1/commits", call_start, &commit_call},
    {EVHTTP_REQ_POST, "/v1/query", call_start, &query_call},
    {EVHTTP_REQ_POST, "/v1/explain", call_start, &explain_call},
    {EVHTTP_REQ_POST, "/v1/watch", call_start, &watch_call},
    {EVHTTP_REQ_PUT, "/v1/queries/{name}", call_start, &define_call},
    {EVHTTP_REQ_GET, "/v1/queries/{name}", call_start, &show_call},
    {EVHTTP_REQ_DELETE, "/v1/queries/{name}", call_start, &undefine_call},
    {EVHTTP_REQ_POST, "/v1/queries/{name}/results", call_start, &named_query_call},
    {EVHTTP_REQ_POST, "/v1/queries/{name}/subscriptions", call_start, &lease_create_call},
    {EVHTTP_REQ_GET, "/v1/queries/subscriptions/{id}/stream", call_start, &lease_stream_call},
    {EVHTTP_REQ_GET, "/v1/queries/subscriptions/{id}/updates", call_start, &lease_batch_call},
    {EVHTTP_REQ_DELETE, "/v1/queries/subscriptions/{id}", call_start, &lease_delete_call},
    {EVHTTP_REQ_GET, "/v1/schema", call_start, &schema_call},
    {EVHTTP_REQ_GET, "/v1/stats", call_start, &stats_call},
    {EVHTTP_REQ_GET, "/metrics", call_start, &prometheus_call},
    {EVHTTP_REQ_GET, "/healthz", say_alive, NULL},
    {EVHTTP_REQ_GET, "/readyz", call_start, &ready_call},
    {0},
};
