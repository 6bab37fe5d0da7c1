/* Every route of the gateway, and those of them that have one answer: commits, one-shot queries,
 * named queries and the schema. They keep no state, and run on the gateway's thread.
 * ../public/openapi.json describes the routes, and a test holds the two together. */
#pragma once

#include "broker/gateway/http/http.h"

extern const struct http_route gateway_routes[]; /* Their context is a `struct call_context`. */
