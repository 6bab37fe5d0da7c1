/* Answers to the commands that read the schema, as of a reader's position. */
#pragma once

#include "base/buffer.h"
#include "store/reader.h"

/* Appends {"declarations": {namespace: declaration}} of what commits have recorded: for all
 * namespaces, unless one is named. */
void schema_put_recorded(struct reader *reader, struct slice name, struct buffer *json);
