/* What a callback is given: plain data that borrows everything, so that making one costs a few
 * stores. It lasts until the callback returns, on that thread. */
#pragma once

#include "client-lib/events/record.h"
#include "client-lib/freshet.h"

struct freshet_event {
    freshet_event_kind kind;
    bool of_watch;
    bool goes_on;          /* Of FRESHET_EVENT_ERROR: it is not terminal. */
    struct record *record; /* Only for the kinds that have rows. */
    struct slice watch_id; /* With a NUL after it; NULL data if there is none. */
    uint64_t generation;
    uint64_t position;
    int64_t covered_after;
    const freshet_error *error;
    const char *cause;   /* Of FRESHET_EVENT_CLOSED; a literal. */
    struct slice answer; /* Of FRESHET_EVENT_ANSWER. */
    struct buffer *json; /* Where freshet_event_json() writes. */
};

/* A terminal event as an error, for callers that have no other way to say why. */
void event_explain_ending(const freshet_event *event, struct error *error);

/* Roughly the most that freshet_event_json() would write for the event's rows. */
size_t event_json_bytes_max(const freshet_event *event);
