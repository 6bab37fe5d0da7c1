#include "connectors/postgres/inventory.h"

#include "base/memory.h"
#include "base/system/clock.h"
#include "base/system/log.h"
#include "client-lib/lsn.h"
#include "connectors/postgres/catalog/describe.h"
#include "proto/declaration.h"

/* After a failed copy the next waits so many times as long as it took, and longer each time. */
enum { PAUSE_MS_MIN = 100, PAUSE_MS_MAX = 30000, PAUSE_PER_SPENT = 4 };

#define BEING_COPIED "it is being copied from PostgreSQL"

/* ---- Records */

static struct inventory_entry *add_entry(struct inventory *inventory, json_t *record)
{
    struct inventory_entry *entry = memory_new(sizeof *entry);
    entry->record = record;
    entry->name = record_text(record, "name");
    entry->target.from = TARGET_NOT_STREAMED;
    json_object_set_new(inventory->records, entry->name, record);
    json_object_set_new(inventory->places, entry->name,
                        json_integer((json_int_t)inventory->entries.count));
    VECTOR_PUSH(&inventory->entries, entry);
    inventory->withheld_count += record_has(record, "withheld");
    return entry;
}

/* A record of format "freshet 4" knows its columns only by their attributes. */
static void add_columns(json_t *record)
{
    const char *attribute;
    json_t *is_marker;
    size_t prefix_size = strlen(record_text(record, "name")) + strlen(":/");
    json_object_del(record, "shape");
    json_object_foreach (json_object_get(record, "attributes"), attribute, is_marker)
        record_part(record_part(record, "columns"), attribute + prefix_size);
}

void inventory_open(struct inventory *inventory, struct mirror *mirror, const json_t *state,
                    int64_t boot)
{
    *inventory = (struct inventory){
        .mirror = mirror, .records = json_object(), .places = json_object(), .boot = boot};
    size_t i;
    const json_t *text;
    json_array_foreach(json_object_get(state, SLOT_TABLE), i, text)
    {
        json_t *record = json_loads(json_string_value(text), 0, NULL);
        if (!record_text(record, "name") ||
            inventory_find(inventory, record_text(record, "name"))) {
            json_decref(record);
            continue;
        }
        if (record_has(record, "shape"))
            add_columns(record);
        /* The stream cannot show that a restarted server still has what lies ahead of it. */
        if ((uint64_t)record_number(record, "from") > mirror->lsn &&
            record_number(record, "boot") != boot)
            json_object_del(record, "copied");
        add_entry(inventory, record)->stored =
            memory_copy(json_string_value(text), json_string_length(text));
    }
}

void inventory_close(struct inventory *inventory)
{
    VECTOR_EACH (entry, &inventory->entries) {
        free((*entry)->stored);
        json_decref((*entry)->declaration);
        free(*entry);
    }
    VECTOR_FREE(&inventory->entries);
    json_decref(inventory->records);
    json_decref(inventory->places);
    pgcatalog_release(inventory->catalog);
    *inventory = (struct inventory){0};
}

struct inventory_entry *inventory_find(const struct inventory *inventory, const char *name)
{
    return record_has(inventory->places, name)
               ? inventory->entries.items[record_number(inventory->places, name)]
               : NULL;
}

static void write_record(struct inventory *inventory, struct inventory_entry *entry)
{
    struct mirror *mirror = inventory->mirror;
    char *text = json_dumps(entry->record, JSON_COMPACT | JSON_SORT_KEYS);
    if (!entry->stored || strcmp(text, entry->stored) != 0) {
        if (entry->stored)
            freshet_retract(mirror->commit, mirror->entity, SLOT_TABLE,
                            freshet_text(entry->stored));
        freshet_assert(mirror->commit, mirror->entity, SLOT_TABLE, freshet_text(text));
    }
    free(entry->stored);
    entry->stored = text;
}

void inventory_forget_ids(struct inventory *inventory)
{
    VECTOR_EACH (entry, &inventory->entries) {
        json_object_del((*entry)->record, "id");
        json_object_del((*entry)->record, "partitions");
    }
}

void inventory_distrust(struct inventory *inventory)
{
    VECTOR_EACH (entry, &inventory->entries)
        json_object_del((*entry)->record, "copied");
}

/* ---- Withholding */

