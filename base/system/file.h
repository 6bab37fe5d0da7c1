/* Whole files. Any thread. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends its contents. False, with errno set, if it cannot. */
bool file_read(const char *path, struct buffer *contents);

/* Readers see the old file or the new one, whole, even after a power cut; only its owner can read
 * it. Fails with ERROR_USAGE. */
int file_replace(const char *path, struct slice contents, struct error *error);

/* Writes over a file that exists, which takes no room on most file systems if it does not grow.
 * Unlike file_replace(), a reader or a crash may find it half written. */
int file_overwrite(const char *path, struct slice contents, struct error *error);
