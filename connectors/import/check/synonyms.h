/* Finds cells of one column that differ as text but are the same number, such as the versions 1.1
 * and 1.10, or the codes 1E3 and 1000. Such a column stays text, so that they stay different. */
#pragma once

#include "connectors/import/check/check.h"

/* Call after columns_settle(). Reads the rows again only if some column `may_have_synonyms`. */
int synonyms_keep_as_text(struct checked_file *file, struct error *error);