static void withhold(struct inventory *inventory, struct inventory_entry *entry, bool is_set_aside,
                     const char *reason)
{
    json_t *record = entry->record;
    if (json_is_word(json_object_get(record, "withheld"), reason) &&
        record_flag(record, "isSetAside") == is_set_aside)
        return;
    if (is_set_aside)
        log_line(LOG_LEVEL_WARNING, "postgres", "setting %s aside: %s", entry->name, reason);
    inventory->withheld_count += !record_has(record, "withheld");
    json_object_set_new(record, "withheld", json_string(reason));
    record_set_flag(record, "isSetAside", is_set_aside);
    freshet_commit_withhold(inventory->mirror->commit, entry->name,
                            is_set_aside ? FRESHET_SET_ASIDE : FRESHET_LOADING, reason);
}

/* Whether its rows have yet to be copied, or removed. */
static bool needs_copy(const struct inventory_entry *entry)
{
    return record_flag(entry->record, "isGone") ? record_has(entry->record, "attributes")
                                                : !record_has(entry->record, "copied");
}

/* What no copy can get past, or NULL. */
static const char *obstacle(const struct inventory_entry *entry)
{
    if (entry->trouble)
        return entry->trouble;
    return entry->target.table && needs_copy(entry) ? entry->target.table->unreadable : NULL;
}

void inventory_save(struct inventory *inventory, struct inventory_entry *entry)
{
    const struct error *failure = &entry->failure;
    if (obstacle(entry))
        withhold(inventory, entry, true, obstacle(entry));
    else if (failure->code)
        withhold(inventory, entry,
                 !error_is_retryable(failure->code) || record_flag(entry->record, "isSetAside"),
                 failure->message);
    else if (needs_copy(entry))
        withhold(inventory, entry, false, BEING_COPIED);
    entry->target.from = entry->target.table && record_has(entry->record, "copied")
                             ? (uint64_t)record_number(entry->record, "from")
                             : TARGET_NOT_STREAMED;
    write_record(inventory, entry);
}

void inventory_withhold_written(struct inventory *inventory, uint64_t transaction_lsn)
{
    VECTOR_EACH (entry, &inventory->entries)
        if ((*entry)->target.written_lsn == transaction_lsn &&
            !record_has((*entry)->record, "withheld")) {
            withhold(inventory, *entry, false,
                     "a large transaction of PostgreSQL's is being applied");
            write_record(inventory, *entry);
        }
}

void inventory_abandon(struct inventory *inventory, const char *reason)
{
    VECTOR_EACH (entry, &inventory->entries)
        if (record_has((*entry)->record, "withheld")) {
            withhold(inventory, *entry, true, reason);
            write_record(inventory, *entry);
        }
}

static bool awaits_release(const struct inventory_entry *entry)
{
    return record_has(entry->record, "withheld") && !entry->is_in_copy && !entry->trouble &&
           !needs_copy(entry);
}

void inventory_release(struct inventory *inventory, uint64_t lsn)
{
    if (!inventory->withheld_count)
        return;
    VECTOR_EACH (entry, &inventory->entries)
        if (awaits_release(*entry) && (uint64_t)record_number((*entry)->record, "from") > lsn)
            return;
    VECTOR_EACH (each, &inventory->entries) {
        struct inventory_entry *entry = *each;
        if (!awaits_release(entry))
            continue;
        if (record_flag(entry->record, "isSetAside"))
            log_line(LOG_LEVEL_INFO, "postgres", "%s is no longer set aside", entry->name);
        static const char *const over[] = {"withheld", "isSetAside", "from", "boot"};
        for (size_t i = 0; i < COUNT_OF(over); i++)
            json_object_del(entry->record, over[i]);
        inventory->withheld_count--;
        freshet_commit_release(inventory->mirror->commit, entry->name);
        inventory_save(inventory, entry);
    }
}

bool inventory_is_copying(const struct inventory *inventory)
{
    bool is_loading = false;
    for (size_t i = 0; inventory->withheld_count && i < inventory->entries.count; i++) {
        const json_t *record = inventory->entries.items[i]->record;
        if (!record_has(record, "withheld") && !record_flag(record, "isGone"))
            return false;
        is_loading |= record_has(record, "withheld") && !record_flag(record, "isSetAside");
    }
    return is_loading;
}

/* ---- Copies */

