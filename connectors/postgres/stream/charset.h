/* A stream's text, from the database's encoding to UTF-8. PostgreSQL could convert it, but then one
 * character that has no equivalent would end the stream of every table, at each attempt. */
#pragma once

#include <iconv.h>

#include "base/arena.h"
#include "connectors/postgres/catalog/source.h"

/* Converts nothing when zeroed. One thread at a time. */
struct charset {
    bool converts;
    iconv_t converter;
};

/* Has the connection use the database's own encoding from now on. Gives `name` in that encoding
 * as `*converted`, which the caller frees. */
int charset_open(struct charset *charset, PGconn *connection, const char *name, char **converted,
                 struct error *error);
void charset_close(struct charset *charset);

/* The result is in the arena, unless the text is right as it is. False if it has no equivalent. */
bool charset_convert(const struct charset *charset, struct slice *text, struct arena *arena);
