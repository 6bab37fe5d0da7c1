#include "cli/output/show.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/value/json.h"
#include "base/value/value.h"
#include "cli/command/command.h"
#include "cli/command/terminal.h"
#include "cli/output/grid.h"
#include "proto/json/event.h"

static void add_cell(struct grid *grid, const char *text, const char *style)
{
    buffer_put_text(&grid->text, text);
    grid_end_cell(grid, false, style);
}

static void add_value(struct grid *grid, const freshet_value *value, const char *style)
{
    char digits[FRESHET_DIGITS_BYTES];
    if (value->type == FRESHET_TEXT)
        buffer_put(&grid->text, slice_of(value->text, value->size));
    else if (freshet_digits(*value, digits))
        buffer_put_text(&grid->text, digits);
    else if (value->type == FRESHET_BOOLEAN)
        json_put_value(&grid->text, value_boolean(value->boolean));
    char *nest = freshet_nest_json(*value);
    if (nest)
        buffer_put_text(&grid->text, nest);
    free(nest);
    grid_end_cell(grid, value->type == FRESHET_INTEGER || value->type == FRESHET_REAL, style);
}

/* `sign` may be NULL. */
static void add_rows(struct grid *grid, freshet_rows rows, const char *sign, const char *style)
{
    size_t columns = grid->columns - (sign != NULL);
    freshet_value *row = memory_new(columns * sizeof *row);
    while (freshet_rows_next(&rows, row, columns)) {
        if (sign)
            add_cell(grid, sign, style);
        for (size_t i = 0; i < columns; i++)
            add_value(grid, &row[i], style);
    }
    free(row);
}

void show_rows(struct buffer *out, const freshet_event *event, size_t indent)
{
    bool is_delta = freshet_event_kind_of(event) == FRESHET_EVENT_DELTA;
    struct grid grid = {.columns = freshet_event_column_count(event) + is_delta};
    if (is_delta)
        add_cell(&grid, "", NULL);
    for (size_t i = 0; freshet_event_column(event, i); i++)
        add_cell(&grid, freshet_event_column(event, i), STYLE_BOLD);
    if (is_delta)
        add_rows(&grid, freshet_event_removes(event), "-", STYLE_RED);
    add_rows(&grid, freshet_event_rows(event), is_delta ? "+" : NULL,
             is_delta ? STYLE_GREEN : NULL);
    grid_finish(&grid, indent, terminal_width(), out);
}

static void put_size(struct buffer *out, const freshet_event *event)
{
    if (freshet_event_value(event).text) {
        buffer_put_text(out, "a value");
        return;
    }
    size_t count = freshet_event_row_count(event);
    buffer_printf(out, "%zu row%s", count, count == 1 ? "" : "s");
    if (freshet_event_total_count(event) >= 0)
        buffer_printf(out, " of %" PRId64, freshet_event_total_count(event));
}

static void put_result_caption(struct buffer *out, const freshet_event *event)
{
    put_size(out, event);
    buffer_printf(out, " at position %" PRIu64, freshet_event_position(event));
    freshet_value cursor = freshet_event_next_cursor(event);
    if (cursor.text) {
        buffer_put_text(out, "; next cursor ");
        terminal_put_text(out, slice_of(cursor.text, cursor.size));
    }
}

static void put_event_caption(struct buffer *out, const freshet_event *event)
{
    freshet_event_kind kind = freshet_event_kind_of(event);
    const char *cause = freshet_event_cause(event);
    if (freshet_event_watch_id(event)) {
        terminal_put_text(out, slice_of_text(freshet_event_watch_id(event)));
        buffer_put_text(out, ": ");
    }
    if (kind == FRESHET_EVENT_CLOSED) {
        buffer_printf(out, "closed (%s)", cause);
    } else if (kind == FRESHET_EVENT_REVOKED) {
        buffer_printf(out, "access revoked at position %" PRIu64, freshet_event_position(event));
    } else if (kind == FRESHET_EVENT_PROGRESS) {
        buffer_printf(out, "current through position %" PRIu64, freshet_event_position(event));
    } else {
        buffer_printf(out, "position %" PRIu64 " (%s), ", freshet_event_position(event),
                      cause ? cause : freshet_event_reason(event));
        put_size(out, event);
    }
}

static void put_caption(struct buffer *out, const freshet_event *event)
{
    struct buffer caption = {0};
    if (freshet_event_kind_of(event) == FRESHET_EVENT_RESULT)
        put_result_caption(&caption, event);
    else
        put_event_caption(&caption, event);
    terminal_put_styled(out, STYLE_FAINT, buffer_text(&caption));
    buffer_put_byte(out, '\n');
    buffer_free(&caption);
}

static struct slice json_of(const freshet_event *event)
{
    size_t size;
    const char *json = freshet_event_json(event, &size);
    return slice_of(json, size);
}

/* Each on a line of its own, as JSON. */
static void show_patches(struct buffer *out, const freshet_event *delta)
{
    struct error unused;
    json_t *json = json_parse(json_of(delta), ERROR_PROTOCOL, &unused);
    json_t *patches = json_object_get(json, "patches");
    for (size_t i = 0; i < json_array_size(patches); i++) {
        char *text = json_format(json_array_get(patches, i));
        buffer_put_text(out, "  ~ ");
        terminal_put_text(out, slice_of_text(text));
        buffer_put_byte(out, '\n');
        free(text);
    }
    json_decref(json);
}

void show_event(struct buffer *out, const freshet_event *event, bool for_person)
{
    freshet_event_kind kind = freshet_event_kind_of(event);
    freshet_value value = freshet_event_value(event);
    if (!for_person) {
        buffer_put(out, json_of(event));
        buffer_put_byte(out, '\n');
    } else if (kind == FRESHET_EVENT_ANSWER) {
        show_document(out, json_of(event));
    } else if (value.text) {
        put_caption(out, event);
        terminal_put_text(out, slice_of(value.text, value.size));
        buffer_put_byte(out, '\n');
    } else if (kind == FRESHET_EVENT_RESULT) {
        show_rows(out, event, 0);
        put_caption(out, event);
    } else {
        put_caption(out, event);
        if (freshet_event_column_count(event))
            show_rows(out, event, 2);
        if (kind == FRESHET_EVENT_DELTA)
            show_patches(out, event);
    }
}

void show_error(struct buffer *out, const struct error *error, bool for_person)
{
    if (for_person) {
        terminal_put_styled(out, STYLE_RED, error_name(error->code));
        buffer_put_text(out, ": ");
        terminal_put_text(out, slice_of_text(error->message));
    } else {
        error_put_json(out, error);
    }
    buffer_put_byte(out, '\n');
}

void show_flush(struct buffer *out)
{
    if (out->size && (fwrite(out->data, 1, out->size, stdout) < out->size || fflush(stdout))) {
        struct error error;
        error_set(&error, ERROR_USAGE, "cannot write to standard output: %m");
        command_say(error.message);
        exit(EXIT_REFUSED);
    }
    buffer_clear(out);
}
