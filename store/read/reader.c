#include "store/read/reader.h"

#include <inttypes.h>

#include "base/invariant.h"
#include "base/memory.h"
#include "base/system/background.h"
#include "store/log/catalog.h"
#include "store/read/reader_state.h"
#include "store/read/writer.h"

enum {
    TAIL_BYTES_GOAL = 512 << 10, /* Over: envelopes already stepped through are dropped. */
    TAIL_BYTES_MAX = 16 << 20,   /* Over: offers are ignored. */
    STEPS_PER_CACHED_ENTITY = 4, /* A seek steps this far rather than empty the cache. */
    CHANGES_KEPT_MAX = 4096,
    DISPENSABLE_ENTITIES_MAX = 1024,
};

/* ---- Snapshots */

static void release_snapshots(struct read_context *reading)
{
    if (!reading->hold)
        return;
    mdb_txn_reset(reading->indexes);
    mdb_txn_reset(reading->journal);
    wal_snapshot_release(&reading->wal);
    reading->hold = 0;
}

/* With no checkpoint in between, the journal's snapshot has all that follows the indexes'. */
static void take_snapshots(struct read_context *reading)
{
    while (!reading->hold) {
        uint64_t count = reading->store->checkpoint_count;
        int status = mdb_txn_renew(reading->indexes);
        INVARIANT(!status);
        reading->wal = wal_snapshot_take(reading->store);
        status = mdb_txn_renew(reading->journal);
        INVARIANT(!status);
        reading->hold = ++reading->holds;
        if (count != reading->store->checkpoint_count)
            release_snapshots(reading);
    }
}

void reader_look_at_snapshots(struct reader *reader)
{
    struct read_context *reading = reader->reading;
    take_snapshots(reading);
    if (reader->hold == reading->hold)
        return;
    struct history history = reader_history(reader);
    struct extent extent = history_extent(&history);
    reader->hold = reading->hold;
    reader->exists = catalog_has(&history, reader->database);
    reader->checkpoint = disk_checkpoint(reading->store, reading->indexes, reader->database);
    reader->shelf.checkpoint = reader->checkpoint;
    reader->oldest = extent.oldest;
    reader->head = extent.head.last;
    reader->fact_bytes = extent.head.fact_bytes;
    reader->has_intervals |= extent.head.has_intervals;
}

static void look_at_latest_snapshots(struct reader *reader)
{
    release_snapshots(reader->reading);
    reader_look_at_snapshots(reader);
}

int reader_check_retained(const struct reader *reader, uint64_t position, struct error *error)
{
    if (!reader->exists)
        return FAIL(error, ERROR_HISTORY_UNAVAILABLE, "the database has been dropped");
    if (position < reader->oldest)
        return FAIL(error, ERROR_HISTORY_UNAVAILABLE,
                    "position %" PRIu64 " is no longer retained; the oldest is %" PRIu64, position,
                    reader->oldest);
    return 0;
}

/* Makes sure that the snapshots hold all the positions from `first` to `last`. */
static int reach(struct reader *reader, uint64_t first, uint64_t last, struct error *error)
{
    reader_look_at_snapshots(reader);
    if (last > reader->head || !reader->exists)
        look_at_latest_snapshots(reader);
    if (reader_check_retained(reader, first, error))
        return (int)error->code;
    if (last > reader->head)
        return FAIL(error, ERROR_HISTORY_UNAVAILABLE,
                    "position %" PRIu64 " is past the head, which is %" PRIu64, last, reader->head);
    return 0;
}

/* ---- The tail */

static uint64_t tail_end(const struct tail *tail)
{
    return tail->first + tail->envelopes.count;
}

static void tail_add_segment(struct tail *tail, struct slice segment)
{
    struct slice rest = segment_envelopes(segment);
    for (uint64_t position = segment_header(segment).first; position < tail_end(tail); position++)
        envelope_take(&rest);
    for (rest = arena_copy(&tail->arena, rest); rest.size;)
        VECTOR_PUSH(&tail->envelopes, envelope_take(&rest));
}

