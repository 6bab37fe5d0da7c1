/* Turns checked rows into the ops of commits. Set `file` in a zeroed struct to start. */
#pragma once

#include "client-lib/freshet.h"
#include "connectors/import/check/check.h"

struct fact_maker {
    const struct checked_file *file;
    uint64_t rows; /* So far. */
    uint64_t facts;
    struct buffer entity;
    struct arena texts; /* Those that `values` point to. */
    VECTOR(freshet_value) values;
};

/* Takes the file's rows in their order, by which they are numbered if they have no id. */
void facts_add_row(struct fact_maker *maker, const struct checked_row *row, freshet_commit *commit);

void fact_maker_free(struct fact_maker *maker);
