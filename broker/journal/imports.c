/* Undoing an import that will not finish.
 *
 * A large import withholds its namespace, commits its parts and releases it. If it gives up, or
 * falls silent, the journal takes the parts back, last first, and then releases the namespace
 * itself: readers see all of an import or none. Each step is an ordinary commit that also records
 * how far the undoing has got (broker/journal/withhold.h), so a restart goes on from there.
 *
 * The database's segment header says whether it has an import at all, so that a start looks at no
 * other database. What another writer has changed since a part is left as that writer made it. */
#include "base/system/log.h"
#include "broker/journal/state.h"
#include "proto/limits.h"

enum {
    IMPORT_SILENCE_MS = 15000,
    UNDO_RETRY_MS = 1000,
    SEGMENTS_PER_STEP = 64, /* Of other writers' commits, which a step passes over. */
};

static const uint8_t NO_SESSION[SESSION_BYTES];

struct import {
    struct slice entity;
    uint8_t session[SESSION_BYTES];
    uint64_t start;
    uint64_t undo_from; /* 0 until it is abandoned. */
};

/* One commit of the journal's own, as it is gathered. */
struct undoing {
    struct ledger *ledger;
    struct database *database;
    struct arena arena;
    VECTOR(struct import) imports;
    VECTOR(struct op) ops;
    VECTOR(struct change) changes;
};

static void attend_by(struct ledger *ledger, int64_t time)
{
    if (time < ledger->next_import_check)
        ledger->next_import_check = time;
}

void imports_note(struct ledger *ledger, struct database *database, bool may_need_undo)
{
    if (!database->is_importing)
        VECTOR_PUSH(&ledger->importing, database->id);
    database->is_importing = database->head.has_import = true;
    database->may_need_undo |= may_need_undo;
    database->import_heard_at = 0;
    attend_by(ledger, ledger->now);
}

/* ---- Finding them */

static bool take_importer(void *context, const struct fact *fact)
{
    struct undoing *undoing = context;
    struct buffer scratch = {0};
    struct import import = {.entity = arena_copy(&undoing->arena, fact->entity)};
    memcpy(import.session, value_text(fact->value, &scratch).data, SESSION_BYTES);
    buffer_free(&scratch);
    VECTOR_PUSH(&undoing->imports, import);
    return true;
}

static bool take_position(void *position, const struct fact *fact)
{
    *(uint64_t *)position = (uint64_t)value_number(fact->value).integer;
    return false;
}

static void find_imports(struct undoing *undoing)
{
    const struct slice any = {0};
    struct reader *reader = undoing->database->reader;
    reader_scan_attribute(reader, ATTRIBUTE_IMPORTER, &(struct value_range){0}, take_importer,
                          undoing);
    VECTOR_EACH (import, &undoing->imports) {
        reader_scan_entity(reader, import->entity, ATTRIBUTE_IMPORT_START, any, take_position,
                           &import->start);
        reader_scan_entity(reader, import->entity, ATTRIBUTE_UNDO_FROM, any, take_position,
                           &import->undo_from);
    }
}

/* ---- Taking one part back */

/* Finds the import's last commit through `undo_from`, and moves that to before it. With much of
 * other writers' in between, it only moves. */
static int find_last_part(struct undoing *undoing, struct import *import, struct slice *changes,
                          struct error *error)
{
    struct history history = history_begin(undoing->ledger->store, undoing->database->id);
    int code = 0;
    bool is_found = false;
    for (int i = 0; i < SEGMENTS_PER_STEP && !is_found && import->undo_from >= import->start; i++) {
        struct slice segment;
        uint64_t through = import->undo_from;
        if ((code = history_find(&history, through, &segment, error)))
            break;
        uint64_t position = segment_header(segment).first;
        import->undo_from = position - 1;
        for (struct slice rest = segment_envelopes(segment); position <= through; position++) {
            struct envelope envelope = envelope_decode(envelope_take(&rest));
            if (position < import->start || envelope.is_tick ||
                memcmp(envelope.session, import->session, SESSION_BYTES) != 0)
                continue;
            is_found = true;
            import->undo_from = position - 1;
            *changes = envelope.changes;
        }
    }
    *changes = arena_copy(&undoing->arena, *changes);
    history_end(&history);
    return code;
}

static bool take_spans(void *context, const struct fact *fact)
{
    struct slice *wanted = context;
    *wanted = slice_of("", !slice_equal(*wanted, fact->spans));
    return false;
}

static bool still_stands(struct reader *reader, const struct change *change)
{
    struct slice difference = change->after;
    reader_scan_entity(reader, change->entity, change->attribute, change->value, take_spans,
                       &difference);
    return !difference.size;
}

static void add_reverse(struct undoing *undoing, const struct change *change)
{
    struct op op = {.kind = OP_RETRACT,
                    .has_interval = true,
                    .from = INSTANT_PAST,
                    .to = INSTANT_NEVER,
                    .entity = change->entity,
                    .attribute = change->attribute,
                    .values = change->value};
    VECTOR_PUSH(&undoing->ops, op);
    op.kind = OP_ASSERT;
    for (size_t i = 0; i < spans_count(change->before); i++) {
        op.from = spans_get(change->before, i).from;
        op.to = spans_get(change->before, i).to;
        VECTOR_PUSH(&undoing->ops, op);
    }
}

