#include "cli/postgres/rows.h"

#include "base/value.h"

const char *row_entity(const struct schema_table *table, const struct field *row,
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

struct field_values row_values(const struct schema_column *column, const struct field *field,
                               struct arena *arena)
{
    return field->state == FIELD_IS_GIVEN ? field_read(column->form, field->text, arena)
                                          : (struct field_values){0};
}

int row_put(freshet_commit *commit, const char *entity, const char *attribute,
            struct field_values values, struct error *error)
{
    for (size_t i = 0; i < values.count; i++)
        if (values.items[i].size > VALUE_TEXT_BYTES_MAX)
            return FAIL(error, ERROR_USAGE,
                        "%.100s has a value of %zu bytes, and a fact holds at most %d; to go on "
                        "without that column, add --exclude %s",
                        entity, values.items[i].size, VALUE_TEXT_BYTES_MAX, attribute + 1);
    freshet_commit_add(commit, &(freshet_op){.kind = FRESHET_OP_PUT,
                                             .entity = freshet_text(entity),
                                             .attribute = freshet_text(attribute),
                                             .values = values.items,
                                             .value_count = values.count});
    return 0;
}
