#include "base/vector.h"

#include <string.h>

#include "base/memory.h"

bool vector_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    size_t grown = *capacity * 2 > needed ? *capacity * 2 : needed;
    void *block;
    memcpy(&block, items, sizeof block);
    block = memory_resize(block, grown * item_size);
    if (!block)
        return false;
    memcpy(items, &block, sizeof block);
    *capacity = grown;
    return true;
}
