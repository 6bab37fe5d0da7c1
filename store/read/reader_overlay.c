/* Keeping a reader's overlays up with its position and the checkpoint, only when a scan needs one.
 */
#include <inttypes.h>

#include "store/read/netting.h"
#include "store/read/reader_state.h"

enum {
    /* Positions behind the checkpoint. Listing cannot compact, so it must be short. */
    SELECTIVE_LAG_MAX = 65536,
    /* Each reads the journal again, so the next lists all attributes. */
    SINGLE_LISTINGS_MAX = 3,
    NETTED_POSITIONS_MIN = 256,
    LONG_LISTING_FACTS = 4096,
    UNSKETCHED_FACTS_MAX = 256,
    /* Of the journal since the checkpoint: in all, and for each position. */
    LOAD_BYTES_MIN = 512 << 10,
    LOAD_POSITION_BYTES_MIN = 512,
    WARMING_STEP_BYTES = 48 << 10,
    COLD_POSITIONS_MIN = 1024,
};

struct catching_up {
    struct reader *reader;
    enum order order;
    struct overlay *overlay;
    bool moves_base;
    size_t bytes_max;
    struct error *error;
    struct netting *netting; /* During a long walk. */
    const uint8_t *hashed_entity;
    uint64_t entity_hash;
};

static void add_edit(void *context, const struct edit *edit)
{
    struct catching_up *job = context;
    overlay_add(job->overlay, edit, job->moves_base);
}

static struct edit_sink *sink_for(struct catching_up *job)
{
    struct edit_sink *sink = &job->reader->reading->sink;
    sink->take = add_edit;
    sink->context = job;
    return sink;
}

static void note_arrival(struct catching_up *job, struct partition *partition,
                         const struct change *change)
{
    if (!partition->arrivals)
        partition->arrivals = arena_new(&job->overlay->arena, sizeof *partition->arrivals);
    partition->arrivals->facts++;
    sketch_add(&partition->arrivals->values, hash_checksum(change->value));
    if (job->hashed_entity != change->entity.data)
        job->entity_hash = hash_checksum(change->entity);
    job->hashed_entity = change->entity.data;
    sketch_add(&partition->arrivals->entities, job->entity_hash);
}

static void make_edits(void *context, const struct change *change)
{
    struct catching_up *job = context;
    entry_edit_change(sink_for(job), job->order, change);
}

static void add_change(struct catching_up *job, const struct change *change)
{
    if (job->netting)
        netting_add(job->netting, change);
    else
        make_edits(job, change);
}

/* `visit` gets the job, and calls add_change(). */
static int walk(struct catching_up *job, uint64_t after, uint64_t through, envelope_visitor *visit)
{
    if (through >= after + NETTED_POSITIONS_MIN)
        job->netting = netting_new(make_edits, job);
    int code = reader_walk_range(job->reader, after, through, visit, job, job->error);
    netting_end(&job->netting);
    return code;
}

/* Most attributes are never scanned between two checkpoints, and then only their counts matter. */
static bool is_only_counted(struct catching_up *job, const struct change *change)
{
    if (!job->overlay->is_selective)
        return false;
    struct partition *partition = overlay_partition(job->overlay, change->attribute);
    int surplus = (change->after.size > 0) - (change->before.size > 0);
    if (partition->is_listed)
        return false;
    partition->surplus += job->moves_base ? -surplus : surplus;
    if (surplus > 0 && !job->moves_base && partition->surplus > UNSKETCHED_FACTS_MAX)
        note_arrival(job, partition, change);
    return true;
}

