/* A tenant's ceilings. Each is a setting of the server, which an operator may override for one
 * tenant; the overrides are a Wire__Ceilings, kept in the journal's catalog. This file only looks
 * limits up: whoever counts a resource enforces its ceiling. Any thread. */
#pragma once

#include "base/system/settings.h"
#include "proto/journal.pb-c.h"

/* In the order of their fields in Wire__Ceilings. */
enum ceiling_kind {
    CEILING_CONNECTION_SUBSCRIPTIONS,
    CEILING_LIVE_SUBSCRIPTIONS,
    CEILING_COMMIT_RATE,
    CEILING_STORAGE,
    CEILING_HELD_STREAMS,
    CEILING_LEASES,
    CEILING_MEMORY,
    CEILING_COUNT
};

const char *ceiling_name(enum ceiling_kind kind); /* That of its setting. */

/* The tenant's override, or else the server's setting; 0 means no ceiling. In these two `own` is
 * NULL for a tenant with no overrides. */
uint64_t ceiling_limit(const struct settings *settings, const Wire__Ceilings *own,
                       enum ceiling_kind kind);
bool ceiling_is_overridden(const Wire__Ceilings *own, enum ceiling_kind kind);

/* A NULL `limit` removes the override. */
void ceiling_override(Wire__Ceilings *own, enum ceiling_kind kind, const uint64_t *limit);
