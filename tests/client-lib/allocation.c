#include "tests/client-lib/allocation.h"

#include <errno.h>
#include <jansson.h>
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"

static atomic_long until_failure;
static atomic_bool has_failed;
static _Thread_local bool jansson_is_short;

void allocation_fail_at(unsigned count)
{
    until_failure = count;
    has_failed = jansson_is_short = false;
}

bool allocation_has_failed(void)
{
    return has_failed;
}

void memory_make_failure_fatal(void)
{
}

void *memory_resize(void *block, size_t size)
{
    jansson_is_short = false;
    if (--until_failure)
        return realloc(block, size ? size : 1);
    has_failed = true;
    errno = ENOMEM;
    return NULL;
}

void *memory_new(size_t size)
{
    void *block = memory_resize(NULL, size);
    return block ? memset(block, 0, size) : NULL;
}

char *memory_copy(const void *data, size_t size)
{
    char *copy = memory_new(size + 1);
    return copy && size ? memcpy(copy, data, size) : copy;
}

static void *allocate_for_jansson(size_t size)
{
    void *block = jansson_is_short ? NULL : memory_resize(NULL, size);
    jansson_is_short = !block;
    if (!block)
        errno = ENOMEM;
    return block;
}

static void free_for_jansson(void *block)
{
    jansson_is_short = false;
    free(block);
}

void allocation_include_jansson(void)
{
    json_set_alloc_funcs(allocate_for_jansson, free_for_jansson);
}
