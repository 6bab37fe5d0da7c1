/* Nested results, places and patches, as events and in live tables. */
#include "base/buffer.h"
#include "tests/support/random.h"
#include "tests/support/story.h"

TestSuite(nests, .timeout = 120);

#define OK(call) cr_assert_eq(call, FRESHET_OK, "%s", error.message)

#define COMMENTS                                                                          \
    "{'as': '?comments', 'query': {'in': ['?t'], 'find': ['?c', '?text'], 'key': ['?c']," \
    " 'where': [['?c', 'on', '?t'], ['?c', 'text', '?text'], ['?c', 'seq', '?seq']],"     \
    " 'orderBy': [{'variable': '?seq'}]}}"
#define OWNER                                                                        \
    "{'as': '?owner', 'one': true, 'query': {'in': ['?t'], 'find': ['?u', '?name']," \
    " 'key': ['?u'], 'where': [['?t', 'owner', '?u'], ['?u', 'name', '?name']]}}"
#define TICKETS                                                          \
    "{'find': ['?t', '?title', " COMMENTS ", " OWNER "], 'key': ['?t']," \
    " 'where': [['?t', 'title', '?title']]}"
#define BY_RANK                                                                           \
    "{'find': ['?title'], 'where': [['?t', 'title', '?title'], ['?t', 'rank', '?rank']]," \
    " 'orderBy': [{'variable': '?rank'}]}"

static freshet_error error;

static void assert_member(const json_t *event, const char *key, const char *wanted)
{
    const json_t *actual = json_object_get(event, key);
    cr_assert(json_equal(actual, parse(double_quoted(wanted))), "%s of %s", key, dump(event));
}

static json_t *event_after(struct feed *feed, uint64_t position)
{
    catch_up(feed->client, position);
    cr_assert_eq(number_at(last_event(feed), "position"), (int64_t)position);
    return last_event(feed);
}

static void add_ticket(freshet_client *client)
{
    commit(client, "['put', 't', {'title': 'Fire', 'owner': 'u'}], ['set', 'u', 'name', 'Ann'],"
                   "['put', 'a', {'on': 't', 'text': 'hot', 'seq': 2}]");
}

Test(nests, by_default_a_change_inside_is_a_remove_and_an_add_of_the_whole_row)
{
    freshet_client *client = connect_to(server_start(NULL));
    add_ticket(client);
    const char *before = "[{'t': 't', 'title': 'Fire', 'comments': [{'c': 'a', 'text': 'hot'}],"
                         " 'owner': {'u': 'u', 'name': 'Ann'}}]";
    assert_member(ask(client, TICKETS), "rows", before);
    struct feed *feed = watch(client, TICKETS);
    json_t *delta = event_after(feed, commit(client, "['retract', 'a'], ['retract', 'u']"));
    assert_member(delta, "removes", before);
    assert_member(delta, "adds", "[{'t': 't', 'title': 'Fire', 'comments': [], 'owner': null}]");
    cr_assert(!json_object_get(delta, "places") && !json_object_get(delta, "patches"));
}

Test(nests, a_patch_has_only_the_keys_cells_and_nested_rows_that_changed)
{
    freshet_client *client = connect_to(server_start(NULL));
    add_ticket(client);
    struct feed *feed = watch(client, "{'query': " TICKETS ", 'mode': 'patches'}");
    json_t *delta =
        event_after(feed, commit(client, "['set', 't', 'title', 'Smoke'],"
                                         "['put', 'b', {'on': 't', 'text': 'new', 'seq': 1}],"
                                         "['set', 'u', 'name', 'Anne']"));
    assert_member(
        delta, "patches",
        "[{'key': {'t': 't'}, 'from': 0, 'to': 0, 'set': {'title': 'Smoke'}, 'nests': {"
        " 'comments': {'adds': [{'c': 'b', 'text': 'new'}], 'removes': [],"
        "  'places': {'adds': [0], 'removes': []}, 'patches': []},"
        " 'owner': {'adds': [], 'removes': [], 'places': {'adds': [], 'removes': []}, 'patches':"
        "  [{'key': {'u': 'u'}, 'from': 0, 'to': 0, 'set': {'name': 'Anne'}, 'nests': {}}]}}}]");
    ASSERT_TEXT(text_at(delta, "digest"), text_at(ask(client, TICKETS), "digest"));

    delta = event_after(feed, commit(client, "['retract', 't']"));
    assert_member(delta, "removes", "[{'t': 't'}]");
    assert_member(delta, "places", "{'adds': [], 'removes': [0]}");
}

