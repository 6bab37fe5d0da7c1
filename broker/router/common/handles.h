/* Numbers by which the journal and the workers refer to the router's objects. A handle is never 0
 * and never given twice, so a reply about something that has gone finds nothing. Empty when
 * zeroed. */
#pragma once

#include <stdint.h>

#include "base/prefetch.h"
#include "base/vector.h"

struct handles {
    VECTOR(struct handle_slot {
        uint64_t handle; /* The slot's index, below a count of its uses. */
        void *item;      /* NULL while vacant. */
    })
    slots;
    VECTOR(uint32_t) vacant;
};

uint64_t handles_add(struct handles *handles, void *item);
void handles_remove(struct handles *handles, uint64_t handle);
void handles_free(struct handles *handles);

PREFETCHER void handles_prefetch(const struct handles *handles, uint64_t handle)
{
    if ((uint32_t)handle < handles->slots.count)
        __builtin_prefetch(&handles->slots.items[(uint32_t)handle]);
}

static inline void *handles_find(const struct handles *handles, uint64_t handle)
{
    uint32_t index = (uint32_t)handle;
    return index < handles->slots.count && handles->slots.items[index].handle == handle
               ? handles->slots.items[index].item
               : NULL;
}
