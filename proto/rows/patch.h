/* Reads and applies the deltas that name rows by their places. Any thread. The bytes must have been
 * checked against the shape; whether they fit the rows that they are applied to is checked here.
 *
 * An *edit* turns one list of rows into another. Its numbers are big-endian u32, so that none
 * starts with 0xFF, which must not follow a value.
 *
 *   +------+---------+-------------+----------------+-------------+---------+
 *   | adds | removes | adds' places| removes' places| patch count | patches |
 *   +------+---------+-------------+----------------+-------------+---------+
 *
 * The last two parts are there only in "patches" mode, in which a remove has null for each cell
 * that is not part of its key. A *patch* is a row that keeps its key, and changes or moves:
 *
 *   | place before | place after | for each column: its value, or PATCH_KEPT, or a nested edit |
 *   nested edit:   | PATCH_EDIT | size of what follows | add count | remove count | edit |
 *
 * To apply an edit, take out the removed and the patched rows by their places before. Then put in
 * the added and the patched rows by rising places after. Rows that it does not name keep their
 * order. So [a, b, c] becomes [c', a, d] by a remove at 1, a patch from 2 to 0 and an add at 2.
 *
 * Keys only decide which rows are paired (proto/rows/diff.h). So a key that repeats does no harm.
 */
#pragma once

#include "proto/rows/shape.h"
#include "proto/update.h"

enum { PATCH_KEPT = 0x02, PATCH_EDIT = 0x03, PLACE_BYTES = 4 };

/* It borrows its bytes. Adds, removes and patches each come by rising place; patches by that after.
 */
struct list_edit {
    shape_level level;
    size_t width;
    uint32_t add_count;
    uint32_t remove_count;
    uint32_t patch_count;
    struct slice adds;
    struct slice removes;
    struct slice add_places;
    struct slice remove_places;
    struct slice patches;
};

struct patch {
    uint32_t from;
    uint32_t to;
    struct slice cells;
};

static inline uint32_t place_take(struct slice *rest)
{
    return load_be32(slice_take(rest, PLACE_BYTES).data);
}

/* Cuts so many values off `rest`. */
struct slice values_take(struct slice *rest, size_t count);

struct list_edit edit_of_update(const struct update *delta, const Wire__Shape *shape);
struct list_edit edit_of_cell(struct slice cell,
                              shape_level level); /* It starts with PATCH_EDIT. */

struct patch patch_take(struct slice *patches, size_t width);
struct slice patch_take_cell(struct slice *cells);

/* Writes the places of the rows that are taken out, rising: `remove_count + patch_count` of them.
 * False if one repeats, or is not below `row_count`. */
bool edit_list_leaving(const struct list_edit *edit, size_t row_count, uint32_t *places);

/* The place of the next row to be put in; UINT32_MAX if there is none. */
uint32_t edit_next_place(const struct list_edit *edit);

/* The row at a place before the edit, which edit_list_leaving() has accepted. */
typedef struct slice row_at_fn(const void *context, uint32_t place);

/* Takes that next row off the edit, and appends it whole. False if its patch does not fit the row
 * before. Running out of memory sets `out->failed`. */
bool edit_put_next(struct list_edit *edit, row_at_fn *row_at, const void *context,
                   struct buffer *out);
