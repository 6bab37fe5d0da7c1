/* What the read_*.c files share. Functions that return int give 0, or the code in reader->error,
 * whose message then starts with the place. */
#pragma once

#include "query/syntax/from_json.h"

struct json_reader {
    struct syntax *syntax;
    struct error *error;
    const json_t *rules; /* Their names tell a call from a pattern. */
};

#define REFUSE_AT(reader, place, ...)                              \
    (error_set((reader)->error, ERROR_QUERY_INVALID, __VA_ARGS__), \
     place_locate(place, (reader)->error))

static inline bool is_variable(const json_t *term)
{
    return json_is_string(term) && json_string_value(term)[0] == '?';
}

static inline const struct place *place_of(struct json_reader *reader, const struct place *outer,
                                           const char *name, long index)
{
    return place_in(&reader->syntax->arena, outer, name, index);
}

/* `known` ends with NULL. */
int check_keys(struct json_reader *reader, const json_t *object, const char *const *known,
               const struct place *place);

/* Refuses what is no array, or has over `most` items, which the message calls `noun`. */
int check_array(struct json_reader *reader, const json_t *json, const char *key, size_t most,
                const char *noun, const struct place *place);

int read_term(struct json_reader *reader, const json_t *json, const struct place *place,
              struct syntax_term *term);
int read_expression(struct json_reader *reader, const json_t *json, const struct place *place,
                    struct syntax_term *term);

/* A predicate, or ["test", expression]. */
int read_predicate(struct json_reader *reader, const json_t *json, const struct place *place,
                   struct syntax_clause *clause);

/* Reads the array's clauses from index `first` on. `name` is what places call it. */
int read_clauses(struct json_reader *reader, const json_t *array, size_t first,
                 const struct place *outer, const char *name, struct syntax_clauses *clauses);

/* A subquery, or the query of a nested result. */
int read_subquery(struct json_reader *reader, const json_t *json, const struct place *outer,
                  struct syntax_query **query);

/* `json` may be NULL. Read them before any clause that may call one. */
int read_rules(struct json_reader *reader, const json_t *json, struct syntax_rules *rules);
