/* The follower's side of Freshet: a chain of commits, and its own state, kept as facts of the
 * entity pg_slot:NAME in those same commits.
 *
 * Each commit expects the `turn` that the one before it set. So once one is refused, or another
 * follower has claimed the slot, no later one can land. One thread at a time. */
#pragma once

#include "base/value/json.h"
#include "connectors/postgres/catalog/fields.h"

#define SLOT_TABLE ":pg_slot/table" /* Has many values: see inventory.h. */

enum { MIRROR_IN_FLIGHT_MAX = 4096, MIRROR_TURN_BYTES = 3 * 17 };

/* Tells a transaction from any that another history of the server has. Zero if there is none.
 * With an LSN and no time, nothing is known of the transactions before that LSN. */
struct transaction_mark {
    uint64_t lsn; /* Of its commit record. */
    uint64_t time;
};

struct mirror {
    freshet_client *client;
    const char *entity;
    freshet_commit *commit; /* The next one; anyone adds to it. */

    /* The state, as of the next commit: */
    uint64_t lsn; /* Every transaction that ended by here is in; 0 before there is a slot. */
    struct transaction_mark last; /* The last that is in, whole or in part. */

    uint64_t turn;           /* Rises by one with each commit. */
    uint64_t durable_lsn;    /* As of the last receipt. */
    int64_t sent_ms;         /* When the last commit left. */
    int64_t clock_offset_ms; /* Freshet's time is at least the steady clock's plus this. */
    /* Private: */
    bool is_branch;
    char turn_text[MIRROR_TURN_BYTES];
    uint64_t receipted_turn;
    uint64_t lsn_of_turn[MIRROR_IN_FLIGHT_MAX];
    struct error refusal;
};

void mirror_open(struct mirror *mirror, freshet_client *client, const char *entity);
void mirror_close(struct mirror *mirror); /* And its client. */

/* Forgets the next commit, waits for those in flight, and reads the state. The caller owns
 * `*state`, which has each attribute's value, and an array for SLOT_TABLE. */
int mirror_load(struct mirror *mirror, json_t **state, struct error *error);

/* Ends every other chain and starts ours. A conflict if `state` is out of date. */
int mirror_claim(struct mirror *mirror, const json_t *state, struct error *error);

/* Opens a second chain for a copy, with no client yet. It may commit once the mirror's next commit
 * is on disk, and until the next branch or claim. Its LSN is stored nowhere. */
void mirror_branch(struct mirror *mirror, struct mirror *branch);

/* These change the state in the next commit. The number 0 is no fact. */
void mirror_set(struct mirror *mirror, const char *attribute, freshet_value value);
void mirror_set_number(struct mirror *mirror, const char *attribute, uint64_t number);
void mirror_set_lsn(struct mirror *mirror, uint64_t lsn);

/* Each of these four fails once any commit has been refused. Sending waits while too much is in
 * flight; processing does not wait; flushing sends and drains. */
int mirror_send(struct mirror *mirror, struct error *error);
int mirror_process(struct mirror *mirror, struct error *error);
int mirror_drain(struct mirror *mirror, struct error *error);
int mirror_flush(struct mirror *mirror, struct error *error);

/* The rest see every commit that was sent, withheld or not, and not the next one. */

/* The values live in the arena. */
int mirror_read(struct mirror *mirror, const char *entity, const char *attribute,
                struct arena *arena, struct field_values *values, struct error *error);

/* Visits each entity that has this attribute, a page at a time. The visitor may send commits. */
typedef int mirror_visit_fn(void *context, const char *entity, struct error *error);
int mirror_each_entity(struct mirror *mirror, const char *attribute, mirror_visit_fn *visit,
                       void *context, struct error *error);

/* The caller owns the object, which has each declaration by its namespace. */
int mirror_read_declarations(struct mirror *mirror, json_t **declarations, struct error *error);
