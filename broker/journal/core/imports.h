/* Undoing an import that will not finish.
 *
 * A large import withholds its namespace, commits its parts and releases it. If it gives up, or
 * falls silent, the journal takes the parts back, last first, and then releases the namespace
 * itself: readers see all of an import or none. Each step is an ordinary commit that also records
 * how far it has got (draft/withhold.h), so a restart goes on from there.
 *
 * The database's segment header says whether it has an import at all, so that a start looks at no
 * other database. What another writer has changed since a part is left as that writer made it. */
#pragma once

#include "broker/journal/core/state.h"

/* Takes the next step for each database that has an import, if it is time. */
void imports_check(struct journal_core *core, bool may_commit);
