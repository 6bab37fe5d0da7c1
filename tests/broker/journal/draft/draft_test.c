#include "tests/support/journal_story.h"

#include "base/value/value.h"

STORY_SUITE(draft);

Test(draft, assert_keeps_other_values_and_put_replaces_them)
{
    COMMIT("assert e a x; assert e a y; assert e b z");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=x a=y b=z");
    COMMIT("put e a y w; put e b");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=w a=y");
}

Test(draft, retract_takes_a_value_an_attribute_or_an_entity)
{
    COMMIT("put e a x y; put e b z; put e c z; put f a x");
    COMMIT("retract e a x; retract e b");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=y c=z");
    COMMIT("retract e; assert e d new");
    cr_assert_str_eq(text_entity(fixture, "e"), "d=new");
    cr_assert_str_eq(text_entity(fixture, "f"), "a=x");
}

Test(draft, a_commit_that_changes_nothing_still_takes_a_position)
{
    COMMIT("assert e a x; retract e; invalidate key");
    COMMIT("");
    cr_assert_eq(fixture->position, 2);
}

Test(draft, expect_sees_earlier_ops_and_the_present_time)
{
    COMMIT("assert e a past @..1000; assert e b present @now..");
    COMMIT("expect e a; expect e b present; assert e c x; expect e c x");
    ASSERT_STARTS(text_commit(fixture, "expect e a past"), "commit.conflict: ops[0]");
    ASSERT_STARTS(text_commit(fixture, "retract e c; expect e b"), "commit.conflict: ops[1]");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=past@..1000 b=present@1000.. c=x");
    cr_assert_eq(fixture->position, 2);
}

Test(draft, intervals_merge_and_split)
{
    COMMIT("assert e a x @10..20; assert e a x @30..40; assert e a x @20..25");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=x@10..25@30..40");
    COMMIT("put e a y @15..35");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=x@10..15@35..40 a=y@15..35");
    COMMIT("assert e a y @..15; assert e a y @35..; retract e a x");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=y");
}

Test(draft, saving_again_never_makes_a_bounded_fact_eternal)
{
    COMMIT("assert e a x @..5000");
    ASSERT_STARTS(text_commit(fixture, "assert e a x"), "commit.conflict");
    ASSERT_STARTS(text_commit(fixture, "put e a y"), "commit.conflict");
    COMMIT("assert e a y");
    COMMIT("put e a x @..");
    cr_assert_str_eq(text_entity(fixture, "e"), "a=x");
}

Test(draft, an_empty_interval_is_invalid_even_after_a_conflict)
{
    ASSERT_STARTS(text_commit(fixture, "assert e a x @5..5"), "commit.invalid: ops[0]");
    ASSERT_STARTS(text_commit(fixture, "expect e a x; assert e a x @now..999"),
                  "commit.invalid: ops[1]");
}

Test(draft, a_put_of_several_attributes_is_one_op_in_an_error)
{
    struct buffer ops = {0}, name = {0};
    value_put_string(&name, slice_of_text("e"));
    text_put_ops(&ops, "put e a x");
    op_put(&ops, &(struct op_writer){0},
           &(struct op){.kind = OP_PUT,
                        .continues = true,
                        .entity = buffer_slice(&name),
                        .attribute = buffer_slice(&name)});
    buffer_put_text(&ops, "junk");
    struct error error;
    cr_assert_eq(journal_fixture_commit(fixture, buffer_slice(&ops), 1000, &error),
                 ERROR_COMMIT_INVALID);
    ASSERT_STARTS(error.message, "ops[1]");
    buffer_free(&ops);
    buffer_free(&name);
}

/* Each of these would look at billions of facts, and be refused, if it were quadratic. */
Test(draft, many_ops_on_one_entity_cost_what_they_change)
{
    cr_assert_str_eq(story_commit_many("put counter n %d", 100000), "ok");
    cr_assert_str_eq(text_entity(fixture, "counter"), "n=99999");
    cr_assert_str_eq(story_commit_many("retract wide; assert wide %d x", 50000), "ok");
    cr_assert_str_eq(text_entity(fixture, "wide"), "49999=x");
    cr_assert_str_eq(story_commit_many("put series a v%1$d @-9%1$05d9..-9%1$05d0", 50000), "ok");
    cr_assert_str_eq(story_commit_many("assert hub a %d", 100000), "ok");
    journal_fixture_checkpoint(fixture);
    COMMIT("put hub a 7");
    cr_assert_str_eq(text_entity(fixture, "hub"), "a=7");
}

Test(draft, a_fact_with_too_many_intervals_is_refused)
{
    ASSERT_STARTS(story_commit_many("assert e a x @%d0..%d5", 5000), "too_large: ops[4096]");
}

Test(draft, a_net_change_that_is_too_large_is_refused_beforehand)
{
    struct buffer text = {0};
    buffer_printf(&text, "put %060000d a", 0);
    for (int i = 0; i < 10000; i++)
        buffer_printf(&text, " %d", i);
    ASSERT_STARTS(text_commit(fixture, buffer_text(&text)), "too_large: ops[0]");
    cr_assert_eq(fixture->position, 0);
    buffer_free(&text);
}
