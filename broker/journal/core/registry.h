/* The tenants and their databases, as the catalog will have them once all groups are written. */
#pragma once

#include "broker/journal/core/state.h"

int registry_load(struct journal_core *core, struct error *error);
void registry_clear(struct journal_core *core); /* No database may have waiting writes. */
struct journal_tenant *registry_tenant(struct journal_core *core,
                                       struct slice name); /* Made if missing. */
void registry_set_ceilings(struct journal_tenant *tenant,
                           const Wire__Ceilings *ceilings); /* Or NULL. */

/* These three also add their change to the open group. */
struct database *registry_create(struct journal_core *core, struct journal_tenant *tenant,
                                 struct slice name);
void registry_renew_generation(struct journal_core *core, struct database *database);
void registry_drop(struct journal_core *core, struct database *database);
