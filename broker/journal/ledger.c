#include "broker/journal/ledger.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "broker/journal/state.h"

enum {
    GROUP_BYTES_MAX = 8 << 20, /* Over: further commits wait for the next group. */
    TICK_RETRY_MS = 1000,
};

static bool is_write(const struct request *request)
{
    return request->message->kind_case == WIRE__TO_JOURNAL__KIND_WRITE;
}

static void free_request(struct ledger *ledger, struct request *request)
{
    ledger->unanswered--;
    buffer_free(&request->reply);
    arena_free(&request->arena);
    free(request);
}

static void move_requests(struct requests *to, struct requests *from)
{
    for (struct request *request; (request = requests_pop(from));)
        requests_push(to, request);
}

static void take_waiting_writes(struct ledger *ledger, struct requests *to)
{
    VECTOR_EACH (database, &ledger->databases)
        if (*database)
            move_requests(to, &(*database)->writes);
}

int ledger_open(struct store *store, const struct settings *settings, struct ledger **ledger,
                struct error *error)
{
    *ledger = memory_new(sizeof **ledger);
    (*ledger)->store = store;
    (*ledger)->settings = settings;
    (*ledger)->epoch = epoch_new_id();
    (*ledger)->reading = read_context_new(store);
    int code = registry_load(*ledger, error);
    if (code)
        ledger_close(ledger);
    return code;
}

void ledger_close(struct ledger **ledger)
{
    struct ledger *old = *ledger;
    if (!old)
        return;
    take_waiting_writes(old, &old->inbox);
    move_requests(&old->inbox, &old->backups);
    move_requests(&old->inbox, &old->open.requests);
    move_requests(&old->inbox, &old->sealed.requests);
    for (struct request *request; (request = requests_pop(&old->inbox));)
        free_request(old, request);
    registry_clear(old);
    group_free(&old->open.group);
    group_free(&old->sealed.group);
    draft_free(&old->draft);
    read_context_destroy(&old->reading);
    free(old);
    *ledger = NULL;
}

void ledger_receive(struct ledger *ledger, struct slice frame)
{
    while (frame.size) {
        struct request *request = memory_new(sizeof *request);
        request->message = frame_take(&frame, &wire__to_journal__descriptor, &request->arena);
        INVARIANT(request->message && request->message->kind_case); /* The router packed it. */
        requests_push(&ledger->inbox, request);
        ledger->unanswered++;
    }
}

/* ---- Preparing a group */

static int64_t tick_deadline(const struct ledger *ledger)
{
    if (ledger->breakdown.code)
        return INSTANT_NEVER;
    return ledger->next_tick > ledger->ticks_resume_at ? ledger->next_tick
                                                       : ledger->ticks_resume_at;
}

int64_t ledger_deadline(const struct ledger *ledger)
{
    int64_t tick = tick_deadline(ledger);
    int64_t chore = ledger->next_reaping < ledger->next_import_check ? ledger->next_reaping
                                                                     : ledger->next_import_check;
    return tick < chore || ledger->breakdown.code ? tick : chore;
}

static void make_ticks(struct ledger *ledger)
{
    if (ledger->ticks_resume_at > ledger->now + TICK_RETRY_MS) /* The clock has gone back. */
        ledger->ticks_resume_at = ledger->now;
    if (tick_deadline(ledger) > ledger->now)
        return;
    ledger->next_tick = INSTANT_NEVER;
    VECTOR_EACH (slot, &ledger->databases) {
        struct database *database = *slot;
        struct error damage; /* Its commits and queries will report it. */
        if (!database || (database->head.next_tick <= ledger->now &&
                          (database_open(ledger, database, &damage) ||
                           database_tick_if_due(ledger, database, &damage))))
            continue;
        if (database->head.next_tick < ledger->next_tick)
            ledger->next_tick = database->head.next_tick;
    }
}

/* For the journal's own commits, which wait where a client's would wait or be refused. */
static bool can_commit(const struct ledger *ledger)
{
    return ledger->open.bytes < GROUP_BYTES_MAX && !ledger->is_held && !ledger->hold_cause.code &&
           !ledger->breakdown.code && ledger->ticks_resume_at <= ledger->now;
}

static bool can_take_turns(const struct ledger *ledger)
{
    return ledger->turns.count && ledger->open.bytes < GROUP_BYTES_MAX && !ledger->is_held;
}

