/* What an evaluation may spend. A step is about one fact or row looked at. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/background.h"

enum { BYTES_PER_STEP = 64, STEPS_PER_PAUSE = 512 };

struct budget {
    uint64_t steps;
    uint64_t step_limit;
    size_t bytes;
    size_t byte_limit;
    const atomic_bool *cancelled; /* Another thread may set it. */
};

static inline uint32_t budget_steps_since(const struct budget *budget, uint64_t steps)
{
    return budget->steps - steps < UINT32_MAX ? (uint32_t)(budget->steps - steps) : UINT32_MAX;
}

/* Both return false once the evaluation has to stop. */
static inline bool budget_spend(struct budget *budget, uint64_t steps)
{
    budget->steps += steps;
    if (budget->steps % STEPS_PER_PAUSE < steps)
        background_pause();
    return budget->steps <= budget->step_limit && budget->bytes <= budget->byte_limit &&
           !atomic_load_explicit(budget->cancelled, memory_order_relaxed);
}

static inline bool budget_hold(struct budget *budget, size_t bytes)
{
    budget->bytes += bytes;
    return budget_spend(budget, bytes / BYTES_PER_STEP);
}
