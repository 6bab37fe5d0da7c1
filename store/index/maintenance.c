#include "store/index/maintenance.h"

#include "base/memory.h"
#include "store/index/blocks.h"
#include "store/index/checkpoint_merge.h"
#include "store/log/catalog.h"
#include "store/log/history.h"

enum {
    CHECKPOINT_STEP_BYTES = 40 << 20, /* Of the journal, or of what is gathered from it. */
    /* Commits wait for the journal's write lock meanwhile, so these are small. */
    REMOVAL_STEP_BYTES = 2 << 20,
    REMOVAL_STEP_RECORDS = 512,
    PURGE_STEP_BLOCKS = 16384,
    SEARCH_STEP_IDS = 65536,
    BACKUP_WAIT_MS = 1000,
    STEP_IS_FULL = -1,
};

struct tracked {
    bool needs_checkpoint;
    bool is_spent;       /* Nothing more of it can be trimmed before its next checkpoint. */
    uint64_t checkpoint; /* Durable. */
    uint64_t journal_bytes;
    int64_t trim_at;
    struct buffer trimmed_ids; /* For the next checkpoint to delete. */
};

struct upkeep {
    struct store *store;
    VECTOR(struct tracked) databases; /* By id. */
    uint64_t journal_bytes;
    uint32_t last_trimmed;
    struct id_search { /* Where the search for leftover ids goes on. */
        uint32_t database;
        struct identity name;
    } search;
    struct harvest harvest;
    struct batch batch; /* The entries that are not the harvest's. */
};

static struct tracked *track(struct upkeep *upkeep, uint32_t database)
{
    while (upkeep->databases.count <= database)
        VECTOR_PUSH(&upkeep->databases,
                    (struct tracked){.is_spent = true, .trim_at = INSTANT_NEVER});
    return &upkeep->databases.items[database];
}

static struct extent measure(struct upkeep *upkeep, const struct history *history)
{
    struct tracked *tracked = track(upkeep, history->database);
    struct extent extent = history_extent(history);
    upkeep->journal_bytes += extent.bytes - tracked->journal_bytes;
    tracked->journal_bytes = extent.bytes;
    return extent;
}

static void note_checkpoint(struct tracked *tracked, uint64_t position)
{
    tracked->checkpoint = position;
    tracked->is_spent = false;
    tracked->trim_at = INSTANT_PAST;
}

struct upkeep *upkeep_new(struct store *store)
{
    struct upkeep *upkeep = memory_new(sizeof *upkeep);
    upkeep->store = store;
    MDB_txn *indexes = disk_read(store->indexes);
    struct history history = history_begin(store, 0);
    for (struct catalog_database database = {0}; catalog_next(&history, &database);) {
        history.database = database.id;
        struct extent extent = measure(upkeep, &history);
        struct tracked *tracked = track(upkeep, database.id);
        note_checkpoint(tracked, disk_checkpoint(store, indexes, database.id));
        tracked->needs_checkpoint = tracked->checkpoint < extent.head.last;
    }
    mdb_txn_abort(indexes);
    history_end(&history);
    return upkeep;
}

void upkeep_destroy(struct upkeep **upkeep)
{
    if (!*upkeep)
        return;
    VECTOR_EACH (tracked, &(*upkeep)->databases)
        buffer_free(&tracked->trimmed_ids);
    VECTOR_FREE(&(*upkeep)->databases);
    upkeep_rest(*upkeep);
    free(*upkeep);
    *upkeep = NULL;
}

void upkeep_rest(struct upkeep *upkeep)
{
    harvest_free(&upkeep->harvest);
    batch_free(&upkeep->batch);
}

void upkeep_touch(struct upkeep *upkeep, uint32_t database)
{
    track(upkeep, database)->needs_checkpoint = true;
}

bool upkeep_needs_checkpoint(const struct upkeep *upkeep)
{
    VECTOR_EACH (tracked, &upkeep->databases)
        if (tracked->needs_checkpoint)
            return true;
    return false;
}

/* ---- Checkpoints */

/* One database's share of a checkpoint. */
struct gathering {
    struct harvest *harvest;
    struct batch *batch;
    struct edit_sink sink; /* To the batch. */
    uint64_t position;
    size_t *bytes_left;
};

static void gather_edit(void *batch, const struct edit *edit)
{
    batch_add(batch, edit->key, edit->after);
}