/* Those that still have writes after their turn go to the back. */
static void take_turns(struct ledger *ledger)
{
    database_ids *turns = &ledger->turns;
    size_t taken = 0;
    for (size_t count = turns->count; taken < count && can_take_turns(ledger); taken++) {
        struct database *database = registry_find(ledger, turns->items[taken]);
        if (!database)
            continue;
        writes_take_turn(ledger, database);
        database->has_turn = database->writes.first;
        if (database->has_turn)
            VECTOR_PUSH(turns, database->id);
    }
    turns->count -= taken;
    if (taken)
        memmove(turns->items, turns->items + taken, turns->count * sizeof *turns->items);
    draft_clear(&ledger->draft);
}

const struct database_clock *ledger_clock(const struct ledger *ledger)
{
    return &ledger->clock;
}

bool ledger_prepare(struct ledger *ledger, struct clock_reading reading)
{
    timekeeping_advance(ledger, reading);
    make_ticks(ledger);
    leases_reap(ledger);
    for (struct request *request; (request = requests_pop(&ledger->inbox));) {
        if (is_write(request)) {
            writes_admit(ledger, request);
        } else if (request->message->kind_case == WIRE__TO_JOURNAL__KIND_SURVEY) {
            ledger->is_surveyed = true;
            free_request(ledger, request);
        } else {
            tasks_perform(ledger, request);
            requests_push(&ledger->open.requests, request);
        }
    }
    imports_attend(ledger, can_commit(ledger));
    take_turns(ledger);
    read_context_release(ledger->reading);
    return can_take_turns(ledger);
}

void ledger_hold(struct ledger *ledger, bool is_held, const struct error *cause)
{
    ledger->is_held = is_held && !cause->code;
    ledger->hold_cause.code = ERROR_NONE;
    if (is_held && cause->code)
        ledger->hold_cause = *cause;
}

struct commit_group *ledger_seal(struct ledger *ledger)
{
    if (ledger->has_sealed || (!ledger->open.bytes && !ledger->open.requests.first))
        return NULL;
    VECTOR_EACH (id, &ledger->open_segments)
        if (registry_find(ledger, *id))
            database_end_segment(ledger, registry_find(ledger, *id));
    ledger->open_segments.count = 0;
    struct pending spent = ledger->sealed;
    ledger->sealed = ledger->open;
    ledger->open = spent;
    ledger->has_sealed = true;
    return &ledger->sealed.group;
}

/* ---- Settling it */

static Wire__Head durable_head(const struct database *database)
{
    Wire__Head head = WIRE__HEAD__INIT;
    head.database = database->id;
    head.position = database->durable;
    head.released_at =
        database->released_at < database->durable ? database->released_at : database->durable;
    return head;
}

static void publish(const struct group_segment *segment, const struct segment_header *header,
                    struct ledger_effects *effects)
{
    Wire__Envelopes envelopes = WIRE__ENVELOPES__INIT;
    envelopes.database = segment->database;
    envelopes.first_position = header->first;
    envelopes.last_position = header->last;
    envelopes.run = wire_bytes(buffer_slice(&segment->bytes));
    Wire__Publication publication = WIRE__PUBLICATION__INIT;
    publication.kind_case = WIRE__PUBLICATION__KIND_ENVELOPES;
    publication.envelopes = &envelopes;
    frame_put(&effects->publications, &publication.base);
}

static void announce_segments(struct ledger *ledger, struct ledger_effects *effects)
{
    const struct commit_group *group = &ledger->sealed.group;
    VECTOR_EACH (segment, &group->segments) {
        struct segment_header header = segment_header(buffer_slice(&segment->bytes));
        publish(segment, &header, effects);
        struct database *database = registry_find(ledger, segment->database);
        if (!database)
            continue;
        database->durable = header.last;
        if (!database->is_untidy)
            VECTOR_PUSH(&ledger->untidy, database->id);
        database->is_untidy = true;
        if (segment + 1 < group->segments.items + group->segments.count &&
            segment[1].database == segment->database)
            continue;
        Wire__Head head = durable_head(database);
        Wire__FromJournal reply = WIRE__FROM_JOURNAL__INIT;
        reply.kind_case = WIRE__FROM_JOURNAL__KIND_HEAD;
        reply.head = &head;
        frame_put(&effects->replies, &reply.base);
    }
}