void inventory_fail(struct inventory *inventory, struct inventory_entry *entry,
                    const struct error *cause, int64_t spent_ms)
{
    entry->failure = *cause;
    /* A failure of the stream says nothing of how a copy will go. */
    if (entry->is_in_copy) {
        if (error_is_retryable(cause->code))
            log_line(LOG_LEVEL_WARNING, "postgres", "%s must be copied again: %s", entry->name,
                     cause->message);
        int64_t pause = entry->pause_ms ? 2 * entry->pause_ms : PAUSE_MS_MIN;
        entry->pause_ms = pause < PAUSE_MS_MAX ? pause : PAUSE_MS_MAX;
        entry->retry_ms = clock_steady_ms() + entry->pause_ms + PAUSE_PER_SPENT * spent_ms;
    } else {
        entry->target.has_changed = false;
    }
    entry->is_in_copy = false;
    json_object_del(entry->record, "copied");
    inventory_save(inventory, entry);
}

bool inventory_wants_copy(const struct inventory_entry *entry, int64_t now_ms)
{
    /* Reading a whole table again is no use while the value that failed is still in it. */
    bool is_of_value =
        entry->failure.code == ERROR_TOO_LARGE || entry->failure.code == ERROR_COMMIT_INVALID;
    return needs_copy(entry) && !obstacle(entry) && now_ms >= entry->retry_ms &&
           (!is_of_value || entry->target.has_changed);
}

static void add_attributes(json_t *record, const struct pgcatalog_table *table)
{
    json_t *attributes = record_part(record, "attributes");
    for (size_t i = 0; i < table->attribute_count; i++)
        if (!record_has(attributes, table->attributes[i].name))
            json_object_set_new(attributes, table->attributes[i].name, json_false());
    record_add(attributes, pgcatalog_marker(table));
}

void inventory_begin_copy(struct inventory *inventory, struct inventory_entry *entry)
{
    entry->is_in_copy = true;
    entry->target.has_changed = false;
    if (entry->target.table)
        add_attributes(entry->record, entry->target.table);
    inventory_save(inventory, entry);
}

/* The state of the catalog that a table's rows depend on. */
static json_t *fingerprint_of(const struct pgcatalog_table *table)
{
    json_t *fingerprint =
        json_pack("{s:s, s:O, s:O}", "shape", record_key((int64_t)table->shape).text, "altered",
                  json_object_get(table->description, "altered"), "storage",
                  json_object_get(table->description, "storage"));
    size_t i;
    const json_t *member;
    json_array_foreach(json_object_get(table->description, "members"), i,
                       member) if (table->is_partitioned && record_flag(member, "isLeaf"))
        json_object_set(record_part(fingerprint, "leaves"),
                        record_key(record_number(member, "id")).text,
                        json_object_get(member, "stamp"));
    return fingerprint;
}

static void forget_failure(struct inventory_entry *entry)
{
    entry->failure.code = ERROR_NONE;
    entry->retry_ms = entry->pause_ms = 0;
}

void inventory_end_copy(struct inventory *inventory, struct inventory_entry *entry,
                        const struct pgcatalog_table *table, uint64_t from)
{
    forget_failure(entry);
    entry->is_in_copy = false;
    json_object_del(entry->record, "attributes");
    if (table) {
        add_attributes(entry->record, table);
        json_object_set_new(entry->record, "copied", fingerprint_of(table));
        json_object_set_new(entry->record, "from", json_integer((json_int_t)from));
        json_object_set_new(entry->record, "boot", json_integer(inventory->boot));
    }
    write_record(inventory, entry);
}

/* ---- Reviewing the catalog */

struct catalog_review {
    struct inventory *inventory;
    PGconn *sql;
    struct lineage lineage;
    json_t *declarations;
};

static bool is_empty(PGconn *sql, const char *id)
{
    bool truth;
    struct error ignored;
    source_test(sql, &truth, &ignored, SOURCE_WITHOUT_WAITING "SELECT pg_relation_size(%s) = 0",
                id);
    return truth;
}

/* Whether the rows are right if the stream alone has kept them from one fingerprint to the next.
 * New storage alone is a TRUNCATE, which is streamed, or a VACUUM FULL. With an altered column it
 * may be an ALTER ... USING. A new partition may have brought rows with it. */
