#include "client-lib/tables.h"

#include "base/memory.h"
#include "client-lib/client.h"

/* Over: the subscription is held until the other tables catch up, and the server keeps its place.
 */
enum { STEP_BYTES_ENOUGH = 16 << 20 };

struct step {
    STAILQ_ENTRY(step) in_table;
    struct update result;
    struct shape *shape; /* Set if the adds replace everything. */
    size_t bytes;
    size_t count;
    struct row *rows[]; /* Removes, then adds. */
};

static struct table *shapes_of(const freshet_table *table)
{
    return &table->client->core.streams.shapes;
}

static void step_free(freshet_table *table, struct step *step)
{
    for (size_t i = 0; i < step->count; i++)
        free(step->rows[i]);
    shape_release(shapes_of(table), step->shape);
    free(step);
}

static struct step *take_step(freshet_table *table)
{
    struct step *step = STAILQ_FIRST(&table->steps);
    STAILQ_REMOVE_HEAD(&table->steps, in_table);
    table->step_bytes -= step->bytes;
    table->group->step_count--;
    return step;
}

static void drop_steps(freshet_table *table)
{
    while (!STAILQ_EMPTY(&table->steps))
        step_free(table, take_step(table));
}

static void show_failure(freshet_table *table, const struct error *cause)
{
    table->failure = &table->failure_storage;
    error_export(cause, table->failure);
    table->has_news = table->group->has_news = true;
}

static void fail(freshet_table *table, const struct error *cause)
{
    stream_disown(&table->subscription);
    drop_steps(table);
    show_failure(table, cause);
    if (table->group->on_news)
        table->group->on_news(table->group, 0);
}

/* ---- Arriving */

static bool take_rows(freshet_table *table, struct step *step, freshet_rows rows,
                      void (*sum)(struct digest *, struct slice))
{
    while (rows.count) {
        struct row *row = row_take(&rows, &table->set.scratch);
        if (!row)
            return false;
        step->rows[step->count++] = row;
        sum(&table->digest, row->encoded);
    }
    return true;
}

static int fill_step(freshet_table *table, struct step *step, const freshet_event *event,
                     struct error *error)
{
    if (event->kind != FRESHET_EVENT_DELTA) {
        table->digest = (struct digest){0};
        if (shape_acquire(shapes_of(table), event->record->shape, &step->shape, error))
            return (int)error->code;
    }
    if (!take_rows(table, step, freshet_event_removes(event), digest_remove) ||
        !take_rows(table, step, freshet_event_rows(event), digest_add))
        return error_no_memory(error);
    if (!digest_equal(table->digest, step->result.digest))
        return FAIL(error, ERROR_CORRUPT, "the table's rows do not match their digest");
    return 0;
}

static int add_step(freshet_table *table, const freshet_event *event, struct error *error)
{
    const struct update *update = &event->record->update;
    size_t count = (size_t)update->add_count + update->remove_count;
    struct step *step = memory_new(sizeof *step + count * sizeof *step->rows);
    if (!step)
        return error_no_memory(error);
    step->result = *update;
    step->result.rows = step->result.cursor = slice_of(NULL, 0);
    step->bytes = sizeof *step + count * sizeof(struct row) + event->record->bytes.size;
    if (fill_step(table, step, event, error)) {
        step_free(table, step);
        return (int)error->code;
    }
    /* After a gap, what the table was between its old steps and this one is not known. */
    if (update->kind == UPDATE_INITIAL || update->kind == UPDATE_REHYDRATE_HISTORY ||
        update->kind == UPDATE_REHYDRATE_ACCESS) {
        drop_steps(table);
        table->floor = update->position;
    }
    STAILQ_INSERT_TAIL(&table->steps, step, in_table);
    table->step_bytes += step->bytes;
    table->group->step_count++;
    return 0;
}

