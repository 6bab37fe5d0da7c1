#include "connectors/postgres/stream/rows.h"

#include <math.h>

#include "base/system/log.h"
#include "base/value/decimal.h"
#include "base/value/value.h"
#include "proto/limits.h"

enum { VALUE_OVERHEAD_BYTES = 16 };

const char *row_entity(const struct pgcatalog_table *table, const struct pg_field *row,
                       struct arena *arena)
{
    size_t most = strlen(table->name) + 1;
    for (size_t i = 0; i < table->key_size; i++) {
        if (row[table->key[i]].state != FIELD_IS_GIVEN)
            return NULL;
        most += 1 + 2 * row[table->key[i]].text.size;
    }
    char *entity = arena_alloc(arena, most);
    char *end = stpcpy(entity, table->name);
    for (size_t i = 0; i < table->key_size; i++) {
        struct slice part = row[table->key[i]].text;
        *end++ = ':';
        for (size_t j = 0; j < part.size; j++) {
            if (table->key_size > 1 && (part.data[j] == ':' || part.data[j] == '\\'))
                *end++ = '\\';
            *end++ = (char)part.data[j];
        }
    }
    *end = '\0';
    return entity;
}

struct row_cell *row_cells(const struct pgcatalog_table *table, const struct pg_field *row,
                           struct arena *arena)
{
    struct row_cell *cells = arena_alloc(arena, table->attribute_count * sizeof *cells);
    for (size_t i = 0; i < table->attribute_count; i++) {
        const struct pg_field *field = &row[table->attributes[i].column];
        cells[i] = (struct row_cell){.is_known = field->state != FIELD_IS_UNCHANGED};
        if (field->state == FIELD_IS_GIVEN)
            cells[i].values = field_read(table->attributes[i].form, field->text, arena);
    }
    return cells;
}

static int check_value(const freshet_value *value, struct error *error)
{
    struct slice text = slice_of(value->text, value->size);
    if (value->type != FRESHET_TEXT)
        return isnan(value->real)
                   ? FAIL(error, ERROR_TOO_LARGE, "a number may have only " DECIMAL_LIMITS)
                   : 0;
    if (text.size > VALUE_TEXT_BYTES_MAX)
        return FAIL(error, ERROR_TOO_LARGE, "a value has %zu bytes, and a fact holds at most %d",
                    text.size, VALUE_TEXT_BYTES_MAX);
    return text_is_utf8(text) ? 0 : FAIL(error, ERROR_COMMIT_INVALID, "a value is not UTF-8");
}

/* A commit spells the bytes 0 and 1 with two each. PostgreSQL's text has no 0. */
static size_t encoded_size(const freshet_value *value)
{
    bool has_escapes = value->size && memchr(value->text, 1, value->size);
    return VALUE_OVERHEAD_BYTES + (has_escapes ? 2 : 1) * value->size;
}

/* Only the log names the row. The error is stored, where no policy of the table's hides it. */
static int refuse_row(const char *entity, const char *column, struct error *error)
{
    if (column)
        error_locate(error, "column %s", column);
    struct error logged;
    error_set(&logged, error->code, "%.100s: %s", entity, error->message);
    log_line(LOG_LEVEL_WARNING, "postgres", "%s", logged.message);
    return (int)error->code;
}

int row_check(const struct pgcatalog_table *table, const char *entity, const struct row_cell *cells,
              size_t *bytes, struct error *error)
{
    struct slice name = slice_of_text(entity);
    if (name.size > NAME_BYTES_MAX)
        return FAIL(error, ERROR_TOO_LARGE, "a row's key is over %d bytes", NAME_BYTES_MAX);
    if (!text_is_utf8(name))
        return FAIL(error, ERROR_COMMIT_INVALID, "a row's key is not UTF-8");
    *bytes = 0;
    for (size_t i = 0; cells && i < table->attribute_count; i++) {
        const struct field_values *values = &cells[i].values;
        *bytes += name.size + strlen(table->attributes[i].name) + VALUE_OVERHEAD_BYTES;
        for (const freshet_value *value = values->items; value < values->items + values->count;
             value++) {
            if (check_value(value, error))
                return refuse_row(entity, table->columns[table->attributes[i].column].name, error);
            *bytes += encoded_size(value);
        }
    }
    if (*bytes <= PART_BYTES_MAX)
        return 0;
    error_set(error, ERROR_TOO_LARGE, "a row is over %d bytes", PART_BYTES_MAX);
    return refuse_row(entity, NULL, error);
}

size_t row_put(freshet_commit *commit, const struct pgcatalog_table *table, const char *entity,
               const struct row_cell *cells)
{
    size_t facts = 0;
    freshet_op op = {.kind = FRESHET_OP_PUT, .entity = freshet_text(entity)};
    for (size_t i = 0; i < table->attribute_count; i++) {
        if (!cells[i].is_known)
            continue;
        op.attribute = freshet_text(table->attributes[i].name);
        op.values = cells[i].values.items;
        op.value_count = cells[i].values.count;
        freshet_commit_add(commit, &op);
        facts += op.value_count ? op.value_count : 1;
    }
    return facts;
}
