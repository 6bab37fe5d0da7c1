#include "broker/router/common/handles.h"

#define ONE_USE (UINT64_C(1) << 32)

uint64_t handles_add(struct handles *handles, void *item)
{
    size_t index = handles->slots.count;
    if (handles->vacant.count)
        index = handles->vacant.items[--handles->vacant.count];
    else
        VECTOR_PUSH(&handles->slots, (struct handle_slot){.handle = index});
    struct handle_slot *slot = &handles->slots.items[index];
    slot->handle += ONE_USE;
    slot->item = item;
    return slot->handle;
}

void handles_remove(struct handles *handles, uint64_t handle)
{
    handles->slots.items[(uint32_t)handle].item = NULL;
    if (handle / ONE_USE < UINT32_MAX)
        VECTOR_PUSH(&handles->vacant, (uint32_t)handle);
}

void handles_free(struct handles *handles)
{
    VECTOR_FREE(&handles->slots);
    VECTOR_FREE(&handles->vacant);
}
