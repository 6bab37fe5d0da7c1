/* Bytes written in hexadecimal, for tests that pin a format. Spaces between bytes are free. */
#pragma once

#include "base/slice.h"

/* The bytes last until the test ends, in a block of exactly their size. */
struct slice hex_bytes(const char *hex);

void hex_assert(struct slice actual, const char *hex);
