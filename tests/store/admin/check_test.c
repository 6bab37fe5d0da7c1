#include "store/admin/check.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <unistd.h>

#include "base/system/file.h"
#include "base/system/process.h"
#include "base/value/value.h"
#include "store/index/blocks.h"
#include "store/index/maintenance.h"
#include "store/log/history.h"
#include "tests/support/damage.h"
#include "tests/support/random.h"
#include "tests/support/scratch.h"
#include "tests/support/text_facts.h"

enum { ENTITIES = 150 };

static struct journal_fixture *fixture;
static struct settings settings;
static struct error error;

static void commit(const char *ops)
{
    cr_assert_str_eq(text_commit(fixture, ops), "ok");
}

/* Trimmed history, checkpointed history, and two positions that are only in the journal. */
static void begin(void)
{
    fixture = journal_fixture_new();
    fixture->settings.retain_ms = 0;
    fixture->settings.retain_positions = 2;
    struct buffer ops = {0};
    for (int i = 0; i < ENTITIES; i++)
        buffer_printf(&ops, "put e%d a v%d; put e%d b w @%d..; ", i, i, i, 1000 + i);
    buffer_put_text(&ops, "put last a x");
    commit(buffer_text(&ops));
    buffer_free(&ops);
    commit("put kept a old");
    commit("put kept a new; retract e7");
    journal_fixture_trim(fixture);
    commit("put late a needle");
    commit("put later a x");
    journal_fixture_flush(fixture);
    settings = fixture->settings;
}

static void end(void)
{
    journal_fixture_destroy(&fixture);
}

TestSuite(check, .init = begin, .fini = end, .timeout = 120);

static const char *path_of(const char *name)
{
    return scratch_printf("%s/%s", settings.data, name);
}

static void add_fault(void *faults, const char *fault)
{
    buffer_printf(faults, "%s\n", fault);
}

static void assert_fault(const char *wanted)
{
    end();
    struct buffer faults = {0};
    cr_assert_eq(check_folder(settings.data,
                              &(struct check){.report = add_fault, .context = &faults}, &error),
                 0);
    cr_assert(strstr(buffer_text(&faults), wanted), "found only: %s", buffer_text(&faults));
    buffer_free(&faults);
}

static void assert_not_opened(const char *wanted)
{
    assert_fault(wanted);
    struct store *store;
    cr_assert_eq(store_open(&settings, &store, &error), ERROR_CORRUPT);
    cr_assert(strstr(error.message, wanted), "%s", error.message);
}

Test(check, counts_what_a_sound_folder_holds_once_its_server_has_gone)
{
    struct check check = {0};
    cr_assert_eq(check_folder(settings.data, &check, &error), ERROR_USAGE);
    end();
    cr_assert_eq(check_folder(settings.data, &check, &error), 0);
    cr_assert(check.databases == 1 && check.positions == 4 && check.facts == 2 * ENTITIES);
}

Test(check, a_damaged_run_is_never_served)
{
    damage_text(path_of(JOURNAL_FILE), "needle");
    cr_assert_str_eq(text_entity(fixture, "late"), error_name(ERROR_CORRUPT));
    journal_fixture_restart(fixture);
    cr_assert_not_null(strstr(text_commit(fixture, "put late a z"), "damaged at position 4"));
    assert_fault("the segment of database 1 that ends at position 4 is damaged");
}

Test(check, a_damaged_block_is_neither_served_nor_given_a_new_checksum)
{
    commit("put e100 a other");
    damage_text(path_of(INDEXES_FILE), "v101");
    cr_assert_str_eq(text_entity(fixture, "e101"), error_name(ERROR_CORRUPT));
    cr_assert_str_eq(text_entity(fixture, "kept"), "a=new");
    cr_assert_eq(maintenance_checkpoint(fixture->maintenance, &error), ERROR_CORRUPT);
    assert_fault("a block of database 1 is damaged");
}

