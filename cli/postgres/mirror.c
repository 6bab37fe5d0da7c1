#include "cli/postgres/mirror.h"

#include <float.h>
#include <sodium.h>

#include "base/clock.h"
#include "base/memory.h"
#include "client-lib/errors.h"
#include "client-lib/lsn.h"
#include "proto/limits.h"

#define SLOT_TURN ":pg_slot/turn"
#define SLOT_ORIGIN ":pg_slot/origin"
#define SLOT_PARTIAL_LSN ":pg_slot/partial-lsn"
#define SLOT_PARTIAL_CHANGES ":pg_slot/partial-changes"
#define SLOT_TABLE ":pg_slot/table"

enum { BYTES_IN_FLIGHT_MAX = 8 << 20, PAGE_ROWS = MAX_ROWS_DEFAULT };

void mirror_open(struct mirror *mirror, freshet_client *client, const char *entity)
{
    *mirror = (struct mirror){.client = client,
                              .entity = entity,
                              .commit = freshet_commit_new(),
                              .tables = json_object()};
}

void mirror_close(struct mirror *mirror)
{
    freshet_close(mirror->client);
    freshet_commit_free(mirror->commit);
    json_decref(mirror->tables);
    free(mirror->origin);
}

static int checked(freshet_code code, const freshet_error *cause, struct error *error)
{
    if (!code)
        return 0;
    *error = error_import(cause);
    return error_locate(error, "Freshet");
}

/* ---- The chain */

static void on_receipt(void *context, const freshet_receipt *receipt, const freshet_error *refusal)
{
    struct mirror *mirror = context;
    if (mirror->refusal.code)
        return;
    if (receipt)
        mirror->durable_lsn = mirror->lsn_of_turn[++mirror->receipted_turn % MIRROR_IN_FLIGHT_MAX];
    else
        checked(refusal->code, refusal, &mirror->refusal);
}

static int await_at_most(struct mirror *mirror, size_t commits, struct error *error)
{
    freshet_error cause;
    if (freshet_pending(mirror->client) > commits &&
        checked(freshet_drain(mirror->client, commits, &cause), &cause, error))
        return (int)error->code;
    if (mirror->refusal.code)
        *error = mirror->refusal;
    return (int)mirror->refusal.code;
}

int mirror_drain(struct mirror *mirror, struct error *error)
{
    return await_at_most(mirror, 0, error);
}

int mirror_process(struct mirror *mirror, struct error *error)
{
    freshet_error cause;
    if (checked(freshet_process(mirror->client, 0, &cause), &cause, error))
        return (int)error->code;
    return await_at_most(mirror, SIZE_MAX, error);
}

int mirror_send(struct mirror *mirror, struct error *error)
{
    freshet_client *client = mirror->client;
    freshet_error cause;
    freshet_expect(mirror->commit, mirror->entity, SLOT_TURN, freshet_integer(mirror->turn));
    freshet_set(mirror->commit, mirror->entity, SLOT_TURN, freshet_integer(++mirror->turn));
    mirror->lsn_of_turn[mirror->turn % MIRROR_IN_FLIGHT_MAX] = mirror->lsn;
    mirror->sent_ms = clock_steady_ms();
    freshet_code code = freshet_transact_async(client, mirror->commit, on_receipt, mirror, &cause);
    freshet_commit_clear(mirror->commit);
    if (checked(code, &cause, error))
        return (int)error->code;
    size_t pending = freshet_pending(client);
    bool is_full =
        pending >= MIRROR_IN_FLIGHT_MAX || freshet_pending_bytes(client) > BYTES_IN_FLIGHT_MAX;
    return await_at_most(mirror, is_full ? pending / 2 : pending, error);
}

/* ---- Reading */

/* Takes the query's reference. */
static int query(struct mirror *mirror, json_t *query, freshet_event **result, struct error *error)
{
    json_t *request = json_pack("{s:o, s:i}", "query", query, "maxRows", MAX_ROWS_MAX);
    char *text = json_dumps(request, JSON_COMPACT);
    freshet_error cause;
    *result = NULL;
    int code = mirror_drain(mirror, error);
    if (!code)
        code = checked(freshet_query(mirror->client, text, result, &cause), &cause, error);
    json_decref(request);
    free(text);
    return code;
}

