/* Whatever the real program has said is done must be in every image that a power cut could leave,
 * and each image must open. */
#include "tests/disk/power.h"

#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <unistd.h>

#include "access/keyring.h"
#include "base/system/file.h"
#include "base/system/process.h"
#include "base/value/value.h"
#include "broker/journal/core/core.h"
#include "store/admin/check.h"
#include "store/admin/folder.h"
#include "store/index/maintenance.h"
#include "store/log/catalog.h"
#include "store/read/reader.h"
#include "tests/support/story.h"

TestSuite(power, .timeout = 300);

enum { DATABASE = 1, OTHER_DATABASE = 2, LIVE_ITEMS = 6 };
enum { SMALL_COMMIT = 3, LARGE_COMMIT = 11 }; /* Positions. */

#define DATA "/new/parents/data"
#define SHORT_HISTORY "--checkpoint-positions", "4", "--retain-positions", "6", "--retain-ms", "0"

static struct {
    _Atomic uint64_t position; /* Acknowledged or delivered. */
    _Atomic size_t keys;
    _Atomic size_t leases;
    atomic_bool drop;
    atomic_bool backup;
    atomic_bool restore;
    atomic_bool replica;
} promised;

/* ---- The commits. Position P adds item P and removes an old one. */

static size_t size_of_item(uint64_t position)
{
    if (position % LARGE_COMMIT == 0) /* Too large for the write-ahead log. */
        return 40000;
    return position % 5 ? 20 + position : 9000; /* Some take pages of their own. */
}

static const char *commit_for(uint64_t position)
{
    return quoted("{'id':'%1$" PRIu64 "','ops':[['put','%1$" PRIu64 "',{'item':'%2$s'}],"
                  "['retract','%3$" PRId64 "']]}",
                  position, repeated("x", size_of_item(position)), (int64_t)position - LIVE_ITEMS);
}

static void promise(uint64_t position)
{
    for (uint64_t seen = promised.position;
         seen < position && !atomic_compare_exchange_weak(&promised.position, &seen, position);)
        continue;
}

static void on_receipt(void *context, const freshet_receipt *receipt, const freshet_error *refusal)
{
    (void)context;
    cr_assert_null(refusal, "%s", refusal ? refusal->message : "");
    promise(receipt->position);
}

static void on_event(void *context, const freshet_event *event)
{
    (void)context;
    promise(freshet_event_position(event));
}

/* In bursts of one to three, so that a group is prepared while another is synced. */
static void commit_through(freshet_client *client, uint64_t last)
{
    freshet_commit *ops = freshet_commit_new();
    for (uint64_t position = head_of(client) + 1; position <= last; position++) {
        freshet_commit_parse(ops, commit_for(position));
        cr_assert_eq(freshet_transact_async(client, ops, on_receipt, NULL, NULL), 0);
        cr_assert_eq(freshet_drain(client, position == last ? 0 : position % 3, NULL), 0);
    }
    freshet_commit_free(ops);
}

/* ---- Judges */

struct items {
    uint64_t head;
    uint64_t right;
    uint64_t all;
};

static bool count_item(void *context, const struct fact *fact)
{
    struct items *items = context;
    uint64_t position = strtoull((const char *)fact->entity.data + 1, NULL, 10);
    items->right += position <= items->head && position + LIVE_ITEMS > items->head &&
                    fact->value.size == size_of_item(position) + 2;
    items->all++;
    return true;
}

static int judge_facts(struct store *store, uint64_t least, struct error *error)
{
    static const char attribute[] = {VALUE_STRING, 'i', 't', 'e', 'm', 0};
    struct read_context *reading = read_context_new(store);
    struct reader *reader = reader_new(reading, DATABASE);
    struct items items = {.head = reader_head(reader)};
    if (items.head && !reader_seek(reader, items.head, error))
        reader_scan_attribute(reader, slice_of(attribute, sizeof attribute),
                              &(struct value_range){0}, count_item, &items);
    int code = items.head ? reader_check(reader, error) : 0;
    reader_destroy(&reader);
    read_context_destroy(&reading);
    if (!code && items.head < least)
        return FAIL(error, ERROR_CORRUPT, "position %" PRIu64 " is lost", least);
    if (!code && (items.all != items.right ||
                  items.all != (items.head < LIVE_ITEMS ? items.head : LIVE_ITEMS)))
        return FAIL(error, ERROR_CORRUPT, "the facts at %" PRIu64 " are wrong", items.head);
    return code;
}

static void count_lease(void *count, struct slice lease)
{
    (void)lease;
    ++*(size_t *)count;
}

