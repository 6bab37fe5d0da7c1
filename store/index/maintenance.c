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

struct database_progress {
    bool needs_checkpoint;
    bool is_fully_trimmed; /* Nothing more of it can be trimmed before its next checkpoint. */
    uint64_t checkpoint;   /* Durable. */
    uint64_t journal_bytes;
    int64_t trim_at;
    struct buffer trimmed_ids; /* For the next checkpoint to delete. */
};

struct maintenance {
    struct store *store;
    VECTOR(struct database_progress) databases; /* By id. */
    uint64_t journal_bytes;
    uint32_t last_trimmed;
    struct leftover_search { /* Where the search for leftover ids goes on. */
        uint32_t database;
        struct identity name;
    } search;
    struct merge_input input;
    struct batch batch; /* The entries that are not in `input`. */
};

static struct database_progress *progress_of(struct maintenance *maintenance, uint32_t database)
{
    while (maintenance->databases.count <= database)
        VECTOR_PUSH(&maintenance->databases,
                    (struct database_progress){.is_fully_trimmed = true, .trim_at = INSTANT_NEVER});
    return &maintenance->databases.items[database];
}

static struct extent measure(struct maintenance *maintenance, const struct history *history)
{
    struct database_progress *progress = progress_of(maintenance, history->database);
    struct extent extent = history_extent(history);
    maintenance->journal_bytes += extent.bytes - progress->journal_bytes;
    progress->journal_bytes = extent.bytes;
    return extent;
}

static void note_checkpoint(struct database_progress *progress, uint64_t position)
{
    progress->checkpoint = position;
    progress->is_fully_trimmed = false;
    progress->trim_at = INSTANT_PAST;
}

struct maintenance *maintenance_new(struct store *store)
{
    struct maintenance *maintenance = memory_new(sizeof *maintenance);
    maintenance->store = store;
    MDB_txn *indexes = disk_read(store->indexes);
    struct history history = history_begin(store, 0);
    for (struct catalog_database database = {0}; catalog_next(&history, &database);) {
        history.database = database.id;
        struct extent extent = measure(maintenance, &history);
        struct database_progress *progress = progress_of(maintenance, database.id);
        note_checkpoint(progress, disk_checkpoint(store, indexes, database.id));
        progress->needs_checkpoint = progress->checkpoint < extent.head.last;
    }
    mdb_txn_abort(indexes);
    history_end(&history);
    return maintenance;
}

void maintenance_destroy(struct maintenance **maintenance)
{
    if (!*maintenance)
        return;
    VECTOR_EACH (progress, &(*maintenance)->databases)
        buffer_free(&progress->trimmed_ids);
    VECTOR_FREE(&(*maintenance)->databases);
    maintenance_free_buffers(*maintenance);
    free(*maintenance);
    *maintenance = NULL;
}

void maintenance_free_buffers(struct maintenance *maintenance)
{
    merge_input_free(&maintenance->input);
    batch_free(&maintenance->batch);
}

void maintenance_touch(struct maintenance *maintenance, uint32_t database)
{
    progress_of(maintenance, database)->needs_checkpoint = true;
}

bool maintenance_needs_checkpoint(const struct maintenance *maintenance)
{
    VECTOR_EACH (progress, &maintenance->databases)
        if (progress->needs_checkpoint)
            return true;
    return false;
}

/* ---- Checkpoints */

/* One database's share of a checkpoint. */
struct checkpoint_job {
    struct merge_input *input;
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
    struct checkpoint_job *job = context;
    struct envelope envelope = envelope_decode(bytes);
    size_t start = job->input->stream.size;
    if (envelope.id)
        entry_edit_id(&job->sink, position, &envelope);
    if (!envelope.is_tick)
        merge_input_add(job->input, envelope.changes, &job->sink);
    job->position = position;
    size_t gathered = job->input->stream.size - start;
    size_t spent = bytes.size > gathered ? bytes.size : gathered;
    *job->bytes_left -= spent < *job->bytes_left ? spent : *job->bytes_left;
    return *job->bytes_left ? 0 : STEP_IS_FULL;
}