static int gather_envelope(void *context, uint64_t position, struct slice bytes)
{
    struct gathering *gathering = context;
    struct envelope envelope = envelope_decode(bytes);
    size_t start = gathering->harvest->stream.size;
    if (envelope.id)
        entry_edit_id(&gathering->sink, position, &envelope);
    if (!envelope.is_tick)
        harvest_add(gathering->harvest, envelope.changes, &gathering->sink);
    gathering->position = position;
    size_t gathered = gathering->harvest->stream.size - start;
    size_t spent = bytes.size > gathered ? bytes.size : gathered;
    *gathering->bytes_left -= spent < *gathering->bytes_left ? spent : *gathering->bytes_left;
    return *gathering->bytes_left ? 0 : STEP_IS_FULL;
}

static void gather_trimmed_ids(struct gathering *gathering, struct slice names)
{
    while (names.size) {
        struct key key;
        key_begin(&key, ORDER_ID);
        key_add_bytes(&key, slice_take(&names, IDENTITY_BYTES));
        batch_add(gathering->batch, key_slice(&key), slice_of(NULL, 0));
    }
}

static void write_gathered(const struct store *store, struct writing *writing, uint32_t database,
                           struct gathering *gathering)
{
    if (!harvest_count(gathering->harvest, store, writing->txn, database, &gathering->sink))
        writing->status = MDB_CORRUPTED;
    harvest_merge(gathering->harvest, store, writing, database);
    batch_sort(gathering->batch);
    blocks_merge(store, writing, database, gathering->batch);
    disk_put_checkpoint(store, writing, database, gathering->position);
}

struct advance {
    uint32_t database;
    uint64_t position;
    bool reaches_head;
};

static int advance_database(struct upkeep *upkeep, struct writing *writing, struct advance *advance,
                            size_t *bytes_left, struct error *error)
{
    const struct store *store = upkeep->store;
    const struct tracked *tracked = track(upkeep, advance->database);
    struct gathering gathering = {.harvest = &upkeep->harvest,
                                  .batch = &upkeep->batch,
                                  .sink = {.take = gather_edit, .context = &upkeep->batch},
                                  .position = tracked->checkpoint,
                                  .bytes_left = bytes_left};
    gather_trimmed_ids(&gathering, buffer_slice(&tracked->trimmed_ids));
    struct history history = {
        .store = store, .txn = disk_read(store->journal), .database = advance->database};
    uint64_t head = measure(upkeep, &history).head.last;
    bool exists = catalog_has(&history, advance->database);
    int code = exists ? history_walk(&history, tracked->checkpoint, head, gather_envelope,
                                     &gathering, error)
                      : 0;
    mdb_txn_abort(history.txn);
    advance->position = gathering.position;
    advance->reaches_head = !exists || gathering.position == head;
    code = code == STEP_IS_FULL ? 0 : code;
    if (exists && !code)
        write_gathered(store, writing, advance->database, &gathering);
    batch_clear(&upkeep->batch);
    harvest_clear(&upkeep->harvest);
    buffer_free(&gathering.sink.scratch);
    return code;
}

static int checkpoint(struct upkeep *upkeep, bool is_drained, struct error *error)
{
    struct store *store = upkeep->store;
    mdb_reader_check(store->journal, NULL);
    mdb_reader_check(store->indexes, NULL);
    VECTOR(struct advance) advances = {0};
    struct writing writing = disk_write(store->indexes);
    size_t bytes_left = CHECKPOINT_STEP_BYTES;
    int code = 0;
    for (uint32_t id = 0; id < upkeep->databases.count && bytes_left && !code && !writing.status;
         id++) {
        if (!track(upkeep, id)->needs_checkpoint)
            continue;
        struct advance advance = {.database = id};
        code = advance_database(upkeep, &writing, &advance, &bytes_left, error);
        VECTOR_PUSH(&advances, advance);
    }
    if (code)
        disk_abandon(&writing);
    else
        code = disk_commit(&writing, error);
    if (!code) {
        store->checkpoint_count++;
        VECTOR_EACH (advance, &advances) {
            struct tracked *tracked = track(upkeep, advance->database);
            note_checkpoint(tracked, advance->position);
            tracked->needs_checkpoint = !advance->reaches_head || !is_drained;
            buffer_free(&tracked->trimmed_ids);
        }
    }
    VECTOR_FREE(&advances);
    return code;
}

/* On a full disk it covers what it can, since trimming after it may be what makes room. */
int upkeep_checkpoint(struct upkeep *upkeep, struct error *error)
{
    struct error ignored;
    if (!wal_flush(upkeep->store, error))
        return checkpoint(upkeep, true, error);
    if (error->code == ERROR_STORAGE_FULL)
        checkpoint(upkeep, false, &ignored);
    return (int)error->code;
}

