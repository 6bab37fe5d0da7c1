/* Changes to an input that mostly keep its form, so that they get past the first parser. */
#pragma once

#include "tests/fuzz/target.h"
#include "tests/support/random.h"

/* Appends the input with one change, which may borrow from the corpus. */
void mutate(const struct corpus *corpus, struct random *random, struct slice input,
            struct buffer *out);