/* Makes `first` its first position, keeping what it has from there on. */
static void tail_begin_at(struct tail *tail, uint64_t first)
{
    struct tail kept = {.first = first};
    for (uint64_t position = first; position >= tail->first && position < tail_end(tail);
         position++)
        VECTOR_PUSH(&kept.envelopes,
                    arena_copy(&kept.arena, tail->envelopes.items[position - tail->first]));
    VECTOR_FREE(&tail->envelopes);
    arena_free(&tail->arena);
    *tail = kept;
}

static void shorten_tail(struct reader *reader, uint64_t durable)
{
    struct tail *tail = &reader->tail;
    uint64_t first = (reader->position < durable ? reader->position : durable) + 1;
    if (first > tail->first && (first - tail->first) * 2 >= tail->envelopes.count)
        tail_begin_at(tail, first);
}

int reader_walk_range(struct reader *reader, uint64_t after, uint64_t through,
                      envelope_visitor *visit, void *context, struct error *error)
{
    const struct tail *tail = &reader->tail;
    struct history history = reader_history(reader);
    int code = 0;
    if (after + 1 < tail->first) {
        uint64_t last = through < tail->first ? through : tail->first - 1;
        code = history_walk(&history, after, last, visit, context, error);
        after = last;
    }
    for (; !code && after < through && after + 1 < tail_end(tail); after++)
        code = visit(context, after + 1, tail->envelopes.items[after + 1 - tail->first]);
    return code ? code : history_walk(&history, after, through, visit, context, error);
}

/* ---- Moves */

int reader_lose_position(struct reader *reader, const struct error *error)
{
    if (!reader->failure)
        reader->failure = memory_new(sizeof *reader->failure);
    *reader->failure = *error;
    reader->has_position = false;
    return (int)error->code;
}

static void begin_move(struct reader *reader)
{
    struct read_context *reading = reader->reading;
    reader->moves++;
    reader->looking_back_in = reader->stepped_in = 0;
    reader->changes.count = 0;
    if (reader->changes.capacity > CHANGES_KEPT_MAX)
        VECTOR_FREE(&reader->changes);
    arena_clear(&reader->befores);
    if (reading->cache.bytes >= reading->store->settings->cache_bytes)
        cache_trim(&reading->cache, reading->store->settings->cache_bytes);
}

static void keep_image_before(struct reader *reader, struct cached *cached)
{
    struct image *before = arena_alloc(&reader->befores, sizeof *before + cached->image.size);
    *before = cached->image;
    before->bytes = memcpy(before + 1, cached->image.bytes, cached->image.size);
    cached->before = before;
    cached->move = reader->moves;
}

static void note_other_intervals(struct reader *reader, uint64_t position)
{
    reader->intervals_version = ++reader->reading->intervals_versions;
    reader->intervals_changed_at = position;
}

/* A step that no one will look back from leaves no list of changes and no old images. */
static void step_by(struct reader *reader, struct slice bytes, bool is_observed)
{
    struct envelope envelope = envelope_decode(bytes);
    struct change change = {0};
    struct cached *cached = NULL;
    while (envelope.changes.size && (is_observed || !envelope.is_tick)) {
        const uint8_t *previous_entity = change.entity.data;
        envelope_take_change(&envelope.changes, &change);
        if (is_observed)
            VECTOR_PUSH(&reader->changes, change);
        if (envelope.is_tick)
            continue;
        if (change.before.size > 1 || change.after.size > 1) {
            reader->has_intervals = true;
            note_other_intervals(reader, reader->position + 1);
        }
        if (change.entity.data != previous_entity)
            cached = shelf_find(&reader->shelf, change.entity);
        *(cached ? &cached->changed_at : &reader->shelf.others_changed_at) = reader->position + 1;
        if (!cached || !reader_keeps(reader, change.attribute))
            continue;
        if (is_observed && cached->move != reader->moves)
            keep_image_before(reader, cached);
        cached = cache_patch(&reader->reading->cache, cached, &change);
    }
    reader->position++;
    reader->is_tick = envelope.is_tick;
    reader->previous_time = reader->time;
    reader->time = envelope.time;
}

