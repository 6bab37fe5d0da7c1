/* Owns a session's commits from being queued until their callbacks, which it makes in order. It
 * does no I/O, and is guarded by the client's lock.
 *
 * When a link is lost, the client cannot tell whether the commits in flight were applied, yet each
 * must be applied once. So commits are numbered within their session, and kept until their receipts
 * come. A new link sends them again under the same numbers, with a position that the database had
 * reached before they were first sent. The server looks for them in its history after that
 * position.
 *
 *   answered | in flight on this link | sent on a lost link | never sent
 *            ^ first                  ^ unsent
 *
 * A number that was ever sent is never given to another commit. Say 1 and 2 are sent at position
 * 10, and the link breaks after the receipt for 1. The next link carries "2, resent after 10", and
 * the server answers with the original receipt or applies it now. */
#pragma once

#include "client-lib/common/token.h"
#include "proto/client.pb-c.h"

struct pipeline;

struct pipeline *pipeline_new(void);           /* NULL when out of memory. */
void pipeline_free(struct pipeline *pipeline); /* Accepts NULL. Makes no callbacks. */

/* The commits that await their callbacks, and their bytes. */
size_t pipeline_count(const struct pipeline *pipeline);
size_t pipeline_size(const struct pipeline *pipeline);

/* The latest position that the database is known to have reached. Learning only raises it. */
uint64_t pipeline_known_position(const struct pipeline *pipeline);
void pipeline_learn_position(struct pipeline *pipeline, uint64_t position);
void pipeline_forget_position(struct pipeline *pipeline);

/* Copies the commit. One that is invalid is queued too, and its callback gets the refusal. */
int pipeline_add(struct pipeline *pipeline, const freshet_commit *commit, struct token *token,
                 freshet_receipt_fn *callback, void *context, struct error *error);

/* The callback with this context will not be made. */
void pipeline_forget(struct pipeline *pipeline, const void *context);

bool pipeline_can_send(const struct pipeline *pipeline);

/* True if waiting for more commits would gain nothing. */
bool pipeline_has_full_batch(const struct pipeline *pipeline);

/* Appends one Commits, if any commit may be sent. */
void pipeline_put_batch(struct pipeline *pipeline, struct buffer *frame);

void pipeline_link_lost(struct pipeline *pipeline);

/* The rest make callbacks, which may add commits. */
int pipeline_take_receipts(struct pipeline *pipeline, const Wire__Receipts *receipts,
                           struct error *error);

bool pipeline_has_refusal_due(const struct pipeline *pipeline);
void pipeline_report_refusals(struct pipeline *pipeline);

/* Answers every commit that is queued now. No link may be carrying any. */
void pipeline_refuse_all(struct pipeline *pipeline, const struct error *cause);
