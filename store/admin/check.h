/* Verifying a data folder or a backup. Any thread. */
#pragma once

#include "store/admin/store.h"

struct check {
    /* Gets each fault, as a sentence that names its place. */
    void (*report)(void *context, const char *fault);
    void *context;

    /* What was found: */
    uint64_t faults;
    uint64_t databases;
    uint64_t positions; /* Retained. */
    uint64_t facts;     /* In the indexes. */
};

/* Reads all of a folder, and changes nothing. Fails only if it is no store, or a server has it.
 * Damage to LMDB's own pages can make LMDB fault or abort. */
int check_folder(const char *data, struct check *check, struct error *error);

/* The part that is quick enough for every start: the catalog and the checkpoints are intact, and
 * the journal and the indexes belong together. Fails with ERROR_CORRUPT. */
int check_outline(const struct store *store, struct error *error);