/* Most commits are about one entity, so only the first of each is fetched. */
static void read_ahead(struct reader *reader, uint64_t first)
{
    const struct tail *tail = &reader->tail;
    size_t count = 0;
    uint64_t position = first;
    for (; position < tail_end(tail) && position < first + READ_AHEAD_MAX; position++) {
        struct slice changes =
            envelope_decode(tail->envelopes.items[position - tail->first]).changes;
        struct change change;
        if (!changes.size)
            continue;
        envelope_take_change(&changes, &change);
        reader->upcoming[count++] = change.entity;
    }
    reader->upcoming_through = position - 1;
    reader->upcoming_count = shelf_prefetch(&reader->shelf, reader->upcoming, count);
}

static int take_step(struct reader *reader, bool is_observed, struct error *error)
{
    struct tail *tail = &reader->tail;
    uint64_t next = reader->position + 1;
    if (reach(reader, reader->position, next, error))
        return (int)error->code;
    begin_move(reader);
    if (tail->arena.size > TAIL_BYTES_GOAL)
        shorten_tail(reader, reader->head);
    if (next == tail_end(tail)) {
        struct history history = reader_history(reader);
        struct slice segment;
        if (history_find(&history, next, &segment, error))
            return (int)error->code;
        tail_add_segment(tail, segment);
    }
    INVARIANT(tail->envelopes.items);
    reader->upcoming_count = 0;
    if (next > reader->upcoming_through && shelf_needs_prefetching(&reader->shelf))
        read_ahead(reader, next);
    step_by(reader, tail->envelopes.items[next - tail->first], is_observed);
    return 0;
}

int reader_step(struct reader *reader, struct step *step, struct error *error)
{
    if (reader_check(reader, error))
        return (int)error->code;
    if (take_step(reader, true, error))
        return reader_lose_position(reader, error);
    reader->stepped_in = reader->reading->rests;
    *step = (struct step){reader->is_tick, reader->changes.items, reader->changes.count,
                          reader->upcoming, reader->upcoming_count};
    return 0;
}

static int note_time(void *time, uint64_t position, struct slice envelope)
{
    (void)position;
    *(int64_t *)time = envelope_decode(envelope).time;
    return 0;
}

static int find_time(struct reader *reader, struct error *error)
{
    struct history history = reader_history(reader);
    struct slice segment;
    reader->time = 0;
    if (reader->position > reader->oldest)
        return history_walk(&history, reader->position - 1, reader->position, note_time,
                            &reader->time, error);
    if (!reader->position)
        return 0;
    if (history_find(&history, reader->position + 1, &segment, error))
        return (int)error->code;
    reader->time = segment_header(segment).previous_time;
    return 0;
}

static int jump(struct reader *reader, uint64_t position, struct error *error)
{
    cache_clear_shelf(&reader->reading->cache, &reader->shelf);
    tail_begin_at(&reader->tail, position + 1);
    reader->position = reader->upcoming_through = reader->shelf.others_changed_at = position;
    reader->has_position = true;
    note_other_intervals(reader, position);
    if (find_time(reader, error))
        return (int)error->code;
    /* The way back is made at once, while it can still be refused. */
    size_t bytes_max = reader->reading->store->settings->query_bytes;
    if (reader->past_bytes_max && reader->past_bytes_max < bytes_max)
        bytes_max = reader->past_bytes_max;
    return position < reader->checkpoint ? reader_catch_up(reader, ORDER_ENTITY, bytes_max, error)
                                         : 0;
}