static void take_event(void *context, const freshet_event *event)
{
    freshet_table *table = context;
    struct error cause;
    if (freshet_event_is_terminal(event)) {
        table->subscription = NULL;
        event_explain_ending(event, &cause);
        fail(table, &cause);
        return;
    }
    if (event->kind == FRESHET_EVENT_ERROR) { /* Its facts are withheld for now. */
        cause = error_import(event->error);
        show_failure(table, &cause);
        return;
    }
    bool is_full = table->step_bytes > STEP_BYTES_ENOUGH;
    if (is_full && table->group->on_news) {
        /* Holding it would hold back every other group, so its owner must open it again. */
        error_set(&cause, ERROR_UNAVAILABLE, "the table has fallen too far behind");
        fail(table, &cause);
    } else if (add_step(table, event, &cause)) {
        fail(table, &cause);
    } else if (table->group->on_news) {
        table->group->on_news(table->group, event->position);
    } else if (is_full) {
        stream_hold(table->subscription, true);
    }
}

/* ---- Advancing */

static int apply(freshet_table *table, struct step *step, struct error *error)
{
    struct rowset *set = &table->set;
    size_t removes = step->result.remove_count;
    if (!rowset_reserve(set, step->result.add_count, step->shape ? tree_size(&set->rows) : removes))
        return error_no_memory(error);
    if (step->shape) {
        rowset_remove_all(set);
        shape_release(shapes_of(table), table->shape);
        table->shape = step->shape;
        step->shape = NULL;
    }
    bool fits = true;
    for (size_t i = 0; i < step->count; i++)
        fits &= i < removes ? rowset_remove(set, step->rows[i]) : rowset_add(set, step->rows[i]);
    step->count = 0;
    table->result = step->result;
    return fits ? 0 : error_protocol(error, "a change that does not fit the table's rows");
}

static void advance(freshet_table *table, uint64_t position)
{
    for (struct step *step; (step = STAILQ_FIRST(&table->steps));) {
        if (step->result.position > position)
            break;
        struct error cause;
        int code = apply(table, take_step(table), &cause);
        step_free(table, step);
        table->has_news = table->group->has_news = true;
        if (code)
            fail(table, &cause);
        else if (table->subscription && !table->subscription->suspension)
            table->failure = NULL;
    }
    if (table->subscription && table->subscription->held && table->step_bytes <= STEP_BYTES_ENOUGH)
        stream_hold(table->subscription, false);
}

static uint64_t highest_floor(const struct tables *tables)
{
    uint64_t floor = 0;
    const freshet_table *table;
    TAILQ_FOREACH (table, &tables->all, in_group)
        if (table->subscription && table->floor > floor)
            floor = table->floor;
    return floor;
}

int64_t tables_reach(const struct tables *tables)
{
    int64_t reach = INT64_MAX;
    const freshet_table *table;
    TAILQ_FOREACH (table, &tables->all, in_group)
        if (table->subscription && stream_through(table->subscription) < reach)
            reach = stream_through(table->subscription);
    return reach >= (int64_t)highest_floor(tables) ? reach : -1;
}

/* A table that has nothing to say about a position learns that it is past only from a Progress. */
static void ask_for_progress(const struct tables *tables, struct streams *streams,
                             uint64_t position)
{
    const freshet_table *table;
    TAILQ_FOREACH (table, &tables->all, in_group)
        if (table->subscription && table->subscription->state != STREAM_LIVE)
            return;
    uint64_t floor = highest_floor(tables);
    streams_need_progress(streams, position > floor ? position : floor);
}

static void advance_all(struct tables *tables, struct streams *streams)
{
    int64_t reach = tables_reach(tables);
    uint64_t next = UINT64_MAX;
    freshet_table *table;
    TAILQ_FOREACH (table, &tables->all, in_group) {
        const struct step *step = STAILQ_FIRST(&table->steps);
        if (step && (int64_t)step->result.position <= reach) {
            tables->position = (uint64_t)reach;
            advance(table, tables->position);
            step = STAILQ_FIRST(&table->steps);
        }
        if (step && step->result.position < next)
            next = step->result.position;
    }
    if (tables->step_count)
        ask_for_progress(tables, streams, next);
}