Test(check, a_block_whose_key_is_damaged_does_not_just_vanish)
{
    damage_text(path_of(INDEXES_FILE), "E0last"); /* To "D0last", before every entity. */
    cr_assert_str_eq(text_entity(fixture, "last"), error_name(ERROR_CORRUPT));
}

Test(check, a_boundary_that_cannot_be_read_does_not_put_off_the_next_tick)
{
    damage_blocks(fixture->store, ORDER_BOUNDARY, value_null());
    commit("put late b w @5000..");
    struct history history = history_begin(fixture->store, 1);
    cr_assert_leq(history_extent(&history).head.next_tick, 1000);
    history_end(&history);
}

Test(check, a_damaged_catalog_is_not_opened)
{
    damage_text(path_of(JOURNAL_FILE), "default");
    assert_not_opened("the catalog's records include a damaged one");
}

Test(check, a_missing_journal_is_not_made_anew)
{
    cr_assert_eq(unlink(path_of(JOURNAL_FILE)), 0);
    assert_not_opened("journal.mdb is missing or empty");
}

Test(check, a_journal_that_is_older_than_the_indexes_is_not_opened)
{
    struct buffer old = {0};
    cr_assert(file_read(path_of(JOURNAL_FILE), &old));
    commit("put lost a x");
    journal_fixture_flush(fixture);
    commit("put lost a y"); /* Until this, the write-ahead log could have made up for it. */
    journal_fixture_checkpoint(fixture);
    cr_assert_eq(file_replace(path_of(JOURNAL_FILE), buffer_slice(&old), &error), 0);
    buffer_free(&old);
    assert_not_opened("at position 7, but journal.mdb goes from 1 to 5");
}

Test(check, finds_a_missing_position)
{
    uint8_t key[SEGMENT_KEY_BYTES];
    struct writing writing = disk_write(fixture->store->journal);
    disk_delete(&writing, fixture->store->segments, segment_key(key, fixture->database, 4));
    cr_assert_eq(disk_commit(&writing, &error), 0);
    assert_fault("position 5 follows 3");
}

/* No checksum shows this, so until it is checked the block's facts are just not there. */
Test(check, finds_a_block_that_its_page_has_lost)
{
    enum { END_OF_POINTERS_AT = 12 }; /* In the header of LMDB's page. */
    struct buffer file = {0};
    cr_assert(file_read(path_of(INDEXES_FILE), &file));
    size_t at = (size_t)((uint8_t *)memmem(file.data, file.size, "v101", 4) - file.data);
    file.data[at - at % (size_t)getpagesize() + END_OF_POINTERS_AT] -= 2;
    cr_assert_eq(file_replace(path_of(INDEXES_FILE), buffer_slice(&file), &error), 0);
    buffer_free(&file);
    assert_fault("the blocks should number");
}

static void add_edit(void *batch, const struct edit *edit)
{
    batch_add(batch, edit->key, edit->after);
}

/* Under good checksums, as a bug in a checkpoint would. */
static void drop_from_order(enum order order, const char *entity, const char *value)
{
    struct batch batch = {0};
    struct edit_sink sink = {.take = add_edit, .context = &batch};
    entry_edit_change(&sink, order,
                      &(struct change){.entity = text_value(entity),
                                       .attribute = text_value("a"),
                                       .value = text_value(value)});
    batch_sort(&batch);
    struct writing writing = disk_write(fixture->store->indexes);
    blocks_merge(fixture->store, &writing, fixture->database, &batch);
    cr_assert_eq(disk_commit(&writing, &error), 0);
    batch_free(&batch);
}

Test(check, finds_indexes_that_differ_from_each_other)
{
    drop_from_order(ORDER_ATTRIBUTE, "e1", "v1");
    assert_fault("differ from each other");
}

Test(check, finds_a_fact_that_the_journal_has_and_the_indexes_lack)
{
    drop_from_order(ORDER_ENTITY, "kept", "new");
    assert_fault("1 facts or commit ids of database 1 are not as in the journal");
}