void reader_bound_past(struct reader *reader, size_t bytes)
{
    reader->past_bytes_max = bytes;
}

size_t reader_past_bytes(const struct reader *reader)
{
    size_t bytes = 0;
    for (size_t order = 0; reader->position < reader->checkpoint && order < JOURNALED_ORDERS;
         order++)
        bytes += reader->overlays[order].arena.size;
    return bytes;
}

int reader_seek(struct reader *reader, uint64_t position, struct error *error)
{
    begin_move(reader);
    int code = reach(reader, position, position, error);
    bool is_near =
        reader->has_position && reader->position <= position &&
        reader->position >= reader->oldest &&
        position - reader->position <= STEPS_PER_CACHED_ENTITY * reader->shelf.entities.count;
    if (!code && !is_near)
        code = jump(reader, position, error);
    while (!code && reader->position < position) {
        background_pause();
        code = take_step(reader, false, error);
    }
    return code ? reader_lose_position(reader, error) : 0;
}

void reader_offer(struct reader *reader, struct slice segment)
{
    struct tail *tail = &reader->tail;
    if (!reader->has_position || tail->arena.size > TAIL_BYTES_MAX ||
        segment.size <= SEGMENT_HEADER_BYTES)
        return;
    struct segment_header header = segment_header(segment);
    if (header.first <= tail_end(tail) && tail_end(tail) <= header.last &&
        segment_is_intact(segment))
        tail_add_segment(tail, segment);
}

void reader_apply(struct reader *reader, struct slice envelope, uint64_t durable)
{
    struct tail *tail = &reader->tail;
    begin_move(reader);
    if (tail->arena.size > TAIL_BYTES_GOAL)
        shorten_tail(reader, durable);
    envelope = arena_copy(&tail->arena, envelope);
    VECTOR_PUSH(&tail->envelopes, envelope);
    step_by(reader, envelope, false);
}

bool reader_awaits_checkpoint(struct reader *reader)
{
    reader_look_at_snapshots(reader);
    return reader->has_position && reader->position > reader->checkpoint;
}

bool reader_is_dispensable(struct reader *reader)
{
    return reader->has_position && !reader_awaits_checkpoint(reader) &&
           reader->shelf.entities.count <= DISPENSABLE_ENTITIES_MAX;
}

void reader_await(struct reader *reader, struct slice entity)
{
    shelf_await(&reader->shelf, entity);
}

int reader_walk(struct reader *reader, uint64_t *after, envelope_visitor *visit, void *context,
                struct error *error)
{
    reader_look_at_snapshots(reader);
    if (*after < reader->oldest)
        *after = reader->oldest;
    return *after < reader->position
               ? reader_walk_range(reader, *after, reader->position, visit, context, error)
               : 0;
}

void reader_look_back(struct reader *reader, bool before)
{
    reader->looking_back_in = before ? reader->stepped_in : 0;
}

int reader_check(struct reader *reader, struct error *error)
{
    if (reader->has_position) {
        reader_look_at_snapshots(reader); /* Scans of the cache alone would not have noticed. */
        if (reader->position >= reader->oldest)
            return 0;
        reader_check_retained(reader, reader->position, error);
        return reader_lose_position(reader, error);
    }
    INVARIANT(reader->failure);
    *error = *reader->failure;
    return (int)error->code;
}

uint64_t reader_head(struct reader *reader)
{
    look_at_latest_snapshots(reader);
    return reader->head;
}

uint64_t reader_position(const struct reader *reader)
{
    return reader->position;
}

bool reader_has_intervals(const struct reader *reader)
{
    return reader->has_intervals;
}

int64_t reader_time(const struct reader *reader)
{
    return reader_looks_back(reader) ? reader->previous_time : reader->time;
}