/* ---- Trimming and purging */

struct removal {
    struct writing writing;
    size_t bytes;
    size_t records;
};

static bool has_room(const struct removal *removal)
{
    return !removal->writing.status && removal->bytes < REMOVAL_STEP_BYTES &&
           removal->records < REMOVAL_STEP_RECORDS;
}

static void remove_oldest(struct upkeep *upkeep, struct removal *removal,
                          const struct history *history, struct slice segment)
{
    removal->bytes += segment.size;
    removal->records++;
    upkeep->journal_bytes -= segment.size;
    track(upkeep, history->database)->journal_bytes -= segment.size;
    history_remove_oldest(history, &removal->writing);
}

static void note_trimmed_ids(struct tracked *tracked, struct slice segment)
{
    if (!segment_header(segment).has_ids || !segment_is_intact(segment))
        return;
    tracked->needs_checkpoint = true;
    for (struct slice rest = segment_envelopes(segment); rest.size;) {
        struct envelope envelope = envelope_decode(envelope_take(&rest));
        if (envelope.id)
            buffer_put(&tracked->trimmed_ids, slice_of(envelope.id->name.bytes, IDENTITY_BYTES));
    }
}

static bool is_over_size(const struct upkeep *upkeep)
{
    return upkeep->journal_bytes > upkeep->store->settings->retain_bytes;
}

/* The largest journal pays for the excess, so that a flood does not cost others their history.
 * Otherwise the search goes on from the last, so one round serves all that are due. */
static uint32_t choose_database(struct upkeep *upkeep, int64_t now, int64_t *again)
{
    const struct tracked *databases = upkeep->databases.items;
    uint32_t largest = 0;
    *again = INSTANT_NEVER;
    for (size_t i = 0; i < upkeep->databases.count; i++) {
        uint32_t id = (uint32_t)((upkeep->last_trimmed + i) % upkeep->databases.count);
        if (databases[id].is_spent)
            continue;
        if (databases[id].trim_at < *again)
            *again = databases[id].trim_at;
        if (*again <= now && !is_over_size(upkeep))
            return upkeep->last_trimmed = id;
        if (!largest || databases[id].journal_bytes > databases[largest].journal_bytes)
            largest = id;
    }
    if (!largest || !is_over_size(upkeep))
        return 0;
    *again = now;
    return largest;
}

static void trim_database(struct upkeep *upkeep, struct removal *removal, uint32_t database,
                          int64_t now)
{
    const struct settings *settings = upkeep->store->settings;
    struct tracked *tracked = track(upkeep, database);
    struct history history = {
        .store = upkeep->store, .txn = removal->writing.txn, .database = database};
    struct segment_header newest = measure(upkeep, &history).head;
    uint64_t head = newest.last;
    removal->records++;
    for (struct slice segment; has_room(removal);) {
        tracked->is_spent = !history_peek(&history, 0, &segment) ||
                            segment_header(segment).last == head ||
                            segment_header(segment).last > tracked->checkpoint;
        if (tracked->is_spent)
            return;
        struct segment_header header = segment_header(segment);
        /* A segment that is dated after the head came before a rewind, and its date means nothing.
         */
        int64_t old_at =
            header.time > newest.time ? INSTANT_PAST : header.time + (int64_t)settings->retain_ms;
        tracked->trim_at = head - header.last < settings->retain_positions ? INSTANT_NEVER : old_at;
        if (tracked->trim_at > now && !is_over_size(upkeep))
            return;
        note_trimmed_ids(tracked, segment);
        remove_oldest(upkeep, removal, &history, segment);
    }
}

/* Returns false if the budget ran out first. */
static bool search_database(struct upkeep *upkeep, MDB_txn *indexes, uint64_t oldest,
                            size_t *budget)
{
    struct id_search *search = &upkeep->search;
    struct tracked *tracked = track(upkeep, search->database);
    struct key start;
    key_begin(&start, ORDER_ID);
    size_t name_at = start.size;
    key_add_bytes(&start, slice_of(search->name.bytes, IDENTITY_BYTES));
    struct block_cursor cursor;
    block_cursor_open(&cursor, upkeep->store, indexes, search->database);
    bool is_done = true;
    for (bool found = block_cursor_seek(&cursor, key_slice(&start));
         is_done && found && entry_order(key_slice(&cursor.key)) == ORDER_ID;
         found = block_cursor_next(&cursor)) {
        memcpy(search->name.bytes, cursor.key.bytes + name_at, IDENTITY_BYTES);
        if (entry_used_id(cursor.payload).position <= oldest) {
            buffer_put(&tracked->trimmed_ids, slice_of(search->name.bytes, IDENTITY_BYTES));
            tracked->needs_checkpoint = true;
        }
        is_done = --*budget > 0;
    }
    block_cursor_close(&cursor);
    return is_done;
}

