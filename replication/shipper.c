#include "replication/shipper.h"

#include "base/memory.h"
#include "base/system/clock.h"
#include "base/table.h"
#include "proto/epochs.h"
#include "proto/frame.h"
#include "store/log/catalog.h"
#include "store/log/history.h"

enum { STEP_BYTES = 1 << 20, BLOCKS_PER_MESSAGE = 256 };

#define PUT(out, KIND, field, value)                                                          \
    frame_put(out, &(Wire__ToReplica){PROTOBUF_C_MESSAGE_INIT(&wire__to_replica__descriptor), \
                                      WIRE__TO_REPLICA__KIND_##KIND, .field = (value)}        \
                        .base)

struct shipped {
    struct slice key; /* Of `id`. */
    uint32_t id;
    bool is_known; /* To the replica. */
    bool is_due;
    uint64_t position;
    struct shipped *next_due;
};

struct shipment {
    struct store *store;
    struct table databases;
    struct shipped *first_due;
    struct shipped *last_due;
    bool has_caught_up;
    size_t scanned_txn;       /* The journal's last transaction, as of shipment_touch_all(), */
    size_t scanned_wal_bytes; /* and the size of its write-ahead log then. */

    MDB_txn *snapshot;        /* Of the indexes; NULL unless their blocks are being sent. */
    struct buffer last_block; /* The key of the last one sent. */
};

static struct shipped *find(const struct shipment *shipment, uint32_t id)
{
    return table_find(&shipment->databases, slice_of(&id, sizeof id));
}

static struct shipped *track(struct shipment *shipment, uint32_t id)
{
    struct shipped *shipped = find(shipment, id);
    if (!shipped) {
        shipped = memory_new(sizeof *shipped);
        shipped->id = id;
        shipped->key = slice_of(&shipped->id, sizeof id);
        table_insert(&shipment->databases, shipped);
    }
    return shipped;
}

static void make_due(struct shipment *shipment, struct shipped *shipped)
{
    if (shipped->is_due)
        return;
    shipped->is_due = true;
    shipped->next_due = NULL;
    *(shipment->first_due ? &shipment->last_due->next_due : &shipment->first_due) = shipped;
    shipment->last_due = shipped;
}

void shipment_touch(struct shipment *shipment, uint32_t database)
{
    make_due(shipment, track(shipment, database));
}

void shipment_touch_all(struct shipment *shipment)
{
    struct history journal = history_begin(shipment->store, 0);
    if (mdb_txn_id(journal.txn) != shipment->scanned_txn ||
        journal.wal.size != shipment->scanned_wal_bytes) {
        shipment->scanned_txn = mdb_txn_id(journal.txn);
        shipment->scanned_wal_bytes = journal.wal.size;
        for (struct catalog_database each = {0}; catalog_next(&journal, &each);)
            track(shipment, each.id);
        TABLE_EACH (struct shipped, shipped, &shipment->databases)
            make_due(shipment, shipped);
    }
    history_end(&journal);
}

/* 0 if there is no such database. */
static uint64_t generation_of(const struct history *history)
{
    struct catalog_database found = {.id = history->database - 1};
    return catalog_next(history, &found) && found.id == history->database ? found.generation : 0;
}

static uint64_t epoch_of(const struct history *history, uint64_t position)
{
    return epoch_at(catalog_epochs(history, history->database), position).id;
}

/* A data folder that was put back from a copy has the old generations and another history. */
static bool can_continue(const struct history *history, const Wire__Join__Holding *holding)
{
    struct extent extent = history_extent(history);
    struct slice segment;
    if (holding->position && holding->epoch != epoch_of(history, holding->position))
        return false;
    if (holding->position <= extent.oldest)
        return holding->position == extent.oldest;
    return history_peek(history, holding->position, &segment) &&
           segment_header(segment).last == holding->position &&
           segment_checksum(segment) == holding->checksum;
}

/* Takes the holdings as sent, unless one is at odds with the journal or none ties them to it. */
static bool adopt(struct shipment *shipment, const struct history *journal, const Wire__Join *join)
{
    bool is_tied = false;
    for (size_t i = 0; i < join->n_holdings; i++) {
        const Wire__Join__Holding *holding = join->holdings[i];
        struct history history = history_beside(journal, holding->database);
        uint64_t generation = generation_of(&history);
        if (generation ? generation != holding->generation || !can_continue(&history, holding)
                       : holding->database > catalog_last_id(journal))
            return false;
        is_tied |= generation != 0;
        struct shipped *shipped = track(shipment, holding->database);
        shipped->is_known = true;
        shipped->position = holding->position;
    }
    for (struct catalog_database each = {0}; catalog_next(journal, &each);) {
        struct history history = history_beside(journal, each.id);
        if (!find(shipment, each.id) && history_extent(&history).oldest)
            return false;
    }
    return is_tied;
}

static void forget_databases(struct shipment *shipment)
{
    TABLE_EACH (struct shipped, shipped, &shipment->databases)
        free(shipped);
    table_free(&shipment->databases);
}

struct shipment *shipment_new(struct store *store, const Wire__Join *join, struct buffer *out)
{
    struct shipment *shipment = memory_new(sizeof *shipment);
    shipment->store = store;
    shipment->scanned_txn = SIZE_MAX;
    Wire__Terms terms = WIRE__TERMS__INIT;
    struct history journal = history_begin(store, 0);
    terms.starts_over = !adopt(shipment, &journal, join);
    history_end(&journal);
    if (terms.starts_over) {
        forget_databases(shipment);
        shipment->snapshot = disk_read(store->indexes);
    }
    shipment_touch_all(shipment);

    const struct settings *settings = store->settings;
    terms.worker_lease_ms = settings->worker_lease_ms;
    terms.checkpoint_positions = settings->checkpoint_positions;
    terms.max_delta_bytes = settings->max_delta_bytes;
    terms.query_steps = settings->query_steps;
    terms.query_bytes = settings->query_bytes;
    terms.retain_positions = settings->retain_positions;
    terms.retain_ms = settings->retain_ms;
    terms.retain_bytes = settings->retain_bytes;
    PUT(out, TIME, time, clock_database_ms());
    PUT(out, TERMS, terms, &terms);
    return shipment;
}

void shipment_destroy(struct shipment **shipment)
{
    if (!*shipment)
        return;
    forget_databases(*shipment);
    mdb_txn_abort((*shipment)->snapshot);
    buffer_free(&(*shipment)->last_block);
    free(*shipment);
    *shipment = NULL;
}

bool shipment_has_more(const struct shipment *shipment)
{
    return shipment->first_due || !shipment->has_caught_up;
}

/* A snapshot's history begins with the oldest segment there is, which must reach back to its
 * blocks. */
static void introduce(const struct shipment *shipment, const struct history *history,
                      struct shipped *shipped, struct buffer *out)
{
    Wire__Known known = WIRE__KNOWN__INIT;
    known.database = shipped->id;
    known.generation = generation_of(history);
    PUT(out, KNOWN, known, &known);
    shipped->is_known = true;
    uint64_t oldest = history_extent(history).oldest;
    if (shipment->snapshot &&
        oldest <= disk_checkpoint(shipment->store, shipment->snapshot, shipped->id))
        shipped->position = oldest;
}

static int put_segments(struct shipment *shipment, const struct history *history,
                        struct shipped *shipped, struct buffer *out, struct error *error)
{
    for (struct slice segment; history_peek(history, shipped->position + 1, &segment);) {
        if (out->size >= STEP_BYTES) {
            make_due(shipment, shipped);
            break;
        }
        if (history_find(history, shipped->position + 1, &segment, error))
            return (int)error->code;
        Wire__Envelopes envelopes = WIRE__ENVELOPES__INIT;
        envelopes.database = shipped->id;
        envelopes.first_position = shipped->position + 1;
        envelopes.last_position = shipped->position = segment_header(segment).last;
        envelopes.epoch = epoch_of(history, shipped->position);
        envelopes.run = wire_bytes(segment);
        PUT(out, ENVELOPES, envelopes, &envelopes);
    }
    return 0;
}

static int put_first_due(struct shipment *shipment, const struct history *journal,
                         struct buffer *out, struct error *error)
{
    struct shipped *shipped = shipment->first_due;
    shipment->first_due = shipped->next_due;
    shipped->is_due = false;
    struct history history = history_beside(journal, shipped->id);
    if (!catalog_has(&history, shipped->id)) {
        Wire__Dropped dropped = WIRE__DROPPED__INIT;
        dropped.database = shipped->id;
        PUT(out, DROPPED, dropped, &dropped);
        free(table_remove(&shipment->databases, shipped->key));
        return 0;
    }
    if (!shipped->is_known)
        introduce(shipment, &history, shipped, out);
    return put_segments(shipment, &history, shipped, out, error);
}

/* Puts the next blocks, all of one database, unless that is dropped. False if there are none. */
static bool put_blocks(struct shipment *shipment, MDB_cursor *cursor, struct buffer *out)
{
    ProtobufCBinaryData keys[BLOCKS_PER_MESSAGE], values[BLOCKS_PER_MESSAGE];
    Wire__Blocks blocks = WIRE__BLOCKS__INIT;
    blocks.keys = keys;
    blocks.values = values;
    struct slice key = buffer_slice(&shipment->last_block), value;
    bool has_more = key.size ? disk_move(cursor, MDB_SET_KEY, &key, &value) &&
                                   disk_move(cursor, MDB_NEXT, &key, &value)
                             : disk_move(cursor, MDB_FIRST, &key, &value);
    if (!has_more)
        return false;
    blocks.database = load_be32(key.data);
    size_t bytes = 0;
    do {
        keys[blocks.n_keys++] = wire_bytes(key);
        values[blocks.n_values++] = wire_bytes(value);
        bytes += value.size;
    } while (blocks.n_keys < BLOCKS_PER_MESSAGE && bytes < STEP_BYTES &&
             disk_move(cursor, MDB_NEXT, &key, &value) && load_be32(key.data) == blocks.database);
    buffer_clear(&shipment->last_block);
    buffer_put(&shipment->last_block, slice_of_wire(keys[blocks.n_keys - 1]));
    blocks.checkpoint = disk_checkpoint(shipment->store, shipment->snapshot, blocks.database);
    if (find(shipment, blocks.database))
        PUT(out, BLOCKS, blocks, &blocks);
    return true;
}

/* A database whose facts are all gone has a checkpoint and no blocks. */
static void end_snapshot(struct shipment *shipment, struct buffer *out)
{
    TABLE_EACH (struct shipped, shipped, &shipment->databases) {
        Wire__Blocks blocks = WIRE__BLOCKS__INIT;
        blocks.database = shipped->id;
        blocks.checkpoint = disk_checkpoint(shipment->store, shipment->snapshot, shipped->id);
        PUT(out, BLOCKS, blocks, &blocks);
    }
    mdb_txn_abort(shipment->snapshot);
    shipment->snapshot = NULL;
}

static void put_snapshot(struct shipment *shipment, struct buffer *out)
{
    MDB_cursor *cursor = disk_cursor(shipment->snapshot, shipment->store->blocks);
    bool has_more = true;
    while (has_more && out->size < STEP_BYTES)
        has_more = put_blocks(shipment, cursor, out);
    mdb_cursor_close(cursor);
    if (!has_more)
        end_snapshot(shipment, out);
}

/* Segments go before blocks, so that trimming cannot overtake a long snapshot. */
int shipment_next(struct shipment *shipment, struct buffer *out, struct error *error)
{
    struct history journal = history_begin(shipment->store, 0);
    if (shipment->first_due)
        PUT(out, TIME, time, clock_database_ms());
    int code = 0;
    while (!code && shipment->first_due && out->size < STEP_BYTES)
        code = put_first_due(shipment, &journal, out, error);
    history_end(&journal);
    if (code || shipment->first_due || shipment->has_caught_up)
        return code;
    if (shipment->snapshot)
        put_snapshot(shipment, out);
    shipment->has_caught_up = !shipment->snapshot;
    if (shipment->has_caught_up)
        PUT(out, CAUGHT_UP, caught_up, &(Wire__CaughtUp)WIRE__CAUGHT_UP__INIT);
    return 0;
}
