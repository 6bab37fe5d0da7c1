/* The rules of a document or a policy, once rulebook.c has checked them. */
#pragma once

#include "query/bind/binder.h"

struct definition {
    const struct syntax_rule *tree;
    struct rule *rule;
    struct slice arguments[ARITY_MAX];
    uint32_t given; /* A bit for each argument that this body does not bind. */
};

/* All the definitions of one name. */
struct rule {
    struct slice name;
    size_t arity;
    uint32_t given;      /* A bit for each argument that some body does not bind. */
    uint32_t from_lists; /* Likewise, that some body binds only by `in`. */
    /* It repeats an argument, or binds one by an `optional`, so it cannot stand in its caller. */
    bool must_be_called;
    bool may_give_null;
    size_t clause_count;
    uint16_t calls[RULES_MAX];       /* How often its bodies call each rule. */
    const char *barriers[RULES_MAX]; /* The keyword, if any, under which they do. */
    bool reaches[RULES_MAX];
    struct slot_set globals; /* That it, or anything it calls, reads. */

    /* Kept by call.c: */
    size_t written_out_size; /* 0 until known. */
    enum { FORM_UNKNOWN, FORM_CLOSURE, FORM_CALLEE } form;
    struct query *callee;
    struct relation *closure; /* In the slots of `closure_query`, as which it was last bound. */
    const struct query *closure_query;
};

struct rulebook {
    struct {
        struct definition *items;
        size_t count;
    } definitions;
    struct rule *rules;
    size_t count;
    struct rule *checked; /* While its body is being checked, calls are noted and not followed. */
};

struct rule *rule_find(const struct rulebook *book, struct slice name);

/* Binds all or one alternative of a definition's body, with `head` as its arguments. A repeated
 * argument is the slot at its first place. `scope` has no variables yet. */
int bind_body(struct binder *binder, struct scope scope, const struct definition *definition,
              const struct syntax_clauses *clauses, const slot_t *head, struct conjunction *where);

/* Gives each argument a new slot, and a repeated one the same. `open` gets those that the body
 * binds. */
int declare_head(struct binder *binder, const struct definition *definition, slot_t *head,
                 struct slot_set *open);

/* closure.c: rewrites the relation as a closure, if it is one. */
bool recognise_closure(struct binder *binder, struct relation *relation);
