#include "worker/instances/instance.h"

#include "base/memory.h"

static void free_arguments(struct instance *instance)
{
    if (instance->argument_bytes != instance->short_arguments)
        free(instance->argument_bytes);
}

void instance_set_arguments(struct instance *instance, struct slice arguments)
{
    free_arguments(instance);
    bool is_short = arguments.size <= sizeof instance->short_arguments;
    instance->argument_bytes =
        is_short ? instance->short_arguments : memory_resize(NULL, arguments.size);
    instance->argument_size = (uint32_t)arguments.size;
    if (arguments.size)
        memcpy(instance->argument_bytes, arguments.data, arguments.size);
}

size_t instance_bytes(const struct instance *instance)
{
    size_t bytes = 4 * sizeof(struct table_slot) + PREPAID_INDEX_BYTES;
    if (instance->argument_size > sizeof instance->short_arguments)
        bytes += instance->argument_size;
    /* A result counts its items, to which the allocator and its tables add up to a half. */
    if (instance->result)
        bytes += sizeof *instance->result + result_bytes(instance->result) / 2 * 3;
    return bytes;
}

void instance_drop_state(struct instance *instance)
{
    result_destroy(&instance->result, instance->query);
}

void instance_free(struct instance *instance)
{
    instance_drop_state(instance);
    query_release(&instance->query);
    free_arguments(instance);
}
