/* A group of live tables: a client's own, or those that one call of a function reads. Each event is
 * checked as it arrives, and waits as a step. Steps are applied up to the latest position through
 * which every table has had all its events, so the tables always show one moment of the database.
 */
#pragma once

#include "client-lib/rowset.h"
#include "client-lib/streams.h"

struct freshet_table {
    freshet_client *client;
    struct tables *group;
    struct identity request; /* Names it in a saved file. */
    stream *subscription;    /* NULL once it has failed. */
    freshet_change_fn *on_change;
    void *context;

    struct rowset set;
    struct shape *shape;  /* NULL until it has a result. */
    struct update result; /* What the last step applied said, without rows or cursor. */

    STAILQ_HEAD(, step) steps;
    size_t step_bytes;
    struct digest digest; /* Once all steps are applied. */
    uint64_t floor;       /* Its steps show no earlier position. */

    freshet_error *failure; /* NULL, or `failure_storage`. */
    freshet_error failure_storage;
    bool has_news;
    bool is_closed; /* By a callback: freed when all have been made. */
    TAILQ_ENTRY(freshet_table) in_group;
};

/* A table in a file, until it is opened. */
struct saved_table {
    struct slice request; /* The bytes of its identity. */
    uint64_t through;
    const Wire__Shape *shape;
    struct slice record;
};

struct tables {
    TAILQ_HEAD(, freshet_table) all;
    /* If set, hears of each step and failure, and the owner decides when the tables advance. */
    void (*on_news)(struct tables *tables, uint64_t position);
    size_t step_count;
    bool has_news;
    bool is_telling;
    uint64_t position;

    struct table saved;
    struct arena saved_bytes;
};

/* The latest position that all of the tables can be brought to, or -1 if there is none yet. */
int64_t tables_reach(const struct tables *tables);

/* Applies what can be, and makes the change callbacks; false if there were none to make. */
bool tables_settle(struct tables *tables, struct streams *streams);

/* Whether each table shows this position or a later one. If not, it asks for what is missing. */
bool tables_show(const struct tables *tables, struct streams *streams, uint64_t position);

const freshet_error *tables_failure(const struct tables *tables); /* The first one's, or NULL. */

/* For an owner that advances them. The first is true if any result is not as it was. */
bool tables_advance(struct tables *tables, uint64_t position);
void table_advance_alone(freshet_table *table, uint64_t position);
bool tables_have_had_progress(const struct tables *tables); /* Each, since it became live. */
void tables_disown(struct tables *tables);                  /* They stop, and keep their rows. */

int table_open(freshet_client *client, struct tables *group, const char *request,
               freshet_table **opened, struct error *error);
void table_release(freshet_table *table);

void tables_forget_saved(struct tables *tables);
void tables_free(struct tables *tables);