Test(nests, a_new_comment_among_500_sends_one_and_the_limit_on_a_delta_judges_that)
{
    freshet_client *client = connect_to(server_start(WORDS("--max-delta-bytes", "4096")));
    add_ticket(client);
    commit_each(client, 500, "['put', 'c%1$d', {'on': 't', 'text': 'old %1$d', 'seq': %1$d}]");
    struct feed *patches = watch(client, "{'query': " TICKETS ", 'mode': 'patches'}");
    struct feed *deltas = watch(client, TICKETS);
    uint64_t position = commit(client, "['put', 'b', {'on': 't', 'text': 'new', 'seq': 250.5}]");
    const char *line = dump(event_after(patches, position));
    cr_assert(strstr(line, "\"new\"") && !strstr(line, "old ") && strlen(line) < 800, "%s", line);
    cr_assert(is_kind(event_after(deltas, position), "rehydrate"));
}

Test(nests, places_keep_an_order_on_what_was_not_selected_and_do_not_reveal_it)
{
    freshet_client *client = connect_to(server_start(NULL));
    commit(client, "['put', 't', {'title': 'x', 'rank': 'secret-1'}],"
                   "['put', 'u', {'title': 'y', 'rank': 'secret-2'}],"
                   "['put', 'v', {'title': 'x', 'rank': 'secret-3'}]");
    struct feed *feed = watch(client, BY_RANK);
    ASSERT_ROWS(last_event(feed), "x y x");
    assert_member(last_event(feed), "orderBy", "[]");
    json_t *delta = event_after(feed, commit(client, "['set', 't', 'rank', 'secret-4']"));
    assert_member(delta, "adds", "[{'title': 'x'}]");
    assert_member(delta, "places", "{'adds': [2], 'removes': [0]}");
    cr_assert_null(strstr(dump(feed->events), "secret"));
}

Test(nests, a_cursor_from_a_watch_with_patches_serves_a_one_shot_query)
{
    freshet_client *client = connect_to(server_start(NULL));
    commit_each(client, 2, "['set', 't%1$d', 'title', 'x']");
    struct feed *feed =
        watch(client, "{'query': " TICKETS ", 'window': {'limit': 1}, 'mode': 'patches'}");
    ASSERT_ROWS(ask(client, "{'query': " TICKETS ", 'window': {'limit': 1, 'cursor': '%s'}}",
                    text_at(last_event(feed), "nextCursor")),
                "t1,x,[],null");
}

static void check_places(void *context, const freshet_event *event)
{
    freshet_rows lists[] = {freshet_event_rows(event), freshet_event_removes(event)};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (; lists[i].count; freshet_rows_next(&lists[i], NULL, 0))
            buffer_printf(context, "%c%d", "+-"[i], (int)freshet_rows_place(&lists[i]));
}

Test(nests, a_c_program_reads_the_places_of_an_event)
{
    freshet_client *client = connect_to(server_start(NULL));
    commit_each(client, 3, "['put', 't%1$d', {'title': 'x%1$d', 'rank': %1$d}]");
    struct buffer seen = {0};
    OK(freshet_watch(client, quoted(BY_RANK), check_places, &seen, NULL, &error));
    catch_up(client, head_of(client));
    catch_up(client, commit(client, "['retract', 't0'], ['retract', 't2'],"
                                    "['put', 'n', {'title': 'n', 'rank': 9}]"));
    ASSERT_TEXT(buffer_text(&seen), "+0+1+2+1-0-2");
    buffer_free(&seen);
}

