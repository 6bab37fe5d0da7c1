/* What `freshet follow-postgres` and freshet_wait_lsn() agree on. docs/postgres.md has the facts.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SLOT_DEFAULT "freshet"
#define SLOT_ENTITY_PREFIX "pg_slot:"
#define SLOT_LSN ":pg_slot/lsn"
#define SLOT_STATE ":pg_slot/state"

#define SLOT_CURRENT "current"
#define SLOT_COPYING "copying"
#define SLOT_PARTIAL "partial"
#define SLOT_STALE "stale"
#define SLOT_DROPPED "dropped"

bool slot_name_is_valid(const char *name);

/* Takes PostgreSQL's form, such as "16/B374D848". */
bool lsn_parse(const char *text, uint64_t *lsn);