static int judge_catalog(struct store *store, struct error *error)
{
    size_t leases = 0;
    struct history history = history_begin(store, 0);
    for (struct catalog_database each = {0}; catalog_next(&history, &each);)
        catalog_visit_leases(&history, each.id, count_lease, &leases);
    bool is_back = promised.drop && catalog_has(&history, OTHER_DATABASE);
    history_end(&history);
    if (is_back)
        return FAIL(error, ERROR_CORRUPT, "a dropped database is back");
    return leases < promised.leases ? FAIL(error, ERROR_CORRUPT, "a lease is lost") : 0;
}

static int judge_keys(const char *data, struct error *error)
{
    struct keyring keyring = {0};
    if ((!promised.keys && keyring_make_if_missing(data, error)) ||
        keyring_read(data, &keyring, error))
        return (int)error->code;
    size_t count = keyring.entries.count;
    keyring_free(&keyring);
    return count < promised.keys ? FAIL(error, ERROR_CORRUPT, "a key is lost") : 0;
}

/* What a server does first. It writes, too, so LMDB's list of free pages must be right. */
static int start_on(struct store *store, const struct settings *settings, struct error *error)
{
    struct journal_core *journal_core = NULL;
    struct maintenance *maintenance = maintenance_new(store);
    int code = journal_core_open(store, settings, &journal_core, error);
    if (!code && maintenance_needs_checkpoint(maintenance))
        code = maintenance_checkpoint(maintenance, error);
    maintenance_destroy(&maintenance);
    journal_core_close(&journal_core);
    return code;
}

static void keep_fault(void *error, const char *fault)
{
    error_set(error, ERROR_CORRUPT, "%s", fault);
}

static int judge_folder(const char *image, const char *name, uint64_t least, struct error *error)
{
    char data[PATH_MAX];
    (void)snprintf(data, sizeof data, "%s%s", image, name);
    struct settings settings = settings_defaults();
    settings.data = data;
    struct store *store;
    bool failed = store_open(&settings, &store, error) || judge_facts(store, least, error) ||
                  judge_catalog(store, error) || judge_keys(data, error) ||
                  start_on(store, &settings, error);
    store_close(&store);
    struct check check = {.report = keep_fault, .context = error};
    return failed || check_folder(data, &check, error) || check.faults ? (int)error->code : 0;
}

static int judge_data(const char *image, struct error *error)
{
    return judge_folder(image, DATA, promised.position, error);
}

static bool file_holds(const char *image, const char *name, const char *start)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s%s", image, name);
    struct buffer text = {0};
    bool holds = file_read(path, &text) && strncmp(buffer_text(&text), start, strlen(start)) == 0;
    buffer_free(&text);
    return holds;
}

/* A backup must be marked as one. Without the mark it is a data folder. */
static int judge_backup(const char *image, const char *name, struct error *error)
{
    char mark[PATH_MAX];
    (void)snprintf(mark, sizeof mark, "%s%s/" BACKUP_FILE, image, name);
    return remove(mark) ? FAIL(error, ERROR_CORRUPT, "the backup could be served")
                        : judge_folder(image, name, promised.position, error);
}

/* A copy with no format is refused. One that has it must be whole, promised or not. */
static int judge_copies(const char *image, struct error *error)
{
    if ((promised.backup || file_holds(image, "/backups/monday/format", "")) &&
        judge_backup(image, "/backups/monday", error))
        return (int)error->code;
    if (promised.restore || file_holds(image, "/restored/format", ""))
        return judge_folder(image, "/restored", promised.position, error);
    return 0;
}

/* After a boot, a worker keeps only a replica that says this. */
static int judge_replica(const char *image, struct error *error)
{
    if (!file_holds(image, "/replica/state", "synced"))
        return promised.replica ? FAIL(error, ERROR_CORRUPT, "the replica is lost") : 0;
    return judge_folder(image, "/replica", 0, error);
}

/* ---- Stories */

static struct server *serve_in(const char *folder, const char *const *flags)
{
    struct server *server = server_start_in(scratch_printf("%s" DATA, folder), flags);
    promised.keys = 1;
    return server;
}

static void run(const struct server *server, const char *const *arguments)
{
    struct outcome outcome = command_run(server, NULL, arguments);
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
}

Test(power, a_new_folder_through_commits_checkpoints_trimming_and_a_restart)
{
    struct server *server = serve_in(power_begin(judge_data), WORDS(SHORT_HISTORY));
    freshet_client *writer = connect_to(server), *watcher = connect_to(server);
    cr_assert_eq(freshet_watch(watcher, quoted("{'find':['?e'],'where':[['?e','item','_']]}"),
                               on_event, NULL, NULL, NULL),
                 0);
    cr_assert_eq(freshet_start_thread(watcher, NULL), 0);
    commit_through(writer, 24);
    server_crash(server);
    server_restart(server, WORDS(SHORT_HISTORY));
    commit_through(writer, 32);
    const char *of_first = "{'query':{'find':['?e'],'where':[['?e','item','_']]},'at':1}";
    for (int tries = 3000; tries && json_object_get(ask(writer, of_first), "rows"); tries--)
        usleep(10000);
    ASSERT_ROWS(ask(writer, of_first), "query.history_unavailable");
    server_stop(server);
    power_try_cut();
}

