/* A thread that runs one slow call at a time, for a thread that must not wait for it. */
#pragma once

#include "base/error.h"

struct errand;

/* It signals the eventfd `wake` as each call ends. */
struct errand *errand_new(const char *thread_name, int wake);
void errand_destroy(struct errand **errand); /* Not while busy. */

typedef int errand_call(void *context, struct error *error);

void errand_begin(struct errand *errand, errand_call *call, void *context); /* Not while busy. */
bool errand_is_busy(const struct errand *errand);

/* Once the call has ended: its outcome, with a code of 0 for success. Otherwise NULL. */
const struct error *errand_collect(struct errand *errand);
