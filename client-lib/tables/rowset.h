/* A result's rows in result order, with lookup by column, and a memory of what has come and gone.
 * Empty when zeroed. Rows and room are made beforehand, so that changing it cannot fail. */
#pragma once

#include "base/tree.h"
#include "base/vector.h"
#include "client-lib/events/event.h"

struct table_row {
    struct tree_node node; /* Its key is the sort key, and then `encoded`. */
    struct slice encoded;
    size_t added_at; /* From 1, in its set's `added`; 0 if it is not there. */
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
};

/* The next of an event's rows, to be released with free(); NULL when out of memory. */
struct table_row *row_take(freshet_rows *rows, struct buffer *scratch);

/* Makes room for so many more changes. False when out of memory. */
bool rowset_reserve(struct rowset *set, size_t adds, size_t removes);

/* These two take the row. False if it was already there, or was not. */
bool rowset_add(struct rowset *set, struct table_row *row);
bool rowset_remove(struct rowset *set, struct table_row *row);
void rowset_remove_all(struct rowset *set);

/* Leaves the net change in `added` and `removed`, each in result order. Forget it before changing
 * the set again. */
void rowset_list_changes(struct rowset *set);
void rowset_forget_changes(struct rowset *set);

/* `*found` is the nth row that has this value in this column, or NULL. False when out of memory. */
bool rowset_find(struct rowset *set, size_t column, freshet_value value, size_t nth,
                 const struct table_row **found);

void rowset_free(struct rowset *set);
