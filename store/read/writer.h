/* What the journal's core needs of a reader beyond reader.h, on the same thread. The core decides
 * each commit on the state that the one before left, so its reader runs ahead of the disk. It must
 * call read_context_release() before it passes a higher `durable`, and destroy the reader if a
 * write fails. */
#pragma once

#include "store/log/envelope.h"
#include "store/read/reader.h"

/* Steps by an envelope that is not in the journal yet, which holds all through `durable`. */
void reader_apply(struct reader *reader, struct slice envelope, uint64_t durable);

bool reader_awaits_checkpoint(struct reader *reader);

/* True if freeing it, and seeking a new one to its position, would both cost next to nothing. */
bool reader_is_dispensable(struct reader *reader);

enum { READER_PREFETCH_COMMITS = 2 };

/* Says that the commit READER_PREFETCH_COMMITS after this one will read this entity. It changes
 * only speed. */
void reader_prefetch(struct reader *reader, struct slice entity);

/* False if no retained commit had this id. */
bool reader_find_id(struct reader *reader, const struct identity *name, struct used_id *used);

/* Visits once each fact that starts or ends after `after`, up to and including `through`. */
bool reader_scan_boundaries(struct reader *reader, int64_t after, int64_t through,
                            fact_visitor *visit, void *context);

/* Visits the retained envelopes after `*after`, through the reader's position, and raises `*after`
 * to where it began. */
int reader_walk(struct reader *reader, uint64_t *after, envelope_visitor *visit, void *context,
                struct error *error);

/* Reads the entities of a bulk commit without caching them, as they would only flood the cache.
 * While it lives, its reader must not move, nor the context be released. */
struct bulk_reader;

struct bulk_reader *bulk_reader_new(struct reader *reader);
void bulk_reader_destroy(struct bulk_reader **bulk);

/* Says that the entity is soon to be scanned. It changes only speed. */
void bulk_reader_prefetch(const struct bulk_reader *bulk, struct slice entity);

/* True if it has visited all the entity's facts. False if the entity is better read through the
 * reader, being cached, large or lately changed; some of its facts may then have been visited. */
bool bulk_reader_scan(struct bulk_reader *bulk, struct slice entity, fact_visitor *visit,
                      void *context);
