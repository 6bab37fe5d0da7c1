/* SQLite and PostgreSQL as live-query engines: a trigger names the workspaces that a write touched,
 * and their queries run again. Each function sets up a fresh database, measures, checks that every
 * kept result equals a fresh query, and ends the database. With peers skipped it gives zeros. */
#pragma once

#include "bench/workload.h"

struct throughput sqlite_commits(struct workload plan);
struct throughput sqlite_queries(void);

/* Rows a second, from a CSV file with the columns of `tasks` and a heading. */
double sqlite_import(const char *path, int rows, int64_t sum_of_assignees);

struct throughput postgres_commits(void);
struct throughput postgres_queries(void);
struct latency postgres_latency(void);

/* What the two share: the kept results, and which of them are stale. */
struct results {
    struct fold kept[WORKSPACES];
    bool is_stale[WORKSPACES];
    int stale[WORKSPACES];
    int stale_count;
    int64_t rows_read;
    int64_t changes;
};

static inline void results_mark(struct results *results, int workspace)
{
    if (!results->is_stale[workspace])
        results->stale[results->stale_count++] = workspace;
    results->is_stale[workspace] = true;
}

static inline void results_mark_all(struct results *results)
{
    for (int workspace = 0; workspace < WORKSPACES; workspace++)
        results_mark(results, workspace);
}

static inline void results_keep(struct results *results, int workspace, struct fold fresh)
{
    results->changes += !fold_equal(results->kept[workspace], fresh);
    results->rows_read += fresh.rows;
    results->kept[workspace] = fresh;
    results->is_stale[workspace] = false;
}

#define SQL_SET(column) "UPDATE tasks SET " column " = $1, updated = $2 WHERE id = $3"

/* The parameters are the new value, the stamp and the id. */
static const char *const sql_edits[EDIT_KINDS] = {
    [EDIT_STATUS] = SQL_SET("status"),
    [EDIT_TITLE] = SQL_SET("title"),
    [EDIT_ASSIGNEE] = SQL_SET("assignee"),
    [EDIT_PARENT] = SQL_SET("link"),
    [EDIT_RENAME] = "UPDATE users SET name = $1 WHERE $2 > 0 AND id = $3",
};

#define SQL_USERS "CREATE TABLE users(id integer PRIMARY KEY, name text, away int);"
#define SQL_TASK_COLUMNS \
    "id integer, workspace int, title text, status int, assignee int, priority int, updated int"
