/* What the binder's files share.
 *
 * Functions that return int give 0, or the code in binder->error. One that fails leaves
 * binder->place at the part of the tree that is at fault, and query_bind() adds that to the
 * message.
 */
#pragma once

#include "base/vector.h"
#include "query/bind/bind.h"

/* The variables in scope, innermost first. */
struct variable {
    struct slice name;
    slot_t slot;
    bool nullable;
    unsigned depth; /* Of the conjunction that declared it. */
    const struct variable *next;
};

struct scope {
    const struct variable *variables;
    unsigned depth; /* 0 at the top of `where`. */
    bool in_rule;   /* Constants stay constants. */
};

struct binder {
    struct query *query;
    struct error *error;
    const struct place *place;
    struct arena scratch;
    struct buffer bytes;
    const struct query_source *source;
    struct syntax *syntax;
    const struct variable *claims;
    const struct variable *inputs; /* The `in` variables, and then the claims. */
    json_t *policies;
    struct syntax_policy *policy_trees; /* One for each of those; empty if it has no `where`. */
    bool in_policy;
    struct rulebook *rules;
    size_t clause_count;
};

#define REFUSE(binder, ...) FAIL((binder)->error, ERROR_QUERY_INVALID, __VA_ARGS__)

/* Whatever fails from here on is at `place`, unless that is NULL. Returns the place before. */
static inline const struct place *binder_enter(struct binder *binder, const struct place *place)
{
    const struct place *before = binder->place;
    binder->place = place ? place : before;
    return before;
}

/* Goes back to the place before, unless `code` is a failure. Returns `code`. */
static inline int binder_leave(struct binder *binder, const struct place *before, int code)
{
    if (!code)
        binder->place = before;
    return code;
}

/* ---- term.c */

enum term_use { USE_JOIN, USE_OPERAND /* May be null. */, USE_LIST };

const struct variable *variable_find(const struct variable *variables, struct slice name);
void variable_push(struct binder *binder, const struct variable **variables,
                   struct variable variable);
int slot_new(struct binder *binder, struct slice name, slot_t *slot);
int bind_term(struct binder *binder, const struct scope *scope, const struct syntax_term *term,
              enum term_use use, slot_t *slot);
/* A constant that is never lifted out. */
int bind_fixed_term(struct binder *binder, const struct syntax_term *term, slot_t *slot);
int bind_expression(struct binder *binder, const struct scope *scope,
                    const struct syntax_term *term, struct expression *expression,
                    struct slot_set *needs);

/* ---- scope.c */

/* Gives a slot to each variable that the clauses bind and that is not yet in scope. */
int declare_variables(struct binder *binder, struct scope *scope,
                      const struct syntax_clauses *clauses);

/* The first clause that no order lets run, starting from `bound`; their count if there is none. */
size_t first_stuck_clause(const struct conjunction *conjunction, struct slot_set bound);

/* True if, starting from `bound`, some order lets every clause run. */
bool can_be_ordered(const struct conjunction *conjunction, struct slot_set bound);

/* ---- clause.c */

struct clause *clause_new(struct binder *binder, enum clause_kind kind, size_t term_count);
struct clause *branching_clause_new(struct binder *binder, enum clause_kind kind,
                                    size_t branch_count);
void conjunction_append(struct binder *binder, struct conjunction *conjunction,
                        struct clause *clause);
int bind_test(struct binder *binder, const struct scope *scope, const struct syntax_term *predicate,
              struct clause **clause);

/* Leaves the conjunction's own variables in `scope`. */
int bind_conjunction(struct binder *binder, struct scope *scope,
                     const struct syntax_clauses *clauses, struct conjunction *conjunction);

/* Works out what a not, or or optional needs and binds, once its branches are bound. Variables
 * from `first_local` on were declared inside it. */
int finish_branches(struct binder *binder, struct clause *clause, size_t first_local);

int check_order_exists(struct binder *binder, const struct conjunction *conjunction,
                       struct slot_set bound);

/* ---- rule.c */

int bind_rules(struct binder *binder, const struct syntax_rules *rules);
int bind_call(struct binder *binder, const struct scope *scope, const struct syntax_clause *call,
              struct clause **out);

/* ---- closure.c: rewrites the relation as a closure if it is one. */
void recognise_closure(struct binder *binder, struct relation *relation);

/* ---- join_policy.c: adds the clauses that the conjunction's patterns need. */
int join_policies(struct binder *binder, struct conjunction *conjunction);

/* ---- output.c: everything after `where`. `window` may be NULL. */
int bind_output(struct binder *binder, const struct scope *scope, const struct syntax_query *tree,
                const struct syntax_window *window);
