#include <criterion/criterion.h>

#include "proto/frame.h"
#include "store/read/reader_state.h"
#include "tests/support/scratch.h"
#include "tests/support/text_facts.h"

static struct journal_fixture *fixture;
static struct read_context *context;
static struct reader *reader;
static struct error error;

static void begin(void)
{
    fixture = journal_fixture_new();
    context = read_context_new(fixture->store);
    reader = reader_new(context, fixture->database);
}

static void end(void)
{
    reader_destroy(&reader);
    read_context_destroy(&context);
    journal_fixture_destroy(&fixture);
}

TestSuite(reader, .init = begin, .fini = end, .timeout = 120);

static bool count_fact(void *count, const struct fact *fact)
{
    (void)fact;
    ++*(size_t *)count;
    return true;
}

static size_t count_facts_of_e(void)
{
    size_t count = 0;
    struct slice any = {0};
    reader_scan_entity(reader, slice_of("0e", 3), any, any, count_fact, &count);
    return count;
}

static struct slice encoded(const char *prefix, int number)
{
    const char *text = scratch_printf("0%s%d", prefix, number);
    return slice_of(text, strlen(text) + 1);
}

/* Each value takes 60 kB. */
static void commit_large_values(const char *op, int count)
{
    for (int i = 0; i < count; i++) {
        struct buffer text = {0};
        buffer_printf(&text, "%s %060000d", op, i);
        cr_assert_str_eq(text_commit(fixture, buffer_text(&text)), "ok");
        buffer_free(&text);
    }
}

Test(reader, a_position_past_the_head_is_unavailable)
{
    cr_assert_eq(reader_seek(reader, 1, &error), ERROR_HISTORY_UNAVAILABLE);
    text_commit(fixture, "put e a x");
    cr_assert_eq(reader_head(reader), 1);
    cr_assert_eq(reader_seek(reader, 1, &error), 0);
}

Test(reader, takes_an_offered_run_only_if_it_comes_next)
{
    cr_assert_eq(reader_seek(reader, 0, &error), 0);
    for (int i = 1; i <= 3; i++) {
        text_commit(fixture, scratch_printf("assert e a %d", i));
        struct slice rest = buffer_slice(&fixture->effects.publications);
        const Wire__Publication *publication =
            frame_take(&rest, &wire__publication__descriptor, &fixture->arena);
        if (i != 2)
            reader_offer(reader, slice_of_wire(publication->envelopes->run));
    }
    cr_assert_eq(reader->log_buffer.envelopes.count, 1);
    for (size_t i = 1; i <= 3; i++) {
        struct step step;
        cr_assert_eq(reader_step(reader, &step, &error), 0);
        cr_assert_eq(count_facts_of_e(), i);
    }
}

Test(reader, says_so_if_its_position_is_trimmed_while_its_context_is_released)
{
    fixture->settings.retain_positions = fixture->settings.retain_ms = 0;
    commit_large_values("put e a", 4);
    cr_assert_eq(reader_seek(reader, 1, &error), 0);
    read_context_release(context);
    journal_fixture_trim(fixture);
    cr_assert_eq(count_facts_of_e(), 0);
    cr_assert_eq(reader_check(reader, &error), ERROR_HISTORY_UNAVAILABLE);
}

Test(reader, says_so_if_it_is_trimmed_between_counting_an_attribute_and_scanning_it)
{
    fixture->settings.retain_positions = fixture->settings.retain_ms = 0;
    commit_large_values("put e a", 4);
    journal_fixture_checkpoint(fixture);
    cr_assert_eq(reader_seek(reader, 1, &error), 0);
    cr_assert_eq(reader_count(reader, slice_of("0a", 3)), 1);
    read_context_release(context);
    journal_fixture_trim(fixture);
    size_t count = 0;
    cr_assert_not(reader_scan_attribute(reader, slice_of("0a", 3), &(struct value_range){0},
                                        count_fact, &count));
    cr_assert_eq(reader_check(reader, &error), ERROR_HISTORY_UNAVAILABLE);
    cr_assert(strstr(error.message, "the oldest is"), "%s", error.message);
}

/* A cache shard numbers 255 attributes, and writes out the rest. */
Test(reader, tells_many_attributes_apart)
{
    enum { ATTRIBUTES = 300 };
    cr_assert_eq(reader_seek(reader, 0, &error), 0);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < ATTRIBUTES; i++)
            text_commit(fixture, scratch_printf("put e%d a%d v%d", i / 10, i, i + round));
        cr_assert_eq(reader_seek(reader, reader_head(reader), &error), 0);
        for (int i = 0; i < ATTRIBUTES; i++) {
            struct slice entity = encoded("e", i / 10), value;
            cr_assert_eq(reader_get_value(reader, entity, encoded("a", i), &value), LOOKUP_ONE);
            cr_assert(slice_equal(value, encoded("v", i + round)));
            cr_assert_eq(reader_get_value(reader, entity, encoded("a", i + 10), &value),
                         LOOKUP_NONE);
        }
    }
}

