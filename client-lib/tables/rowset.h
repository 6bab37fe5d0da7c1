/* A result's rows in result order, with lookup by column, and a memory of what has come and gone.
 * Empty when zeroed. Rows and room are made beforehand, so that changing it cannot fail.
 *
 * Most rows carry their order in their cells. Where the server gives places instead, a row may
 * repeat, and its key in the tree is a *label*: a number between those of its neighbours. When no
 * number is left there, the labels around it are spread out, over a range that doubles until it is
 * sparse enough. So an insertion changes a logarithmic number of labels, on average. */
#pragma once

#include "base/tree.h"
#include "base/vector.h"
#include "client-lib/events/event.h"

struct table_row {
    /* Its key is the sort key, and then `encoded`. A row with a place has a label before `encoded`,
     * and after it the label that it had when the changes began. Its key is the first label; or in
     * `gone`, where it is sought by its cells, `encoded` and the second. */
    struct tree_node node;
    struct slice encoded;
    uint32_t added_at; /* From 1, in its set's `added`; 0 if it is not there. */
    bool has_place;
    uint64_t noted_in; /* The second label is set, if this is its set's `round` plus 1. */
    freshet_value values[];
};

struct column_index {
    size_t column;
    struct tree entries; /* Keyed by the column's value, then by the row's key. */
};

struct rowset {
    struct tree rows;
    struct tree gone;                    /* Since rowset_forget_changes(). */
    VECTOR(const freshet_value *) added; /* Likewise. */
    VECTOR(const freshet_value *) removed;
    VECTOR(struct column_index) indexes; /* Each is made at its first use. */
    struct buffer scratch;
    uint64_t round;   /* Counts calls of rowset_forget_changes(). */
    bool is_reshaped; /* Rows in `gone` must not return: their nests borrow from another shape. */
};

/* Cuts the next of a record's rows off `rest`. It borrows from the record's shape, and is to be
 * released with free(). NULL when out of memory. */
struct table_row *row_take(const struct record *record, struct slice *rest, struct buffer *scratch);

/* Makes room for so many more changes. False when out of memory. */
bool rowset_reserve(struct rowset *set, size_t adds, size_t removes);

/* These two take the row. False if it was already there, or was not. */
bool rowset_add(struct rowset *set, struct table_row *row);
bool rowset_remove(struct rowset *set, struct table_row *row);

/* The same for rows that have places. The place must be there, or for an add just past the end. */
void rowset_add_at(struct rowset *set, size_t place, struct table_row *row);
void rowset_remove_at(struct rowset *set, size_t place);

void rowset_remove_all(struct rowset *set);

/* Leaves the net change in `added` and `removed`, each in result order. Forget it before changing
 * the set again. */
void rowset_list_changes(struct rowset *set);
void rowset_forget_changes(struct rowset *set);

/* `*found` is the nth row that has this value in this column, or NULL. False when out of memory. */
bool rowset_find(struct rowset *set, size_t column, freshet_value value, size_t nth,
                 const struct table_row **found);

void rowset_free(struct rowset *set);