static void answer(struct ledger *ledger, struct request *request, struct ledger_effects *effects)
{
    if (request->backup_path) {
        requests_push(&ledger->backups, request);
        return;
    }
    if (is_write(request))
        writes_put_reply(request, &effects->replies);
    else
        buffer_put(&effects->replies, buffer_slice(&request->reply));
    free_request(ledger, request);
}

static void confirm(struct ledger *ledger, struct ledger_effects *effects)
{
    /* An Attached may give a position from within the group, so it comes before the Heads. */
    struct requests others = {0};
    for (struct request *request; (request = requests_pop(&ledger->sealed.requests));) {
        if (request->message->kind_case == WIRE__TO_JOURNAL__KIND_ATTACH)
            answer(ledger, request, effects);
        else
            requests_push(&others, request);
    }
    announce_segments(ledger, effects);
    for (struct request *request; (request = requests_pop(&others));)
        answer(ledger, request, effects);
}

static void undo(struct ledger *ledger, const struct error *cause, struct ledger_effects *effects)
{
    struct requests finished = {0}, again = {0};
    move_requests(&finished, &ledger->sealed.requests);
    move_requests(&finished, &ledger->open.requests);
    take_waiting_writes(ledger, &again);
    group_clear(&ledger->open.group);
    ledger->open.bytes = 0;
    ledger->ticks_resume_at = ledger->now + TICK_RETRY_MS;
    struct error verdict = *cause; /* For changes to the catalog. */
    if (cause->code != ERROR_STORAGE_FULL) {
        error_set(&ledger->breakdown, ERROR_UNAVAILABLE,
                  "no commit is taken until the server restarts: %s", cause->message);
        error_set(
            &verdict, ERROR_UNAVAILABLE,
            "the change may or may not have been made; look once the server has restarted: %s",
            cause->message);
    }
    registry_clear(ledger);
    registry_load(ledger, &ledger->breakdown);

    for (struct request *request = again.first; request; request = request->next)
        writes_undo(ledger, request, cause);
    for (struct request *request; (request = requests_pop(&finished));) {
        if (!is_write(request) && !request->has_edited) {
            requests_push(&again, request); /* It only read, but perhaps what is now undone. */
            continue;
        }
        if (is_write(request))
            writes_undo(ledger, request, cause);
        else
            tasks_refuse(request, &verdict);
        answer(ledger, request, effects);
    }
    move_requests(&again, &ledger->inbox);
    ledger->inbox = again;
}

void ledger_settle(struct ledger *ledger, const struct error *outcome,
                   struct ledger_effects *effects)
{
    INVARIANT(ledger->has_sealed);
    if (outcome->code)
        undo(ledger, outcome, effects);
    else
        confirm(ledger, effects);
    group_clear(&ledger->sealed.group);
    ledger->sealed.bytes = 0;
    ledger->has_sealed = false;
}

/* True once there is nothing left to wait for. */
static bool tidy(struct database *database)
{
    if (database->writes.first)
        return false;
    resend_forget(database);
    if (database->reader && reader_is_dispensable(database->reader))
        reader_destroy(&database->reader);
    return !database->reader || !reader_awaits_checkpoint(database->reader);
}

bool ledger_tidy(struct ledger *ledger)
{
    size_t kept = 0;
    VECTOR_EACH (id, &ledger->untidy) {
        struct database *database = registry_find(ledger, *id);
        if (!database)
            continue;
        database->is_untidy = !tidy(database);
        if (database->is_untidy)
            ledger->untidy.items[kept++] = *id;
    }
    ledger->untidy.count = kept;
    read_context_release(ledger->reading);
    return kept;
}

const char *ledger_next_backup(const struct ledger *ledger)
{
    return ledger->backups.first ? ledger->backups.first->backup_path : NULL;
}

void ledger_end_backup(struct ledger *ledger, const struct error *outcome,
                       struct ledger_effects *effects)
{
    struct request *request = requests_pop(&ledger->backups);
    request->backup_path = NULL;
    if (outcome->code)
        tasks_refuse(request, outcome);
    answer(ledger, request, effects);
}

bool ledger_is_idle(const struct ledger *ledger)
{
    return !ledger->unanswered && !ledger->has_sealed;
}
