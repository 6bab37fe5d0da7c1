/* What a bad disk does. A step that finds nothing to damage fails the test. */
#pragma once

#include "store/admin/store.h"
#include "store/index/entry.h"

/* Flips one bit of a file; a second call undoes it. */
void damage_bit(const char *path, size_t offset, unsigned bit);

/* Flips a bit of each copy of this text in a file. */
void damage_text(const char *path, const char *text);

/* Flips a bit in each block that ends with an entry of this order whose key starts with this
 * encoded value. */
void damage_blocks(struct store *store, enum order order, struct slice first_part);

/* This process can then write no further into any file, as on a full disk. 0 lifts the limit. */
void damage_limit_files(size_t bytes);
