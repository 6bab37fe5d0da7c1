/* A program is a query's clauses in a chosen order: a chain of actions, each of which runs the next
 * once for every way that it can be satisfied. */
#pragma once

#include "query/ir/query.h"

enum action_kind {
    ACTION_SCAN, /* A pattern, looked up in an index. */
    ACTION_READ, /* Likewise, when all is known of it but perhaps its value. */
    ACTION_SEED, /* A pattern, matched against the one changed fact. */
    ACTION_TEST,
    ACTION_COPY, /* An `=` that binds one side. */
    ACTION_EACH, /* An `in` that binds its variable. */
    ACTION_BIND,
    ACTION_NOT,      /* The branch ends in FOUND. */
    ACTION_ANY,      /* An `or` that binds nothing new; likewise. */
    ACTION_OR,       /* Each branch runs on into `next`, or to an end of its own if that is NULL. */
    ACTION_OPTIONAL, /* The branch ends in MATCHED, which runs on into `next`. */
    ACTION_MATCHED,
    ACTION_REACH, /* A call of a closure. */
    ACTION_CALL,  /* A call of any other relation. */
    ACTION_EDGES, /* The branch finds changed edges of a closure; only those that matter go on. */
    ACTION_VIEWS, /* Binds the parameters to those of each live view that fits. */
    ACTION_FIRST, /* The output is known, so one solution of the rest is enough. */
    ACTION_ONCE,  /* Goes on only with values of `live` that it has not yet met. */
    ACTION_FOUND,
    ACTION_EMIT,
};

enum term_role {
    TERM_LOOKED_UP, /* Known, and the index returns nothing else. */
    TERM_CHECKED,   /* Known, and to be compared. */
    TERM_BOUND,     /* By this action. */
};

/* A test that narrows a scan: value `test` slot. */
struct scan_bound {
    enum test test;
    slot_t slot;
};

/* How to find the views that fit what is bound so far. Compared as bytes. */
struct view_key {
    struct slot_set equal; /* Parameters that are already bound. */
    slot_t member;         /* A bound slot that `list` must hold; or NO_SLOT. */
    slot_t list;
    slot_t point; /* A bound slot that must lie between `low` and `high`; any may be NO_SLOT. */
    slot_t low;
    slot_t high;
    slot_t unused[3];
};

struct action {
    enum action_kind kind;
    const struct clause *clause;
    const struct action *next;
    const struct action **branches;
    size_t branch_count;
    uint8_t *roles; /* An enum term_role for each of the clause's terms. */
    struct scan_bound *bounds;
    size_t bound_count;
    bool descending;
    const struct view_key *view_key;
    const struct rule_body *edge;
    struct slot_list live;
};

struct estimate {
    double rows;
    double cost; /* In steps. */
};

struct program {
    const struct action *first;
    struct estimate estimate;
    bool is_distinct;         /* It never emits one output twice. */
    struct slot_list anchors; /* The required variables that a loose program binds. */
};
