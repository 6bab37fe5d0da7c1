#include <csv.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/memory.h"
#include "bench/peers/sql.h"

enum { WRITES_PER_TRANSACTION = 100, READ_BYTES = 1 << 16 };

struct lite {
    sqlite3 *db;
    sqlite3_stmt *query;
    struct workload workload;
    struct results results;
};

static void execute(sqlite3 *db, const char *sql)
{
    if (sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
        die("SQLite: %s", sqlite3_errmsg(db));
}

static sqlite3_stmt *prepare(sqlite3 *db, const char *sql)
{
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        die("SQLite: %s", sqlite3_errmsg(db));
    return statement;
}

/* True with a row. At the end the statement is ready to run again. */
static bool step(sqlite3_stmt *statement)
{
    if (sqlite3_step(statement) == SQLITE_ROW)
        return true;
    if (sqlite3_reset(statement) != SQLITE_OK)
        die("SQLite: %s", sqlite3_errmsg(sqlite3_db_handle(statement)));
    return false;
}

static sqlite3 *database_new(void)
{
    sqlite3 *db;
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    REQUIRE(sqlite3_open_v2(text("%s/db", folder_new()), &db,
                            SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                            NULL) == SQLITE_OK);
    execute(db, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL;"
                "PRAGMA cache_size = -262144; PRAGMA temp_store = MEMORY");
    return db;
}

static void load(sqlite3 *db, const struct workload *workload)
{
    char name[TITLE_BYTES];
    execute(db, "PRAGMA journal_mode = WAL; BEGIN;" SQL_USERS "CREATE TABLE tasks(" SQL_TASK_COLUMNS
                ", link int, PRIMARY KEY(workspace, id)) WITHOUT ROWID");
    sqlite3_stmt *insert = prepare(db, "INSERT INTO users VALUES(?, ?, ?)");
    for (int id = 0; id < USERS; id++) {
        sqlite3_bind_int(insert, 1, id);
        sqlite3_bind_text(insert, 2, numbered(name, USER_NAME, id), -1, SQLITE_STATIC);
        sqlite3_bind_int(insert, 3, id % AWAY_EVERY == 0);
        step(insert);
    }
    insert = prepare(db, "INSERT INTO tasks VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?1, nullif(?7, -1))");
    for (int id = 0; id < workload->tasks; id++) {
        const struct task *task = &workload->task[id];
        sqlite3_bind_int(insert, 1, id);
        sqlite3_bind_int(insert, 2, id % workload->workspaces);
        sqlite3_bind_text(insert, 3, numbered(name, TASK_TITLE, id), -1, SQLITE_STATIC);
        sqlite3_bind_int(insert, 4, task->status);
        sqlite3_bind_int(insert, 5, task->assignee);
        sqlite3_bind_int(insert, 6, task->priority);
        sqlite3_bind_int(insert, 7, task->link);
        step(insert);
    }
    if (workload->shape->sql_index)
        execute(db, text("CREATE INDEX by_shape ON tasks(%s)", workload->shape->sql_index));
    if (workload->hot)
        execute(db, "CREATE INDEX by_assignee ON tasks(assignee, status)");
    execute(db, "CREATE UNIQUE INDEX by_id ON tasks(id); COMMIT; ANALYZE;"
                "PRAGMA wal_checkpoint(TRUNCATE)");
}

static void mark(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    results_mark(sqlite3_user_data(context), sqlite3_value_int(arguments[0]));
}

static uint64_t row_hash(sqlite3_stmt *row)
{
    uint64_t hash = 0;
    for (int i = 0, count = sqlite3_column_count(row); i < count; i++) {
        sqlite3_value *cell = sqlite3_column_value(row, i);
        if (sqlite3_value_type(cell) == SQLITE_TEXT)
            hash = mix(hash, hash_checksum(slice_of(sqlite3_value_blob(cell),
                                                    (size_t)sqlite3_value_bytes(cell))));
        else
            hash = mix(hash, (uint64_t)sqlite3_value_int64(cell));
    }
    return hash;
}

static void refresh(struct lite *lite)
{
    execute(lite->db, "BEGIN");
    while (lite->results.stale_count) {
        struct fold fresh = {0};
        int workspace = lite->results.stale[--lite->results.stale_count];
        sqlite3_bind_int(lite->query, 1, workspace);
        while (step(lite->query))
            fold_row(&fresh, row_hash(lite->query), 1);
        results_keep(&lite->results, workspace, fresh);
    }
    execute(lite->db, "COMMIT");
}

/* Runs every query, and gives the number of results that differed from the kept ones. */
static int64_t refresh_all(struct lite *lite)
{
    lite->results.changes = 0;
    results_mark_all(&lite->results);
    refresh(lite);
    return lite->results.changes;
}

static struct lite *lite_new(struct workload plan)
{
    struct lite *lite = memory_new(sizeof *lite);
    lite->db = database_new();
    lite->workload = workload_begin(plan);
    load(lite->db, &lite->workload);
    sqlite3_create_function(lite->db, "mark", 1, SQLITE_UTF8, &lite->results, mark, NULL, NULL);
    execute(lite->db,
            text("CREATE TEMP TRIGGER edited AFTER UPDATE ON tasks WHEN %s "
                 "BEGIN SELECT mark(new.workspace); END;"
                 "CREATE TEMP TRIGGER renamed AFTER UPDATE ON users BEGIN SELECT "
                 "mark(workspace) FROM tasks WHERE assignee = new.id AND status <> 3; END",
                 lite->workload.shape->sql_when));
    lite->query = prepare(lite->db, lite->workload.shape->sql);
    refresh_all(lite);
    return lite;
}

static void apply(sqlite3_stmt *statement, const struct edit *edit)
{
    if (edit->text[0])
        sqlite3_bind_text(statement, 1, edit->text, -1, SQLITE_STATIC);
    else
        sqlite3_bind_int(statement, 1, edit->number);
    sqlite3_bind_int(statement, 2, edit->updated);
    sqlite3_bind_int(statement, 3, edit->id);
    step(statement);
}

struct throughput sqlite_commits(struct workload plan)
{
    if (!options.peers)
        return (struct throughput){0};
    struct lite *lite = lite_new(plan);
    struct throughput result = {.first_rows = lite->results.rows_read};
    sqlite3_stmt *statements[EDIT_KINDS];
    for (int kind = 0; kind < EDIT_KINDS; kind++)
        statements[kind] = prepare(lite->db, sql_edits[kind]);
    /* Renames in one transaction would hide each other, and the row counts views changed. */
    int batch = plan.hot ? 1 : WRITES_PER_TRANSACTION;
    int writes = 0;
    double start = now();
    for (lite->results.changes = 0; now() - start < options.seconds; writes += batch) {
        execute(lite->db, "BEGIN");
        for (int i = 0; i < batch; i++) {
            struct edit edit = workload_edit(&lite->workload);
            apply(statements[edit.kind], &edit);
        }
        execute(lite->db, "COMMIT");
        refresh(lite);
    }
    result.rate = writes / (now() - start);
    REQUIRE(lite->results.changes > 0 && refresh_all(lite) == 0);
    return result;
}

struct throughput sqlite_queries(void)
{
    if (!options.peers)
        return (struct throughput){0};
    struct lite *lite = lite_new((struct workload){0});
    int64_t first_rows = lite->results.rows_read;
    int queries = 0;
    double start = now();
    for (; now() - start < options.seconds; queries += WORKSPACES)
        REQUIRE(refresh_all(lite) == 0);
    return (struct throughput){queries / (now() - start), first_rows};
}

struct import {
    sqlite3_stmt *insert;
    int column;
    bool past_heading;
};

static void import_cell(void *cell, size_t size, void *context)
{
    struct import *import = context;
    sqlite3_bind_text(import->insert, ++import->column, cell, (int)size, SQLITE_TRANSIENT);
}

static void import_row(int terminator, void *context)
{
    (void)terminator;
    struct import *import = context;
    if (import->past_heading)
        step(import->insert);
    import->past_heading = true;
    import->column = 0;
}

double sqlite_import(const char *path, int rows, int64_t sum_of_assignees)
{
    static const char *const columns[] = {"workspace", "title",    "status",
                                          "assignee",  "priority", "updated"};
    static char bytes[READ_BYTES];
    if (!options.peers)
        return 0;
    sqlite3 *db = database_new();
    struct csv_parser parser;
    double start = now();
    /* The rollback journal writes new pages once; a WAL would write them twice. */
    execute(db, "PRAGMA threads = 4; BEGIN;"
                "CREATE TABLE tasks(" SQL_TASK_COLUMNS ", PRIMARY KEY(id))");
    struct import import = {.insert = prepare(db, "INSERT INTO tasks VALUES(?, ?, ?, ?, ?, ?, ?)")};
    FILE *file = fopen(path, "re");
    REQUIRE(file && csv_init(&parser, 0) == 0);
    for (size_t size; (size = fread(bytes, 1, sizeof bytes, file));)
        REQUIRE(csv_parse(&parser, bytes, size, import_cell, import_row, &import) == size);
    fclose(file);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        execute(db, text("CREATE INDEX by_%s ON tasks(%s)", columns[i], columns[i]));
    execute(db, "COMMIT");
    double rate = rows / (now() - start);
    sqlite3_stmt *check = prepare(db, "SELECT count(*), sum(assignee) FROM tasks");
    REQUIRE(step(check) && sqlite3_column_int(check, 0) == rows);
    REQUIRE(sqlite3_column_int64(check, 1) == sum_of_assignees);
    return rate;
}
