/* This program replaces base/memory.c, so that a test can make one allocation fail. */
#pragma once

#include <stdbool.h>

void allocation_fail_at(unsigned count); /* 1 is the next one; 0 is none. */
bool allocation_has_failed(void);