static int add_envelope(void *context, uint64_t position, struct slice bytes)
{
    struct catching_up *job = context;
    struct envelope envelope = envelope_decode(bytes);
    if (job->order == ORDER_ID && envelope.id)
        entry_edit_id(sink_for(job), position, &envelope);
    for (struct change change;
         job->order != ORDER_ID && !envelope.is_tick && envelope.changes.size;) {
        envelope_take_change(&envelope.changes, &change);
        if (reader_keeps(job->reader, change.attribute) && !is_only_counted(job, &change))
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

static int mention_envelope(void *mentions, uint64_t position, struct slice bytes)
{
    struct envelope envelope = envelope_decode(bytes);
    (void)position;
    mentions_add(mentions, envelope.is_tick ? slice_of(NULL, 0) : envelope.changes);
    return 0;
}

/* At or past the checkpoint, an entity gets its entries only when someone looks there. */
static int catch_up_mentions(struct reader *reader, uint64_t through, struct error *error)
{
    struct overlay *overlay = &reader->overlays[ORDER_ENTITY];
    if (!overlay->is_selective || overlay->base != reader->checkpoint ||
        overlay->position > through)
        overlay_clear(overlay);
    else if (overlay_needs_compacting(overlay))
        overlay_compact(overlay);
    overlay->is_selective = true;
    overlay->base = reader->checkpoint;
    overlay->position = through;
    mentions_forget(&reader->mentions, reader->checkpoint);
    int code = reader->mentions.through >= through
                   ? 0
                   : reader_walk_range(reader, reader->mentions.through, through, mention_envelope,
                                       &reader->mentions, error);
    if (code)
        overlay_free(overlay);
    return code;
}

/* Empties an overlay that would take longer to bring up to date than to make anew. */
static void begin_catching_up(struct reader *reader, enum order order)
{
    struct overlay *overlay = &reader->overlays[order];
    bool may_select =
        order == ORDER_ATTRIBUTE && reader->position + SELECTIVE_LAG_MAX >= reader->checkpoint;
    /* Starting a selective one afresh at each checkpoint forgets what was listed only once. */
    if (!reader_overlay_is_worth_keeping(reader, overlay) || overlay->base == overlay->position ||
        (overlay->is_selective && overlay->base != reader->checkpoint)) {
        overlay_clear(overlay);
        overlay->is_selective = may_select;
        overlay->base = overlay->position =
            reader->position < reader->checkpoint ? reader->position : reader->checkpoint;
    }
}

static int add_envelopes(struct catching_up *job, uint64_t through)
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
        return catch_up_mentions(reader, reader->position, error);
    begin_catching_up(reader, order);
    return add_envelopes(&(struct catching_up){reader, order, &reader->overlays[order], false,
                                               bytes_max, .error = error},
                         reader->position);
}

/* True while much that came in large commits awaits its checkpoint. */
static bool has_bulk_load(struct reader *reader)
{
    reader_look_at_snapshots(reader);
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
    reader_look_at_snapshots(reader);
    const struct overlay *overlay = &reader->overlays[ORDER_ATTRIBUTE];
    uint64_t ready = overlay->base == reader->checkpoint ? overlay->position : reader->checkpoint;
    return reader->exists && reader->position >= ready + COLD_POSITIONS_MIN;
}

/* The end of a few segments, from the one after this position on. */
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
        mentions_forget(&reader->mentions, reader->checkpoint);
        return catch_up_mentions(reader, end_of_warming_step(reader, reader->mentions.through),
                                 error);
    }
    if (overlay->base != reader->checkpoint)
        overlay_free(overlay); /* Its other side cannot be moved in steps. */
    begin_catching_up(reader, order);
    return add_envelopes(
        &(struct catching_up){reader, order, overlay, false, SIZE_MAX, .error = error},
        end_of_warming_step(reader, overlay->position));
}

