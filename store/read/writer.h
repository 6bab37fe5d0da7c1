/* What the journal's core does with a reader besides reading: it runs ahead of the disk. It must
 * rest the reading before it passes a higher `durable`, and destroy the reader if a write fails. */
#pragma once

#include "store/index/entry.h"
#include "store/log/history.h"
#include "store/read/cache.h"

/* Steps by an envelope that is not in the journal yet, which holds all through `durable`. */
void reader_apply(struct reader *reader, struct slice envelope, uint64_t durable);

bool reader_awaits_checkpoint(struct reader *reader);

/* True if freeing it, and seeking a new one to its position, would both cost next to nothing. */
bool reader_is_dispensable(struct reader *reader);

/* For speed alone: the commit AWAIT_TURNS after this one will read this entity. */
void reader_await(struct reader *reader, struct slice entity);

/* False if no retained commit had this id. */
bool reader_find_id(struct reader *reader, const struct identity *name, struct used_id *used);

/* Visits once each fact that starts or ends after `after`, up to and including `through`. */
bool reader_scan_boundaries(struct reader *reader, int64_t after, int64_t through,
                            fact_visitor *visit, void *context);

/* Visits the retained envelopes after `*after`, through the reader's position, and raises `*after`
 * to where it began. */
int reader_walk(struct reader *reader, uint64_t *after, envelope_visitor *visit, void *context,
                struct error *error);