static void make_lease(const struct server *server, const char *token)
{
    const char *const *curl =
        WORDS("curl", "--disable", "--noproxy", "*", "--silent", "--fail", "--output", "/dev/null",
              "--json", "{}", "--header", scratch_printf("Authorization: Bearer %s", token),
              scratch_printf("%s/v1/queries/all/subscriptions", server->http));
    cr_assert_eq(process_wait(process_spawn(curl, WORDS(NULL), (int[]){0, 1, 2})), 0);
}

Test(power, keys_leases_and_a_dropped_database)
{
    struct server *server = serve_in(power_begin(judge_data), WORDS(SHORT_HISTORY));
    commit_through(connect_to(server), 1);
    const char *doomed = token_for(server, "doomed", "default");
    commit_each(connect_with(server, (freshet_options){.token = doomed}), 300,
                "['put','e%1$d',{'a':%1$d}]");
    const char *token = token_for(server, "other", "default");
    freshet_client *other = connect_with(server, (freshet_options){.token = token});
    cr_assert_eq(freshet_define(other, FRESHET_NAMED_QUERY, "all",
                                quoted("{'query':{'find':['?e'],'where':[['?e','a','_']]}}"), NULL,
                                NULL),
                 0);
    make_lease(server, token);
    promised.leases = 1;
    power_try_cut();
    run(server, WORDS("databases", "drop", "doomed", "default"));
    promised.drop = true;
    run(NULL, WORDS("creds", "billing", "--rights", "query", "--data", server->data, "--out",
                    scratch_printf("%s/billing.creds", scratch_folder())));
    promised.keys++;
    run(NULL, WORDS("rotate", "--data", server->data));
    promised.keys++;
    power_try_cut();
    server_stop(server);
}

Test(power, a_backup_and_its_restore)
{
    const char *folder = power_begin(judge_copies);
    struct server *server = serve_in(scratch_folder(), WORDS(SHORT_HISTORY));
    commit_through(connect_to(server), 20);
    const char *backup = scratch_printf("%s/backups/monday", folder);
    run(server, WORDS("backup", backup));
    promised.backup = true;
    power_try_cut();
    run(NULL, WORDS("restore", backup, "--data", scratch_printf("%s/restored", folder)));
    promised.restore = true;
    power_try_cut();
}

Test(power, a_replica_is_whole_or_is_not_kept)
{
    const char *folder = power_begin(judge_replica);
    struct server *server = server_start(WORDS(SHORT_HISTORY));
    freshet_client *client = connect_to(server);
    struct server worker = {.data = folder, .creds = server->creds};
    for (uint64_t last = 10; last <= 20; last += 10) {
        promised.replica = false;
        remote_worker_restart(&worker);
        commit_through(client, last);
        power_try_cut();
        server_stop(&worker);
        promised.replica = true;
        power_try_cut();
    }
}

static freshet_code commit_through_failed_sync(struct server *server, uint64_t position,
                                               bool is_of_one_write)
{
    freshet_client *client = connect_with(server, (freshet_options){.give_up_ms = 500});
    commit_through(client, position - 1);
    power_fail_sync(
        scratch_printf("%s/%s", server->data, position == LARGE_COMMIT ? JOURNAL_FILE : WAL_FILE),
        is_of_one_write);
    cr_assert_neq(freshet_transact_json(client, commit_for(position), NULL, NULL), 0);
    return freshet_transact_json(client, commit_for(position), NULL, NULL);
}

static void recover(struct server *server)
{
    server_restart(server, NULL);
    commit_through(connect_to(server), LARGE_COMMIT + 2);
    power_try_cut();
}

Test(power, after_a_failed_sync_of_the_pages_nothing_is_acknowledged_until_a_restart)
{
    struct server *server = serve_in(power_begin(judge_data), NULL);
    cr_assert_eq(commit_through_failed_sync(server, LARGE_COMMIT, false), FRESHET_UNAVAILABLE);
    server_stop(server);
    recover(server);
}

Test(power, nor_after_a_failed_sync_of_the_wal)
{
    struct server *server = serve_in(power_begin(judge_data), NULL);
    cr_assert_eq(commit_through_failed_sync(server, SMALL_COMMIT, false), FRESHET_UNAVAILABLE);
    server_stop(server);
    recover(server);
}

/* LMDB then refuses even to read. */
Test(power, a_failed_write_of_the_meta_page_stops_the_server)
{
    struct server *server = serve_in(power_begin(judge_data), NULL);
    cr_assert_neq(commit_through_failed_sync(server, LARGE_COMMIT, true), FRESHET_OK);
    cr_assert_eq(server_await_exit(server), 1);
    recover(server);
}
