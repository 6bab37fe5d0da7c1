#include "worker/views/view.h"

#include "base/memory.h"
#include "proto/frame.h"
#include "proto/limits.h"
#include "worker/datalog/arguments.h"
#include "worker/datalog/cursor.h"
#include "worker/views/hold.h"

/* It stands for the database, the query whatever its page, and the arguments. */
static struct identity cursor_key_of(const struct view *view, struct slice database_key)
{
    struct buffer bytes = {0};
    buffer_put(&bytes, database_key);
    buffer_put(&bytes, slice_of(view->query->key.data, view->query->page_free_key_size));
    buffer_put(&bytes, view_arguments(view));
    struct identity key = hash_identity(buffer_slice(&bytes));
    buffer_free(&bytes);
    return key;
}

static int follow_cursor(struct view *view, struct error *error)
{
    const struct query *query = view->query;
    struct cursor cursor = {query->cursor_position, query->cuts[query->cut_count - 1].offset, 0};
    if (view->opening->purpose == WIRE__OPEN__PURPOSE__WATCH)
        return FAIL(error, ERROR_QUERY_INVALID,
                    "window: a watch takes no \"cursor\"; use \"offset\" to watch a later page");
    if (cursor_seal(&cursor, &view->cursor_key) != query->cursor_seal)
        return FAIL(error, ERROR_QUERY_INVALID,
                    "window: the \"cursor\" was edited, or belongs to another query or database");
    if (view->opening->is_pinned && view->position != cursor.position)
        return FAIL(error, ERROR_QUERY_INVALID, "\"at\" is not the position of the \"cursor\"");
    view->opening->is_pinned = true;
    view->position = cursor.position;
    return 0;
}

static int check_options(const Wire__Open *open, struct error *error)
{
    if (open->request->max_rows > MAX_ROWS_MAX)
        return FAIL(error, ERROR_QUERY_INVALID, "\"maxRows\" must be from 1 to %d", MAX_ROWS_MAX);
    if (open->request->coalesce_ms > COALESCE_MS_MAX)
        return FAIL(error, ERROR_QUERY_INVALID, "\"coalesceMs\" must be from 0 to %d",
                    COALESCE_MS_MAX);
    if (open->start_case == WIRE__OPEN__START_AT && open->at > open->head)
        return FAIL(error, ERROR_HISTORY_UNAVAILABLE,
                    "\"at\": position %llu is past the head, %llu", (unsigned long long)open->at,
                    (unsigned long long)open->head);
    return 0;
}

static void fill(struct view *view, const Wire__Open *open)
{
    const Wire__Request *request = open->request;
    bool is_pinned = open->start_case == WIRE__OPEN__START_AT;
    view->id = open->view;
    view->name = slice_of(&view->id, sizeof view->id);
    view->database = open->database;
    view->tenant = open->tenant;
    view->position = is_pinned ? open->at : open->head;
    view->max_rows = request->max_rows ? request->max_rows : MAX_ROWS_DEFAULT;
    view->coalesce_ms = (uint16_t)request->coalesce_ms;
    view->snapshots = request->snapshots;
    view->opening = memory_new(sizeof *view->opening);
    *view->opening = (struct opening){.purpose = open->purpose,
                                      .is_pinned = is_pinned,
                                      .has_basis = is_pinned && open->basis,
                                      .asked_at = open->asked_at};
    if (view->opening->has_basis) {
        view->digest = (struct digest){open->basis->digest_low, open->basis->digest_high};
        view->row_count = open->basis->row_count;
    }
    if (open->seal_key.len == sizeof view->seal_key)
        memcpy(view->seal_key, open->seal_key.data, sizeof view->seal_key);
    if (view->query->is_window)
        view->cursor_key = cursor_key_of(view, slice_of_wire(open->cursor_key));
}

int view_new(const Wire__Open *open, struct query *query, struct view **view, struct error *error)
{
    struct buffer arguments = {0};
    buffer_grow(&arguments, 0);
    int code = check_options(open, error);
    if (!code)
        code = arguments_put(&arguments, query, slice_of_wire(open->request->bindings), error);
    if (!code) {
        *view = memory_new(sizeof **view + arguments.size);
        (*view)->query = query_retain(query);
        (*view)->argument_size = (uint32_t)arguments.size;
        memcpy((*view)->argument_bytes, arguments.data, arguments.size);
        fill(*view, open);
        if (query->has_cursor && (code = follow_cursor(*view, error)))
            view_destroy(view);
    }
    buffer_free(&arguments);
    return code;
}

void view_destroy(struct view **view)
{
    if (!*view)
        return;
    view_dequeue(*view);
    hold_destroy(&(*view)->hold);
    result_destroy(&(*view)->result, (*view)->query);
    query_release(&(*view)->query);
    free((*view)->opening);
    free(*view);
    *view = NULL;
}

void view_enqueue(struct view *view, struct tree *queue, uint64_t rank)
{
    store_be64(view->queue_key, rank);
    store_be64(view->queue_key + 8, view->id);
    view->node.key = slice_of(view->queue_key, sizeof view->queue_key);
    view->queue = queue;
    tree_insert(queue, &view->node);
}

void view_dequeue(struct view *view)
{
    if (view->queue)
        tree_remove(view->queue, view->node.key);
    view->queue = NULL;
}

uint64_t view_rank(const struct view *view)
{
    return load_be64(view->queue_key);
}

struct view *queue_first_from(const struct tree *queue, uint64_t rank)
{
    uint8_t key[8];
    store_be64(key, rank);
    char *node = tree_at(queue, rank ? tree_rank(queue, slice_of(key, sizeof key)) : 0);
    return node ? (struct view *)(node - offsetof(struct view, node)) : NULL;
}
