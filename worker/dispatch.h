/* A worker's front, on the live lane's thread and with no socket: it turns the router's messages
 * into views, owns them all, and passes them from lane to lane. Everything that other lanes say
 * goes out through the live lane's outbox, so the router hears of each view in order. */
#pragma once

#include "worker/lane.h"

/* What one lane hands to another thread. */
struct lane_message {
    struct buffer frame;
    view_vector views;
    struct counters counters; /* Since the last message. */
    struct costs costs;       /* Likewise. */
};

struct dispatch {
    struct lane *live;
    struct table views;
    struct arena arena;
    view_vector outgoing[LANE_COUNT]; /* For the caller to pass to the other lanes. */
    struct counters reported;
    bool owes_metrics; /* The router has asked for them. */
    bool is_dismissed; /* The router has forgotten this worker, and hears nothing more from it. */
};

/* Zero it first. It borrows the lane, and announces the worker in the lane's outbox. */
void dispatch_init(struct dispatch *dispatch, struct lane *live, const char *name);

/* Interrupts whatever other lanes are doing for its views. */
void dispatch_cancel_all(struct dispatch *dispatch);

/* Frees every view, so destroy the lanes first. */
void dispatch_free(struct dispatch *dispatch);

void dispatch_router_frame(struct dispatch *dispatch, struct slice frame);
void dispatch_publication(struct dispatch *dispatch, struct slice frame);
void dispatch_lane_message(struct dispatch *dispatch, const struct lane_message *message);

/* One turn of the live lane; returns as lane_work() does. */
int64_t dispatch_work(struct dispatch *dispatch, int64_t now_ms);

/* Moves another lane's output into a new message; NULL if there is none. */
struct lane_message *lane_message_from_lane(struct lane *lane);
void lane_message_destroy(struct lane_message **message);
