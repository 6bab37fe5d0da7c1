/* From a column's text, as PostgreSQL prints it, to values. */
#pragma once

#include "base/arena.h"
#include "client-lib/freshet.h"

enum field_type {
    FIELD_TEXT,
    FIELD_INTEGER,
    FIELD_FLOAT,
    FIELD_NUMERIC,
    FIELD_MONEY,
    FIELD_BOOLEAN,
    FIELD_TIME
};

struct field_form {
    enum field_type type;
    char delimiter;     /* Between an array's elements; 0 if it is no array. */
    int money_scale;    /* The decimals of the server's currency. */
    const char *target; /* The table that it refers to, or NULL. */
};

struct field_values {
    const freshet_value *items;
    size_t count;
};

/* By the name of the type's output function, which a domain shares with its base type. */
enum field_type field_type_of(const char *output_function);

const char *field_type_name(enum field_type type); /* As a declaration has it. */

/* The values live in the arena. What is no number or instant, such as NaN, stays text. */
struct field_values field_read(struct field_form form, struct slice text, struct arena *arena);
