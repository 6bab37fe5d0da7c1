#include "tests/support/hex.h"

#include <criterion/criterion.h>
#include <sodium.h>

#include "base/memory.h"
#include "tests/support/scratch.h"

struct slice hex_bytes(const char *hex)
{
    size_t digits = 0;
    for (const char *at = hex; *at; at++)
        digits += *at != ' ';
    uint8_t *bytes = scratch_keep(memory_new(digits ? digits / 2 : 1), free);
    size_t size;
    cr_assert_eq(sodium_hex2bin(bytes, digits / 2, hex, strlen(hex), " ", &size, NULL), 0,
                 "not hexadecimal: %s", hex);
    return slice_of(bytes, size);
}

void hex_assert(struct slice actual, const char *hex)
{
    char *text = scratch_keep(memory_new(2 * actual.size + 1), free);
    cr_assert(slice_equal(actual, hex_bytes(hex)), "\nwanted: %s\n   got: %s", hex,
              sodium_bin2hex(text, 2 * actual.size + 1, actual.data, actual.size));
}
