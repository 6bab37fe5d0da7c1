/* A session's commits, from being queued until their callback, in order. Part of the core.
 *
 *   answered | in flight on this link | sent on a lost link | never sent
 *            ^ first                  ^ unsent
 */
#pragma once

#include "base/vector.h"
#include "client-lib/commit.h"
#include "proto/client.pb-c.h"

enum {
    OUTBOX_COMMITS_MAX = 1000000, /* Over: unavailable. */
    OUTBOX_BYTES_MAX = 256 << 20, /* Likewise. */
};

struct queued_commit {
    freshet_receipt_fn *callback;
    void *context;
    freshet_error *refusal;  /* Refused here: it keeps its place, but takes no sequence number. */
    uint64_t known_position; /* When it was first sent. */
    uint32_t ops_size;
    uint32_t id_size;
};

struct outbox_mark {
    size_t index;      /* In `commits`. */
    size_t offset;     /* In `bytes`. */
    uint64_t sequence; /* How many were numbered before it. */
};

/* Empty when zeroed. */
struct outbox {
    VECTOR(struct queued_commit) commits;
    struct buffer bytes; /* Each commit's ops, then its id. */
    struct outbox_mark first;
    struct outbox_mark unsent;
    uint64_t ever_sent;      /* The highest sequence number that any link has carried. */
    uint64_t known_position; /* The database has reached this. */
};

static inline size_t outbox_count(const struct outbox *outbox)
{
    return outbox->commits.count - outbox->first.index;
}

static inline size_t outbox_size(const struct outbox *outbox)
{
    return outbox->bytes.size - outbox->first.offset;
}

static inline void outbox_learn_position(struct outbox *outbox, uint64_t position)
{
    if (position > outbox->known_position)
        outbox->known_position = position;
}

int outbox_add(struct outbox *outbox, const freshet_commit *commit, freshet_receipt_fn *callback,
               void *context, struct error *error);

/* The callback with this context will not be made. */
void outbox_forget(struct outbox *outbox, const void *context);

bool outbox_can_send(const struct outbox *outbox);
bool outbox_has_full_batch(const struct outbox *outbox); /* Waiting for more would gain nothing. */

/* Appends one Commits, if any commit may be sent. */
void outbox_put_batch(struct outbox *outbox, struct buffer *frame);

void outbox_link_lost(struct outbox *outbox);

/* The rest make callbacks, which may add commits. */
int outbox_take_receipts(struct outbox *outbox, const Wire__Receipts *receipts,
                         struct error *error);

bool outbox_has_refusal_due(const struct outbox *outbox);
void outbox_report_refusals(struct outbox *outbox);

/* Answers every commit that is queued now. No link may be carrying any. */
void outbox_refuse_all(struct outbox *outbox, const struct error *cause);

void outbox_free(struct outbox *outbox);