Test(check, finds_that_a_fact_older_than_the_journal_is_gone)
{
    drop_from_order(ORDER_ENTITY, "e1", "v1");
    assert_fault("bytes, and the journal says");
}

/* ---- Any bit */

enum verdict { HARMLESS = 40, REFUSED, ONLY_CHECK_SEES, UNSEEN };

static bool hash_fact(void *sum, const struct fact *fact)
{
    *(uint64_t *)sum += hash_checksum(fact->entity) * hash_checksum(fact->value) +
                        hash_checksum(fact->attribute) * hash_checksum(fact->spans);
    return true;
}

/* Of all facts at the head, read both ways; 0 if that is refused. */
static uint64_t hash_facts(void)
{
    struct store *store;
    if (store_open(&settings, &store, &error))
        return 0;
    struct read_context *reading = read_context_new(store);
    struct reader *reader = reader_new(reading, 1);
    uint64_t sum = reader_head(reader);
    if (!reader_seek(reader, sum, &error)) {
        reader_scan_attribute(reader, text_value("a"), &(struct value_range){0}, hash_fact, &sum);
        reader_scan_attribute(reader, text_value("b"), &(struct value_range){0}, hash_fact, &sum);
        for (int i = 0; i < ENTITIES; i++)
            reader_scan_entity(reader, text_value(scratch_printf("e%d", i)), slice_of(NULL, 0),
                               slice_of(NULL, 0), hash_fact, &sum);
    }
    sum = reader_check(reader, &error) ? 0 : sum;
    reader_destroy(&reader);
    read_context_destroy(&reading);
    store_close(&store);
    return sum;
}

static void ignore_fault(void *context, const char *fault)
{
    (void)context;
    (void)fault;
}

/* Runs in a process of its own, as LMDB may fault. That is a refusal too. */
static int judge(uint64_t truth)
{
    pid_t process = fork();
    if (process) {
        int status = process_wait(process);
        return status >= HARMLESS && status <= UNSEEN ? status : REFUSED;
    }
    close(STDERR_FILENO);
    (void)signal(SIGSEGV, _exit);
    (void)signal(SIGBUS, _exit);
    (void)signal(SIGABRT, _exit);
    uint64_t found = hash_facts();
    if (!found || found == truth)
        _exit(found ? HARMLESS : REFUSED);
    struct check check = {.report = ignore_fault};
    _exit(check_folder(settings.data, &check, &error) || check.faults ? ONLY_CHECK_SEES : UNSEEN);
}

Test(check, no_flipped_bit_changes_the_facts_unnoticed)
{
    journal_fixture_checkpoint(fixture);
    commit("put latest a x");
    journal_fixture_flush(fixture);
    end();
    uint64_t truth = hash_facts();
    cr_assert_neq(truth, 0);
    const char *paths[] = {path_of(JOURNAL_FILE), path_of(INDEXES_FILE)};
    struct buffer files[2] = {0};
    cr_assert(file_read(paths[0], &files[0]) && file_read(paths[1], &files[1]));
    unsigned counts[UNSEEN + 1] = {0};
    struct seeds seeds = random_seeds(200);
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++) {
        struct random random = {.seed = seed};
        size_t file = random_below(&random, 2), offset;
        do /* Most zeros are empty room. */
            offset = random_below(&random, files[file].size);
        while (!files[file].data[offset] && random_chance(&random, 95));
        unsigned bit = (unsigned)random_below(&random, 8);
        damage_bit(paths[file], offset, bit);
        int verdict = judge(truth);
        damage_bit(paths[file], offset, bit);
        cr_expect_neq(verdict, UNSEEN, "seed %d: byte %zu of %s", (int)seed, offset, paths[file]);
        counts[verdict]++;
    }
    cr_log_info("harmless %u, refused %u, seen only by check %u", counts[HARMLESS], counts[REFUSED],
                counts[ONLY_CHECK_SEES]);
    buffer_free(&files[0]);
    buffer_free(&files[1]);
}
