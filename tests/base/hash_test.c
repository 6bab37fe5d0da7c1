#include <criterion/criterion.h>

#include "base/hash.h"
#include "tests/support/hex.h"

TestSuite(hash, .timeout = 30);

/* Stored and sent, so they must never change. These are the algorithms' values for no bytes. */
Test(hash, the_stable_ones_are_xxh3_and_blake2b)
{
    struct slice nothing = slice_of_text("");
    struct identity identity = hash_identity(nothing);
    struct digest digest = {0};
    digest_add(&digest, nothing);
    cr_assert_eq(hash_checksum(nothing), 0x2d06800538d394c2);
    cr_assert(digest_equal(digest, (struct digest){0x6001c324468d497f, 0x99aa06d3014798d8}));
    hex_assert(slice_of(identity.bytes, IDENTITY_BYTES), "cae66941d9efbd404e4d88758ea67670");
}

Test(hash, a_digest_depends_on_the_set_of_rows_alone)
{
    struct digest direct = {0};
    struct digest roundabout = {0};
    for (int row = 0; row < 50; row++)
        digest_add(&direct, slice_of(&row, sizeof row));
    for (int row = 99; row >= 0; row--)
        digest_add(&roundabout, slice_of(&row, sizeof row));
    for (int row = 50; row < 100; row++) {
        cr_assert_not(digest_equal(direct, roundabout));
        digest_remove(&roundabout, slice_of(&row, sizeof row));
    }
    cr_assert(digest_equal(direct, roundabout));
}
