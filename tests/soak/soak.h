/* The soak: a light mixed load on a real server and its workers, which are killed at random.
 *
 * One thread turns each part in a loop. Whatever is wrong ends the program at once, by die(). */
#pragma once

#include <jansson.h>

#include "bench/harness.h"
#include "client-lib/freshet.h"
#include "tests/support/random.h"

enum { TENANT_COUNT = 2, BOARD_COUNT = 8, PRIORITY_COUNT = 1000, REQUEST_BYTES = 1024 };

#define COUNT_QUERY "{\"find\":[\"?count\"],\"where\":[[\"writer\",\"count\",\"?count\"]]}"

extern struct random dice;

extern struct tally {
    uint64_t commits, repeats, subscriptions, events, ticks, http_events, stalls, rehydrates;
    uint64_t comparisons, too_late; /* With one-shots; and those whose position had been trimmed. */
    uint64_t server_kills, worker_faults, backups;
} tally;

/* True about once in this many seconds, if asked at every turn of the loop. */
bool once_in(double seconds);

/* ---- cluster.c: the processes */

extern struct cluster {
    const char *http; /* The base URL. */
    const char *tokens[TENANT_COUNT];
} cluster;

void cluster_start(void);
freshet_client *cluster_connect(size_t tenant, freshet_options settings);
/* While it is calm, the server and one worker are spared, so that their growth shows. */
void cluster_disturb(bool is_calm);
void cluster_mend(void); /* Brings back those whose time has come. */
bool cluster_is_whole(void);
void cluster_stop(void);

/* ---- growth.c: what the spared processes hold */

enum { WATCHED_COUNT = 2 };
void growth_sample(size_t index, const char *folder, pid_t process);
bool growth_report(void); /* False if anything still grew in the last third of the samples. */

/* ---- writer.c: one for each tenant */

void writers_start(void);
void writers_turn(bool may_commit);
bool writers_are_idle(void);
uint64_t writer_head(size_t tenant); /* The last receipt's position. */

/* ---- stream.c: the events of one subscription, folded and checked */

struct stream {
    char request[REQUEST_BYTES]; /* Without its closing brace or any option of a watch. */
    bool counts_commits;         /* Its one row is the writer's count. */
    struct fold fold;
    int64_t position; /* Of the last event; -1 before the first. */
};

void stream_take(struct stream *stream, const char *event_json);

/* Asks for a one-shot at this position, which must equal the rows as they are now. */
void stream_compare(const struct stream *stream, freshet_client *client, int64_t position);
size_t comparisons_pending(void);

/* ---- watchers.c: subscriptions through the client library */

void watchers_start(void);
void watchers_turn(bool may_disturb);
/* Once all have passed the last commit, has each compared, and gives true. */
bool watchers_finish(void);

/* ---- browser.c: a lease's event stream over HTTP */

void browser_start(void);
void browser_turn(void);
bool browser_has_caught_up(void);
