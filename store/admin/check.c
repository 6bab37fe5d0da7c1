/* Records are checked first, and nothing is decoded unless all of them are intact. */
#include "store/admin/check.h"

#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

#include "access/keyring.h"
#include "store/admin/folder.h"
#include "store/index/blocks.h"
#include "store/log/catalog.h"
#include "store/log/history.h"

enum { PASS_BYTES = 128 << 20 }; /* Of the journal, whose facts are held in memory at once. */

struct inspection {
    struct check *check;
    const struct store *store;
    struct history journal;
    MDB_txn *indexes;
};

__attribute__((format(printf, 2, 3))) static void report(struct inspection *inspection,
                                                         const char *format, ...)
{
    char fault[ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(fault, sizeof fault, format, arguments);
    va_end(arguments);
    inspection->check->faults++;
    inspection->check->report(inspection->check->context, fault);
}

/* ---- Records */

enum lmdb_table { SEGMENTS, CATALOG, BLOCKS, CHECKPOINTS };

static const char *const table_names[] = {
    [SEGMENTS] = JOURNAL_FILE ": the segments",
    [CATALOG] = JOURNAL_FILE ": the catalog's records",
    [BLOCKS] = INDEXES_FILE ": the blocks",
    [CHECKPOINTS] = INDEXES_FILE ": the checkpoints",
};

static void report_record(struct inspection *inspection, enum lmdb_table table, struct slice key)
{
    if (table == SEGMENTS && key.size == SEGMENT_KEY_BYTES)
        report(inspection,
               JOURNAL_FILE ": the segment of database %" PRIu32 " that ends at position %" PRIu64
                            " is damaged",
               load_be32(key.data), load_be64(key.data + 4));
    else if (table == BLOCKS && key.size >= sizeof(uint32_t))
        report(inspection, INDEXES_FILE ": a block of database %" PRIu32 " is damaged",
               load_be32(key.data));
    else
        report(inspection, "%s include a damaged one", table_names[table]);
}

/* LMDB's own pages have no checksums. Damage to them shows as a record that is out of order, that a
 * search does not find, or that is counted and never met. */
static void check_table(struct inspection *inspection, enum lmdb_table table)
{
    const struct store *store = inspection->store;
    MDB_txn *txn = table < BLOCKS ? inspection->journal.txn : inspection->indexes;
    MDB_dbi handle =
        (MDB_dbi[]){store->segments, store->catalog, store->blocks, store->checkpoints}[table];
    MDB_stat about;
    disk_require(mdb_stat(txn, handle, &about));
    MDB_cursor *cursor = disk_cursor(txn, handle);
    size_t count = 0;
    bool is_sound = true;
    for (struct slice key = {0}, last = {0}, value, found;
         count <= about.ms_entries && disk_move(cursor, count ? MDB_NEXT : MDB_FIRST, &key, &value);
         count++) {
        if (!checksum_strip(key, &value)) {
            report_record(inspection, table, key);
            continue;
        }
        is_sound &= slice_compare(last, key) < 0 && disk_get(txn, handle, key, &found) &&
                    found.data == value.data;
        last = key;
    }
    mdb_cursor_close(cursor);
    if (count != about.ms_entries)
        report(inspection, "%s should number %zu, and do not", table_names[table],
               about.ms_entries);
    else if (!is_sound)
        report(inspection, "%s are out of order", table_names[table]);
}

/* ---- The outline */

static void check_checkpoints_are_known(struct inspection *inspection)
{
    const struct store *store = inspection->store;
    MDB_cursor *cursor = disk_cursor(inspection->indexes, store->checkpoints);
    struct slice key = {0}, value;
    for (MDB_cursor_op how = MDB_FIRST; disk_move(cursor, how, &key, &value); how = MDB_NEXT) {
        uint32_t database = load_be32(key.data);
        if (!catalog_has(&inspection->journal, database) &&
            !catalog_is_dropping(&inspection->journal, database))
            report(inspection,
                   INDEXES_FILE " holds database %" PRIu32 ", which " JOURNAL_FILE " does not",
                   database);
    }
    mdb_cursor_close(cursor);
}

static void inspect_outline(struct inspection *inspection)
{
    const struct store *store = inspection->store;
    check_table(inspection, CATALOG);
    check_table(inspection, CHECKPOINTS);
    if (inspection->check->faults)
        return;
    check_checkpoints_are_known(inspection);
    for (struct catalog_database each = {0}; catalog_next(&inspection->journal, &each);) {
        struct history history = history_beside(&inspection->journal, each.id);
        struct extent extent = history_extent(&history);
        uint64_t checkpoint = disk_checkpoint(store, inspection->indexes, each.id);
        if (checkpoint < extent.oldest || checkpoint > extent.head.last)
            report(inspection,
                   INDEXES_FILE " holds database %" PRIu32 " at position %" PRIu64
                                ", but " JOURNAL_FILE " goes from %" PRIu64 " to %" PRIu64,
                   each.id, checkpoint, extent.oldest, extent.head.last);
    }
}

static void keep_first_fault(void *context, const char *fault)
{
    struct error *error = context;
    if (!error->code)
        error_set(error, ERROR_CORRUPT, "%s", fault);
}

static void inspect(const struct store *store, struct check *check,
                    void (*perform)(struct inspection *))
{
    struct inspection inspection = {check, store, history_begin(store, 0),
                                    disk_read(store->indexes)};
    perform(&inspection);
    history_end(&inspection.journal);
    mdb_txn_abort(inspection.indexes);
}

int check_outline(const struct store *store, struct error *error)
{
    error->code = ERROR_NONE;
    inspect(store, &(struct check){.report = keep_first_fault, .context = error}, inspect_outline);
    return (int)error->code;
}

/* ---- One database */

static bool check_positions(struct inspection *inspection, const struct history *history)
{
    uint64_t faults = inspection->check->faults;
    struct segment_header last = {0};
    for (struct slice segment; history_peek(history, last.last + 1, &segment);) {
        struct segment_header header = segment_header(segment);
        if (!segment_is_intact(segment) || header.last <= last.last) {
            report(inspection,
                   JOURNAL_FILE ": database %" PRIu32 " is damaged after position %" PRIu64,
                   history->database, last.last);
            break;
        }
        if (last.last && header.first != last.last + 1)
            report(inspection,
                   JOURNAL_FILE ": in database %" PRIu32 ", position %" PRIu64 " follows %" PRIu64,
                   history->database, header.first, last.last);
        inspection->check->positions += header.last - header.first + 1;
        last = header;
    }
    return inspection->check->faults == faults;
}

static uint64_t hash_entry(struct slice key, struct slice payload)
{
    return hash_checksum(key) * (hash_checksum(payload) | 1);
}

static void add_to_sum(void *sum, const struct edit *edit)
{
    *(uint64_t *)sum += hash_entry(edit->key, edit->after);
}

/* The other orders follow from the entities'. `balance` adds what should be there and takes away
 * what is. Returns the bytes of the facts. */
static uint64_t check_orders(struct inspection *inspection, struct block_cursor *cursor)
{
    uint64_t balance = 0, bytes = 0;
    struct edit_sink sink = {.take = add_to_sum, .context = &balance};
    for (bool found = block_cursor_seek(cursor, slice_of(NULL, 0)); found;
         found = block_cursor_next(cursor)) {
        struct slice key = key_slice(&cursor->key), payload = cursor->payload;
        enum order order = entry_order(key);
        if (order == ORDER_ENTITY) {
            struct fact fact = entry_fact(key, payload);
            struct change change = {fact.entity, fact.attribute, fact.value, .after = fact.spans};
            entry_edit_change(&sink, ORDER_ATTRIBUTE, &change);
            entry_edit_change(&sink, ORDER_BOUNDARY, &change);
            balance += hash_checksum(fact.attribute);
            bytes += fact_bytes(fact);
            inspection->check->facts++;
        } else if (order == ORDER_COUNT) {
            balance -= hash_checksum(entry_counted_attribute(key, payload)) * entry_count(payload);
        } else if (order != ORDER_ID) {
            balance -= hash_entry(key, payload);
        }
    }
    buffer_free(&sink.scratch);
    if (balance)
        report(inspection,
               INDEXES_FILE ": the indexes of database %" PRIu32 " differ from each other",
               cursor->database);
    return bytes;
}

static int add_growth(void *bytes, uint64_t position, struct slice encoded)
{
    (void)position;
    struct envelope envelope = envelope_decode(encoded);
    for (struct change change; envelope.changes.size;) {
        envelope_take_change(&envelope.changes, &change);
        *(uint64_t *)bytes += (uint64_t)change_growth(&change);
    }
    return 0;
}

/* Each pass takes the keys that fall to it, so that memory does not grow with the journal. */
struct check_pass {
    uint64_t index;
    uint64_t count;
    struct batch batch;
    struct edit_sink sink;
};

static void gather_edit(void *context, const struct edit *edit)
{
    struct check_pass *pass = context;
    if (hash_checksum(edit->key) % pass->count == pass->index)
        batch_add(&pass->batch, edit->key, edit->after);
}

static int gather_envelope(void *context, uint64_t position, struct slice encoded)
{
    struct check_pass *pass = context;
    struct envelope envelope = envelope_decode(encoded);
    if (envelope.id)
        entry_edit_id(&pass->sink, position, &envelope);
    for (struct change change; envelope.changes.size;) {
        envelope_take_change(&envelope.changes, &change);
        entry_edit_change(&pass->sink, ORDER_ENTITY, &change);
    }
    return 0;
}

/* How many of the facts and ids that the journal wrote last are otherwise in the indexes. */
static uint64_t count_differences(const struct history *history, const struct extent *extent,
                                  uint64_t checkpoint, struct block_cursor *cursor)
{
    uint64_t differences = 0;
    struct check_pass pass = {.count = extent->bytes / PASS_BYTES + 1,
                              .sink = {.take = gather_edit, .context = &pass}};
    for (; pass.index < pass.count && extent->oldest < checkpoint; pass.index++) {
        struct error unused; /* The segments are intact, and have no gap. */
        history_walk(history, extent->oldest, checkpoint, gather_envelope, &pass, &unused);
        batch_sort(&pass.batch);
        VECTOR_EACH (item, &pass.batch.items) {
            bool is_there = block_cursor_seek(cursor, batch_key(*item)) &&
                            slice_equal(key_slice(&cursor->key), batch_key(*item));
            differences +=
                !slice_equal(batch_payload(*item), is_there ? cursor->payload : slice_of("", 0));
        }
        batch_clear(&pass.batch);
    }
    batch_free(&pass.batch);
    buffer_free(&pass.sink.scratch);
    return differences;
}

static void check_database(struct inspection *inspection, uint32_t database)
{
    struct history history = history_beside(&inspection->journal, database);
    inspection->check->databases++;
    if (!check_positions(inspection, &history))
        return;
    struct extent extent = history_extent(&history);
    uint64_t checkpoint = disk_checkpoint(inspection->store, inspection->indexes, database);
    struct block_cursor cursor;
    block_cursor_open(&cursor, inspection->store, inspection->indexes, database);
    uint64_t bytes = check_orders(inspection, &cursor);
    uint64_t differences = count_differences(&history, &extent, checkpoint, &cursor);
    block_cursor_close(&cursor);
    if (differences)
        report(inspection,
               INDEXES_FILE ": %" PRIu64 " facts or commit ids of database %" PRIu32
                            " are not as in the journal",
               differences, database);
    /* Of facts whose history is trimmed, the journal still knows the size. */
    struct error unused;
    history_walk(&history, checkpoint, extent.head.last, add_growth, &bytes, &unused);
    if (bytes != extent.head.fact_bytes)
        report(inspection,
               INDEXES_FILE ": the facts of database %" PRIu32 " come to %" PRIu64
                            " bytes, and the journal says %" PRIu64,
               database, bytes, extent.head.fact_bytes);
}

/* ---- The folder */

static void inspect_all(struct inspection *inspection)
{
    inspect_outline(inspection);
    check_table(inspection, SEGMENTS);
    check_table(inspection, BLOCKS);
    if (inspection->check->faults)
        return;
    for (struct catalog_database each = {0}; catalog_next(&inspection->journal, &each);)
        check_database(inspection, each.id);
}

int check_folder(const char *data, struct check *check, struct error *error)
{
    struct store store = {0};
    struct inspection files = {.check = check};
    struct keyring keyring = {0};
    struct error fault;
    int code = folder_share(data, &store.folder, error);
    if (!code && store_open_environments(&store, data, MDB_RDONLY, &fault))
        report(&files, "%s", fault.message);
    else if (!code)
        inspect(&store, check, inspect_all);
    if (!code && store_read_secret(data, store.secret, &fault))
        report(&files, "%s", fault.message);
    if (!code && !faccessat(store.folder, KEYRING_FILE, F_OK, 0) &&
        keyring_read(data, &keyring, &fault))
        report(&files, "%s", fault.message);
    keyring_free(&keyring);
    store_close_environments(&store);
    if (store.folder >= 0)
        close(store.folder);
    return code;
}