static void tell(freshet_table *table, uint64_t position)
{
    struct rowset *set = &table->set;
    table->has_news = false;
    if (table->failure && table->failure->code == FRESHET_FORBIDDEN &&
        rowset_reserve(set, 0, tree_size(&set->rows)))
        rowset_remove_all(set);
    rowset_list_changes(set);
    freshet_change change = {.position = position,
                             .added = set->added.items,
                             .added_count = set->added.count,
                             .removed = set->removed.items,
                             .removed_count = set->removed.count};
    if (table->on_change)
        table->on_change(table->context, table, &change);
    rowset_forget_changes(set);
}

void table_release(freshet_table *table)
{
    stream_disown(&table->subscription);
    drop_steps(table);
    TAILQ_REMOVE(&table->group->all, table, in_group);
    shape_release(shapes_of(table), table->shape);
    rowset_free(&table->set);
    free(table);
}

static void release_tables(struct tables *tables, bool only_closed)
{
    for (freshet_table *table = TAILQ_FIRST(&tables->all), *next; table; table = next) {
        next = TAILQ_NEXT(table, in_group);
        if (table->is_closed || !only_closed)
            table_release(table);
    }
}

bool tables_settle(struct tables *tables, struct streams *streams)
{
    if (tables->step_count)
        advance_all(tables, streams);
    if (!tables->has_news)
        return false;
    tables->has_news = false;
    tables->is_telling = true;
    freshet_table *table;
    TAILQ_FOREACH (table, &tables->all, in_group)
        if (table->has_news && !table->is_closed)
            tell(table, tables->position);
    tables->is_telling = false;
    release_tables(tables, true);
    return true;
}

bool tables_show(const struct tables *tables, struct streams *streams, uint64_t position)
{
    int64_t reach = tables_reach(tables);
    bool shows = reach >= 0 && (uint64_t)reach >= position;
    if (!shows)
        ask_for_progress(tables, streams, position);
    const freshet_table *table;
    TAILQ_FOREACH (table, &tables->all, in_group) {
        const struct step *step = STAILQ_FIRST(&table->steps);
        shows = shows && !(step && step->result.position <= (uint64_t)reach);
    }
    return shows;
}

void table_advance_alone(freshet_table *table, uint64_t position)
{
    advance(table, position);
    rowset_forget_changes(&table->set);
}

bool tables_advance(struct tables *tables, uint64_t position)
{
    bool has_changed = false;
    freshet_table *table;
    TAILQ_FOREACH (table, &tables->all, in_group) {
        struct update before = table->result;
        table_advance_alone(table, position);
        has_changed |= !digest_equal(before.digest, table->result.digest) ||
                       before.total_count != table->result.total_count;
    }
    return has_changed;
}

bool tables_have_had_progress(const struct tables *tables)
{
    const freshet_table *table;
    TAILQ_FOREACH (table, &tables->all, in_group)
        if (table->subscription &&
            table->subscription->live_since == table->subscription->owner->progress_count)
            return false;
    return true;
}

void tables_disown(struct tables *tables)
{
    freshet_table *table;
    TAILQ_FOREACH (table, &tables->all, in_group)
        stream_disown(&table->subscription);
}

const freshet_error *tables_failure(const struct tables *tables)
{
    const freshet_table *table;
    TAILQ_FOREACH (table, &tables->all, in_group)
        if (table->failure)
            return table->failure;
    return NULL;
}

/* ---- Opening and closing */

static int restore(freshet_table *table, const struct saved_table *saved, struct error *error)
{
    struct record record = {0};
    freshet_event event = {.kind = FRESHET_EVENT_INITIAL, .record = &record};
    int code = record_load(&record, saved->record, saved->shape, error);
    if (!code)
        code = add_step(table, &event, error);
    record_free(&record);
    if (code)
        return code;
    struct step *step = take_step(table);
    code = apply(table, step, error);
    step_free(table, step);
    rowset_forget_changes(&table->set);
    uint64_t others = table->group->position;
    table->floor = saved->through > others ? saved->through : others;
    struct parsed_request *request = &table->subscription->request;
    request->resume = resume_of_update(&table->result);
    request->has_resume = request->have_rows = true;
    request->through = saved->through;
    return code;
}

