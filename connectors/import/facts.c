#include "connectors/import/facts.h"

#include "base/invariant.h"
#include "base/value/json.h"

static freshet_value text_value(struct slice text)
{
    return freshet_text_sized((const char *)text.data, text.size);
}

static freshet_value reference_value(struct fact_maker *maker, const char *target, struct slice key)
{
    size_t size = strlen(target) + 1 + key.size;
    char *name = arena_alloc(&maker->texts, size);
    char *colon = stpcpy(name, target);
    *colon = ':';
    memcpy(colon + 1, key.data, key.size);
    return freshet_text_sized(name, size);
}

static freshet_value number_value(struct fact_maker *maker, struct slice text, char decimal_mark)
{
    struct spelled_number spelled;
    INVARIANT(spelling_read_number(text, decimal_mark, &spelled));
    if (!spelled.is_long)
        return spelled.number.is_integer ? freshet_integer(spelled.number.integer)
                                         : freshet_real(spelled.number.real);
    char *plain = arena_alloc(&maker->texts, text.size + 1);
    spelling_plain_number(text, decimal_mark, plain);
    return freshet_decimal(plain);
}

static freshet_value time_value(struct fact_maker *maker, struct slice text)
{
    struct spelled_time time;
    INVARIANT(spelling_read_time(text, maker->file->columns.options->date_format, &time));
    if (!time.nanoseconds)
        return freshet_integer(time.instant);
    struct decimal exact;
    char *digits = arena_alloc(&maker->texts, DECIMAL_TEXT_BYTES);
    decimal_of_scaled((__int128)time.instant * 1000000 + time.nanoseconds, -6, &exact);
    decimal_format(&exact, digits);
    return freshet_decimal(digits);
}

static enum column_type type_of(const struct file_column *column, const struct file_cell *cell)
{
    if (column->type != TYPE_MIXED)
        return column->type;
    return cell->kind == CELL_NUMBER    ? TYPE_NUMBER
           : cell->kind == CELL_BOOLEAN ? TYPE_BOOLEAN
                                        : TYPE_TEXT;
}

/* The check has shown that the cell can be read as its column's type. */
static freshet_value value_of(struct fact_maker *maker, const struct file_column *column,
                              const struct file_cell *cell)
{
    const struct import_options *options = maker->file->columns.options;
    bool has_comma = options->decimal_mark == ',' && cell->kind != CELL_NUMBER;
    bool truth;
    switch (type_of(column, cell)) {
    case TYPE_NUMBER:
        return number_value(maker, cell->text, has_comma ? ',' : '.');
    case TYPE_BOOLEAN:
        INVARIANT(spelling_read_boolean(cell->text, &truth));
        return freshet_boolean(truth);
    case TYPE_TIME:
        return time_value(maker, cell->text);
    case TYPE_REFERENCE:
        return reference_value(maker, column->target, cell_key(cell));
    default:
        return text_value(cell->text);
    }
}

static freshet_value name_entity(struct fact_maker *maker, struct slice id)
{
    buffer_clear(&maker->entity);
    buffer_put_text(&maker->entity, maker->file->columns.options->entity);
    buffer_put_byte(&maker->entity, ':');
    if (id.size)
        buffer_put(&maker->entity, id);
    else
        json_put_integer(&maker->entity, (int64_t)maker->rows);
    return text_value(buffer_slice(&maker->entity));
}

/* One put for each column: an empty cell removes what an earlier import left there. */
void facts_add_row(struct fact_maker *maker, const struct checked_row *row, freshet_commit *commit)
{
    maker->rows++;
    const struct columns *columns = &maker->file->columns;
    freshet_interval interval = {row->subject.from, row->subject.to};
    freshet_op op = {.kind = FRESHET_OP_PUT,
                     .entity = name_entity(maker, row->subject.id),
                     .interval = columns->valid_from || columns->valid_to ? &interval : NULL};
    arena_clear(&maker->texts);
    for (struct slice cells = row->cells; cells.size;) {
        struct file_cell cell = cell_take(&cells);
        const struct file_column *column = columns->all.items[cell.column];
        if (cell.kind != CELL_EMPTY)
            VECTOR_PUSH(&maker->values, value_of(maker, column, &cell));
        struct slice rest = cells;
        if (!column->name.size || (rest.size && cell_take(&rest).column == cell.column))
            continue;
        op.attribute = text_value(column->attribute);
        op.values = maker->values.items;
        op.value_count = maker->values.count;
        freshet_commit_add(commit, &op);
        maker->facts += op.value_count;
        maker->values.count = 0;
    }
}

void fact_maker_free(struct fact_maker *maker)
{
    buffer_free(&maker->entity);
    arena_free(&maker->texts);
    VECTOR_FREE(&maker->values);
}