/* ---- Live tables */

static json_t *json_of_row(const freshet_value *row, const char *const *names, size_t count);

/* By walking it, so that the result also tests freshet_nest_json(). */
static json_t *json_of_nest(freshet_value value)
{
    char *text = freshet_nest_json(value);
    json_t *printed = parse(text), *walked = json_array();
    free(text);
    freshet_nest nest = freshet_nest_rows(value);
    const char *names[8];
    size_t count = 0;
    while ((names[count] = freshet_nest_column(&nest, count)))
        count++;
    for (freshet_value row[8]; freshet_nest_next(&nest, row, COUNT_OF(row));) {
        json_t *object = json_of_row(row, count ? names : WORDS("item"), count ? count : 1);
        json_array_append(walked, count ? object : json_object_get(object, "item"));
    }
    cr_assert(json_equal(printed, json_is_object(printed) ? json_array_get(walked, 0) : walked));
    json_decref(walked);
    return json_incref(printed);
}

static json_t *json_of_row(const freshet_value *row, const char *const *names, size_t count)
{
    json_t *object = scratch_json(json_object());
    for (size_t i = 0; i < count; i++) {
        cr_assert(row[i].type != FRESHET_TEXT || row[i].text[row[i].size] == '\0');
        json_object_set_new(object, names[i],
                            row[i].type == FRESHET_NEST   ? json_of_nest(row[i])
                            : row[i].type == FRESHET_TEXT ? json_stringn(row[i].text, row[i].size)
                            : row[i].type == FRESHET_INTEGER ? json_integer(row[i].integer)
                                                             : json_null());
    }
    return object;
}

static json_t *json_of_table_row(const freshet_table *table, const freshet_value *row)
{
    const char *names[8];
    size_t count = 0;
    while ((names[count] = freshet_table_column(table, count)))
        count++;
    return json_of_row(row, names, count);
}

static json_t *json_of_table(const freshet_table *table)
{
    json_t *rows = scratch_json(json_array());
    for (size_t i = 0; i < freshet_table_size(table); i++)
        json_array_append(rows, json_of_table_row(table, freshet_table_row(table, i)));
    return rows;
}

struct mirror {
    const char *query;
    const char *mode; /* NULL leaves it to the table. */
    freshet_table *table;
    json_t *told; /* The table's rows by its callbacks alone, in no order. */
};

static size_t index_in(const json_t *rows, const json_t *row)
{
    size_t index = 0;
    while (index < json_array_size(rows) && !json_equal(json_array_get(rows, index), row))
        index++;
    return index;
}

static void follow_change(void *context, freshet_table *table, const freshet_change *change)
{
    json_t *told = ((struct mirror *)context)->told;
    for (size_t i = 0; i < change->removed_count; i++)
        cr_assert_eq(
            json_array_remove(told, index_in(told, json_of_table_row(table, change->removed[i]))),
            0);
    for (size_t i = 0; i < change->added_count; i++)
        json_array_append(told, json_of_table_row(table, change->added[i]));
}

static void check_mirror(freshet_client *client, const struct mirror *mirror)
{
    json_t *wanted = json_object_get(ask(client, "%s", mirror->query), "rows");
    json_t *actual = json_of_table(mirror->table), *told = scratch_json(json_copy(mirror->told));
    cr_assert(json_equal(actual, wanted), "%s\nwanted %s\n   got %s", mirror->query, dump(wanted),
              dump(actual));
    size_t nth = 0;
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        json_t *row = json_array_get(wanted, i);
        cr_assert_eq(json_array_remove(told, index_in(told, row)), 0);
        if (strcmp(text_at(row, "title"), "x0") == 0)
            cr_assert_eq(freshet_table_find(mirror->table, "title", freshet_text("x0"), nth++),
                         freshet_table_row(mirror->table, i));
    }
    cr_assert_eq(json_array_size(told), 0);
    cr_assert_null(freshet_table_find(mirror->table, "title", freshet_text("x0"), nth));
}

