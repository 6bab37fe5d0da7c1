#include "cli/import/send.h"

#include <poll.h>

#include "base/invariant.h"
#include "base/json.h"
#include "cli/import/progress.h"
#include "client-lib/errors.h"

/* Large enough to share a sync among many rows, small enough not to hold up other writers. */
enum { BATCH_BYTES = 128 << 10, BATCHES_IN_FLIGHT = 16 };

struct batch {
    freshet_commit *commit;
    uint64_t first_line;
    uint64_t rows;
    uint64_t facts;
    bool awaits_answer;
    uint64_t position;
    freshet_error refusal;
};

struct sender {
    freshet_client *client;
    struct checked_file *file;
    struct sent *sent;
    struct error *error; /* The first failure. */
    bool failed;
    uint64_t rows_taken;
    uint64_t last_line_taken;
    struct buffer entity;
    struct arena references; /* The texts that `values` point to. */
    VECTOR(freshet_value) values;
};

static freshet_value text_value(struct slice text)
{
    return freshet_text_sized((const char *)text.data, text.size);
}

static freshet_value reference_value(struct sender *sender, const char *target, struct slice key)
{
    size_t size = strlen(target) + 1 + key.size;
    char *name = arena_alloc(&sender->references, size);
    char *colon = stpcpy(name, target);
    *colon = ':';
    memcpy(colon + 1, key.data, key.size);
    return freshet_text_sized(name, size);
}

static enum column_type type_of(const struct column *column, const struct cell *cell)
{
    if (column->type != TYPE_MIXED)
        return column->type;
    return cell->kind == CELL_NUMBER    ? TYPE_NUMBER
           : cell->kind == CELL_BOOLEAN ? TYPE_BOOLEAN
                                        : TYPE_TEXT;
}

/* The check has shown that the cell can be read as its column's type. */
static freshet_value value_of(struct sender *sender, const struct column *column,
                              const struct cell *cell)
{
    const struct import_options *options = sender->file->columns.options;
    bool has_comma = options->decimal_mark == ',' && cell->kind != CELL_NUMBER;
    struct spelled_number spelled;
    int64_t instant;
    bool truth;
    switch (type_of(column, cell)) {
    case TYPE_NUMBER:
        INVARIANT(spelling_read_number(cell->text, has_comma ? ',' : '.', &spelled));
        return spelled.number.is_integer ? freshet_integer(spelled.number.integer)
                                         : freshet_real(spelled.number.real);
    case TYPE_BOOLEAN:
        INVARIANT(spelling_read_boolean(cell->text, &truth));
        return freshet_boolean(truth);
    case TYPE_TIME:
        INVARIANT(spelling_read_time(cell->text, options->date_format, &instant));
        return freshet_integer(instant);
    case TYPE_REFERENCE:
        return reference_value(sender, column->target, cell_key(cell));
    default:
        return text_value(cell->text);
    }
}

static freshet_value name_entity(struct sender *sender, struct slice id)
{
    buffer_clear(&sender->entity);
    buffer_put_text(&sender->entity, sender->file->columns.options->entity);
    buffer_put_byte(&sender->entity, ':');
    if (id.size)
        buffer_put(&sender->entity, id);
    else
        json_put_integer(&sender->entity, (int64_t)sender->rows_taken);
    return text_value(buffer_slice(&sender->entity));
}

/* One put for each column: an empty cell removes what an earlier import left there. */
static void add_row(struct sender *sender, struct batch *batch, const struct checked_row *row)
{
    const struct columns *columns = &sender->file->columns;
    freshet_interval interval = {row->subject.from, row->subject.to};
    freshet_op op = {.kind = FRESHET_OP_PUT,
                     .entity = name_entity(sender, row->subject.id),
                     .interval = columns->valid_from || columns->valid_to ? &interval : NULL};
    arena_clear(&sender->references);
    for (struct slice cells = row->cells; cells.size;) {
        struct cell cell = cell_take(&cells);
        const struct column *column = columns->all.items[cell.column];
        if (cell.kind != CELL_EMPTY)
            VECTOR_PUSH(&sender->values, value_of(sender, column, &cell));
        struct slice rest = cells;
        if (!column->name.size || (rest.size && cell_take(&rest).column == cell.column))
            continue;
        op.attribute = text_value(column->attribute);
        op.values = sender->values.items;
        op.value_count = sender->values.count;
        freshet_commit_add(batch->commit, &op);
        batch->facts += op.value_count;
        sender->values.count = 0;
    }
    batch->rows++;
}

