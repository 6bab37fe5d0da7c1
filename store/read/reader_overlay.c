/* Keeps a reader's overlays (overlay.h) up with its position and with the checkpoint, when a scan
 * needs one. How much is put off depends on the order.
 *
 * The entity overlay is lazy at or past the checkpoint. Catching up only extends the change index,
 * from which a scan materializes its own entity.
 *
 * The attribute overlay is lazy unless the reader is far in the past. Catching up only counts each
 * attribute's facts, and the first scan of one reads the journal again for its entries.
 *
 * In the other orders, catching up makes every entry. */
#include <inttypes.h>

#include "store/read/coalescer.h"
#include "store/read/reader_state.h"

enum {
    /* Positions behind the checkpoint. Further back, no overlay is lazy: materializing cannot
       compact, so its memory would have no bound. */
    LAZY_LAG_MAX = 65536,
    /* Each attribute costs a walk of the journal. After so many, one walk takes all the rest. */
    SINGLE_WALKS_MAX = 3,
    COALESCED_POSITIONS_MIN = 256,
    MANY_UNINDEXED_FACTS = 4096,
    UNSKETCHED_FACTS_MAX = 256,
    /* A bulk load is this much journal since the checkpoint: in all, and for each position. */
    LOAD_BYTES_MIN = 512 << 10,
    LOAD_POSITION_BYTES_MIN = 512,
    WARMING_STEP_BYTES = 48 << 10,
    COLD_POSITIONS_MIN = 1024,
};

struct overlay_job {
    struct reader *reader;
    enum order order;
    struct overlay *overlay;
    bool moves_base;
    size_t bytes_max;
    struct error *error;
    struct coalescer *coalescer; /* During a long walk. */
    const uint8_t *hashed_entity;
    uint64_t entity_hash;
};

static void add_edit(void *context, const struct edit *edit)
{
    struct overlay_job *job = context;
    overlay_add(job->overlay, edit, job->moves_base);
}

static struct edit_sink *sink_for(struct overlay_job *job)
{
    struct edit_sink *sink = &job->reader->context->sink;
    sink->take = add_edit;
    sink->context = job;
    return sink;
}

static void sketch_new_fact(struct overlay_job *job, struct partition *partition,
                            const struct change *change)
{
    if (!partition->new_facts)
        partition->new_facts = arena_new(&job->overlay->arena, sizeof *partition->new_facts);
    partition->new_facts->facts++;
    sketch_add(&partition->new_facts->values, hash_checksum(change->value));
    if (job->hashed_entity != change->entity.data)
        job->entity_hash = hash_checksum(change->entity);
    job->hashed_entity = change->entity.data;
    sketch_add(&partition->new_facts->entities, job->entity_hash);
}

static void make_edits(void *context, const struct change *change)
{
    struct overlay_job *job = context;
    entry_edit_change(sink_for(job), job->order, change);
}

static void add_change(struct overlay_job *job, const struct change *change)
{
    if (job->coalescer)
        coalescer_add(job->coalescer, change);
    else
        make_edits(job, change);
}

/* Walks the journal, coalescing the changes if the way is long. `visit` gets the job as its
 * context, and calls add_change(). */
static int walk(struct overlay_job *job, uint64_t after, uint64_t through, envelope_visitor *visit)
{
    if (through >= after + COALESCED_POSITIONS_MIN)
        job->coalescer = coalescer_new(make_edits, job);
    int code = reader_walk_range(job->reader, after, through, visit, job, job->error);
    coalescer_end(&job->coalescer);
    return code;
}

/* Most attributes are never scanned between two checkpoints, and then only their counts matter.
 * True if the change has been counted, and needs no entry. */
static bool count_if_lazy(struct overlay_job *job, const struct change *change)
{
    if (!job->overlay->is_lazy)
        return false;
    struct partition *partition = overlay_partition(job->overlay, change->attribute);
    int count_delta = (change->after.size > 0) - (change->before.size > 0);
    if (partition->is_materialized)
        return false;
    partition->count_delta += job->moves_base ? -count_delta : count_delta;
    if (count_delta > 0 && !job->moves_base && partition->count_delta > UNSKETCHED_FACTS_MAX)
        sketch_new_fact(job, partition, change);
    return true;
}

