#include "connectors/postgres/stream/mirror.h"

#include <sodium.h>

#include "base/system/clock.h"
#include "base/value/decimal.h"
#include "client-lib/common/errors.h"
#include "client-lib/lsn.h"
#include "connectors/postgres/catalog/records.h"
#include "proto/limits.h"

/* Text: a serial number, then the LSN and time of the last transaction, in hexadecimal. They share
 * a fact because each changes with every commit. */
#define SLOT_TURN ":pg_slot/turn"
#define SLOT_COPY_TURN ":pg_slot/copy-turn"

enum { BYTES_IN_FLIGHT_MAX = 8 << 20, PAGE_ROWS = MAX_ROWS_DEFAULT };

void mirror_open(struct mirror *mirror, freshet_client *client, const char *entity)
{
    *mirror = (struct mirror){.client = client, .entity = entity, .commit = freshet_commit_new()};
}

void mirror_close(struct mirror *mirror)
{
    freshet_close(mirror->client);
    freshet_commit_free(mirror->commit);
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
    if (!receipt) {
        checked(refusal->code, refusal, &mirror->refusal);
        return;
    }
    mirror->durable_lsn = mirror->lsn_of_turn[++mirror->receipted_turn % MIRROR_IN_FLIGHT_MAX];
    mirror->clock_offset_ms = receipt->time - clock_steady_ms();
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

static const char *turn_attribute(const struct mirror *mirror)
{
    return mirror->is_branch ? SLOT_COPY_TURN : SLOT_TURN;
}

/* This runs for every commit, where printf would take a twentieth of the follower's time. */
static char *put_hex(char *to, uint64_t number, char end)
{
    for (int shift = (63 - __builtin_clzll(number | 1)) & ~3; shift >= 0; shift -= 4)
        *to++ = "0123456789abcdef"[number >> shift & 15];
    *to = end;
    return to + 1;
}

static void set_turn(struct mirror *mirror)
{
    char *to = put_hex(mirror->turn_text, mirror->turn, ' ');
    put_hex(put_hex(to, mirror->last.lsn, ' '), mirror->last.time, '\0');
    mirror_set(mirror, turn_attribute(mirror), freshet_text(mirror->turn_text));
}

int mirror_send(struct mirror *mirror, struct error *error)
{
    freshet_client *client = mirror->client;
    freshet_error cause;
    mirror->turn++;
    freshet_expect(mirror->commit, mirror->entity, turn_attribute(mirror),
                   freshet_text(mirror->turn_text));
    set_turn(mirror);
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

int mirror_flush(struct mirror *mirror, struct error *error)
{
    return mirror_send(mirror, error) ? (int)error->code : mirror_drain(mirror, error);
}

static uint64_t random_turn(void)
{
    uint64_t random;
    randombytes_buf(&random, sizeof random);
    return random >> 2;
}

int mirror_claim(struct mirror *mirror, const json_t *state, struct error *error)
{
    const json_t *turn = json_object_get(state, SLOT_TURN);
    freshet_expect(mirror->commit, mirror->entity, SLOT_TURN,
                   json_is_integer(turn) ? freshet_integer(json_integer_value(turn))
                                         : freshet_text(json_string_value(turn)));
    mirror->turn = mirror->receipted_turn = random_turn();
    set_turn(mirror);
    mirror_set(mirror, SLOT_COPY_TURN, freshet_null());
    freshet_error cause;
    freshet_receipt receipt = {0};
    freshet_code code = freshet_transact(mirror->client, mirror->commit, &receipt, &cause);
    freshet_commit_clear(mirror->commit);
    mirror->clock_offset_ms = receipt.time - clock_steady_ms();
    return checked(code, &cause, error);
}

void mirror_branch(struct mirror *mirror, struct mirror *branch)
{
    mirror_open(branch, NULL, mirror->entity);
    branch->is_branch = true;
    branch->turn = branch->receipted_turn = random_turn();
    put_hex(branch->turn_text, branch->turn, '\0');
    mirror_set(mirror, SLOT_COPY_TURN, freshet_text(branch->turn_text));
}

/* ---- Reading */

static void put_constant(struct buffer *out, freshet_value value)
{
    buffer_put_text(out, "{\"value\":");
    if (value.type == FRESHET_TEXT)
        json_put_string(out, slice_of(value.text, value.size));
    else if (value.type == FRESHET_BOOLEAN)
        buffer_put_text(out, value.boolean ? "true" : "false");
    else
        buffer_put_text(out, freshet_digits(value, (char[FRESHET_DIGITS_BYTES]){0}));
    buffer_put_text(out, "}");
}

/* `form` is a query with a $ for each of the constants. */
static int query(struct mirror *mirror, const char *form, const freshet_value *constants,
                 freshet_event **result, struct error *error)
{
    struct buffer request = {0};
    buffer_printf(&request, "{\"withheld\":true,\"maxRows\":%d,\"query\":", MAX_ROWS_MAX);
    for (; *form; form++)
        if (*form == '$')
            put_constant(&request, *constants++);
        else
            buffer_put_byte(&request, *form == '\'' ? '"' : (uint8_t)*form);
    buffer_put_byte(&request, '}');
    freshet_error cause;
    *result = NULL;
    int code = mirror_drain(mirror, error);
    if (!code)
        code = checked(freshet_query(mirror->client, buffer_text(&request), result, &cause), &cause,
                       error);
    buffer_free(&request);
    return code;
}

int mirror_read(struct mirror *mirror, const char *entity, const char *attribute,
                struct arena *arena, struct field_values *values, struct error *error)
{
    freshet_event *result;
    if (query(mirror, "{'find': ['?value'], 'where': [[$, $, '?value']]}",
              (freshet_value[]){freshet_text(entity), freshet_text(attribute)}, &result, error))
        return (int)error->code;
    freshet_rows rows = freshet_event_rows(result);
    freshet_value *value = arena_alloc(arena, (rows.count + 1) * sizeof *value);
    *values = (struct field_values){value, rows.count};
    for (; freshet_rows_next(&rows, value, 1); value++)
        if (value->text)
            value->text = (const char *)arena_copy(arena, slice_of(value->text, value->size)).data;
    freshet_event_free(result);
    return 0;
}

/* The rows after this value and entity. That is the order of the attribute's index, so a page costs
 * no more than its own rows and those that share the value. */
static int read_page(struct mirror *mirror, const char *attribute, const freshet_value after[2],
                     freshet_event **page, struct error *error)
{
    struct buffer form = {0};
    buffer_printf(&form,
                  "{'find': ['?value', '?row'], 'where': [['?row', $, '?value'],"
                  " ['>=', '?value', $], ['not', ['=', '?value', $], ['<=', '?row', $]]],"
                  " 'orderBy': [{'variable': '?value'}], 'limit': %d}",
                  PAGE_ROWS);
    int code = query(mirror, buffer_text(&form),
                     (freshet_value[]){freshet_text(attribute), after[0], after[0], after[1]}, page,
                     error);
    buffer_free(&form);
    return code;
}

static int each_from(struct mirror *mirror, const char *attribute, freshet_value least,
                     mirror_visit_fn *visit, void *context, struct error *error)
{
    freshet_value last[] = {least, freshet_text("")}; /* Later it borrows from the page. */
    freshet_event *page = NULL;
    int code = 0;
    for (size_t count = PAGE_ROWS; !code && count == PAGE_ROWS;) {
        freshet_event *before = page;
        code = read_page(mirror, attribute, last, &page, error);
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
    char lowest[DECIMAL_TEXT_BYTES] = "-9.";
    memset(lowest + strlen(lowest), '9', DECIMAL_DIGITS_MAX - 1);
    snprintf(lowest + strlen(lowest), sizeof lowest - strlen(lowest), "e%d", DECIMAL_EXPONENT_MAX);
    const freshet_value least[] = {freshet_decimal(lowest), freshet_boolean(false),
                                   freshet_text("")};
    for (size_t i = 0; i < COUNT_OF(least); i++)
        if (each_from(mirror, attribute, least[i], visit, context, error))
            return (int)error->code;
    return 0;
}

int mirror_read_declarations(struct mirror *mirror, json_t **declarations, struct error *error)
{
    freshet_event *answer;
    freshet_error cause;
    if (mirror_drain(mirror, error) ||
        checked(freshet_declarations(mirror->client, NULL, &answer, &cause), &cause, error))
        return (int)error->code;
    json_t *whole =
        json_parse(slice_of_text(freshet_event_json(answer, NULL)), ERROR_PROTOCOL, error);
    *declarations = json_incref(json_object_get(whole, "declarations"));
    json_decref(whole);
    freshet_event_free(answer);
    return whole ? 0 : (int)error->code;
}

/* ---- The state */

static void load_fact(json_t *state, const char *attribute, freshet_value value)
{
    json_t *json = value.type == FRESHET_TEXT ? json_stringn(value.text, value.size)
                                              : json_integer(value.integer);
    if (strcmp(attribute, SLOT_TABLE) == 0)
        json_array_append_new(json_object_get(state, SLOT_TABLE), json);
    else
        json_object_set_new(state, attribute, json);
}

int mirror_load(struct mirror *mirror, json_t **state, struct error *error)
{
    freshet_event *result;
    mirror_drain(mirror, error); /* The state shows what became of them. */
    mirror->refusal.code = ERROR_NONE;
    freshet_commit_clear(mirror->commit);
    if (query(mirror, "{'find': ['?attribute', '?value'], 'where': [[$, '?attribute', '?value']]}",
              (freshet_value[]){freshet_text(mirror->entity)}, &result, error))
        return (int)error->code;
    *state = json_pack("{s:[]}", SLOT_TABLE);
    freshet_rows rows = freshet_event_rows(result);
    for (freshet_value fact[2]; freshet_rows_next(&rows, fact, COUNT_OF(fact));)
        load_fact(*state, fact[0].text, fact[1]);
    freshet_event_free(result);
    mirror->durable_lsn = mirror->lsn = (uint64_t)record_number(*state, SLOT_LSN);
    const char *turn = record_text(*state, SLOT_TURN);
    char *rest = strchrnul(turn ? turn : "", ' ');
    mirror->last.lsn = *rest ? strtoull(rest, &rest, 16) : mirror->lsn;
    mirror->last.time = strtoull(rest, NULL, 16);
    return 0;
}

void mirror_set(struct mirror *mirror, const char *attribute, freshet_value value)
{
    freshet_set(mirror->commit, mirror->entity, attribute, value);
}

void mirror_set_number(struct mirror *mirror, const char *attribute, uint64_t number)
{
    mirror_set(mirror, attribute, number ? freshet_integer((int64_t)number) : freshet_null());
}

void mirror_set_lsn(struct mirror *mirror, uint64_t lsn)
{
    mirror->lsn = lsn;
    if (!mirror->is_branch)
        mirror_set_number(mirror, SLOT_LSN, lsn);
}
