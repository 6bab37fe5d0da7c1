/* Rows of JSON Lines, through Jansson: an object a line, whose keys are the columns. */
#pragma once

#include "connectors/import/check/columns.h"

/* Fills `row` from the next line that is not blank, and adds new keys to `columns`. */
int json_rows_next(struct line_source *source, struct columns *columns, struct file_row *row,
                   struct error *error);