static bool still_fits(const json_t *before, const json_t *now, PGconn *sql)
{
    if (!records_agree(before, now, "shape") ||
        (!records_agree(before, now, "altered") && !records_agree(before, now, "storage")))
        return false;
    json_t *old_leaves = json_object_get(before, "leaves");
    json_t *leaves = json_object_get(now, "leaves");
    const char *id;
    json_t *stamp;
    json_object_foreach (old_leaves, id, stamp)
        if (!records_agree(old_leaves, leaves, id))
            return false;
    json_object_foreach (leaves, id, stamp)
        if (!record_has(old_leaves, id) && !is_empty(sql, id))
            return false;
    return true;
}

static const json_t *stored_declaration(const struct catalog_review *review,
                                        const struct inventory_entry *entry)
{
    bool is_unsent = entry->declaration && entry->declared_turn == review->inventory->mirror->turn;
    return is_unsent ? entry->declaration : json_object_get(review->declarations, entry->name);
}

/* Takes the declaration. False if it is too large. */
static bool declare(struct catalog_review *review, struct inventory_entry *entry,
                    json_t *declaration)
{
    struct mirror *mirror = review->inventory->mirror;
    char *text = json_dumps(declaration, JSON_COMPACT);
    bool fits = strlen(text) <= DECLARATION_BYTES_MAX;
    if (fits && !json_equal(declaration, stored_declaration(review, entry))) {
        freshet_commit_declare(mirror->commit, entry->name, text);
        json_decref(entry->declaration);
        entry->declaration = json_incref(declaration);
        entry->declared_turn = mirror->turn;
    }
    json_decref(declaration);
    free(text);
    return fits;
}

static void declare_absence(struct catalog_review *review, struct inventory_entry *entry,
                            const char *reason)
{
    declare(review, entry,
            describe_absence(entry->record, reason, stored_declaration(review, entry),
                             review->inventory->mirror->entity));
}

static void review_followed(struct catalog_review *review, struct inventory_entry *entry,
                            const struct pgcatalog_table *table)
{
    json_t *record = entry->record;
    entry->target.table = table;
    entry->trouble = table->trouble;
    if (!declare(review, entry,
                 describe_table(&review->lineage, record, table, stored_declaration(review, entry),
                                review->inventory->mirror->entity))) {
        entry->trouble = "its schema, with all its labels and former names, is over 1 MiB";
        declare_absence(review, entry, entry->trouble);
    }
    record_set_flag(record, "isWhole", record_flag(table->description, "isListedWhole"));
    record_set_flag(record, "isGone", false);
    record_set_flag(record, "isWanted", false);
    record_set_flag(record, "hasLeft", false);
    json_t *fingerprint = fingerprint_of(table);
    if (!entry->trouble && still_fits(json_object_get(record, "copied"), fingerprint, review->sql))
        json_object_set(record, "copied", fingerprint);
    else
        json_object_del(record, "copied");
    json_decref(fingerprint);
}

/* Whether an unpublished table should have the place of the one that had its name. */
static bool is_wanted(const json_t *record, const struct pgcatalog_table *table)
{
    return table && !table->is_excluded && !record_flag(record, "hasLeft") &&
           (record_flag(record, "isWanted") || record_number(record, "id") != table->id);
}

static void review_unfollowed(struct catalog_review *review, struct inventory_entry *entry,
                              const struct pgcatalog_table *table)
{
    json_t *record = entry->record;
    bool wanted = is_wanted(record, table);
    entry->target.table = NULL;
    entry->trouble = NULL;
    json_object_del(record, "copied");
    json_object_del(record, "from");
    record_set_flag(record, "isGone", true);
    record_set_flag(record, "isWanted", wanted);
    if (table && !table->is_published && !table->is_excluded && !wanted)
        record_set_flag(record, "hasLeft", true);
    if (!wanted)
        declare_absence(review, entry,
                        !table               ? "PostgreSQL no longer has a table of this name"
                        : table->is_excluded ? "the follower's --exclude covers the table"
                                             : "the table is not in the publication");
    else if (table->trouble || table->harm)
        entry->trouble = table->trouble ? table->trouble : table->harm;
    else
        entry->trouble = pgcatalog_printf(
            review->inventory->catalog,
            "the table of this name is not in the publication; run: ALTER PUBLICATION ... ADD "
            "TABLE ONLY %s, with any row filter and column list that it needs",
            table->sql_name);
}

