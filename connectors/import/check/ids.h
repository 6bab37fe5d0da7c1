/* Finds two rows that claim one id at the same valid time. The ids are partitioned by hash into
 * spools, and only one of those is in memory at a time. Empty when zeroed. */
#pragma once

#include "connectors/import/check/spool.h"

enum { ID_PARTITION_BITS = 7 };

/* The entity that a row is about, and when. */
struct subject {
    struct slice id;
    int64_t from;
    int64_t to;
};

struct ids {
    struct spool partitions[1 << ID_PARTITION_BITS];
    struct buffer record;
};

int ids_add(struct ids *ids, const struct subject *subject, uint64_t line, struct error *error);

/* Call once, after the last ids_add(). The error names an id and two of its lines. */
int ids_check(struct ids *ids, struct error *error);

void ids_free(struct ids *ids);