void reader_restrict(struct reader *reader, const struct slice *attributes, size_t count)
{
    reader->is_restricted = true;
    for (size_t i = 0; i < count; i++) {
        if (table_find(&reader->attributes, attributes[i]))
            continue;
        struct slice *name = arena_alloc(&reader->names, sizeof *name);
        *name = arena_copy(&reader->names, attributes[i]);
        table_insert(&reader->attributes, name);
    }
}

/* ---- Lifetimes */

struct reader *reader_new(struct read_context *reading, uint32_t database)
{
    struct reader *reader = memory_new(sizeof *reader);
    reader->reading = reading;
    reader->database = database;
    reader->index = reading->readers.count;
    VECTOR_PUSH(&reading->readers, reader);
    return reader;
}

static void free_step(struct reader *reader)
{
    VECTOR_FREE(&reader->changes);
    arena_free(&reader->befores);
    for (size_t order = 0; order < JOURNALED_ORDERS; order++)
        overlay_free(&reader->undoings[order]);
    for (size_t i = 0; i < SIGHTINGS_MAX; i++)
        overlay_free(&reader->sightings[i]);
}

void reader_destroy(struct reader **reader)
{
    struct reader *old = *reader;
    if (!old)
        return;
    struct read_context *reading = old->reading;
    struct reader *last = reading->readers.items[--reading->readers.count];
    last->index = old->index;
    reading->readers.items[last->index] = last;
    cache_clear_shelf(&reading->cache, &old->shelf);
    free_step(old);
    for (size_t order = 0; order < JOURNALED_ORDERS; order++)
        overlay_free(&old->overlays[order]);
    mentions_free(&old->mentions);
    VECTOR_FREE(&old->tail.envelopes);
    arena_free(&old->tail.arena);
    table_free(&old->attributes);
    arena_free(&old->names);
    free(old->failure);
    free(old);
    *reader = NULL;
}

/* After a checkpoint, frees what it has made needless, also in readers that may never move again.
 */
static void follow_checkpoint(struct reader *reader)
{
    bool holds_memory =
        reader->tail.arena.size || reader->shelf.entities.count || reader->mentions.changes.count;
    for (size_t order = 0; order < JOURNALED_ORDERS; order++)
        holds_memory |= reader->overlays[order].arena.size > 0;
    if (!holds_memory)
        return;
    reader_look_at_snapshots(reader);
    free_step(reader);
    shorten_tail(reader, reader->head);
    mentions_forget(&reader->mentions, reader->checkpoint);
    for (size_t order = 0; order < JOURNALED_ORDERS; order++)
        if (!reader_overlay_is_worth_keeping(reader, &reader->overlays[order]))
            overlay_free(&reader->overlays[order]);
}

void read_context_release(struct read_context *reading)
{
    reading->rests++;
    release_snapshots(reading);
    uint64_t count = reading->store->checkpoint_count;
    if (count != reading->checkpoint_count) {
        reading->checkpoint_count = count;
        VECTOR_EACH (reader, &reading->readers)
            follow_checkpoint(*reader);
        release_snapshots(reading);
    }
    cache_trim(&reading->cache, reading->store->settings->cache_bytes);
}

struct read_context *read_context_new(struct store *store)
{
    struct read_context *reading = memory_new(sizeof *reading);
    *reading = (struct read_context){.store = store,
                                     .indexes = disk_read(store->indexes),
                                     .journal = disk_read(store->journal),
                                     .rests = 1};
    mdb_txn_reset(reading->indexes);
    mdb_txn_reset(reading->journal);
    return reading;
}

void read_context_destroy(struct read_context **reading)
{
    if (!*reading)
        return;
    INVARIANT(!(*reading)->readers.count);
    mdb_txn_abort((*reading)->indexes);
    mdb_txn_abort((*reading)->journal);
    wal_snapshot_release(&(*reading)->wal);
    buffer_free(&(*reading)->sink.scratch);
    VECTOR_FREE(&(*reading)->readers);
    free(*reading);
    *reading = NULL;
}