/* Brings each overlay a slice closer to the reader's position. True once they are all there. */
static bool warm(struct reader *reader)
{
    reader_look_at_snapshots(reader);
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
    reader_look_at_snapshots(reader);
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

struct listing {
    struct catching_up job; /* First, so that it stands for the whole in a walk. */
    struct slice attribute; /* Empty for all that are not yet listed. */
    struct slice value;     /* Empty for all. */
};

static int list_envelope(void *context, uint64_t position, struct slice bytes)
{
    struct listing *listing = context;
    struct envelope envelope = envelope_decode(bytes);
    (void)position;
    for (struct change change; !envelope.is_tick && envelope.changes.size;) {
        envelope_take_change(&envelope.changes, &change);
        if (listing->attribute.size
                ? slice_equal(change.attribute, listing->attribute) &&
                      (!listing->value.size || slice_equal(change.value, listing->value))
                : reader_keeps(listing->job.reader, change.attribute) &&
                      !overlay_partition(listing->job.overlay, change.attribute)->is_listed)
            add_change(&listing->job, &change);
    }
    return 0;
}

/* Reads the journal between the two sides of the attribute overlay. */
static bool walk_listing(struct listing *listing)
{
    struct reader *reader = listing->job.reader;
    struct overlay *overlay = &reader->overlays[ORDER_ATTRIBUTE];
    bool is_behind = listing->job.moves_base = overlay->position < overlay->base;
    struct error error;
    listing->job.order = ORDER_ATTRIBUTE;
    listing->job.error = &error;
    int code = walk(&listing->job, is_behind ? overlay->position : overlay->base,
                    is_behind ? overlay->base : overlay->position, list_envelope);
    listing->job.error = NULL;
    if (!code)
        return true;
    reader_lose_position(reader, &error);
    overlay->base = UINT64_MAX; /* So that it is not kept. */
    return false;
}

static bool list_attribute(struct reader *reader, struct slice attribute)
{
    struct overlay *overlay = &reader->overlays[ORDER_ATTRIBUTE];
    struct partition *wanted =
        overlay->is_selective ? table_find(&overlay->partitions, attribute) : NULL;
    if (!wanted || wanted->is_listed)
        return true;
    bool lists_all = overlay->listings++ >= SINGLE_LISTINGS_MAX;
    struct listing listing = {{.reader = reader, .overlay = overlay},
                              .attribute = lists_all ? slice_of(NULL, 0) : attribute};
    TABLE_EACH (struct partition, partition, &overlay->partitions)
        if (!partition->is_listed && (lists_all || partition == wanted))
            partition->surplus = 0; /* Its entries count themselves. */
    bool is_read = walk_listing(&listing);
    TABLE_EACH (struct partition, partition, &overlay->partitions)
        partition->is_listed |= lists_all || partition == wanted;
    return is_read;
}

static void list_change(void *context, const struct change *change)
{
    struct catching_up *job = context;
    if (reader_keeps(job->reader, change->attribute))
        entry_edit_change(sink_for(job), ORDER_ENTITY, change);
}

static int keep_envelope(void *mentions, uint64_t position, struct slice bytes)
{
    mentions_keep(mentions, position, envelope_decode(bytes).changes);
    return 0;
}

static bool fetch_envelope(void *context, uint64_t position)
{
    struct catching_up *job = context;
    return !reader_walk_range(job->reader, position - 1, position, keep_envelope,
                              &job->reader->mentions, job->error);
}

static bool list_entity(struct reader *reader, struct slice entity)
{
    struct overlay *overlay = &reader->overlays[ORDER_ENTITY];
    if (!overlay->is_selective || !mentions_may_have(&reader->mentions, entity))
        return true;
    struct partition *partition = overlay_partition(overlay, entity);
    uint64_t after = partition->listed_through ? partition->listed_through : overlay->base;
    struct error error;
    struct catching_up job = {.reader = reader, .overlay = overlay, .error = &error};
    partition->listed_through = overlay->position;
    if (mentions_visit(&reader->mentions, entity, after, overlay->position,
                       &(struct mention_visitor){list_change, fetch_envelope, &job}))
        return true;
    reader_lose_position(reader, &error);
    overlay->base = UINT64_MAX; /* So that it is not kept. */
    return false;
}

/* Lists one value of an attribute in an overlay of its own, for one scan. */
static struct overlay *sight(struct reader *reader, struct slice attribute, struct slice value)
{
    struct overlay *overlay = &reader->overlays[ORDER_ATTRIBUTE];
    struct overlay *sighting = &reader->sightings[overlay->sightings++];
    overlay_clear(sighting);
    struct listing listing = {{.reader = reader, .overlay = sighting}, attribute, value};
    return walk_listing(&listing) ? sighting : NULL;
}

/* NULL if it is listed, or has not changed since the checkpoint. */
static const struct partition *find_unlisted(const struct reader *reader, struct slice attribute)
{
    const struct overlay *overlay = &reader->overlays[ORDER_ATTRIBUTE];
    const struct partition *partition =
        overlay->is_selective ? table_find(&overlay->partitions, attribute) : NULL;
    return partition && !partition->is_listed ? partition : NULL;
}

bool reader_listing_is_long(struct reader *reader, struct slice attribute)
{
    const struct partition *partition = find_unlisted(reader, attribute);
    return partition && partition->surplus >= LONG_LISTING_FACTS;
}

bool reader_listing_reads_far(struct reader *reader, struct slice attribute)
{
    return find_unlisted(reader, attribute) &&
           reader->position >= reader->checkpoint + COLD_POSITIONS_MIN;
}

struct overlay *reader_list(struct reader *reader, enum order order, struct slice partition,
                            struct slice value)
{
    struct overlay *overlay = &reader->overlays[order];
    if (order == ORDER_ENTITY)
        return list_entity(reader, partition) ? overlay : NULL;
    if (order != ORDER_ATTRIBUTE)
        return overlay;
    if (value.size && overlay->sightings < SIGHTINGS_MAX && overlay->position > overlay->base &&
        reader_listing_is_long(reader, partition))
        return sight(reader, partition, value);
    return list_attribute(reader, partition) ? overlay : NULL;
}

bool reader_snapshot_serves_uncached(struct reader *reader)
{
    if (!reader->has_position)
        return false;
    reader_look_at_snapshots(reader);
    return reader->exists && reader->shelf.others_changed_at <= reader->checkpoint &&
           reader->checkpoint <= reader->position;
}

struct overlay *reader_undoing(struct reader *reader, enum order order)
{
    if (!reader_looks_back(reader) || reader->is_tick)
        return NULL;
    struct overlay *undoing = &reader->undoings[order];
    if (undoing->position == reader->moves)
        return undoing;
    overlay_clear(undoing);
    undoing->position = reader->moves;
    struct catching_up job = {.reader = reader, .overlay = undoing, .moves_base = true};
    VECTOR_EACH (change, &reader->changes)
        if (reader_keeps(reader, change->attribute))
            entry_edit_change(sink_for(&job), order, change);
    return undoing;
}
