/* What the parse_*.c files share. Functions that return int give 0, or the code in parser->error.
 */
#pragma once

#include "base/value/json.h"
#include "query/ir/query.h"

/* The variables in scope, innermost first. */
struct name {
    struct slice text;
    slot_t slot;
    bool nullable;
    unsigned depth; /* Of the conjunction that declared it. */
    const struct name *next;
};

struct scope {
    const struct name *names;
    unsigned depth; /* 0 at the top of `where`. */
    bool in_rule;   /* Constants stay constants. */
};

struct parser {
    struct query *query;
    struct error *error;
    struct arena scratch;
    struct buffer bytes;
    const struct query_source *source;
    const struct name *claims;
    const struct name *inputs; /* The `in` variables, and then the claims. */
    json_t *policies;
    bool in_policy;
    struct rulebook *rules;
    size_t clause_count;
};

#define REFUSE(parser, ...) FAIL((parser)->error, ERROR_QUERY_INVALID, __VA_ARGS__)
#define QUOTED(slice) (int)((slice).size < 80 ? (slice).size : 80), (const char *)(slice).data

/* parse_term.c */

enum term_use { USE_JOIN, USE_OPERAND /* May be null. */, USE_LIST };

bool is_variable(const json_t *term);
int word_index(const json_t *word, const char *const *words, int count); /* -1 if none. */
const struct name *name_find(const struct name *names, struct slice text);
void name_push(struct parser *parser, const struct name **names, struct name name);
int slot_new(struct parser *parser, struct slice name, slot_t *slot);
int parse_term(struct parser *parser, const struct scope *scope, const json_t *term,
               enum term_use use, slot_t *slot);
/* A constant that is never lifted out. */
int parse_fixed_term(struct parser *parser, const json_t *term, slot_t *slot);
int parse_expression(struct parser *parser, const struct scope *scope, const json_t *json,
                     struct expression *expression, struct slot_set *needs);

/* parse_scope.c */

/* A run of clauses within a JSON array, or one alone. */
struct clause_list {
    const json_t *json;
    size_t first;
    bool is_single;
};

size_t clause_list_size(struct clause_list list);
const json_t *clause_list_get(struct clause_list list, size_t index);
struct clause_list alternative_clauses(const json_t *alternative);
enum clause_kind clause_kind_of(const struct parser *parser, const json_t *clause);

/* Gives a slot to each variable that the clauses bind and that is not yet in scope. */
int declare_variables(struct parser *parser, struct scope *scope, struct clause_list list);

/* The first clause that no order lets run, starting from `bound`; their count if there is none. */
size_t first_stuck_clause(const struct conjunction *conjunction, struct slot_set bound);

/* True if, starting from `bound`, some order lets every clause run. */
bool can_be_ordered(const struct conjunction *conjunction, struct slot_set bound);

/* parse_clause.c */

struct clause *clause_new(struct parser *parser, enum clause_kind kind, size_t term_count);
struct clause *branching_clause_new(struct parser *parser, enum clause_kind kind,
                                    size_t branch_count);
int parse_test(struct parser *parser, const struct scope *scope, const json_t *json,
               struct clause **clause);

/* Leaves the conjunction's own variables in `scope`. `place` names the list in errors. */
int parse_conjunction(struct parser *parser, struct scope *scope, struct clause_list list,
                      const char *place, struct conjunction *conjunction);

/* Works out what a not, or or optional needs and binds, once its branches are parsed. Variables
 * from `first_local` on were declared inside it. */
int finish_branches(struct parser *parser, struct clause *clause, size_t first_local);

int check_order_exists(struct parser *parser, const struct conjunction *conjunction,
                       struct slot_set bound);

/* parse_rule.c */

int parse_rules(struct parser *parser, const json_t *rules);
bool is_rule_name(const struct parser *parser, const json_t *word);
int parse_call(struct parser *parser, const struct scope *scope, const json_t *json,
               struct clause **out);

/* parse_closure.c: rewrites the relation as a closure if it is one. */
void recognise_closure(struct parser *parser, struct relation *relation);

/* parse_policy.c: adds the clauses that its patterns need. */
int apply_policies(struct parser *parser, struct conjunction *conjunction);

/* parse_output.c: everything after `where`. `window` may be NULL. */
int parse_output(struct parser *parser, const struct scope *scope, json_t *inner, json_t *window);