int mirror_read(struct mirror *mirror, const char *entity, const char *attribute,
                struct arena *arena, struct field_values *values, struct error *error)
{
    freshet_event *result;
    if (query(mirror,
              json_pack("{s:[s], s:[[{s:s}, s, s]]}", "find", "?value", "where", "value", entity,
                        attribute, "?value"),
              &result, error))
        return (int)error->code;
    freshet_rows rows = freshet_event_rows(result);
    freshet_value *value = arena_alloc(arena, (rows.count + 1) * sizeof *value);
    *values = (struct field_values){value, rows.count};
    for (; freshet_rows_next(&rows, value, 1); value++)
        if (value->type == FRESHET_TEXT)
            value->text = (const char *)arena_copy(arena, slice_of(value->text, value->size)).data;
    freshet_event_free(result);
    return 0;
}

static json_t *constant_of(freshet_value value)
{
    return json_pack("{s:o}", "value",
                     value.type == FRESHET_TEXT      ? json_stringn(value.text, value.size)
                     : value.type == FRESHET_INTEGER ? json_integer(value.integer)
                     : value.type == FRESHET_REAL    ? json_real(value.real)
                                                     : json_boolean(value.boolean));
}

/* The rows after this value and entity. That is the order of the attribute's index, so a page costs
 * no more than its own rows and those that share the value. */
static json_t *page_query(const char *attribute, const freshet_value after[2])
{
    json_t *where =
        json_pack("[[s, s, s], [s, s, o], [s, [s, s, o], [s, s, o]]]", "?row", attribute, "?value",
                  ">=", "?value", constant_of(after[0]), "not", "=", "?value",
                  constant_of(after[0]), "<=", "?row", constant_of(after[1]));
    return json_pack("{s:[s, s], s:o, s:[{s:s}], s:i}", "find", "?value", "?row", "where", where,
                     "orderBy", "variable", "?value", "limit", PAGE_ROWS);
}

static int each_from(struct mirror *mirror, const char *attribute, freshet_value least,
                     mirror_visit_fn *visit, void *context, struct error *error)
{
    freshet_value last[] = {least, freshet_text("")}; /* Later it borrows from the page. */
    freshet_event *page = NULL;
    int code = 0;
    for (size_t count = PAGE_ROWS; !code && count == PAGE_ROWS;) {
        freshet_event *before = page;
        code = query(mirror, page_query(attribute, last), &page, error);
        freshet_event_free(before);
        freshet_rows rows = code ? (freshet_rows){0} : freshet_event_rows(page);
        for (count = rows.count; !code && rows.count;) {
            freshet_rows_next(&rows, last, COUNT_OF(last));
            code = visit(context, last[1].text, error);
        }
    }
    freshet_event_free(page);
    return code;
}

int mirror_each_entity(struct mirror *mirror, const char *attribute, mirror_visit_fn *visit,
                       void *context, struct error *error)
{
    /* A comparison holds only within one kind of value. */
    const freshet_value least[] = {freshet_real(-DBL_MAX), freshet_boolean(false),
                                   freshet_text("")};
    for (size_t i = 0; i < COUNT_OF(least); i++)
        if (each_from(mirror, attribute, least[i], visit, context, error))
            return (int)error->code;
    return 0;
}

/* ---- The state */

static void load_fact(struct mirror *mirror, const char *attribute, freshet_value value)
{
    if (strcmp(attribute, SLOT_LSN) == 0) {
        mirror->lsn = (uint64_t)value.integer;
    } else if (strcmp(attribute, SLOT_PARTIAL_LSN) == 0) {
        mirror->partial_lsn = (uint64_t)value.integer;
    } else if (strcmp(attribute, SLOT_PARTIAL_CHANGES) == 0) {
        mirror->partial_changes = (uint64_t)value.integer;
    } else if (strcmp(attribute, SLOT_ORIGIN) == 0 && value.text && !mirror->origin) {
        mirror->origin = memory_copy(value.text, value.size);
    } else if (strcmp(attribute, SLOT_TABLE) == 0 && value.text) {
        json_t *record = json_loads(value.text, 0, NULL);
        json_object_set(mirror->tables, json_string_value(json_object_get(record, "name")), record);
        json_decref(record);
    }
}

