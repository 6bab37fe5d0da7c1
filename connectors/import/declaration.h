/* What an import records of its namespace (proto/declaration.h).
 *
 * Entities and attributes that a file does not mention stay, so the record must hold for those of
 * earlier imports too. A file about the very same entities replaces what was known of its columns.
 * Otherwise only what is true of both remains. */
#pragma once

#include "base/value/json.h"
#include "connectors/import/check/check.h"

/* `earlier` is what is recorded now, or NULL. The caller frees the text. NULL if there is nothing
 * to record: there is no change, another source has the namespace, or it cannot be declared. */
char *declaration_of_file(const struct checked_file *file, const json_t *earlier);
