/* What fan-out offers to functions/. Each subscription to a live function has a view of its own
 * that no worker serves. Its values come through this header, and from there on credit, guards,
 * replay and progress treat it like any other view. The router's thread. */
#pragma once

#include "broker/router/fanout/fanout.h"
#include "broker/router/fanout/topic.h"
#include "proto/resume.h"

struct call_member;

/* A function's outcome. */
struct function_value {
    uint64_t position;
    bool is_failure;
    struct buffer body;
    struct digest digest;
};

/* The watches with which a service reads on behalf of one call. */
struct function_reader {
    struct caller caller; /* It has only claims and rights. */
    struct list watches;
    size_t watch_count;
    uint64_t fresh_from; /* Before this position, a clock that its watches read was behind. */
};

/* How fan-out calls up. None of these may end a subscription or send to a view. */
struct function_hooks {
    struct call_member *(*view_opened)(struct routed_view *view, struct topic *topic);
    void (*view_caught_up)(struct call_member *member); /* It can take a new value again. */
    void (*view_closed)(struct call_member *member);
    /* How far the view's last value is known to stand, or 0. */
    uint64_t (*view_through)(const struct call_member *member);
    /* For a Subscribe that names a call. Fails if this service may not make that read. */
    int (*find_reader)(const struct connection *service, const Wire__Subscribe *subscribe,
                       struct function_reader **reader, struct error *error);
    /* Services get no progress beyond this, as they have yet to hear what was invalidated. */
    uint64_t (*announced_through)(const struct router_database *database);
};

enum function_view_need {
    NEEDS_NOTHING, /* It is lagging, or has been sent this value. */
    NEEDS_FIRST_VALUE,
    NEEDS_RESUMING, /* The same, but its client has had a value on an earlier subscription. */
    NEEDS_NEW_VALUE,
};

/* The first value must stand through `*asked_head`, the head when the subscription came. */
enum function_view_need function_view_need(const struct routed_view *view,
                                           const struct function_value *value,
                                           uint64_t *asked_head);
bool function_view_has(const struct routed_view *view, const struct function_value *value);

/* These are for a view that needs something, and may close it. */
void function_view_begin(struct routed_view *view, const struct function_value *value,
                         uint64_t through);
void function_view_update(struct routed_view *view, const struct function_value *value);
void function_view_fail(struct routed_view *view, const struct error *error);

void function_reader_end(struct function_reader *reader);    /* Ends its watches. */
void function_reader_detach(struct function_reader *reader); /* Their connection is closing. */

void progress_listen(struct connection *connection); /* As if its Hello had asked for progress. */
void progress_note(
    struct router_database *database); /* Some connection's progress may have risen. */
void guards_review(struct router_database *database); /* Views there may have got further. */
