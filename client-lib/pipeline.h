/* A session's commits, from being queued until their callback, in order. Part of the core.
 *
 *   answered | in flight on this link | sent on a lost link | never sent
 *            ^ first                  ^ unsent
 */
#pragma once

#include "base/vector.h"
#include "client-lib/commit.h"
#include "client-lib/token.h"
#include "proto/client.pb-c.h"

enum {
    PIPELINE_COMMITS_MAX = 1000000, /* Over: unavailable. */
    PIPELINE_BYTES_MAX = 256 << 20, /* Likewise. */
};

struct queued_commit {
    freshet_receipt_fn *callback;
    void *context;
    freshet_error *refusal; /* Refused here: it keeps its place, but takes no sequence number. */
    struct token *token;
    uint64_t known_position; /* When it was first sent. */
    uint32_t ops_size;
    uint32_t id_size;
};

struct pipeline_mark {
    size_t index;      /* In `commits`. */
    size_t offset;     /* In `bytes`. */
    uint64_t sequence; /* How many were numbered before it. */
};

/* Empty when zeroed. */
struct pipeline {
    VECTOR(struct queued_commit) commits;
    struct buffer bytes; /* Each commit's ops, then its id. */
    struct pipeline_mark first;
    struct pipeline_mark unsent;
    uint64_t ever_sent;      /* The highest sequence number that any link has carried. */
    uint64_t known_position; /* The database has reached this. */
};

static inline size_t pipeline_count(const struct pipeline *pipeline)
{
    return pipeline->commits.count - pipeline->first.index;
}

static inline size_t pipeline_size(const struct pipeline *pipeline)
{
    return pipeline->bytes.size - pipeline->first.offset;
}

static inline void pipeline_learn_position(struct pipeline *pipeline, uint64_t position)
{
    if (position > pipeline->known_position)
        pipeline->known_position = position;
}

int pipeline_add(struct pipeline *pipeline, const freshet_commit *commit, struct token *token,
                 freshet_receipt_fn *callback, void *context, struct error *error);

/* The callback with this context will not be made. */
void pipeline_forget(struct pipeline *pipeline, const void *context);

bool pipeline_can_send(const struct pipeline *pipeline);
bool pipeline_has_full_batch(
    const struct pipeline *pipeline); /* Waiting for more would gain nothing. */

/* Appends one Commits, if any commit may be sent. */
void pipeline_put_batch(struct pipeline *pipeline, struct buffer *frame);

void pipeline_link_lost(struct pipeline *pipeline);

/* The rest make callbacks, which may add commits. */
int pipeline_take_receipts(struct pipeline *pipeline, const Wire__Receipts *receipts,
                           struct error *error);

bool pipeline_has_refusal_due(const struct pipeline *pipeline);
void pipeline_report_refusals(struct pipeline *pipeline);

/* Answers every commit that is queued now. No link may be carrying any. */
void pipeline_refuse_all(struct pipeline *pipeline, const struct error *cause);

void pipeline_free(struct pipeline *pipeline);