static struct inventory_entry *entry_for(struct inventory *inventory, const char *name)
{
    struct inventory_entry *entry = inventory_find(inventory, name);
    return entry ? entry : add_entry(inventory, json_pack("{s:s}", "name", name));
}

/* A table that the follower took out of the publication is wanted back, whatever its name now. */
static void want_suspended(struct inventory *inventory, json_t *record)
{
    uint32_t id = (uint32_t)record_number(record, "suspended");
    const struct pgcatalog_table *table = pgcatalog_find(inventory->catalog, id);
    if (!table || table->id != id || (table->is_published && !table->harm)) {
        json_object_del(record, "suspended");
    } else if (!table->is_published) {
        json_t *wanted = entry_for(inventory, table->name)->record;
        record_set_flag(wanted, "isWanted", true);
        record_set_flag(wanted, "isWhole", true);
        record_set_flag(wanted, "hasLeft", false);
    }
}

static bool is_followed(const struct pgcatalog_table *table)
{
    return table && table->is_published && !table->is_excluded;
}

/* The name of another slot that this table is followed through, or was; or NULL. */
static const char *other_slot(const struct catalog_review *review, const char *name)
{
    const char *follower = record_text(json_object_get(review->declarations, name), "follower");
    size_t prefix_size = strlen(SLOT_ENTITY_PREFIX);
    bool is_other = follower && strncmp(follower, SLOT_ENTITY_PREFIX, prefix_size) == 0 &&
                    strcmp(follower, review->inventory->mirror->entity) != 0;
    return is_other ? follower + prefix_size : NULL;
}

/* The name has passed to another slot, so its rows, marks and declaration are no longer ours. */
static void give_up(struct inventory *inventory, struct inventory_entry *entry)
{
    inventory->withheld_count -= record_has(entry->record, "withheld");
    static const char *const over[] = {"attributes", "copied", "withheld", "isSetAside",
                                       "isWanted"};
    for (size_t i = 0; i < COUNT_OF(over); i++)
        json_object_del(entry->record, over[i]);
    record_set_flag(entry->record, "isGone", true);
    entry->target.table = NULL;
    entry->trouble = NULL;
    forget_failure(entry);
    inventory_save(inventory, entry);
}

/* Only that slot's records have the former names that policies may rest on, and each follower's
 * copy would remove the other's rows. */
static int check_names_are_free(const struct catalog_review *review,
                                const struct pgcatalog *catalog, struct error *error)
{
    VECTOR_EACH (table, &catalog->tables) {
        const char *slot = is_followed(table) ? other_slot(review, table->name) : NULL;
        if (slot)
            return FAIL(error, ERROR_USAGE,
                        "this Freshet database has a table %s from another slot; go on with --slot "
                        "%s, or leave the table out, or use another Freshet database",
                        table->name, slot);
    }
    return 0;
}

int inventory_review(struct inventory *inventory, struct pgcatalog *catalog, PGconn *sql,
                     struct error *error)
{
    struct catalog_review review = {.inventory = inventory, .sql = sql};
    if (mirror_read_declarations(inventory->mirror, &review.declarations, error))
        return (int)error->code;
    if (check_names_are_free(&review, catalog, error)) {
        json_decref(review.declarations);
        return (int)error->code;
    }
    struct pgcatalog *before = inventory->catalog;
    inventory->catalog = pgcatalog_hold(catalog);
    lineage_open(&review.lineage, inventory->records, catalog);
    VECTOR_EACH (table, &catalog->tables)
        if (is_followed(table))
            entry_for(inventory, table->name);
    for (size_t i = 0; i < inventory->entries.count; i++)
        want_suspended(inventory, inventory->entries.items[i]->record);
    VECTOR_EACH (each, &inventory->entries) {
        struct inventory_entry *entry = *each;
        if (other_slot(&review, entry->name)) {
            give_up(inventory, entry);
            continue;
        }
        const struct pgcatalog_table *table = pgcatalog_find_named(catalog, entry->name);
        uint64_t digest = is_followed(table) ? table->digest : 0;
        if (digest != entry->seen_digest)
            forget_failure(entry);
        entry->seen_digest = digest;
        (is_followed(table) ? review_followed : review_unfollowed)(&review, entry, table);
        inventory_save(inventory, entry);
    }
    lineage_close(&review.lineage);
    json_decref(review.declarations);
    pgcatalog_release(before);
    return 0;
}
