/* The broker's side of one replica (replica.h): what it has been sent, and what comes next. It only
 * reads the store, in short transactions but for one of the indexes while a snapshot is on its way.
 * One thread, with no socket or clock. */
#pragma once

#include "proto/replica.pb-c.h"
#include "store/admin/store.h"

struct shipment;

/* Goes on from the holdings if it can, and otherwise begins a snapshot. Appends the Terms to `out`,
 * a frame of ToReplica. Borrows the store. */
struct shipment *shipment_new(struct store *store, const Wire__Join *join, struct buffer *out);
void shipment_destroy(struct shipment **shipment);

/* Says that a database may be new, have moved on or be gone. */
void shipment_touch(struct shipment *shipment, uint32_t database);
void shipment_touch_all(struct shipment *shipment);

bool shipment_has_more(const struct shipment *shipment);

/* Appends about a megabyte at most, or one segment if that is larger. Fails with
 * ERROR_HISTORY_UNAVAILABLE if what the replica needs has been trimmed, or with ERROR_CORRUPT. */
int shipment_next(struct shipment *shipment, struct buffer *out, struct error *error);
