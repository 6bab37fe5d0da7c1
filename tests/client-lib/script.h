/* A client's core, with the test as its server and its clock. Both what the core sends and what it
 * tells the application are written to one trace. */
#pragma once

#include <criterion/criterion.h>

#include "client-lib/connection/core.h"
#include "client-lib/subscriptions/state.h"

#define QUERY "{\"find\":[\"?x\"],\"where\":[]}"

extern struct core core;
extern int64_t now;

/* Leaves the core UP, in generation 7 at position 10, with an empty trace. */
void script_start(freshet_options options);
void script_end(void);

/* Lets the core act, and gives the trace since the last call. */
const char *script_trace(void);

#define EXPECT(lines) script_expect(lines, __LINE__)
void script_expect(const char *lines, int source_line);

/* The application. */
void trace_event(void *label, const freshet_event *event);
stream *app_open(enum stream_kind kind, const char *label, const char *json);
void app_commit(const char *label, const char *json); /* NULL: some valid commit. */

/* The server. Rows have the one column "x", and hold the letters of `adds` and `removes`. */
void server_says(Wire__ToClient message);
void server_welcomes(uint64_t generation, uint64_t position);
void server_begins(uint32_t number);
struct slice record_of(enum update_kind kind, uint64_t position, uint32_t row_count,
                       const char *adds, const char *removes);
void server_updates(uint32_t number, struct slice record);
void server_chunks(uint32_t number, struct slice piece);
void server_ends(uint32_t number, Wire__Ended__Cause cause);
void server_progresses(uint64_t position, uint64_t subscribes_covered);
void server_acknowledges(uint64_t sequence, uint64_t position);
void server_dismisses(enum error_code code);
void link_breaks(void);
void link_returns(uint64_t generation, uint64_t position); /* Waits out the back-off first. */

#define TO_CLIENT(KIND, field, body)                                         \
    ((Wire__ToClient){PROTOBUF_C_MESSAGE_INIT(&wire__to_client__descriptor), \
                      .kind_case = WIRE__TO_CLIENT__KIND_##KIND, .field = (body)})