/* The changes of one attribute of one entity are taken back together, or not at all. */
static void reverse_cell(struct undoing *undoing)
{
    bool stands = true;
    VECTOR_EACH (change, &undoing->changes)
        stands = stands && still_stands(undoing->database->reader, change);
    VECTOR_EACH (change, &undoing->changes)
        if (stands)
            add_reverse(undoing, change);
    undoing->changes.count = 0;
}

static void reverse_part(struct undoing *undoing, const struct import *import, struct slice changes)
{
    for (struct change change = {0}; changes.size;) {
        envelope_take_change(&changes, &change);
        const struct change *cell = undoing->changes.items;
        if (undoing->changes.count && !(slice_equal(cell->entity, change.entity) &&
                                        slice_equal(cell->attribute, change.attribute)))
            reverse_cell(undoing);
        if (withheld_covers(definition_name(import->entity), change.attribute))
            VECTOR_PUSH(&undoing->changes, change);
    }
    reverse_cell(undoing);
}

/* ---- Steps */

static void add_withhold(struct undoing *undoing, const struct import *import,
                         enum withhold_action action, const char *reason)
{
    struct withhold_ops expanded;
    struct commit_origin origin = {import->session, undoing->database->head.last};
    withhold_ops_of(action, import->entity, slice_of_text(reason), origin, &undoing->arena,
                    &expanded);
    for (size_t i = 0; i < expanded.count; i++)
        VECTOR_PUSH(&undoing->ops, expanded.ops[i]);
}

static void add_step(struct undoing *undoing, struct import *import)
{
    struct slice changes = {0};
    struct error error;
    if (find_last_part(undoing, import, &changes, &error)) {
        log_line(LOG_LEVEL_ERROR, "journal", "an import cannot be undone: %s", error.message);
        add_withhold(undoing, import, WITHHOLD_RELEASE, "");
        add_withhold(undoing, import, WITHHOLD_SET_ASIDE,
                     "an import stopped half way, and its history is gone");
        return;
    }
    reverse_part(undoing, import, changes);
    if (import->undo_from < import->start) {
        add_withhold(undoing, import, WITHHOLD_RELEASE, "");
        return;
    }
    uint8_t *number = arena_alloc(&undoing->arena, VALUE_NUMBER_BYTES);
    VECTOR_PUSH(&undoing->ops,
                (struct op){.kind = OP_PUT,
                            .from = INSTANT_PAST,
                            .to = INSTANT_NEVER,
                            .entity = import->entity,
                            .attribute = ATTRIBUTE_UNDO_FROM,
                            .values = value_integer(number, (int64_t)import->undo_from)});
}

/* Returns when to look again. */
static int64_t take_step(struct undoing *undoing)
{
    struct ledger *ledger = undoing->ledger;
    struct database *database = undoing->database;
    int64_t silent_at = database->import_heard_at + IMPORT_SILENCE_MS, next = silent_at;
    database->may_need_undo = false;
    VECTOR_EACH (import, &undoing->imports) {
        if (import->undo_from || silent_at <= ledger->now) {
            next = ledger->now + 1;
            database->may_need_undo = true;
        }
        if (import->undo_from && import->undo_from <= database->durable)
            add_step(undoing, import);
        else if (!import->undo_from && silent_at <= ledger->now)
            add_withhold(undoing, import, WITHHOLD_IMPORT_ABANDONED, "");
    }
    struct error error;
    if (undoing->ops.count && database_commit_own(ledger, database, undoing->ops.items,
                                                  undoing->ops.count, NO_SESSION, &error))
        return ledger->now + UNDO_RETRY_MS;
    return next;
}

/* False once the database has no import. */
static bool attend(struct ledger *ledger, struct database *database)
{
    /* An importer whose commits are kept waiting is not silent. */
    if (!database->import_heard_at || database->import_heard_at > ledger->now ||
        database->writes.first)
        database->import_heard_at = ledger->now;
    /* Finding the imports makes the reader follow every part, so it waits until there is cause. */
    int64_t silent_at = database->import_heard_at + IMPORT_SILENCE_MS;
    if (!database->may_need_undo && ledger->now < silent_at) {
        attend_by(ledger, silent_at);
        return true;
    }
    struct undoing undoing = {.ledger = ledger, .database = database};
    struct error damage; /* Its commits and queries will report it. */
    bool is_sound = !database_open(ledger, database, &damage) &&
                    !database_tick_if_due(ledger, database, &damage);
    if (is_sound)
        find_imports(&undoing);
    if (!is_sound || reader_check(database->reader, &damage))
        attend_by(ledger, ledger->now + UNDO_RETRY_MS);
    else if (undoing.imports.count)
        attend_by(ledger, take_step(&undoing));
    else
        database->is_importing = database->may_need_undo = database->head.has_import = false;
    VECTOR_FREE(&undoing.imports);
    VECTOR_FREE(&undoing.ops);
    VECTOR_FREE(&undoing.changes);
    arena_free(&undoing.arena);
    return database->is_importing;
}

void imports_attend(struct ledger *ledger, bool may_commit)
{
    if (ledger->next_import_check > ledger->now)
        return;
    if (!may_commit) {
        ledger->next_import_check = ledger->now + UNDO_RETRY_MS;
        return;
    }
    ledger->next_import_check = INSTANT_NEVER;
    size_t kept = 0;
    VECTOR_EACH (id, &ledger->importing) {
        struct database *database = registry_find(ledger, *id);
        if (database && attend(ledger, database))
            ledger->importing.items[kept++] = *id;
    }
    ledger->importing.count = kept;
}
