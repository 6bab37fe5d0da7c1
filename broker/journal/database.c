/* How a database takes its next position, by a commit or a tick. */
#include <inttypes.h>
#include <stdio.h>

#include "access/ceilings.h"
#include "broker/journal/state.h"

enum { STORAGE_RETRY_MS = 60000, FIRST_SEGMENT_BYTES = 1000 };

void database_end_segment(struct ledger *ledger, struct database *database)
{
    if (!database->segment.size)
        return;
    if (database->head.first == database->epoch_first)
        registry_save_epochs(ledger, database);
    segment_finish(&database->segment, &database->head);
    database->head.offset += database->segment.size;
    VECTOR_PUSH(&ledger->open.group.segments,
                (struct group_segment){database->id, database->segment});
    database->segment = (struct buffer){0};
}

static struct envelope_writer begin_position(struct ledger *ledger, struct database *database,
                                             const struct envelope *envelope)
{
    struct segment_header *head = &database->head;
    if (!database->segment.size) {
        buffer_grow(&database->segment, FIRST_SEGMENT_BYTES);
        buffer_extend(&database->segment, SEGMENT_HEADER_BYTES);
        head->first = head->last + 1;
        head->previous_time = head->time;
        head->has_ids = false;
        VECTOR_PUSH(&ledger->open_segments, database->id);
    }
    return envelope_begin(&database->segment, envelope);
}

static void end_position(struct ledger *ledger, struct database *database,
                         struct envelope_writer *writer, bool seeks_next_tick)
{
    struct segment_header *head = &database->head;
    struct slice envelope = envelope_end(writer);
    ledger->open.bytes += envelope.size;
    reader_apply(database->reader, envelope, database->durable);
    head->last++;
    head->time = reader_time(database->reader);
    if (seeks_next_tick) {
        head->next_tick = reader_next_boundary(database->reader, slice_of(NULL, 0), head->time);
        struct error
            damage; /* It may hide a boundary, and this segment's word on that would last. */
        if (reader_check(database->reader, &damage))
            head->next_tick = head->time + 1;
    }
    if (head->next_tick < ledger->next_tick)
        ledger->next_tick = head->next_tick;
    if (database->segment.size >= SEGMENT_BYTES_GOAL)
        database_end_segment(ledger, database);
}

static bool add_to_tick(void *writer, const struct fact *fact)
{
    envelope_add(writer, &(struct change){fact->entity, fact->attribute, fact->value, fact->spans,
                                          fact->spans});
    return true;
}

/* Takes a position dated now, which lists the facts that start or end within (after, through]. */
static int tick(struct ledger *ledger, struct database *database, int64_t after, int64_t through,
                struct error *error)
{
    struct envelope_writer writer =
        begin_position(ledger, database, &(struct envelope){.is_tick = true, .time = ledger->now});
    reader_scan_boundaries(database->reader, after, through, add_to_tick, &writer);
    if (reader_check(database->reader, error)) {
        database->segment.size = writer.start == SEGMENT_HEADER_BYTES ? 0 : writer.start;
        return (int)error->code;
    }
    end_position(ledger, database, &writer, true);
    return 0;
}

int database_tick_if_due(struct ledger *ledger, struct database *database, struct error *error)
{
    int64_t due_at = database->head.next_tick;
    if (due_at > ledger->now)
        return 0;
    if (tick(ledger, database, database->head.time, ledger->now, error))
        return (int)error->code;
    histogram_add(&ledger->tick_lateness, (ledger->now - due_at) * 1000, 1);
    return 0;
}

int database_tick_back(struct ledger *ledger, struct database *database, struct error *error)
{
    return tick(ledger, database, ledger->now, database->head.time, error);
}

int database_open(struct ledger *ledger, struct database *database, struct error *error)
{
    if (!database->reader) {
        database->reader = reader_new(ledger->reading, database->id);
        reader_seek(database->reader, database->head.last, error);
    }
    return reader_check(database->reader, error);
}

static int check_storage(const struct ledger *ledger, const struct tenant *tenant, int64_t growth,
                         struct error *error)
{
    uint64_t limit = ceiling_limit(ledger->settings, &tenant->ceilings, CEILING_STORAGE);
    if (!limit || growth <= 0 || tenant->fact_bytes + (uint64_t)growth <= limit)
        return 0;
    error_set(error, ERROR_BACKPRESSURE,
              "the commit would take the tenant's facts past its ceiling of %" PRIu64 " bytes",
              limit);
    (void)snprintf(error->ceiling, sizeof error->ceiling, "%s", ceiling_name(CEILING_STORAGE));
    error->limit = limit;
    error->retry_after_ms = STORAGE_RETRY_MS;
    return ERROR_BACKPRESSURE;
}

static void begin_commit(struct ledger *ledger, const struct database *database,
                         struct envelope *envelope)
{
    envelope->time = database_now(ledger, database);
    ledger->draft.origin = (struct commit_origin){envelope->session, database->head.last + 1};
}

/* Gives the ledger's draft the next position. */
static void end_commit(struct ledger *ledger, struct database *database,
                       const struct envelope *envelope)
{
    const struct draft *draft = &ledger->draft;
    if (draft->has_import)
        imports_note(ledger, database, draft->abandons_import);
    if (draft->may_release)
        database->released_at = database->head.last + 1;
    struct envelope_writer writer = begin_position(ledger, database, envelope);
    draft_write(draft, &writer);
    database->head.has_ids |= envelope->id != NULL;
    database->head.fact_bytes += (uint64_t)draft->growth;
    database->tenant->fact_bytes += (uint64_t)draft->growth;
    database->head.has_intervals |= draft->has_intervals;
    database->head.has_follower |= draft->has_follower;
    /* Only a commit that may have taken the next tick away has to search for it. */
    bool may_postpone_tick = draft->next_boundary_before <= database->head.next_tick &&
                             draft->next_boundary_before < draft->next_boundary_after;
    if (draft->next_boundary_after < database->head.next_tick)
        database->head.next_tick = draft->next_boundary_after;
    end_position(ledger, database, &writer, may_postpone_tick);
}

int database_commit(struct ledger *ledger, struct database *database, struct slice ops,
                    const Wire__Definition *definition, struct envelope *envelope,
                    struct error *error)
{
    struct draft *draft = &ledger->draft;
    begin_commit(ledger, database, envelope);
    if ((definition ? draft_define(draft, database->reader, definition, error)
                    : draft_apply(draft, database->reader, ops, envelope->time, error)) ||
        check_storage(ledger, database->tenant, draft->growth, error))
        return (int)error->code;
    end_commit(ledger, database, envelope);
    return 0;
}

int database_commit_own(struct ledger *ledger, struct database *database, const struct op *ops,
                        size_t count, const uint8_t *session, struct error *error)
{
    struct envelope envelope = {.session = session};
    begin_commit(ledger, database, &envelope);
    if (draft_apply_own(&ledger->draft, database->reader, ops, count, envelope.time, error))
        return (int)error->code;
    end_commit(ledger, database, &envelope);
    return 0;
}
