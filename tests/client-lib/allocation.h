/* This program replaces base/memory.c, so that a test can make one allocation fail. */
#pragma once

#include <stdbool.h>

void allocation_fail_at(unsigned count); /* 1 is the next one; 0 is none. */
bool allocation_has_failed(void);

/* Counts jansson's too. As in a real shortage, once one of those has failed they all do until it
 * frees something: it does not notice a lone failure in the middle of a string. */
void allocation_include_jansson(void);