static int add_envelope(void *context, uint64_t position, struct slice bytes)
{
    struct overlay_job *job = context;
    struct envelope envelope = envelope_decode(bytes);
    if (job->order == ORDER_ID && envelope.id)
        entry_edit_id(sink_for(job), position, &envelope);
    for (struct change change;
         job->order != ORDER_ID && !envelope.is_tick && envelope.changes.size;) {
        envelope_take_change(&envelope.changes, &change);
        if (reader_keeps(job->reader, change.attribute) && !count_if_lazy(job, &change))
            add_change(job, &change);
    }
    if (overlay_needs_compacting(job->overlay) || job->overlay->arena.size / 2 > job->bytes_max)
        overlay_compact(job->overlay);
    if (job->overlay->kept_bytes > job->bytes_max)
        return FAIL(
            job->error, ERROR_TOO_EXPENSIVE,
            "going back to position %" PRIu64
            " takes more than %zu bytes (query-bytes, or the memory that the tenant has left)",
            job->reader->position, job->bytes_max);
    return 0;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

bool reader_overlay_is_worth_keeping(const struct reader *reader, const struct overlay *overlay)
{
    return overlay->position <= reader->position && overlay->position >= reader->oldest &&
           overlay->base <= reader->checkpoint && overlay->base >= reader->oldest &&
           (reader->checkpoint - overlay->base) + (reader->position - overlay->position) <=
               distance(reader->checkpoint, reader->position);
}

static int index_envelope(void *change_index, uint64_t position, struct slice bytes)
{
    struct envelope envelope = envelope_decode(bytes);
    (void)position;
    change_index_add(change_index, envelope.is_tick ? slice_of(NULL, 0) : envelope.changes);
    return 0;
}

/* At or past the checkpoint, an entity gets its entries only when someone looks there. */
static int catch_up_change_index(struct reader *reader, uint64_t through, struct error *error)
{
    struct overlay *overlay = &reader->overlays[ORDER_ENTITY];
    if (!overlay->is_lazy || overlay->base != reader->checkpoint || overlay->position > through)
        overlay_clear(overlay);
    else if (overlay_needs_compacting(overlay))
        overlay_compact(overlay);
    overlay->is_lazy = true;
    overlay->base = reader->checkpoint;
    overlay->position = through;
    change_index_forget(&reader->change_index, reader->checkpoint);
    int code = reader->change_index.through >= through
                   ? 0
                   : reader_walk_range(reader, reader->change_index.through, through,
                                       index_envelope, &reader->change_index, error);
    if (code)
        overlay_free(overlay);
    return code;
}

/* Empties an overlay that would take longer to bring up to date than to make anew. */
static void begin_catching_up(struct reader *reader, enum order order)
{
    struct overlay *overlay = &reader->overlays[order];
    bool may_be_lazy =
        order == ORDER_ATTRIBUTE && reader->position + LAZY_LAG_MAX >= reader->checkpoint;
    /* A lazy one starts afresh at each checkpoint, or it would keep making entries for attributes
     * that were scanned only once. */
    if (!reader_overlay_is_worth_keeping(reader, overlay) || overlay->base == overlay->position ||
        (overlay->is_lazy && overlay->base != reader->checkpoint)) {
        overlay_clear(overlay);
        overlay->is_lazy = may_be_lazy;
        overlay->base = overlay->position =
            reader->position < reader->checkpoint ? reader->position : reader->checkpoint;
    }
}

static int add_envelopes(struct overlay_job *job, uint64_t through)
{
    struct reader *reader = job->reader;
    struct overlay *overlay = job->overlay;
    int code = walk(job, overlay->position, through, add_envelope);
    job->moves_base = true;
    if (!code)
        code = walk(job, overlay->base, reader->checkpoint, add_envelope);
    overlay->position = through;
    overlay->base = reader->checkpoint;
    if (code)
        overlay_free(overlay);
    return code;
}

int reader_catch_up(struct reader *reader, enum order order, size_t bytes_max, struct error *error)
{
    if (order == ORDER_ENTITY && reader->position >= reader->checkpoint)
        return catch_up_change_index(reader, reader->position, error);
    begin_catching_up(reader, order);
    return add_envelopes(&(struct overlay_job){reader, order, &reader->overlays[order], false,
                                               bytes_max, .error = error},
                         reader->position);
}

/* True while much that came in large commits awaits its checkpoint. */
static bool has_bulk_load(struct reader *reader)
{
    reader_use_snapshots(reader);
    if (!reader->exists || reader->position <= reader->checkpoint)
        return false;
    struct history history = reader_history(reader);
    struct slice first, last;
    if (!history_peek(&history, reader->checkpoint + 1, &first) ||
        !history_peek(&history, reader->position, &last))
        return false;
    uint64_t bytes = segment_header(last).offset + last.size - segment_header(first).offset;
    uint64_t positions = segment_header(last).last - segment_header(first).first + 1;
    return bytes >= LOAD_BYTES_MIN && bytes >= positions * LOAD_POSITION_BYTES_MIN;
}

bool reader_work_is_bounded(struct reader *reader)
{
    return !has_bulk_load(reader);
}

/* True if a scan of an attribute would first have to follow many positions. */
static bool is_cold(struct reader *reader)
{
    reader_use_snapshots(reader);
    const struct overlay *overlay = &reader->overlays[ORDER_ATTRIBUTE];
    uint64_t ready = overlay->base == reader->checkpoint ? overlay->position : reader->checkpoint;
    return reader->exists && reader->position >= ready + COLD_POSITIONS_MIN;
}

/* The last position of a slice of work that begins after `after`. */
static uint64_t end_of_warming_step(const struct reader *reader, uint64_t after)
{
    struct history history = reader_history(reader);
    struct slice segment;
    for (size_t bytes = 0; bytes < WARMING_STEP_BYTES && after < reader->position;
         bytes += segment.size) {
        if (!history_peek(&history, after + 1, &segment) || segment_header(segment).last <= after)
            return reader->position;
        after = segment_header(segment).last;
    }
    return after < reader->position ? after : reader->position;
}

static int warm_overlay(struct reader *reader, enum order order, struct error *error)
{
    struct overlay *overlay = &reader->overlays[order];
    if (order == ORDER_ENTITY) {
        change_index_forget(&reader->change_index, reader->checkpoint);
        return catch_up_change_index(
            reader, end_of_warming_step(reader, reader->change_index.through), error);
    }
    if (overlay->base != reader->checkpoint)
        overlay_free(overlay); /* Its base cannot be moved in slices. */
    begin_catching_up(reader, order);
    return add_envelopes(
        &(struct overlay_job){reader, order, overlay, false, SIZE_MAX, .error = error},
        end_of_warming_step(reader, overlay->position));
}

/* Brings each overlay a slice closer to the reader's position. True once they are all there. */
static bool warm(struct reader *reader)
{
    reader_use_snapshots(reader);
    if (!reader->has_position || !reader->exists || reader->position <= reader->checkpoint)
        return true;
    bool is_warm = true;
    enum order last = reader->has_intervals ? ORDER_BOUNDARY : ORDER_ATTRIBUTE;
    for (enum order order = ORDER_ENTITY; order <= last; order++) {
        struct error error;
        if (warm_overlay(reader, order, &error)) {
            reader_lose_position(reader, &error);
            return true;
        }
        is_warm &= reader->overlays[order].position == reader->position;
    }
    return is_warm;
}

/* Steps keep up with small commits through the cache, so only new queries wait for those. */
bool reader_get_ready(struct reader *reader, enum read_purpose purpose)
{
    bool has_work = has_bulk_load(reader) || (purpose == READ_QUERIES && is_cold(reader));
    return !has_work || warm(reader);
}

bool reader_prepare(struct reader *reader, enum order order)
{
    if (!reader->has_position)
        return false;
    reader_use_snapshots(reader);
    const struct overlay *overlay = &reader->overlays[order];
    if (reader->exists && reader->position >= reader->oldest &&
        overlay->base == reader->checkpoint && overlay->position == reader->position)
        return true;
    struct error error;
    bool is_bound = reader->past_bytes_max && reader->position < reader->checkpoint;
    if (reader_check_retained(reader, reader->position, &error) ||
        reader_catch_up(reader, order, is_bound ? reader->past_bytes_max : SIZE_MAX, &error))
        reader_lose_position(reader, &error);
    return reader->has_position;
}

struct materialization {
    struct overlay_job job; /* First, so that it stands for the whole in a walk. */
    struct slice attribute; /* Empty for all that are not yet materialized. */
    struct slice value;     /* Empty for all. */
};

static int materialize_envelope(void *context, uint64_t position, struct slice bytes)
{
    struct materialization *walker = context;
    struct envelope envelope = envelope_decode(bytes);
    (void)position;
    for (struct change change; !envelope.is_tick && envelope.changes.size;) {
        envelope_take_change(&envelope.changes, &change);
        if (walker->attribute.size
                ? slice_equal(change.attribute, walker->attribute) &&
                      (!walker->value.size || slice_equal(change.value, walker->value))
                : reader_keeps(walker->job.reader, change.attribute) &&
                      !overlay_partition(walker->job.overlay, change.attribute)->is_materialized)
            add_change(&walker->job, &change);
    }
    return 0;
}

/* For a failure part of the way through. The overlay is marked, so that its next use rebuilds it.
 */
static bool abandon(struct reader *reader, struct overlay *overlay, const struct error *error)
{
    reader_lose_position(reader, error);
    overlay->base = UINT64_MAX;
    return false;
}

/* Reads the journal between the two sides of the attribute overlay. */
static bool walk_for_attribute(struct materialization *walker)
{
    struct reader *reader = walker->job.reader;
    struct overlay *overlay = &reader->overlays[ORDER_ATTRIBUTE];
    bool is_behind = walker->job.moves_base = overlay->position < overlay->base;
    struct error error;
    walker->job.order = ORDER_ATTRIBUTE;
    walker->job.error = &error;
    int code = walk(&walker->job, is_behind ? overlay->position : overlay->base,
                    is_behind ? overlay->base : overlay->position, materialize_envelope);
    walker->job.error = NULL;
    return !code || abandon(reader, overlay, &error);
}

static bool materialize_attribute(struct reader *reader, struct slice attribute)
{
    struct overlay *overlay = &reader->overlays[ORDER_ATTRIBUTE];
    struct partition *wanted =
        overlay->is_lazy ? table_find(&overlay->partitions, attribute) : NULL;
    if (!wanted || wanted->is_materialized)
        return true;
    bool takes_all = overlay->attribute_walks++ >= SINGLE_WALKS_MAX;
    struct materialization walker = {{.reader = reader, .overlay = overlay},
                                     .attribute = takes_all ? slice_of(NULL, 0) : attribute};
    TABLE_EACH (struct partition, partition, &overlay->partitions)
        if (!partition->is_materialized && (takes_all || partition == wanted))
            partition->count_delta = 0; /* Adding its entries counts them again. */
    bool is_read = walk_for_attribute(&walker);
    TABLE_EACH (struct partition, partition, &overlay->partitions)
        partition->is_materialized |= takes_all || partition == wanted;
    return is_read;
}

static void materialize_change(void *context, const struct change *change)
{
    struct overlay_job *job = context;
    if (reader_keeps(job->reader, change->attribute))
        entry_edit_change(sink_for(job), ORDER_ENTITY, change);
}

static int keep_envelope(void *change_index, uint64_t position, struct slice bytes)
{
    change_index_keep(change_index, position, envelope_decode(bytes).changes);
    return 0;
}

static bool fetch_envelope(void *context, uint64_t position)
{
    struct overlay_job *job = context;
    return !reader_walk_range(job->reader, position - 1, position, keep_envelope,
                              &job->reader->change_index, job->error);
}

static bool materialize_entity(struct reader *reader, struct slice entity)
{
    struct overlay *overlay = &reader->overlays[ORDER_ENTITY];
    if (!overlay->is_lazy || !change_index_may_have(&reader->change_index, entity))
        return true;
    struct partition *partition = overlay_partition(overlay, entity);
    uint64_t after =
        partition->materialized_through ? partition->materialized_through : overlay->base;
    struct error error;
    struct overlay_job job = {.reader = reader, .overlay = overlay, .error = &error};
    partition->materialized_through = overlay->position;
    return change_index_visit(&reader->change_index, entity, after, overlay->position,
                              &(struct change_visitor){materialize_change, fetch_envelope, &job}) ||
           abandon(reader, overlay, &error);
}

/* Materializes one value of an attribute in an overlay of its own, for one scan. */
static struct overlay *materialize_value(struct reader *reader, struct slice attribute,
                                         struct slice value)
{
    struct overlay *overlay = &reader->overlays[ORDER_ATTRIBUTE];
    struct overlay *for_value = &reader->value_overlays[overlay->value_overlays_used++];
    overlay_clear(for_value);
    struct materialization walker = {{.reader = reader, .overlay = for_value}, attribute, value};
    return walk_for_attribute(&walker) ? for_value : NULL;
}

/* NULL if the attribute is materialized, or has not changed since the checkpoint. */
static const struct partition *find_unmaterialized(const struct reader *reader,
                                                   struct slice attribute)
{
    const struct overlay *overlay = &reader->overlays[ORDER_ATTRIBUTE];
    const struct partition *partition =
        overlay->is_lazy ? table_find(&overlay->partitions, attribute) : NULL;
    return partition && !partition->is_materialized ? partition : NULL;
}

bool reader_has_many_unindexed(struct reader *reader, struct slice attribute)
{
    const struct partition *partition = find_unmaterialized(reader, attribute);
    return partition && partition->count_delta >= MANY_UNINDEXED_FACTS;
}

bool reader_has_old_unindexed(struct reader *reader, struct slice attribute)
{
    return find_unmaterialized(reader, attribute) &&
           reader->position >= reader->checkpoint + COLD_POSITIONS_MIN;
}

struct overlay *reader_materialize(struct reader *reader, enum order order, struct slice partition,
                                   struct slice value)
{
    struct overlay *overlay = &reader->overlays[order];
    if (order == ORDER_ENTITY)
        return materialize_entity(reader, partition) ? overlay : NULL;
    if (order != ORDER_ATTRIBUTE)
        return overlay;
    if (value.size && overlay->value_overlays_used < VALUE_OVERLAYS_MAX &&
        overlay->position > overlay->base && reader_has_many_unindexed(reader, partition))
        return materialize_value(reader, partition, value);
    return materialize_attribute(reader, partition) ? overlay : NULL;
}

bool reader_snapshot_serves_uncached(struct reader *reader)
{
    if (!reader->has_position)
        return false;
    reader_use_snapshots(reader);
    return reader->exists && reader->shard.others_changed_at <= reader->checkpoint &&
           reader->checkpoint <= reader->position;
}

struct overlay *reader_undo_overlay(struct reader *reader, enum order order)
{
    if (!reader_looks_back(reader) || reader->is_tick)
        return NULL;
    struct overlay *undo = &reader->undo_overlays[order];
    if (undo->position == reader->moves)
        return undo;
    overlay_clear(undo);
    undo->position = reader->moves;
    struct overlay_job job = {.reader = reader, .overlay = undo, .moves_base = true};
    VECTOR_EACH (change, &reader->changes)
        if (reader_keeps(reader, change->attribute))
            entry_edit_change(sink_for(&job), order, change);
    return undo;
}