static void gather_trimmed_ids(struct checkpoint_job *job, struct slice names)
{
    while (names.size) {
        struct key key;
        key_begin(&key, ORDER_ID);
        key_add_bytes(&key, slice_take(&names, IDENTITY_BYTES));
        batch_add(job->batch, key_slice(&key), slice_of(NULL, 0));
    }
}

static void write_gathered(const struct store *store, struct writing *writing, uint32_t database,
                           struct checkpoint_job *job)
{
    if (!merge_input_count(job->input, store, writing->txn, database, &job->sink))
        writing->status = MDB_CORRUPTED;
    merge_input_write(job->input, store, writing, database);
    batch_sort(job->batch);
    blocks_merge(store, writing, database, job->batch);
    disk_put_checkpoint(store, writing, database, job->position);
}

struct checkpoint_result {
    uint32_t database;
    uint64_t position;
    bool reaches_head;
};

static int checkpoint_database(struct maintenance *maintenance, struct writing *writing,
                               struct checkpoint_result *result, size_t *bytes_left,
                               struct error *error)
{
    const struct store *store = maintenance->store;
    const struct database_progress *progress = progress_of(maintenance, result->database);
    struct checkpoint_job job = {.input = &maintenance->input,
                                 .batch = &maintenance->batch,
                                 .sink = {.take = gather_edit, .context = &maintenance->batch},
                                 .position = progress->checkpoint,
                                 .bytes_left = bytes_left};
    gather_trimmed_ids(&job, buffer_slice(&progress->trimmed_ids));
    struct history history = {
        .store = store, .txn = disk_read(store->journal), .database = result->database};
    uint64_t head = measure(maintenance, &history).head.last;
    bool exists = catalog_has(&history, result->database);
    int code =
        exists ? history_walk(&history, progress->checkpoint, head, gather_envelope, &job, error)
               : 0;
    mdb_txn_abort(history.txn);
    result->position = job.position;
    result->reaches_head = !exists || job.position == head;
    code = code == STEP_IS_FULL ? 0 : code;
    if (exists && !code)
        write_gathered(store, writing, result->database, &job);
    batch_clear(&maintenance->batch);
    merge_input_clear(&maintenance->input);
    buffer_free(&job.sink.scratch);
    return code;
}

static int checkpoint(struct maintenance *maintenance, bool is_drained, struct error *error)
{
    struct store *store = maintenance->store;
    mdb_reader_check(store->journal, NULL);
    mdb_reader_check(store->indexes, NULL);
    VECTOR(struct checkpoint_result) results = {0};
    struct writing writing = disk_write(store->indexes);
    size_t bytes_left = CHECKPOINT_STEP_BYTES;
    int code = 0;
    for (uint32_t id = 0;
         id < maintenance->databases.count && bytes_left && !code && !writing.status; id++) {
        if (!progress_of(maintenance, id)->needs_checkpoint)
            continue;
        struct checkpoint_result result = {.database = id};
        code = checkpoint_database(maintenance, &writing, &result, &bytes_left, error);
        VECTOR_PUSH(&results, result);
    }
    if (code)
        disk_abandon(&writing);
    else
        code = disk_commit(&writing, error);
    if (!code) {
        store->checkpoint_count++;
        VECTOR_EACH (result, &results) {
            struct database_progress *progress = progress_of(maintenance, result->database);
            note_checkpoint(progress, result->position);
            progress->needs_checkpoint = !result->reaches_head || !is_drained;
            buffer_free(&progress->trimmed_ids);
        }
    }
    VECTOR_FREE(&results);
    return code;
}

