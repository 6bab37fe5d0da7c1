/* Places: a subscriber who applies each change by its places holds the result, in its order. */
#include <inttypes.h>

#include "query/eval/result.h"
#include "tests/query/bind/bound.h"
#include "tests/support/random.h"

enum { ROWS = 12, ROW_BYTES = 2 * VALUE_NUMBER_BYTES, ROUNDS = 30 };

static const atomic_bool is_cancelled;

/* Each is a shown value of few, and a hidden rank. */
struct candidate_row {
    uint8_t bytes[ROW_BYTES];
    bool is_present;
};

typedef VECTOR(int64_t) number_vector;

static void apply_by_places(number_vector *held, const struct rows *rows)
{
    for (size_t i = rows->changes.count; i-- > 0;) {
        struct row_change change = rows->changes.items[i];
        if (change.sign > 0)
            continue;
        cr_assert_eq(held->items[change.place], value_number(change.row).integer);
        memmove(&held->items[change.place], &held->items[change.place + 1],
                (--held->count - change.place) * sizeof *held->items);
    }
    VECTOR_EACH (change, &rows->changes) {
        cr_assert_eq(change->row.size, VALUE_NUMBER_BYTES, "a hidden column is shown");
        if (change->sign < 0)
            continue;
        VECTOR_PUSH(held, 0);
        memmove(&held->items[change->place + 1], &held->items[change->place],
                (held->count - 1 - change->place) * sizeof *held->items);
        held->items[change->place] = value_number(change->row).integer;
    }
}

static void show_step(struct result *result, struct run *run, struct rows *rows)
{
    cr_assert(result_change(result, run, rows));
    rows_settle(rows, &run->query->order, &run->arena);
    result_show_change(result, run, rows);
}

static void begin(struct run *run, struct plan *plan, struct result *result, const char *range)
{
    struct query *query = bound(scratch_printf("{'find': ['?v'], 'where': [['?v', ':rank', '?r']],"
                                               "'orderBy': [{'variable': '?r'}]%s}",
                                               range));
    plan_init(plan, query, (struct slot_set){0}, NULL);
    *run = (struct run){.plan = plan, .query = query, .slots = run->own_slots};
    run->budget = (struct budget){
        .step_limit = NO_LIMIT, .bytes_granted = SIZE_MAX, .cancelled = &is_cancelled};
    *result = (struct result){0};
    cut_init(&result->cuts[0], &query->cuts[0], NO_LIMIT);
}

static void end(struct run *run, struct result *result, struct rows *rows)
{
    cut_free(&result->cuts[0]);
    plan_free(run->plan);
    run_free(run);
    VECTOR_FREE(&rows->changes);
}

static struct slice row_of(uint8_t bytes[ROW_BYTES], int64_t value, int64_t rank)
{
    value_integer(bytes, value);
    value_integer(bytes + VALUE_NUMBER_BYTES, rank);
    return slice_of(bytes, ROW_BYTES);
}

static void try_seed(uint64_t seed)
{
    static struct run run;
    struct random random = {.seed = seed};
    size_t offset = random_below(&random, 3), limit = 1 + random_below(&random, ROWS);
    struct candidate_row all[ROWS] = {0};
    struct plan plan;
    struct result result;
    struct rows rows = {0};
    number_vector held = {0};
    begin(&run, &plan, &result, scratch_printf(", 'offset': %zu, 'limit': %zu", offset, limit));
    for (size_t i = 0; i < ROWS; i++)
        row_of(all[i].bytes, (int64_t)random_below(&random, 3), (int64_t)i);
    for (int round = 0; round < ROUNDS; round++) {
        rows_clear(&rows);
        for (size_t i = 0; i < ROWS; i++)
            if (random_chance(&random, 25))
                rows_add(&rows, slice_of(all[i].bytes, ROW_BYTES),
                         (all[i].is_present ^= 1) ? 1 : -1);
        show_step(&result, &run, &rows);
        int64_t before[ROWS];
        size_t count = held.count;
        for (size_t i = 0; i < count; i++)
            before[i] = held.items[i];
        apply_by_places(&held, &rows);
        bool is_same = count == held.count;
        for (size_t i = 0; is_same && i < count; i++)
            is_same = before[i] == held.items[i];
        cr_assert_eq(is_same, !rows.changes.count, "seed %" PRIu64, seed);
        size_t rank = 0, shown = 0;
        for (size_t i = 0; i < ROWS; i++)
            if (all[i].is_present && rank++ >= offset && shown < limit)
                cr_assert(shown < held.count &&
                              held.items[shown++] ==
                                  value_number(slice_of(all[i].bytes, VALUE_NUMBER_BYTES)).integer,
                          "seed %" PRIu64, seed);
        cr_assert_eq(held.count, shown, "seed %" PRIu64, seed);
    }
    VECTOR_FREE(&held);
    end(&run, &result, &rows);
}

Test(shown, places_keep_a_copy_in_order_and_come_only_if_it_changes)
{
    struct seeds seeds = random_seeds(300);
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++)
        try_seed(seed);
}

Test(shown, a_hidden_value_that_moves_no_row_shows_nothing)
{
    static struct run run;
    uint8_t bytes[4][ROW_BYTES];
    struct plan plan;
    struct result result;
    struct rows rows = {0};
    begin(&run, &plan, &result, "");
    rows_add(&rows, row_of(bytes[0], 1, 10), 1);
    rows_add(&rows, row_of(bytes[1], 2, 20), 1);
    show_step(&result, &run, &rows);
    rows_clear(&rows);
    rows_add(&rows, row_of(bytes[0], 1, 10), -1);
    rows_add(&rows, row_of(bytes[2], 1, 15), 1);
    show_step(&result, &run, &rows);
    cr_assert_eq(rows.changes.count, 0);
    rows_add(&rows, row_of(bytes[2], 1, 15), -1);
    rows_add(&rows, row_of(bytes[3], 1, 25), 1);
    show_step(&result, &run, &rows);
    cr_assert_eq(rows.changes.count, 2);
    end(&run, &result, &rows);
}