Test(reader, a_miss_brings_in_only_neighbours_that_have_not_changed)
{
    enum { FIRST = 1000, ENTITIES = 600, CHANGED = FIRST + 410 };
    for (int i = FIRST; i < FIRST + ENTITIES; i++)
        text_commit(fixture, scratch_printf("put e%d a1 v%d", i, i));
    journal_fixture_checkpoint(fixture);
    text_commit(fixture, scratch_printf("put e%d a1 v0", CHANGED));
    cr_assert_eq(reader_seek(reader, reader_head(reader), &error), 0);
    for (int i = FIRST; i < FIRST + ENTITIES; i++) {
        struct slice value;
        cr_assert_eq(reader_get_value(reader, encoded("e", i), encoded("a", 1), &value),
                     LOOKUP_ONE);
        cr_assert(slice_equal(value, encoded("v", i == CHANGED ? 0 : i)));
        if (i == FIRST + 300)
            cr_assert_gt(reader->shard.entities.count, 301);
    }
}

Test(reader, the_cache_learns_which_attributes_refer_to_entities_that_are_read)
{
    struct slice value;
    text_commit(fixture, "put e0 a1 e1; put e0 a2 e2; put e0 a3 e3; put e1 a4 e4");
    cr_assert_eq(reader_seek(reader, 1, &error), 0);
    struct slice references[3];
    for (int i = 0; i < 3; i++)
        cr_assert_eq(reader_get_value(reader, encoded("e", 0), encoded("a", i + 1), &references[i]),
                     LOOKUP_ONE);
    cr_assert_eq(reader_get_value(reader, references[0], encoded("a", 4), &value), LOOKUP_ONE);
    reader_get_value(reader, value, encoded("a", 1), &value);
    reader_get_value(reader, references[2], encoded("a", 1), &value);
    struct attribute_names *names = &reader->shard.names;
    for (int i = 1; i <= 4; i++)
        cr_assert_eq(names->is_followed[names_find(names, encoded("a", i))], i != 2, "a%d", i);
}

Test(reader, an_entity_with_many_values_keeps_its_other_attributes_cached)
{
    struct slice entity = encoded("e", 1), value;
    text_commit(fixture, "put e1 a2 v2");
    text_commit(fixture, scratch_printf("put e1 a3 %020000d", 3));
    cr_assert_eq(reader_seek(reader, 2, &error), 0);
    for (size_t count = 1; count <= 2 * IMAGE_FACTS_MAX; count++) {
        text_commit(fixture, scratch_printf("assert e1 a1 v%zu", count));
        if (count ==
            3 * IMAGE_FACTS_MAX / 2) /* It has grown in the cache; now it is loaded whole. */
            cr_assert_eq(reader_seek(reader, 0, &error), 0);
        cr_assert_eq(reader_seek(reader, count + 2, &error), 0);
        cr_assert_eq(reader_get_value(reader, entity, encoded("a", 2), &value), LOOKUP_ONE);
        cr_assert_eq(reader_get_value(reader, entity, encoded("a", 3), &value), LOOKUP_NEEDS_SCAN);
        size_t of_a1 = 0, of_all = 0;
        reader_scan_entity(reader, entity, encoded("a", 1), (struct slice){0}, count_fact, &of_a1);
        reader_scan_entity(reader, entity, (struct slice){0}, (struct slice){0}, count_fact,
                           &of_all);
        cr_assert(of_a1 == count && of_all == count + 2);
    }
}

Test(reader, a_long_way_back_coalesces_facts_that_came_and_went)
{
    enum { COMMITS = 700 };
    for (int i = 0; i < COMMITS; i++)
        text_commit(fixture, scratch_printf("put e%d a1 v%d", i % 3, i % 5));
    journal_fixture_checkpoint(fixture);
    for (int position = 400; position >= 3; position -= 19) {
        cr_assert_eq(reader_seek(reader, (uint64_t)position, &error), 0);
        for (int i = position - 3; i < position; i++) {
            struct slice value;
            cr_assert_eq(reader_get_value(reader, encoded("e", i % 3), encoded("a", 1), &value),
                         LOOKUP_ONE);
            cr_assert(slice_equal(value, encoded("v", i % 5)));
        }
        size_t count = 0;
        reader_scan_attribute(reader, encoded("a", 1), &(struct value_range){0}, count_fact,
                              &count);
        cr_assert_eq(count, 3);
        cr_assert_lt(reader->overlays[ORDER_ENTITY].arena.size, 32 << 10);
    }
}

Test(reader, the_way_back_is_refused_if_it_takes_too_much_memory)
{
    fixture->settings.query_bytes = 1 << 20;
    commit_large_values("assert e a", 50);
    journal_fixture_checkpoint(fixture);
    cr_assert_eq(reader_seek(reader, 0, &error), ERROR_TOO_EXPENSIVE);
    cr_assert_eq(reader_seek(reader, 45, &error), 0);
    cr_assert_eq(count_facts_of_e(), 45);
}

Test(reader, memory_follows_the_net_difference_and_not_the_distance)
{
    fixture->settings.query_bytes = 1 << 20;
    commit_large_values("put e a", 100);
    journal_fixture_checkpoint(fixture);
    cr_assert_eq(reader_seek(reader, 1, &error), 0);
    cr_assert_eq(count_facts_of_e(), 1);
    for (struct step step; reader_position(reader) < 100;) {
        cr_assert_eq(reader_step(reader, &step, &error), 0);
        cr_assert_eq(count_facts_of_e(), 1);
        cr_assert_lt(reader->log_buffer.arena.size, 1 << 20);
    }
}
