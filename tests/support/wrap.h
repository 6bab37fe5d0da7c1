#pragma once

/* Defines what the linker calls in place of `name`, which is then __real_name.
 * tests/CMakeLists.txt lists them. */
#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)
