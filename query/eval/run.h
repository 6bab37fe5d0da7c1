/* The evaluator: runs programs against a reader, for one-shot and live queries alike.
 * A thread keeps one `run`, empty when zeroed, and uses it again for each evaluation. */
#pragma once

#include "query/functions/budget.h"
#include "query/plan/plan.h"

enum flow {
    FLOW_MORE,  /* Go on to the next solution. */
    FLOW_FOUND, /* Back to whoever asked for just one. */
    FLOW_HALT,  /* Out of budget, or the sink has had enough. */
};

struct run;

struct sink {
    enum flow (*take)(struct run *run, void *context);
    void *context;
};

struct run {
    struct reader *reader;
    struct plan *plan;
    const struct query *query;
    struct budget budget;
    bool looks_back;
    int64_t now; /* In the state being read. */
    struct slice *slots;
    struct sink sink; /* Takes each solution, which is in `slots`. */

    /* For programs that start from a changed fact. The join runs `action->next` for each view. */
    struct fact seed;
    enum flow (*join_views)(struct run *run, const struct action *action, void *context);
    void *join_context;

    /* What searches and fixpoints have found since run_begin(), and room for callers' rows. */
    struct arena arena;
    struct table memo;
    struct buffer key;           /* Scratch. */
    struct slice found_value;    /* Likewise. */
    const struct clause *newest; /* In a fixpoint: the call that reads only the last round. */

    uint64_t scope; /* Raise it to make each ACTION_ONCE forget what it has met. */
    bool matched[CLAUSES_MAX];
    struct slice own_slots[SLOTS_MAX];
};

/* Ends what the arena and memo held. The reader must not move until the next call. The caller then
 * loads the arguments into `slots`. */
void run_begin(struct run *run, struct plan *plan, struct reader *reader, struct budget budget);
void run_free(struct run *run);

/* Not from within a scan. */
void run_look_back(struct run *run, bool before);

enum flow run_actions(struct run *run, const struct action *action);

/* Runs with another sink, and puts the old one back. */
enum flow run_into(struct run *run, const struct action *action, struct sink sink);

/* Binds or checks the action's terms against `values`, by their roles. */
bool run_unify(struct run *run, const struct action *action, const struct slice *values);

/* Appends the slots' values end to end; and the reverse, which borrows from `row`. */
void run_put_row(const struct run *run, struct slot_list slots, struct buffer *out);
void run_load_row(struct run *run, struct slot_list slots, struct slice row);

/* For closure.c and fixpoint.c. */

/* Starts `key` with what a relation's contents depend on: itself, the state, its parameters. */
void run_start_key(struct run *run, const struct relation *relation, uint8_t kind);

/* The memo's entry under `key`, made of `size` zeroed bytes if new. It starts with its key. */
void *run_memo(struct run *run, size_t size, bool *is_new);

/* A copy of the slots for rule bodies, which may be entered while their own slots are in use. */
struct slice *run_copy_slots(const struct run *run);

enum flow run_scan(struct run *run, const struct action *action);
enum flow run_seed(struct run *run, const struct action *action);
enum flow run_reach(struct run *run, const struct action *action);
enum flow run_edges(struct run *run, const struct action *action);
enum flow run_call(struct run *run, const struct action *action);
