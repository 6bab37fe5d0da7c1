#include "proto/epochs.h"

#include <criterion/criterion.h>

#include "proto/origin.h"

TestSuite(epochs, .timeout = 60);

Test(epochs, one_that_got_no_position_is_replaced)
{
    struct buffer list = {0};
    epochs_append(&list, (struct epoch){5, 11});
    epochs_append(&list, (struct epoch){9, 22});
    epochs_append(&list, (struct epoch){9, 33});
    struct slice epochs = buffer_slice(&list);
    cr_assert_eq(epochs.size, 3 * EPOCH_BYTES);
    cr_assert_eq(epoch_at(epochs, 4).id, 0);
    cr_assert_eq(epoch_at(epochs, 5).id, 11);
    cr_assert_eq(epoch_at(epochs, 8).id, 11);
    cr_assert_eq(epoch_at(epochs, 9).id, 33);
    cr_assert_eq(epochs_shared_through(epochs, 2, 0), 4);
    cr_assert_eq(epochs_shared_through(epochs, 4, 11), 8);
    cr_assert_eq(epochs_shared_through(epochs, 8, 22), 8);
    cr_assert_eq(epochs_shared_through(epochs, 8, 33), UINT64_MAX);
    buffer_free(&list);
}

Test(epochs, a_full_list_confirms_nothing_that_it_has_dropped)
{
    struct buffer list = {0};
    for (uint64_t id = 1; id <= 2 * EPOCHS_MAX; id++)
        epochs_append(&list, (struct epoch){10 * id, id});
    struct slice epochs = buffer_slice(&list);
    cr_assert_eq(epochs.size, EPOCHS_MAX * EPOCH_BYTES);
    cr_assert_eq(epoch_at(epochs, 15).id, EPOCHS_MAX + 1);
    cr_assert_eq(epochs_shared_through(epochs, 15, 1), 15);
    buffer_free(&list);
}

Test(epochs, an_origin_with_any_bit_changed_is_refused)
{
    struct origin origin = {origin_history(7), origin_page(3, true)}, found;
    uint64_t word = origin_encode(origin);
    cr_assert(origin_decode(word, &found));
    cr_assert(found.history == origin.history && found.page == origin.page);
    for (int bit = 0; bit < 64; bit++)
        cr_assert_not(origin_decode(word ^ UINT64_C(1) << bit, &found), "bit %d", bit);
}