int mirror_load(struct mirror *mirror, struct error *error)
{
    freshet_event *result;
    mirror_drain(mirror, error); /* The state shows what became of them. */
    mirror->refusal.code = ERROR_NONE;
    freshet_commit_clear(mirror->commit);
    if (query(mirror,
              json_pack("{s:[s, s], s:[[s, s, s]]}", "find", "?attribute", "?value", "where",
                        mirror->entity, "?attribute", "?value"),
              &result, error))
        return (int)error->code;
    free(mirror->origin);
    mirror->origin = NULL;
    mirror->lsn = mirror->partial_lsn = mirror->partial_changes = 0;
    json_object_clear(mirror->tables);
    freshet_rows rows = freshet_event_rows(result);
    for (freshet_value fact[2]; freshet_rows_next(&rows, fact, COUNT_OF(fact));)
        load_fact(mirror, fact[0].text, fact[1]);
    freshet_event_free(result);
    mirror->durable_lsn = mirror->lsn;
    return 0;
}

int mirror_claim(struct mirror *mirror, struct error *error)
{
    freshet_error cause;
    uint64_t random;
    randombytes_buf(&random, sizeof random);
    mirror->turn = mirror->receipted_turn = (int64_t)(random >> 2);
    freshet_set(mirror->commit, mirror->entity, SLOT_TURN, freshet_integer(mirror->turn));
    if (checked(freshet_transact(mirror->client, mirror->commit, NULL, &cause), &cause, error))
        return (int)error->code;
    return mirror_load(mirror, error);
}

static void set_number(struct mirror *mirror, const char *attribute, uint64_t number)
{
    freshet_set(mirror->commit, mirror->entity, attribute,
                number ? freshet_integer((int64_t)number) : freshet_null());
}

void mirror_set_origin(struct mirror *mirror, const char *origin)
{
    free(mirror->origin);
    mirror->origin = origin ? memory_copy(origin, strlen(origin)) : NULL;
    freshet_set(mirror->commit, mirror->entity, SLOT_ORIGIN, freshet_text(origin));
}

void mirror_set_state(struct mirror *mirror, const char *state)
{
    freshet_set(mirror->commit, mirror->entity, SLOT_STATE, freshet_text(state));
}

void mirror_set_lsn(struct mirror *mirror, uint64_t lsn)
{
    set_number(mirror, SLOT_LSN, mirror->lsn = lsn);
}

void mirror_set_partial(struct mirror *mirror, uint64_t lsn, uint64_t changes)
{
    set_number(mirror, SLOT_PARTIAL_LSN, mirror->partial_lsn = lsn);
    set_number(mirror, SLOT_PARTIAL_CHANGES, mirror->partial_changes = changes);
}

static void write_record(struct mirror *mirror, const json_t *record, bool holds)
{
    char *text = json_dumps(record, JSON_COMPACT | JSON_SORT_KEYS);
    (holds ? freshet_assert : freshet_retract)(mirror->commit, mirror->entity, SLOT_TABLE,
                                               freshet_text(text));
    free(text);
}

void mirror_forget_table(struct mirror *mirror, const char *name)
{
    const json_t *record = json_object_get(mirror->tables, name);
    if (record)
        write_record(mirror, record, false);
    json_object_del(mirror->tables, name);
}

void mirror_distrust(struct mirror *mirror, const struct schema *sound)
{
    const char *name;
    json_t *record;
    json_object_foreach (mirror->tables, name, record) {
        const struct schema_table *table = sound ? schema_find_followed(sound, name) : NULL;
        if (table && !table->is_stale)
            continue;
        write_record(mirror, record, false);
        json_object_set_new(record, "shape", json_null());
        write_record(mirror, record, true);
    }
}

json_t *mirror_attributes(const struct mirror *mirror, const char *table)
{
    return json_object_get(json_object_get(mirror->tables, table), "attributes");
}

void mirror_note_table(struct mirror *mirror, const struct schema_table *table, bool copied)
{
    json_t *attributes = json_object();
    if (!copied)
        json_object_update(attributes, mirror_attributes(mirror, table->name));
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].attribute &&
            !json_object_get(attributes, table->columns[i].attribute))
            json_object_set_new(attributes, table->columns[i].attribute, json_false());
    json_object_set_new(attributes, schema_marker(table), json_true());
    json_t *record =
        json_pack("{s:s, s:o, s:o}", "name", table->name, "attributes", attributes, "shape",
                  copied ? json_integer((json_int_t)table->shape) : json_null());
    mirror_forget_table(mirror, table->name);
    write_record(mirror, record, true);
    json_object_set_new(mirror->tables, table->name, record);
}

bool mirror_has_current(const struct mirror *mirror, const struct schema_table *table)
{
    const json_t *shape = json_object_get(json_object_get(mirror->tables, table->name), "shape");
    return json_is_integer(shape) && json_integer_value(shape) == (json_int_t)table->shape;
}
