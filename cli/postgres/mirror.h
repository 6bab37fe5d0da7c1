/* The follower's side of Freshet: a chain of commits, and its own state, kept as facts of the
 * entity pg_slot:NAME in those same commits.
 *
 * Each commit expects the `turn` that the one before it set. So once one is refused, or another
 * follower has claimed the slot, no later one can land. */
#pragma once

#include "base/json.h"
#include "cli/postgres/schema.h"

enum { MIRROR_IN_FLIGHT_MAX = 4096 };

struct mirror {
    freshet_client *client;
    const char *entity;
    freshet_commit *commit; /* The next one; anyone adds to it. */

    /* The state, as of the next commit: */
    char *origin; /* Which server and database; NULL if the slot was never followed here. */
    uint64_t lsn; /* Every transaction that ended by here is in; 0 before there is a slot. */
    uint64_t partial_lsn;     /* Where a transaction that is partly in commits, or 0. */
    uint64_t partial_changes; /* How many of its changes are in. */
    json_t *tables; /* By name: {"name", "shape", "attributes": {attribute: is it a marker}}. */

    uint64_t durable_lsn; /* As of the last receipt. */
    int64_t sent_ms;      /* When the last commit left. */
    /* Private: */
    int64_t turn;
    int64_t receipted_turn;
    uint64_t lsn_of_turn[MIRROR_IN_FLIGHT_MAX];
    struct error refusal;
};

void mirror_open(struct mirror *mirror, freshet_client *client, const char *entity);
void mirror_close(struct mirror *mirror); /* And its client. */

/* Forgets the next commit, waits for those in flight, and reads the state. */
int mirror_load(struct mirror *mirror, struct error *error);

/* Ends every other chain and starts ours, then loads. */
int mirror_claim(struct mirror *mirror, struct error *error);

/* These change the state in the next commit. */
void mirror_set_origin(struct mirror *mirror, const char *origin);
void mirror_set_state(struct mirror *mirror, const char *state);
void mirror_set_lsn(struct mirror *mirror, uint64_t lsn);
void mirror_set_partial(struct mirror *mirror, uint64_t lsn, uint64_t changes);
void mirror_forget_table(struct mirror *mirror, const char *name);

/* Makes every table stale, except those that `sound`, which may be NULL, follows as they are. */
void mirror_distrust(struct mirror *mirror, const struct schema *sound);

/* A table that is not `copied` is stale from now on, and may have its earlier attributes too. */
void mirror_note_table(struct mirror *mirror, const struct schema_table *table, bool copied);

bool mirror_has_current(const struct mirror *mirror, const struct schema_table *table);

/* The attributes that a table's rows may have, as in `tables`. Borrowed; NULL if it has none. */
json_t *mirror_attributes(const struct mirror *mirror, const char *table);

/* Each of these three fails once any commit has been refused. */
int mirror_send(struct mirror *mirror,
                struct error *error); /* Waits while too much is in flight. */
int mirror_process(struct mirror *mirror, struct error *error); /* Does not wait. */
int mirror_drain(struct mirror *mirror, struct error *error);

/* The rest see every commit that was sent, and not the next one. */

/* The values live in the arena. */
int mirror_read(struct mirror *mirror, const char *entity, const char *attribute,
                struct arena *arena, struct field_values *values, struct error *error);

/* Visits each entity that has this attribute, a page at a time. The visitor may send commits. */
typedef int mirror_visit_fn(void *context, const char *entity, struct error *error);
int mirror_each_entity(struct mirror *mirror, const char *attribute, mirror_visit_fn *visit,
                       void *context, struct error *error);
