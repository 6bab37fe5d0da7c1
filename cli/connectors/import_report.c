#include "cli/connectors/import_report.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/value/json.h"
#include "cli/command/terminal.h"

enum { TYPE_WIDTH = sizeof "reference" + 1 };

/* One "n/a" among prices makes them all text, which is easy to miss. */
static bool put_reason_for_text(struct buffer *out, const struct file_column *column)
{
    const struct example *synonyms = column->synonyms;
    uint64_t alike = column->numbers + column->near_numbers;
    if (column->type != TYPE_TEXT)
        return false;
    if (synonyms[0].line)
        buffer_printf(
            out,
            "kept as text, or %s on line %" PRIu64 " and %s on line %" PRIu64 " would be equal",
            synonyms[0].cell.text, synonyms[0].line, synonyms[1].cell.text, synonyms[1].line);
    else if (alike && 2 * alike >= column->filled - column->placeholders)
        buffer_printf(out, "%s numbers, but line %" PRIu64 " has %s",
                      2 * column->numbers >= column->filled ? "mostly" : "looks like",
                      column->first_other.line, column->first_other.cell.text);
    else
        return false;
    return true;
}

static void put_json(struct buffer *out, const struct checked_file *file, const struct sent *sent)
{
    struct buffer notes = {0};
    struct buffer note = {0};
    buffer_printf(out, "{\"rows\":%" PRIu64 ",\"facts\":%" PRIu64, sent->rows, sent->facts);
    if (sent->position)
        buffer_printf(out, ",\"position\":%" PRIu64, sent->position);
    if (file->header_line)
        buffer_printf(out, ",\"headerLine\":%" PRIu64, file->header_line);
    buffer_put_text(out, ",\"types\":{");
    for (size_t i = 0, shown = 0; i < file->columns.all.count; i++) {
        const struct file_column *column = file->columns.all.items[i];
        if (!column->name.size)
            continue;
        buffer_put_text(out, shown++ ? "," : "");
        json_put_string(out, column->name);
        buffer_printf(out, ":\"%s\"", column_type_name(column->type));
        buffer_clear(&note);
        if (!put_reason_for_text(&note, column))
            continue;
        buffer_put_text(&notes, notes.size ? "," : "},\"notes\":{");
        json_put_string(&notes, column->name);
        buffer_put_byte(&notes, ':');
        json_put_string(&notes, buffer_slice(&note));
    }
    buffer_put(out, buffer_slice(&notes));
    buffer_put_text(out, "}}\n");
    buffer_free(&notes);
    buffer_free(&note);
}

static void put_table_row(struct buffer *out, const struct file_column *column)
{
    struct buffer rest = {0};
    buffer_put(&rest, column->attribute);
    if (column->target)
        buffer_printf(&rest, " -> %s", column->target);
    size_t size = rest.size;
    buffer_put_text(&rest, "  (");
    if (put_reason_for_text(&rest, column))
        buffer_put_byte(&rest, ')');
    else
        rest.size = size;
    buffer_printf(out, "  %-*s", TYPE_WIDTH, column_type_name(column->type));
    terminal_put_text(out, buffer_slice(&rest));
    buffer_put_byte(out, '\n');
    buffer_free(&rest);
}

static void put_table(struct buffer *out, const struct checked_file *file, const struct sent *sent)
{
    buffer_printf(out, "Imported %" PRIu64 " row%s as %" PRIu64 " fact%s", sent->rows,
                  sent->rows == 1 ? "" : "s", sent->facts, sent->facts == 1 ? "" : "s");
    if (sent->position)
        buffer_printf(out, ", at position %" PRIu64, sent->position);
    if (file->header_line > 1)
        buffer_printf(out, "; skipped what is above the header on line %" PRIu64,
                      file->header_line);
    buffer_put_text(out, ".\n");
    for (size_t i = 0; i < file->columns.all.count; i++)
        if (file->columns.all.items[i]->name.size)
            put_table_row(out, file->columns.all.items[i]);
}

void report_done(const struct checked_file *file, const struct sent *sent)
{
    struct buffer out = {0};
    (isatty(STDOUT_FILENO) ? put_table : put_json)(&out, file, sent);
    fwrite(out.data, 1, out.size, stdout);
    buffer_free(&out);
}

void report_stopped(const struct sent *sent, const struct error *cause)
{
    fputs(sent->may_be_applied ? "freshet: either the whole file was imported, or none of it"
                               : "freshet: nothing was imported",
          stderr);
    fputs(cause->code == ERROR_CONFLICT
              ? ". It is safe to import the file again. If the facts that it changes have a valid "
                "time, give --valid-from or --valid-to.\n"
              : ". It is safe to import the file again.\n",
          stderr);
}
