/* A view: a query with its arguments, and the little that lets it go on from one position to the
 * next. A one-shot request is a view that ends when it opens. One lane has it at a time. */
#pragma once

#include "proto/resume.h"
#include "proto/worker.pb-c.h"
#include "worker/datalog/result.h"

enum lane_kind {
    LANE_LIVE,  /* Follows the head, and does only what is quick. */
    LANE_SWEEP, /* Steps views that are behind, or too costly for one change, up to the head. */
    LANE_QUICK, /* Evaluations too long for the live lane. */
    LANE_LONG,  /* Those too long even for that, so that a runaway holds up only its like. */
    LANE_COUNT,
    LANE_NONE = LANE_COUNT /* The view has ended. */
};

/* What is needed only until a view has opened. */
struct opening {
    Wire__Open__Purpose purpose;
    bool is_pinned; /* To the view's position; else it opens at that or any later one. */
    bool has_basis;
    bool lost_history; /* Its first record is a rehydrate. */
    int64_t asked_at;
};

struct view {
    struct slice name; /* The id, as a table's key. */
    uint64_t id;
    uint32_t database;
    uint32_t tenant;
    struct query *query;
    struct opening *opening;

    uint64_t position;    /* While it is in no viewset. */
    struct digest digest; /* Of the rows last sent, without a window's count. */
    struct page page;
    uint32_t row_count;
    uint32_t max_rows;
    struct result *result; /* NULL if the query keeps no state, or it is to be built again. */
    struct hold *hold;     /* Changes that wait for coalesceMs to pass. */
    uint32_t cost;         /* Steps of its last whole evaluation; 0 if there was none. */
    uint16_t coalesce_ms;
    uint8_t slack_doublings;
    bool snapshots;
    uint8_t seal_key[SEAL_KEY_BYTES];
    struct identity cursor_key;

    enum lane_kind next_lane; /* Once it leaves a lane. */
    bool is_swept; /* It comes from the sweep, and the live lane must not send it back for lag. */
    bool is_away;  /* From the live lane. Only the live thread uses this. */
    atomic_bool cancelled;

    struct family *family; /* While it is in a viewset. */
    uint32_t family_index;
    uint32_t touch;     /* During a probe: its entry's index plus one, or 0. */
    struct tree *queue; /* That it is in, by view_enqueue(). */
    struct tree_node node;
    uint8_t queue_key[16];

    uint32_t argument_size;
    uint8_t argument_bytes[];
};

typedef VECTOR(struct view *) view_vector;

/* Checks the request's bindings, options and cursor. Takes its own reference to `query`. */
int view_new(const Wire__Open *open, struct query *query, struct view **view, struct error *error);
void view_destroy(struct view **view);

static inline struct slice view_arguments(const struct view *view)
{
    return slice_of(view->argument_bytes, view->argument_size);
}

/* A view waits in at most one queue, a tree ordered by `rank`: a position or a deadline. */
void view_enqueue(struct view *view, struct tree *queue, uint64_t rank);
void view_dequeue(struct view *view); /* Does nothing if it is in none. */
uint64_t view_rank(const struct view *view);
struct view *queue_first_from(const struct tree *queue, uint64_t rank); /* Or NULL. */

static inline struct view *queue_first(const struct tree *queue)
{
    return queue->root ? queue_first_from(queue, 0) : NULL;
}