static uint64_t commit_at_random(freshet_client *client, struct random *random)
{
    static const char *const forms[] = {
        "['set', 't%d', 'title', 'x%d']",     "['assert', 't%d', 'title', 'x%d']",
        "['set', 't%d', 'rank', %d]",         "['set', 't%d', 'owner', 'u%d']",
        "['set', 'u%d', 'name', 'n%d']",      "['set', 'c%d', 'on', 't%d']",
        "['set', 'c%d', 'seq', %d]",          "['set', 'c%d', 'text', 'a\\u0001%d']",
        "['retract', 't%d', 'title', 'x%d']", "['retract', 'c%d', 'on', 't%d']"};
    struct buffer ops = {0};
    for (size_t count = 1 + random_below(random, 5); count; count--) {
        int entity = (int)random_below(random, 6), value = (int)random_below(random, 3);
        buffer_printf(&ops, RANDOM_PICK(random, forms), entity, value);
        buffer_put_text(&ops, count > 1 ? "," : "");
    }
    uint64_t position = commit(client, "%s", buffer_text(&ops));
    buffer_free(&ops);
    return position;
}

static void open_mirror(freshet_client *client, struct mirror *mirror)
{
    const char *request = mirror->mode
                              ? quoted("{'query': %s, 'mode': '%s'}", mirror->query, mirror->mode)
                              : quoted("%s", mirror->query);
    OK(freshet_table_open(client, request, follow_change, mirror, &mirror->table, &error));
}

/* A ticket may have two titles, so its key repeats. */
Test(nests, tables_equal_one_shot_results_through_random_edits_and_a_saved_file)
{
    struct server *server = server_start(NULL);
    freshet_client *writer = connect_to(server), *client = connect_to(server);
    struct mirror mirrors[] = {
        {.query = TICKETS},
        {.query = BY_RANK},
        {.query =
             "{'query': " BY_RANK ", 'window': {'limit': 9, 'orderBy': [{'variable': '?title'}]}}"},
        {.query = BY_RANK, .mode = "snapshots"},
        {.query = "{'query': " TICKETS ", 'window': {'limit': 3, 'offset': 1}}"},
        {.query =
             "{'find': [" COMMENTS ", '?t', '?title'], 'where': [['?t', 'title', '?title'],"
             " ['?t', 'rank', '?rank']], 'orderBy': [{'variable': '?rank', 'direction': 'desc'}]}"},
        {.query =
             "{'find': ['?title', '?t'], 'key': ['?t'], 'where': [['?t', 'title', '?title']]}"}};
    struct mirror *end = mirrors + COUNT_OF(mirrors);
    for (struct mirror *mirror = mirrors; mirror < end; mirror++) {
        mirror->told = scratch_json(json_array());
        open_mirror(client, mirror);
    }
    const char *path = scratch_printf("%s/tables", server->data);
    struct random random = {.seed = random_seeds(1).first};
    for (int round = 1; round <= 150; round++) {
        bool reopens = round % 50 == 0;
        if (reopens) {
            OK(freshet_save_tables(client, path, &error));
            for (struct mirror *mirror = mirrors; mirror < end; mirror++)
                freshet_table_close(mirror->table);
        }
        uint64_t position;
        do
            position = commit_at_random(writer, &random);
        while (random_chance(&random, 40));
        if (reopens) {
            OK(freshet_load_tables(client, path, &error));
            for (struct mirror *mirror = mirrors; mirror < end; mirror++)
                open_mirror(client, mirror);
        }
        OK(freshet_wait(client, position, &error));
        for (struct mirror *mirror = mirrors; mirror < end; mirror++)
            check_mirror(writer, mirror);
    }
}

static void check_order(void *context, freshet_table *table, const freshet_change *change)
{
    (void)table;
    for (size_t i = 1; i < change->added_count; i++)
        cr_assert_gt(change->added[i - 1]->integer, change->added[i]->integer);
    for (size_t i = 1; i < change->removed_count; i++)
        cr_assert_gt(change->removed[i - 1]->integer, change->removed[i]->integer);
    *(size_t *)context += change->removed_count;
}

