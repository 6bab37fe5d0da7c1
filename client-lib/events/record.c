#include "client-lib/events/record.h"

#include "base/value/value.h"
#include "client-lib/common/errors.h"
#include "proto/limits.h"

static const uint8_t ESCAPE = 0x01; /* See base/value/value.h. */

static size_t count_escapes(struct slice value)
{
    size_t count = 0;
    for (size_t i = 1; i < value.size; i++)
        if (value.data[i] == ESCAPE) {
            count++;
            i++;
        }
    return count;
}

static void unescape(struct record *record, struct slice value)
{
    struct buffer *copy = &record->unescaped;
    if (copy->size == 0)
        buffer_put(copy, record->update.rows);
    struct buffer scratch = {0};
    struct slice text = value_text(value, &scratch);
    copy->failed |= scratch.failed;
    if (!copy->failed)
        memcpy(copy->data + (value.data + 1 - record->update.rows.data), text.data, text.size + 1);
    buffer_free(&scratch);
}

static bool check_values(struct record *record, struct slice *rest, size_t count)
{
    for (struct slice value; count > 0; count--) {
        if (!value_take_checked(rest, &value))
            return false;
        if (value_tag(value) == VALUE_STRING && memchr(value.data, ESCAPE, value.size))
            unescape(record, value);
    }
    return true;
}

static bool check_rows(struct record *record, size_t columns)
{
    const struct update *update = &record->update;
    if (update->add_count > MAX_ROWS_MAX || update->remove_count > MAX_ROWS_MAX ||
        (update->kind != UPDATE_DELTA &&
         (update->remove_count > 0 || update->add_count != update->row_count)))
        return false;
    struct slice rest = update->rows;
    if (!check_values(record, &rest, update->add_count * columns))
        return false;
    record->removes_offset = update->rows.size - rest.size;
    return check_values(record, &rest, update->remove_count * columns) && rest.size == 0;
}

static bool check_content(struct record *record)
{
    const struct update *update = &record->update;
    if (update->content == CONTENT_ROWS)
        return check_rows(record, record->shape->n_columns);
    buffer_put(&record->unescaped, update->rows);
    buffer_text(&record->unescaped);
    return !update->add_count && !update->remove_count && update->rows.size &&
           (update->kind == UPDATE_INITIAL || update->kind == UPDATE_SNAPSHOT);
}

int record_load(struct record *record, struct slice bytes, const Wire__Shape *shape,
                struct error *error)
{
    record->bytes = bytes;
    record->shape = shape;
    buffer_clear(&record->unescaped);
    buffer_clear(&record->json_body);
    record->resume[0] = '\0';
    if (!update_decode(bytes, &record->update) || record->update.position > INT64_MAX ||
        !text_is_utf8(record->update.cursor) || !check_content(record))
        return error_protocol(error, "a malformed update");
    return record->unescaped.failed ? error_no_memory(error) : 0;
}

struct slice record_text(const struct record *record, struct slice value)
{
    if (record->unescaped.size == 0)
        return slice_of(value.data + 1, value.size - 2);
    return slice_of(record->unescaped.data + (value.data + 1 - record->update.rows.data),
                    value.size - 2 - count_escapes(value));
}

void record_free(struct record *record)
{
    buffer_free(&record->unescaped);
    buffer_free(&record->json_body);
}
