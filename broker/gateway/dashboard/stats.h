/* The routes of the server's metrics, which the dashboard's pages in this folder and Prometheus
 * read. They keep no state, and run on the gateway's thread. */
#pragma once

#include "broker/gateway/calls/call.h"

extern const struct call_kind stats_call, prometheus_call;
