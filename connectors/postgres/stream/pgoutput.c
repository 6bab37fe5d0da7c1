#include "connectors/postgres/stream/pgoutput.h"

enum { COLUMN_IS_IDENTITY = 1 };

static struct slice take_bytes(struct pg_message *message, size_t size)
{
    message->is_bad |= size > message->rest.size;
    return slice_take(&message->rest, message->is_bad ? 0 : size);
}

uint64_t message_take_number(struct pg_message *message, size_t bytes)
{
    struct slice taken = take_bytes(message, bytes);
    uint64_t number = 0;
    for (size_t i = 0; i < taken.size; i++)
        number = number << 8 | taken.data[i];
    return number;
}

static struct slice take_string(struct pg_message *message)
{
    struct slice text =
        take_bytes(message, strnlen((const char *)message->rest.data, message->rest.size));
    take_bytes(message, 1);
    return text;
}

/* The search starts at `from`, as the order is nearly always the table's. */
static const struct pgcatalog_column *find_column(const struct pgcatalog_table *table,
                                                  struct slice name, size_t from)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const struct pgcatalog_column *column = &table->columns[(from + i) % table->column_count];
        if (column->is_sent && slice_equal(name, slice_of_text(column->name)))
            return column;
    }
    return NULL;
}

/*  | schema NUL | table NUL | identity 1 | columns 2 | then for each column:
 *  | flags 1 | name NUL | type 4 | modifier 4 | */
bool message_take_layout(struct pg_message *message, const struct pgcatalog_table *table,
                         const struct charset *charset, struct arena *arena,
                         struct pg_layout *layout)
{
    take_string(message);
    take_string(message);
    take_bytes(message, 1);
    layout->count = 0;
    for (size_t i = 0; i < table->column_count; i++)
        layout->count += table->columns[i].is_sent;
    if (message_take_number(message, 2) != layout->count)
        return false;
    for (size_t i = 0; i < layout->count; i++) {
        bool is_identity = message_take_number(message, 1) & COLUMN_IS_IDENTITY;
        struct slice name = take_string(message);
        const struct pgcatalog_column *column =
            charset_convert(charset, &name, arena) ? find_column(table, name, i) : NULL;
        if (!column || (column->is_key && !is_identity) ||
            message_take_number(message, 4) != column->type_id)
            return false;
        take_bytes(message, 4);
        layout->columns[i] = (uint16_t)(column - table->columns);
    }
    return true;
}

/*  | columns 2 | then for each: | 'n' |, | 'u' |, or | 't' | size 4 | text | */
void message_take_row(struct pg_message *message, const struct pg_layout *layout,
                      struct pg_field *row)
{
    message->is_bad |= message_take_number(message, 2) != layout->count;
    for (size_t i = 0; i < layout->count; i++) {
        struct pg_field *field = &row[layout->columns[i]];
        uint64_t kind = message_take_number(message, 1);
        message->is_bad |= kind != 'n' && kind != 'u' && kind != 't';
        *field = (struct pg_field){.state = kind == 'u' ? FIELD_IS_UNCHANGED : FIELD_IS_NULL};
        if (kind == 't')
            *field = (struct pg_field){FIELD_IS_GIVEN,
                                       take_bytes(message, message_take_number(message, 4))};
    }
}