Test(nests, a_table_keeps_its_order_and_index_when_many_rows_come_between_two)
{
    freshet_client *client = connect_to(server_start(NULL));
    commit(client,
           "['put', 'a', {'title': 1, 'rank': -1}], ['put', 'z', {'title': -600, 'rank': 600}]");
    freshet_table *table;
    size_t removed = 0;
    OK(freshet_table_open(client, quoted(BY_RANK), check_order, &removed, &table, &error));
    OK(freshet_wait(client, head_of(client), &error));
    cr_assert(freshet_table_find(table, "title", freshet_integer(-600), 0));
    OK(freshet_wait(client,
                    commit_each(client, 600, "['put', 't%1$d', {'title': -%1$d, 'rank': %1$d}]"),
                    &error));
    for (int i = -1; i <= 600; i++) {
        cr_assert_eq(freshet_table_row(table, (size_t)i + 1)->integer, -i);
        cr_assert_eq(freshet_table_find(table, "title", freshet_integer(-i), 0),
                     freshet_table_row(table, (size_t)i + 1));
    }
    OK(freshet_wait(client, commit_each(client, 600, "['retract', 't%1$d']"), &error));
    cr_assert_eq(removed, 600);
}

Test(nests, a_replay_gives_the_same_bytes_after_a_restart)
{
    struct server *server = server_start(NULL);
    freshet_client *client = connect_to(server);
    const char *const queries[] = {TICKETS, BY_RANK};
    struct feed *live[COUNT_OF(queries)];
    for (size_t i = 0; i < COUNT_OF(queries); i++)
        live[i] = watch(client, "{'query': %s, 'mode': 'patches'}", queries[i]);
    struct random random = {.seed = 2};
    uint64_t position = 0;
    for (int round = 0; round < 80; round++)
        position = commit_at_random(client, &random);
    catch_up(client, position);
    server_stop(server);
    server_restart(server, NULL);
    client = connect_to(server);
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        struct feed *replay =
            watch(client, "{'query': %s, 'mode': 'patches', 'resume': '%s', 'haveRows': true}",
                  queries[i], text_at(json_array_get(live[i]->events, 0), "resume"));
        catch_up(client, position);
        json_array_remove(live[i]->lines, 0);
        cr_assert_gt(json_array_size(replay->lines), 10);
        cr_assert(json_equal(replay->lines, live[i]->lines));
    }
}

static void write_rows(void *context, freshet_call *call)
{
    freshet_table *table = freshet_call_query(call, context, NULL, 0);
    size_t column = freshet_table_column(table, 2) ? 2 : 0;
    freshet_call_write(call, "[");
    for (size_t i = 0; i < freshet_table_size(table); i++)
        freshet_call_writef(call, i ? ",?" : "?", freshet_table_row(table, i) + column, 1);
    freshet_call_write(call, "]");
}

Test(nests, a_live_function_reads_nests_and_runs_again_when_rows_only_move)
{
    struct server *server = server_start(NULL);
    freshet_client *client = connect_to(server);
    add_ticket(client);
    commit(client, "['set', 't', 'rank', 1], ['put', 's', {'title': 'Leak', 'rank': 2}]");
    freshet_function functions[] = {{"comments", write_rows, (void *)quoted(TICKETS)},
                                    {"titles", write_rows, (void *)quoted(BY_RANK)}};
    freshet_service *service;
    OK(freshet_service_start(&(freshet_options){.creds = server->creds}, functions,
                             COUNT_OF(functions), &service, &error));
    struct feed *comments = watch(client, "{'function': 'comments'}");
    struct feed *titles = watch(client, "{'function': 'titles'}");
    commit(client, "['set', 't', 'rank', 3], ['set', 'a', 'text', 'cold']");
    feed_await(comments, 2);
    feed_await(titles, 2);
    assert_member(last_event(comments), "value", "[[], [{'c': 'a', 'text': 'cold'}]]");
    assert_member(last_event(titles), "value", "['Leak', 'Fire']");
    freshet_service_stop(service);
}
