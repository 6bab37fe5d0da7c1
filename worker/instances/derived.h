/* Derived relations: the instances of subqueries, nests and rules. Private to this folder.
 *
 * The problem. Aggregates, limits and recursion need state to follow changes. They may stand at any
 * depth, many views may need the same, and most of their possible keys interest no one.
 *
 * The idea. A callee is a query like any other, with a family of instances. One is made when an
 * evaluation first calls the callee with its key. It keeps its rows, and each instance that read it
 * has a *dependency* on it. A step probes the callees before their callers, and a changed row then
 * starts its readers' triggers as a changed fact does. Until the step ends, a row says whether it
 * held before the step and whether it holds after, so either state can be read.
 *
 * The invariant. An instance's rows are what evaluating it at the set's position would give, so no
 * result depends on which instances exist. Whatever cannot be kept up is discarded together with
 * all that reads it, and the views among those are evaluated anew. An instance that was not there
 * before the step is computed separately for that state if it is asked for, and then thrown away.
 *
 * Dependencies are not removed one by one. A reader drops them all when it is evaluated anew, which
 * it is once they have doubled; an instance from which no chain of readers leads to a view is
 * freed.
 *
 * An example. A thousand views show the newest message of each of their user's channels. There is
 * one instance for each channel that any of them is in, with that channel's few newest messages. A
 * post changes the one row of one instance, and that row is given to the views that read it. */
#pragma once

#include "worker/instances/family_set.h"

struct derived_row {
    struct slice values; /* The shown columns. */
    uint64_t serial;     /* Unique in its instance. */
    uint64_t rank;       /* In a recursion: it has a derivation from rows of lower ranks. */
    uint32_t count;      /* Of the result's rows that show as this one. */
    bool holds[2];       /* BEFORE and AFTER. */
    bool is_listed;      /* In its instance's `changes`. */
    uint8_t bytes[];
};

/* Rows in the order of some of their columns: those of one instance, or of all in a family. Each is
 * built when it is first needed. */
struct row_index {
    uint32_t columns; /* A bit for each. */
    struct tree entries;
    struct row_index *next;
};

struct row_entry {
    struct tree_node node; /* Its key starts with the columns' values and a zero. */
    struct derived *derived;
    struct derived_row *row;
};

struct call_dependency {
    struct slice key; /* The bytes of `callee`. */
    struct derived *callee;
    struct instance *reader;
    size_t index; /* Among the callee's readers. */
    struct call_dependency *next;
};

struct dependencies {
    struct table by_callee;
    struct call_dependency *first;
    size_t most; /* With more, so many may be stale that a new evaluation is worth its cost. */
    struct bundle *bundle; /* A view's, on its way to another set. */
    size_t bundle_index;
};

struct derived {
    struct slice key; /* Its arguments. */
    struct instance instance;
    struct family *home; /* NULL in a bundle. It joins that family when the set is settled. */
    struct table rows;
    struct row_index *indexes;
    VECTOR(struct derived_row *) changes; /* In this step. */
    VECTOR(struct call_dependency *) readers;
    uint64_t last_serial;
    size_t row_bytes; /* With their entries in all indexes. */
    size_t bytes;     /* As counted in its set's. */
    uint64_t mark;    /* For walks. */
    size_t weight;    /* Likewise. */
    bool has_null_key;
    bool is_new;     /* It knows nothing of the state before the step. */
    bool is_earlier; /* It is of that state, and lasts for the step. */
    bool is_doubted;
    bool is_discarded;
};

static inline struct derived *derived_of(const struct instance *instance)
{
    return (struct derived *)((char *)instance - offsetof(struct derived, instance));
}

static inline struct family *family_of_run(const struct run *run)
{
    return (struct family *)((char *)run->plan - offsetof(struct family, plan));
}

/* family_set.c */

struct family *family_set_find_callee(struct family_set *set, struct query *query,
                                      struct slot_set keyed);
struct family *family_callee(struct family *caller, const struct planned_call *call);

/* derived.c: their beginning and end. */

/* One with no rows. */
struct derived *derived_new(struct family *family, struct slice arguments, bool is_earlier);
void derived_free(struct derived *derived); /* No one may read it any more. */
void derived_recount(struct derived *derived);

/* Has the next settling check that a view still reaches it. */
void derived_doubt(struct derived *derived);

/* Gives it up, with all that read it. Views among those lose their dependencies, and are probed. */
void derived_discard(struct derived *derived);

/* Outside a step: forgets the state before, frees what no view reaches, and lets the new instances
 * follow changes. */
void derived_settle(struct family_set *set);

void dependencies_begin(struct instance *reader); /* With none, in place of any that it had. */
void dependencies_add(struct instance *reader, struct derived *callee);
void dependencies_end(struct instance *reader);

/* After an evaluation of so many steps, which found those that it has. */
void dependencies_set_limit(struct instance *reader, uint64_t steps);

/* Points the readers of one instance at an equal one. */
void dependencies_move(struct derived *from, struct derived *to);

/* derived_rows.c */

/* A row comes or goes, once more. */
struct derived_row *derived_change(struct derived *derived, struct slice values, int sign);
void derived_settle_rows(struct derived *derived);
void derived_free_rows(struct derived *derived);

/* Puts its rows into its family's indexes, or takes them out. */
void derived_index_rows(struct derived *derived);
void derived_unindex_rows(struct derived *derived);

const struct row_index *derived_index(struct derived *derived, uint32_t columns);
const struct row_index *family_row_index(struct family *family, uint32_t columns);
void row_indexes_free(struct row_index **indexes);

/* derived_read.c */

/* Begins an inner run with the instance's plan and arguments. */
struct run *derived_enter(struct run *outer, struct derived *derived);

/* Makes the instances of the run's fixed calls. Fails with `callee_failure`. */
int derived_make_fixed(struct run *run);

/* derived_step.c */

/* Makes its rows those of a whole evaluation. It must not be recursive. */
int derived_evaluate(struct run *outer, struct derived *derived);

/* Whether the trigger is one that the rows of `callee` start. */
bool trigger_takes_rows(struct family *family, const struct trigger *trigger,
                        const struct derived *callee);

/* recursion.c */

/* Computes a new instance of a recursive query, with all of its circle that it leads to. */
int recursion_evaluate(struct run *outer, struct derived *derived);

/* For a new instance that a run of the fixpoint has called. Its rows come later, as changes. */
void recursion_postpone(struct fixpoint *fixpoint, struct derived *derived);

/* Rows of the circle from this rank on must not be used. */
uint64_t recursion_rank_limit(const struct fixpoint *fixpoint);

/* Takes the step with all touched recursive families of this depth. */
void recursion_advance(struct family_set *set, size_t depth, struct run *outer);

/* bundle.c */

void bundle_leave(struct instance *view);
