/* The simulator's view of the product's insides, whose headers do not mix with the client's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct router_core;
struct store;

/* Defines what the linker calls in place of `name`, which is then __real_name.
 * tests/CMakeLists.txt lists them. */
#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

void probes_seed(uint64_t seed); /* Decides the product's own random bytes. */

/* The earliest position that the store retains. */
uint64_t probe_oldest(const struct store *store, uint32_t database, uint64_t *head);

size_t probe_router_views(const struct router_core *core);

/* In broker.c: perhaps lets another thread write to the store now. */
void broker_interrupt(void);
