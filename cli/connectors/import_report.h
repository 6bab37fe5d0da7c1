/* What an import tells its user. */
#pragma once

#include "connectors/import/send.h"

/* The counts and the types chosen, on standard output: a table on a terminal, else a JSON line. */
void report_done(const struct checked_file *file, const struct sent *sent);

/* How far a refused import got, on standard error. */
void report_stopped(const struct sent *sent, const struct error *cause);