static int subscribe(freshet_table *table, const char *request, struct error *error)
{
    freshet_error refusal;
    if (freshet_watch(table->client, request, take_event, table, &table->subscription, &refusal)) {
        *error = error_import(&refusal);
        return (int)error->code;
    }
    const stream *subscription = table->subscription;
    if (subscription->failure) {
        *error = *subscription->failure;
        return (int)error->code;
    }
    if (subscription->request.wire.is_function)
        return FAIL(error, ERROR_QUERY_INVALID, "function: a table holds the rows of a query");
    if (subscription->request.wire.coalesce_ms)
        return FAIL(error, ERROR_QUERY_INVALID,
                    "coalesceMs: a table needs every change, to keep in step with the others");
    table->subscription->starts_over = true;
    struct tables *group = table->group;
    const struct saved_table *saved =
        table_remove(&group->saved, slice_of(table->request.bytes, IDENTITY_BYTES));
    int code = saved ? restore(table, saved, error) : 0;
    if (group->saved.count == 0)
        tables_forget_saved(group);
    return code;
}

int table_open(freshet_client *client, struct tables *group, const char *request,
               freshet_table **opened, struct error *error)
{
    freshet_table *table = *opened = memory_new(sizeof *table);
    if (!table)
        return error_no_memory(error);
    *table = (freshet_table){
        .client = client, .group = group, .request = hash_identity(slice_of_text(request))};
    STAILQ_INIT(&table->steps);
    TAILQ_INSERT_TAIL(&group->all, table, in_group);
    int code = subscribe(table, request, error);
    if (code) {
        table_release(table);
        *opened = NULL;
    }
    return code;
}

freshet_code freshet_table_open(freshet_client *client, const char *request,
                                freshet_change_fn *on_change, void *context, freshet_table **table,
                                freshet_error *error)
{
    LOCK_CLIENT(client);
    struct error cause;
    if (table_open(client, &client->tables, request, table, &cause))
        return error_export(&cause, error);
    (*table)->on_change = on_change;
    (*table)->context = context;
    return FRESHET_OK;
}

void freshet_table_close(freshet_table *table)
{
    if (!table || table->group != &table->client->tables)
        return;
    freshet_client *client = table->client;
    LOCK_CLIENT(client);
    table->is_closed = true;
    client->tables.has_news = true; /* The others may have been waiting for it. */
    if (!client->tables.is_telling)
        table_release(table);
    client_stir(client);
}

void tables_forget_saved(struct tables *tables)
{
    table_free(&tables->saved);
    arena_free(&tables->saved_bytes);
}

void tables_free(struct tables *tables)
{
    release_tables(tables, false);
    tables_forget_saved(tables);
}

/* ---- Reading */

const freshet_error *freshet_table_error(const freshet_table *table)
{
    LOCK_CLIENT(table->client);
    return table->failure;
}

size_t freshet_table_size(const freshet_table *table)
{
    LOCK_CLIENT(table->client);
    return tree_size(&table->set.rows);
}

int64_t freshet_table_total_count(const freshet_table *table)
{
    LOCK_CLIENT(table->client);
    return table->result.has_total_count ? (int64_t)table->result.total_count : -1;
}

const freshet_value *freshet_table_row(const freshet_table *table, size_t index)
{
    LOCK_CLIENT(table->client);
    const struct row *row = tree_at(&table->set.rows, index);
    return row ? row->values : NULL;
}

const char *freshet_table_column(const freshet_table *table, size_t index)
{
    LOCK_CLIENT(table->client);
    const Wire__Shape *shape = table->shape ? table->shape->wire : NULL;
    return shape && index < shape->n_columns ? (const char *)shape->columns[index].data : NULL;
}

const freshet_value *freshet_table_find(freshet_table *table, const char *column,
                                        freshet_value value, size_t nth)
{
    LOCK_CLIENT(table->client);
    column += *column == '?';
    size_t index = 0;
    const char *name;
    while ((name = freshet_table_column(table, index)) && strcmp(name, column) != 0)
        index++;
    const struct row *row = NULL;
    if (name && !rowset_find(&table->set, index, value, nth, &row)) {
        struct error cause;
        error_no_memory(&cause);
        fail(table, &cause);
    }
    return row ? row->values : NULL;
}