static void fail(struct sender *sender, const struct error *cause, uint64_t line)
{
    if (!sender->failed || line < sender->sent->stopped_line) {
        *sender->error = *cause;
        sender->sent->stopped_line = line;
    }
    sender->failed = true;
}

/* False if there was no row left. */
static bool fill(struct sender *sender, struct batch *batch)
{
    freshet_commit_clear(batch->commit);
    while (freshet_commit_size(batch->commit) < BATCH_BYTES) {
        struct checked_row row;
        struct error cause;
        if (checked_file_take_row(sender->file, &row, &cause))
            fail(sender, &cause, sender->last_line_taken + 1);
        if (!row.line)
            break;
        if (!batch->rows)
            batch->first_line = row.line;
        sender->last_line_taken = row.line;
        sender->rows_taken++;
        add_row(sender, batch, &row);
    }
    return batch->rows > 0;
}

static void on_answer(void *context, const freshet_receipt *receipt, const freshet_error *refusal)
{
    struct batch *batch = context;
    batch->awaits_answer = false;
    if (receipt)
        batch->position = receipt->position;
    else
        batch->refusal = *refusal;
}

static void submit(struct sender *sender, struct batch *batch)
{
    batch->awaits_answer =
        !freshet_transact_async(sender->client, batch->commit, on_answer, batch, &batch->refusal);
    freshet_flush(sender->client);
}

static bool was_too_soon(const struct batch *batch)
{
    return !batch->position && batch->refusal.code == FRESHET_BACKPRESSURE &&
           strstr(batch->refusal.ceiling, "rate");
}

/* Waits for the batch's answer, counts it, and leaves the batch empty. No two rows touch the same
 * fact at the same valid time, so one that is sent again may land after later ones. */
static void finish(struct sender *sender, struct batch *batch)
{
    while (batch->awaits_answer || was_too_soon(batch)) {
        if (batch->awaits_answer) {
            freshet_process(sender->client, -1, NULL); /* If the client ends, that is the answer. */
        } else {
            poll(NULL, 0, (int)batch->refusal.retry_after_ms);
            submit(sender, batch);
        }
    }
    struct sent *sent = sender->sent;
    if (batch->position) {
        sent->rows += batch->rows;
        sent->facts += batch->facts;
        sent->position = batch->position > sent->position ? batch->position : sent->position;
    } else if (batch->rows) {
        struct error cause = error_import(&batch->refusal);
        fail(sender, &cause, batch->first_line);
    }
    *batch = (struct batch){.commit = batch->commit};
}

int send_file(freshet_client *client, struct checked_file *file, struct sent *sent,
              struct error *error)
{
    *sent = (struct sent){0};
    struct sender sender = {.client = client, .file = file, .sent = sent, .error = error};
    struct progress progress = progress_start("importing", file->row_count);
    struct batch ring[BATCHES_IN_FLIGHT] = {0};
    for (size_t i = 0; i < COUNT_OF(ring); i++)
        ring[i].commit = freshet_commit_new();
    bool has_more = true;
    /* After the last batch, one more turn of the ring collects the answers. */
    for (size_t turn = 0, idle_turns = 0; idle_turns < COUNT_OF(ring); turn++) {
        struct batch *batch = &ring[turn % COUNT_OF(ring)];
        finish(&sender, batch);
        progress_update(&progress, sent->rows, sent->rows);
        has_more = has_more && !sender.failed && fill(&sender, batch);
        if (has_more)
            submit(&sender, batch);
        else
            idle_turns++;
    }
    progress_end(&progress);
    for (size_t i = 0; i < COUNT_OF(ring); i++)
        freshet_commit_free(ring[i].commit);
    buffer_free(&sender.entity);
    arena_free(&sender.references);
    VECTOR_FREE(&sender.values);
    return sender.failed ? (int)error->code : 0;
}
