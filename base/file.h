/* Whole files. Any thread. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends its contents. False, with errno set, if it cannot. */
bool file_read(const char *path, struct buffer *contents);

/* Readers see the old file or the new one, whole, even after a power cut; only its owner can read
 * it. Fails with ERROR_USAGE. */
int file_replace(const char *path, struct slice contents, struct error *error);
