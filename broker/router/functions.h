/* Live functions. A service's connection is a *host*. All who ask the same of a function, as equal
 * callers, share a *call*, which one host runs. Each of them has a *seat*: a view of its own that
 * no worker serves, so that credit, guards and progress treat it like any other.
 *
 * Whatever happens to a call only stirs it. Its seats are served, and it is moved or ended, at the
 * end of the turn, when no list of subscriptions is being walked. */
#pragma once

#include "broker/router/state.h"

struct host {
    struct connection *connection;
    struct table names; /* Of the functions that it offers. */
    struct arena arena;
    struct link in_database;
    struct list calls;
    size_t call_count;
    struct list awaited; /* Calls with a seat that waits for `settled` to rise. */
    uint64_t settled;    /* Its last Settled, */
    uint64_t reports;    /* and how many there have been. */
    int64_t heard_at;
};

struct call {
    struct slice key; /* Of `topic`. */
    struct topic *topic;
    uint64_t handle;
    struct slice name;
    struct caller reader; /* Only the claims and rights under which its host reads. */
    struct list seats;
    struct link in_stirred;

    struct host *host;
    struct link in_host; /* Or among its database's calls that have none. */
    struct link in_awaited;
    uint64_t hosted_at; /* Its host may read no earlier position. */
    struct list reads;  /* Passes. */
    size_t read_count;
    bool is_answered;        /* By this host; without one, by the failure that says so. */
    uint64_t answered_after; /* So many of its host's reports. */

    /* The latest outcome. */
    uint64_t position;
    bool is_failure;
    struct buffer body;
    struct digest digest;
    bool lacks_room; /* Its value did not fit its tenant's memory, so its subscriptions end. */
    struct charge charge;
};

struct seat {
    struct view *view;
    struct call *call;
    struct link in_call;
    bool has_hurried; /* Its host, which it does only once. */
};

/* calls.c */
void call_stir(struct router_core *core, struct call *call);
void call_leave_host(struct router_core *core, struct call *call);
void call_answer(struct router_core *core, struct call *call, const Wire__Outcome *outcome);

/* hosts.c */
struct host *host_choose(const struct database *database, struct slice name); /* Or NULL. */
void host_hurry(struct router_core *core, struct host *host, uint64_t position);
