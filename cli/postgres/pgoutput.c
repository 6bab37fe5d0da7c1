#include "cli/postgres/pgoutput.h"

enum { COLUMN_IS_IDENTITY = 1 };

static struct slice take_bytes(struct message *message, size_t size)
{
    message->is_bad |= size > message->rest.size;
    return slice_take(&message->rest, message->is_bad ? 0 : size);
}

uint64_t message_take_number(struct message *message, size_t bytes)
{
    struct slice taken = take_bytes(message, bytes);
    uint64_t number = 0;
    for (size_t i = 0; i < taken.size; i++)
        number = number << 8 | taken.data[i];
    return number;
}

static struct slice take_string(struct message *message)
{
    struct slice text =
        take_bytes(message, strnlen((const char *)message->rest.data, message->rest.size));
    take_bytes(message, 1);
    return text;
}

/*  | schema NUL | table NUL | identity 1 | columns 2 | then for each column:
 *  | flags 1 | name NUL | type 4 | modifier 4 | */
bool message_describes(struct message *message, const struct schema_table *table)
{
    take_string(message);
    take_string(message);
    take_bytes(message, 1);
    if (message_take_number(message, 2) != table->column_count)
        return false;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct schema_column *column = &table->columns[i];
        bool is_identity = message_take_number(message, 1) & COLUMN_IS_IDENTITY;
        if ((column->is_key && !is_identity) ||
            !slice_equal(take_string(message), slice_of_text(column->name)) ||
            message_take_number(message, 4) != column->type_id)
            return false;
        take_bytes(message, 4);
    }
    return true;
}

/*  | columns 2 | then for each: | 'n' |, | 'u' |, or | 't' | size 4 | text | */
void message_take_row(struct message *message, const struct schema_table *table, struct field *row)
{
    message->is_bad |= message_take_number(message, 2) != table->column_count;
    for (size_t i = 0; i < table->column_count; i++) {
        uint64_t kind = message_take_number(message, 1);
        message->is_bad |= kind != 'n' && kind != 'u' && kind != 't';
        row[i] = (struct field){.state = kind == 'u' ? FIELD_IS_UNCHANGED : FIELD_IS_NULL};
        if (kind == 't')
            row[i] = (struct field){FIELD_IS_GIVEN,
                                    take_bytes(message, message_take_number(message, 4))};
    }
}