/* A trimmed segment's ids leave the indexes only at the next checkpoint, and a stop or a failure in
 * between loses the list of them. So after either, the indexes are searched once for ids whose
 * positions are gone. True if there is more to search. */
static bool search_for_leftover_ids(struct upkeep *upkeep)
{
    struct id_search *search = &upkeep->search;
    if (search->database >= upkeep->databases.count)
        return false;
    MDB_txn *indexes = disk_read(upkeep->store->indexes);
    struct history history = {.store = upkeep->store, .txn = disk_read(upkeep->store->journal)};
    for (size_t budget = SEARCH_STEP_IDS; search->database < upkeep->databases.count;) {
        history.database = search->database;
        uint64_t oldest = history_extent(&history).oldest;
        if (oldest && !search_database(upkeep, indexes, oldest, &budget))
            break;
        *search = (struct id_search){.database = search->database + 1};
    }
    mdb_txn_abort(history.txn);
    mdb_txn_abort(indexes);
    return search->database < upkeep->databases.count;
}

/* What a failed step seemed to remove is still there, and so its ids must stay. */
static void forget_trimming(struct upkeep *upkeep)
{
    upkeep->search = (struct id_search){0};
    VECTOR_EACH (tracked, &upkeep->databases) {
        buffer_free(&tracked->trimmed_ids);
        note_checkpoint(tracked, tracked->checkpoint);
    }
}

static int trim_step(struct upkeep *upkeep, int64_t now, int64_t *again, struct error *error)
{
    uint32_t database = choose_database(upkeep, now, again);
    if (!database)
        return 0;
    struct removal removal = {.writing = disk_write(upkeep->store->journal)};
    for (; database && has_room(&removal); database = choose_database(upkeep, now, again))
        trim_database(upkeep, &removal, database, now);
    int code = disk_commit(&removal.writing, error);
    if (code)
        forget_trimming(upkeep);
    return code;
}

static int purge_step(struct upkeep *upkeep, uint32_t database, struct error *error)
{
    const struct store *store = upkeep->store;
    struct writing writing = disk_write(store->indexes);
    bool has_more = blocks_purge(store, &writing, database, PURGE_STEP_BLOCKS);
    uint8_t key[4];
    store_be32(key, database);
    disk_delete(&writing, store->checkpoints, slice_of(key, sizeof key));
    int code = disk_commit(&writing, error);
    if (code || has_more)
        return code;

    struct removal removal = {.writing = disk_write(store->journal)};
    struct history history = {.store = store, .txn = removal.writing.txn, .database = database};
    if (has_room(&removal))
        measure(upkeep, &history);
    for (struct slice segment; has_room(&removal) && history_peek(&history, 0, &segment);)
        remove_oldest(upkeep, &removal, &history, segment);
    if (has_room(&removal))
        catalog_forget(store, &removal.writing, database);
    return disk_commit(&removal.writing, error);
}

/* A dropped database, or 0. A purge removes only what is in LMDB, so a drop that is still in the
 * write-ahead log is moved there first. If that fails it is 0: trimming may yet make room. */
static uint32_t next_to_purge(struct store *store, struct error *flushing)
{
    struct history history = history_begin(store, 0);
    uint32_t dropped = catalog_next_dropped(&history, 0);
    bool is_flushed =
        catalog_is_dropping(&(struct history){.store = store, .txn = history.txn}, dropped);
    history_end(&history);
    flushing->code = ERROR_NONE;
    return dropped && !is_flushed && wal_flush(store, flushing) ? 0 : dropped;
}

int upkeep_trim(struct upkeep *upkeep, int64_t now, int64_t *again, struct error *error)
{
    struct store *store = upkeep->store;
    *again = now + BACKUP_WAIT_MS;
    if (pthread_mutex_trylock(&store->removal))
        return 0;
    struct error flushing;
    uint32_t dropped = next_to_purge(store, &flushing);
    *again = now;
    int code = dropped ? purge_step(upkeep, dropped, error) : trim_step(upkeep, now, again, error);
    pthread_mutex_unlock(&store->removal);
    if (!code && flushing.code) {
        *error = flushing;
        return (int)error->code;
    }
    if (!code && *again > now && search_for_leftover_ids(upkeep))
        *again = now;
    return code;
}