/* On a full disk it covers what it can, since trimming after it may be what makes room. */
int maintenance_checkpoint(struct maintenance *maintenance, struct error *error)
{
    struct error ignored;
    if (!wal_flush(maintenance->store, error))
        return checkpoint(maintenance, true, error);
    if (error->code == ERROR_STORAGE_FULL)
        checkpoint(maintenance, false, &ignored);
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

static void remove_oldest(struct maintenance *maintenance, struct removal *removal,
                          const struct history *history, struct slice segment)
{
    removal->bytes += segment.size;
    removal->records++;
    maintenance->journal_bytes -= segment.size;
    progress_of(maintenance, history->database)->journal_bytes -= segment.size;
    history_remove_oldest(history, &removal->writing);
}

static void note_trimmed_ids(struct database_progress *progress, struct slice segment)
{
    if (!segment_header(segment).has_ids || !segment_is_intact(segment))
        return;
    progress->needs_checkpoint = true;
    for (struct slice rest = segment_envelopes(segment); rest.size;) {
        struct envelope envelope = envelope_decode(envelope_take(&rest));
        if (envelope.id)
            buffer_put(&progress->trimmed_ids, slice_of(envelope.id->name.bytes, IDENTITY_BYTES));
    }
}

static bool is_over_size(const struct maintenance *maintenance)
{
    return maintenance->journal_bytes > maintenance->store->settings->retain_bytes;
}

/* The largest journal pays for the excess, so that a flood does not cost others their history.
 * Otherwise the search goes on from the last, so one round serves all that are due. */
static uint32_t choose_database(struct maintenance *maintenance, int64_t now, int64_t *again)
{
    const struct database_progress *databases = maintenance->databases.items;
    uint32_t largest = 0;
    *again = INSTANT_NEVER;
    for (size_t i = 0; i < maintenance->databases.count; i++) {
        uint32_t id = (uint32_t)((maintenance->last_trimmed + i) % maintenance->databases.count);
        if (databases[id].is_fully_trimmed)
            continue;
        if (databases[id].trim_at < *again)
            *again = databases[id].trim_at;
        if (*again <= now && !is_over_size(maintenance))
            return maintenance->last_trimmed = id;
        if (!largest || databases[id].journal_bytes > databases[largest].journal_bytes)
            largest = id;
    }
    if (!largest || !is_over_size(maintenance))
        return 0;
    *again = now;
    return largest;
}

static void trim_database(struct maintenance *maintenance, struct removal *removal,
                          uint32_t database, int64_t now)
{
    const struct settings *settings = maintenance->store->settings;
    struct database_progress *progress = progress_of(maintenance, database);
    struct history history = {
        .store = maintenance->store, .txn = removal->writing.txn, .database = database};
    struct segment_header newest = measure(maintenance, &history).head;
    uint64_t head = newest.last;
    removal->records++;
    for (struct slice segment; has_room(removal);) {
        progress->is_fully_trimmed = !history_peek(&history, 0, &segment) ||
                                     segment_header(segment).last == head ||
                                     segment_header(segment).last > progress->checkpoint;
        if (progress->is_fully_trimmed)
            return;
        struct segment_header header = segment_header(segment);
        /* A segment that is dated after the head came before a rewind, and its date means nothing.
         */
        int64_t old_at =
            header.time > newest.time ? INSTANT_PAST : header.time + (int64_t)settings->retain_ms;
        progress->trim_at =
            head - header.last < settings->retain_positions ? INSTANT_NEVER : old_at;
        if (progress->trim_at > now && !is_over_size(maintenance))
            return;
        note_trimmed_ids(progress, segment);
        remove_oldest(maintenance, removal, &history, segment);
    }
}

/* Returns false if the budget ran out first. */
static bool search_database(struct maintenance *maintenance, MDB_txn *indexes, uint64_t oldest,
                            size_t *budget)
{
    struct leftover_search *search = &maintenance->search;
    struct database_progress *progress = progress_of(maintenance, search->database);
    struct key start;
    key_begin(&start, ORDER_ID);
    size_t name_at = start.size;
    key_add_bytes(&start, slice_of(search->name.bytes, IDENTITY_BYTES));
    struct block_cursor cursor;
    block_cursor_open(&cursor, maintenance->store, indexes, search->database);
    bool is_done = true;
    for (bool found = block_cursor_seek(&cursor, key_slice(&start));
         is_done && found && entry_order(key_slice(&cursor.key)) == ORDER_ID;
         found = block_cursor_next(&cursor)) {
        memcpy(search->name.bytes, cursor.key.bytes + name_at, IDENTITY_BYTES);
        if (entry_used_id(cursor.payload).position <= oldest) {
            buffer_put(&progress->trimmed_ids, slice_of(search->name.bytes, IDENTITY_BYTES));
            progress->needs_checkpoint = true;
        }
        is_done = --*budget > 0;
    }
    block_cursor_close(&cursor);
    return is_done;
}

/* A trimmed segment's ids leave the indexes only at the next checkpoint, and a stop or a failure in
 * between loses the list of them. So after either, the indexes are searched once for ids whose
 * positions are gone. True if there is more to search. */
static bool search_for_leftover_ids(struct maintenance *maintenance)
{
    struct leftover_search *search = &maintenance->search;
    if (search->database >= maintenance->databases.count)
        return false;
    MDB_txn *indexes = disk_read(maintenance->store->indexes);
    struct history history = {.store = maintenance->store,
                              .txn = disk_read(maintenance->store->journal)};
    for (size_t budget = SEARCH_STEP_IDS; search->database < maintenance->databases.count;) {
        history.database = search->database;
        uint64_t oldest = history_extent(&history).oldest;
        if (oldest && !search_database(maintenance, indexes, oldest, &budget))
            break;
        *search = (struct leftover_search){.database = search->database + 1};
    }
    mdb_txn_abort(history.txn);
    mdb_txn_abort(indexes);
    return search->database < maintenance->databases.count;
}

/* What a failed step seemed to remove is still there, and so its ids must stay. */
static void forget_trimming(struct maintenance *maintenance)
{
    maintenance->search = (struct leftover_search){0};
    VECTOR_EACH (progress, &maintenance->databases) {
        buffer_free(&progress->trimmed_ids);
        note_checkpoint(progress, progress->checkpoint);
    }
}

static int trim_step(struct maintenance *maintenance, int64_t now, int64_t *again,
                     struct error *error)
{
    uint32_t database = choose_database(maintenance, now, again);
    if (!database)
        return 0;
    struct removal removal = {.writing = disk_write(maintenance->store->journal)};
    for (; database && has_room(&removal); database = choose_database(maintenance, now, again))
        trim_database(maintenance, &removal, database, now);
    int code = disk_commit(&removal.writing, error);
    if (code)
        forget_trimming(maintenance);
    return code;
}

static int purge_step(struct maintenance *maintenance, uint32_t database, struct error *error)
{
    const struct store *store = maintenance->store;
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
        measure(maintenance, &history);
    for (struct slice segment; has_room(&removal) && history_peek(&history, 0, &segment);)
        remove_oldest(maintenance, &removal, &history, segment);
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

int maintenance_trim(struct maintenance *maintenance, int64_t now, int64_t *again,
                     struct error *error)
{
    struct store *store = maintenance->store;
    *again = now + BACKUP_WAIT_MS;
    if (pthread_mutex_trylock(&store->removal))
        return 0;
    struct error flushing;
    uint32_t dropped = next_to_purge(store, &flushing);
    *again = now;
    int code = dropped ? purge_step(maintenance, dropped, error)
                       : trim_step(maintenance, now, again, error);
    pthread_mutex_unlock(&store->removal);
    if (!code && flushing.code) {
        *error = flushing;
        return (int)error->code;
    }
    if (!code && *again > now && search_for_leftover_ids(maintenance))
        *again = now;
    return code;
}
