/* Reading the entities of a bulk commit past the cache, which they would only flood. The reader
 * must not move, nor its reading rest, while a peeker lives. */
#pragma once

#include "store/read/reader.h"

struct peeker;

struct peeker *peeker_new(struct reader *reader);
void peeker_destroy(struct peeker **peeker);

/* For speed alone: the entity is soon to be scanned. */
void peeker_await(const struct peeker *peeker, struct slice entity);

/* True if it has visited all the entity's facts. False if the entity is better read through the
 * reader, being cached, large or lately changed; some of its facts may then have been visited. */
bool peeker_scan(struct peeker *peeker, struct slice entity, fact_visitor *visit, void *context);
