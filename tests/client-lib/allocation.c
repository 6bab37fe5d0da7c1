#include "tests/client-lib/allocation.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"

static unsigned until_failure;
static bool has_failed;

void allocation_fail_at(unsigned count)
{
    until_failure = count;
    has_failed = false;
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
    if (!until_failure || --until_failure)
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
