/* The core's metrics. Counting goes on all the time, once a batch or a frame (tally.c). All else is
 * done in a *survey* (survey.c), which is held only for someone who asks or listens: the journal
 * and the workers are asked for their figures, and the census (census.c) writes the reports. */
#pragma once

#include "access/ceilings.h"
#include "base/table.h"
#include "base/value/json.h"
#include "base/vector.h"
#include "proto/client.pb-c.h"
#include "proto/journal.pb-c.h"
#include "proto/metrics/report.h"
#include "proto/worker.pb-c.h"

struct connection;
struct database;
struct router_core;

/* A tenant's figures. Unlike `struct tenant`, it outlasts the tenant's connections. */
struct account {
    struct slice name;
    uint64_t commits;
    struct rate commit_rate;
    uint64_t refusals;
    int64_t refused_until; /* For so long a ceiling's refusal keeps it among those listed. */
    uint64_t fact_bytes;
    uint64_t leases;
    uint64_t ceiling_refusals[CEILING_COUNT];
    uint64_t limits[CEILING_COUNT]; /* As of the last survey. */

    struct head_count { /* The census's. */
        uint64_t connections;
        uint64_t subscriptions;
        uint64_t most_subscriptions; /* On one connection. */
        uint64_t most_streams;       /* On one gateway. */
        uint64_t laggards;
        uint64_t memory;      /* In the broker and all remote workers. */
        uint64_t most_memory; /* In one of them. */
        double fullness;      /* The largest part of its share that it holds in one of them. */
    } now;
};

/* The journal's or a worker's part in surveys. */
struct respondent {
    bool is_asked;
    int64_t asked_at;
    struct buffer answer; /* The last, as a frame. */
};

struct metrics {
    int64_t started_at;
    bool has_started;
    struct table accounts;
    VECTOR(struct account *) by_database;
    struct histogram commit_times;
    uint64_t updates;
    uint64_t update_bytes;
    uint64_t replays;
    uint64_t rehydrates;
    uint64_t memory_refusals;
    uint64_t refusals[ERROR_CODE_COUNT];

    VECTOR(struct inquiry {
        uint64_t connection; /* Its handle. */
        uint32_t stream;
        bool wants_prometheus;
    })
    inquiries;
    size_t inquiries_in_survey; /* The first so many. The rest came after it began. */
    bool has_listeners;
    bool is_surveying;
    bool has_news_for_listeners;
    int64_t began_at;
    int64_t counted_at;
    int64_t publish_at;
    struct respondent journal;
    struct reports reports;
};

/* tally.c */
struct account *tally_account(struct router_core *core, struct slice tenant); /* Made if missing. */
void tally_database(struct router_core *core, const struct database *database);
void tally_commits(struct router_core *core, const struct database *database, size_t count,
                   int64_t time_us);
void tally_record(struct router_core *core, struct database *database, struct slice record);
/* Whatever goes to a client but Updates. `connection` is NULL for one that is turned away. */
void tally_message(struct router_core *core, const struct connection *connection,
                   const Wire__ToClient *message);
/* A gateway's word: it holds so many of the tenant's streams, and has refused so many more. */
void tally_held_streams(struct router_core *core, struct connection *gateway, uint64_t count,
                        uint64_t refused);
void tally_usage(struct router_core *core, const Wire__Usage *usage);

/* survey.c */
/* Takes an operator's command; false unless it is one about metrics. */
bool survey_run_command(struct router_core *core, struct connection *connection, uint32_t stream,
                        const json_t *command);
void survey_take(struct respondent *respondent, const ProtobufCMessage *answer);
void survey_turn(struct router_core *core);
void survey_free(struct router_core *core);

/* census.c */
void census_take(struct router_core *core);
