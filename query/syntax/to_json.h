/* Prints a syntax tree in the JSON language, whichever language it came from. Any thread. */
#pragma once

#include "base/buffer.h"
#include "query/syntax/tree.h"

/* Appends the document's query, inside its window if it has one, without the guard or the cursor.
 * syntax_read_document() reads that as a tree that means the same. */
void syntax_put_json(struct buffer *out, const struct syntax_document *document);
