/* Unpadded base64url, for tokens of a fixed size. Any thread. */
#pragma once

#include "base/slice.h"

/* `text_size` counts the NUL. */
void base64_format(struct slice bytes, char *text, size_t text_size);

/* False unless `text` is the one spelling of exactly `size` bytes. */
bool base64_parse(struct slice text, uint8_t *bytes, size_t size);
