/* From the rows that a result keeps to what is shown of them. */
#include "query/eval/result.h"

struct slice result_shown_part(const struct query *query, struct slice row)
{
    struct slice rest = row;
    for (size_t i = query->hidden_count; query->hidden_count && i < query->find.count; i++)
        value_take(&rest);
    return query->hidden_count ? slice_of(row.data, row.size - rest.size) : row;
}

void result_show_whole(const struct query *query, struct rows *rows)
{
    if (!query->hidden_count)
        return;
    rows->bytes = 0;
    VECTOR_EACH (change, &rows->changes) {
        change->row = result_shown_part(query, change->row);
        rows->bytes += change->row.size;
    }
}

/* First gives each change the number of unchanged rows before it, which both results share. */
static void count_unchanged_before(const struct result *result, struct run *run, struct rows *rows)
{
    size_t last = run->query->cut_count - 1;
    uint32_t adds = 0;
    VECTOR_EACH (change, &rows->changes) {
        change->place =
            cut_shown_before(&result->cuts[last], &run->query->cuts[last], run, change->row) - adds;
        adds += change->sign > 0;
    }
}

static struct row_change *next_with_sign(struct row_change *at, const struct row_change *end,
                                         int sign, int direction)
{
    while (at != end && at->sign != sign)
        at += direction;
    return at == end ? NULL : at;
}

/* Marks with a sign of 2 or -2 the removes and adds that are pairwise equal, from one end on. */
static void cancel_from(struct row_change *first, const struct row_change *end, int direction)
{
    struct row_change *removed = first, *added = first;
    while ((removed = next_with_sign(removed, end, -1, direction)) &&
           (added = next_with_sign(added, end, 1, direction)) &&
           slice_equal(removed->row, added->row)) {
        removed->sign = -2;
        added->sign = 2;
    }
}

/* Whether the list is the same after the change as before, as when x, y, x, y slides by two. Only
 * the places between the first and the last that it names can differ. */
static bool changes_nothing(const struct result *result, const struct query *query,
                            struct rows *rows)
{
    const struct cut *cut = &result->cuts[query->cut_count - 1];
    const struct cut_rule *rule = &query->cuts[query->cut_count - 1];
    struct row_change *first = rows->changes.items, *end = first + rows->changes.count;
    int64_t growth = 0;
    VECTOR_EACH (change, &rows->changes)
        growth += change->sign;
    if (growth || first == end)
        return false;
    struct row_change *removed = next_with_sign(first, end, -1, 1);
    struct row_change *added = next_with_sign(first, end, 1, 1);
    /* `kept` is the new place of the next row that has stayed. */
    for (uint32_t place = first->place, kept = place; removed || added || kept != place; place++) {
        struct slice old;
        if (removed && removed->place == place) {
            old = removed->row;
            removed = next_with_sign(removed + 1, end, -1, 1);
        } else {
            for (; added && added->place == kept; kept++)
                added = next_with_sign(added + 1, end, 1, 1);
            if (!removed && !added && kept == place)
                break;
            old = result_shown_part(query, cut_shown_at(cut, rule, kept++));
        }
        if (!slice_equal(old, result_shown_part(query, cut_shown_at(cut, rule, place))))
            return false;
    }
    return true;
}

void result_show_change(const struct result *result, struct run *run, struct rows *rows)
{
    const struct query *query = run->query;
    bool has_places = query_has_places(query);
    if (!rows->changes.count || (!query->hidden_count && !has_places))
        return;
    if (has_places)
        count_unchanged_before(result, run, rows);
    result_show_whole(query, rows);
    /* A row that goes and comes between the same two neighbours has changed only out of sight. */
    struct row_change *changes = rows->changes.items;
    size_t count = rows->changes.count;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && (has_places ? changes[end].place == changes[first].place
                                          : slice_equal(changes[end].row, changes[first].row)))
            end++;
        cancel_from(&changes[first], &changes[end], 1);
        cancel_from(&changes[end - 1], &changes[first] - 1, -1);
    }
    uint32_t earlier[2] = {0, 0}; /* Removes and adds. */
    rows_clear(rows);
    for (size_t i = 0; i < count; i++) {
        struct row_change change = changes[i];
        change.place += earlier[change.sign > 0]++;
        if (abs(change.sign) == 1) {
            changes[rows->changes.count++] = change;
            rows->bytes += change.row.size;
        }
    }
    if (has_places && query->hidden_count && changes_nothing(result, query, rows))
        rows_clear(rows);
}

struct nesting {
    const struct query *query;
    struct buffer *out;
    size_t count;
};

static void nest_row(void *context, struct slice row)
{
    struct nesting *nesting = context;
    buffer_put(nesting->out, result_shown_part(nesting->query, row));
    nesting->count++;
}

bool result_put_nest(const struct result *result, const struct query *query, struct buffer *out)
{
    size_t last = query->cut_count - 1, size = out->size;
    struct nesting nesting = {query, out, 0};
    size_t start = value_begin_nest(out);
    cut_visit(&result->cuts[last], &query->cuts[last], nest_row, &nesting);
    if (!value_end_nest(out, start))
        return false;
    if (query->output == OUTPUT_FIRST && !nesting.count) {
        out->size = size;
        buffer_put(out, value_null());
    }
    return true;
}
