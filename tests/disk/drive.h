/* What a drive is sure to hold of a folder, and what it might after a power cut.
 *
 * Only syncs are recorded. Wherever the folder differs from what they have made durable, there is
 * a write that may or may not survive, whichever call made it: each sector, each file's size and
 * each name goes its own way. One thread at a time. */
#pragma once

#include "tests/disk/shim.h"
#include "tests/support/random.h"

struct drive;

struct drive *drive_new(const char *folder); /* Which is empty, and durably so. */
void drive_free(void *drive);

bool drive_holds(struct drive *drive, ino_t inode);
void drive_sync(struct drive *drive, struct sync sync);

/* The chance, in percent, that each thing survives which has not been synced. */
struct luck {
    unsigned names;
    unsigned sizes;
    unsigned writes;
    size_t tear_bytes; /* Writes survive in pieces of this size. */
};

/* Makes one such outcome in place of whatever is at `path`. */
void drive_write_image(struct drive *drive, struct luck luck, struct random *random,
                       const char *path);
