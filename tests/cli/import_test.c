#include <criterion/criterion.h>
#include <pty.h>
#include <stdio.h>
#include <unistd.h>

#include "base/json.h"
#include "cli/import/progress.h"
#include "cli/import/spelling.h"
#include "tests/support/random.h"
#include "tests/support/scratch.h"
#include "tests/support/server.h"

TestSuite(import, .timeout = 60);

#define IMPORT(server, file, ...) \
    command_run(server, file, WORDS("import", "--entity", "t", __VA_ARGS__))
#define BYTES(literal) slice_of(literal, sizeof literal - 1)

static char *keep_text(struct buffer *buffer)
{
    return scratch_keep((char *)buffer_text(buffer), free);
}

static json_t *ask(const struct server *server, const char *request)
{
    struct outcome outcome = command_run(server, request, WORDS("query"));
    cr_assert_eq(outcome.status, 0, "%s%s", outcome.out, outcome.err);
    return scratch_json(json_loads(outcome.out, JSON_ALLOW_NUL, NULL));
}

/* The facts that hold at an instant, a line each, in order. */
static const char *facts_at(const struct server *server, const char *instant)
{
    json_t *result =
        ask(server, scratch_printf("{\"query\": {\"find\": [\"?e\", \"?a\", \"?v\"], \"where\": "
                                   "[[\"?e\", \"?a\", \"?v\"]]},"
                                   " \"validTime\": {\"mode\": \"fixed\", \"at\": \"%s\"}}",
                                   instant));
    struct buffer text = {0};
    struct buffer value = {0};
    struct error error;
    size_t i;
    json_t *row;
    json_array_foreach(json_object_get(result, "rows"), i, row)
    {
        buffer_printf(&text, "%s %s ", json_string_value(json_object_get(row, "e")),
                      json_string_value(json_object_get(row, "a")));
        buffer_clear(&value);
        cr_assert_eq(json_to_value(json_object_get(row, "v"), &value, ERROR_USAGE, &error), 0);
        json_put_value(&text, buffer_slice(&value));
        buffer_put_byte(&text, '\n');
    }
    buffer_free(&value);
    return keep_text(&text);
}

static const char *facts(const struct server *server)
{
    return facts_at(server, "2000-01-01");
}

static void has(const char *text, const char *part)
{
    cr_assert(strstr(text, part), "no `%s` in:\n%s", part, text);
}

static const char *accepted(struct outcome outcome)
{
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    return outcome.out;
}

static void refused(struct outcome outcome, const char *const *parts)
{
    cr_assert_eq(outcome.status, 1, "status %d: %s%s", outcome.status, outcome.out, outcome.err);
    for (; *parts; parts++)
        has(outcome.err, *parts);
}

static const char *save(const char *name, struct slice bytes)
{
    const char *path = scratch_printf("%s/%s", scratch_folder(), name);
    FILE *file = fopen(path, "w");
    cr_assert(file && fwrite(bytes.data, bytes.size, 1, file) && !fclose(file));
    return path;
}

/* Enough rows for several commits, and for the checked rows to go to disk. */
enum { MANY = 30000 };

static const char *many_rows(const char *ending)
{
    struct buffer file = {0};
    buffer_put_text(&file, "id,note\r\n");
    for (int id = 1; id <= MANY; id++)
        buffer_printf(&file, "%d,\"né\r\n%d\"\r\n", id, id);
    buffer_put_text(&file, ending);
    return keep_text(&file);
}

static size_t count_notes(const struct server *server)
{
    return json_array_size(json_object_get(
        ask(server, "{\"query\": {\"find\": [\"?e\", \"?v\"], \"where\": [[\"?e\", \":t/note\", "
                    "\"?v\"]]}, \"maxRows\": 100000}"),
        "rows"));
}

Test(import, rows_become_entities_and_the_types_are_printed)
{
    struct server *server = server_start(NULL);
    const char *path = save("a.csv", BYTES("id,name,price,sold,by\n"
                                           "7,\"Say \"\"hi\"\", Zoë\",0.99,TRUE,3\n"
                                           "8,12\" single,2,false,\n"));
    cr_assert_str_eq(accepted(IMPORT(server, NULL, path, "--id", "id", "--ref", "by=artist")),
                     "{\"rows\":2,\"facts\":9,\"position\":1,\"headerLine\":1,\"types\":{"
                     "\"id\":\"number\",\"name\":\"text\",\"price\":\"number\","
                     "\"sold\":\"boolean\",\"by\":\"reference\"}}\n");
    cr_assert_str_eq(facts(server), "t:7 :t/by \"artist:3\"\nt:7 :t/id 7\n"
                                    "t:7 :t/name \"Say \\\"hi\\\", Zoë\"\n"
                                    "t:7 :t/price 0.99\nt:7 :t/sold true\n"
                                    "t:8 :t/id 8\nt:8 :t/name \"12\\\" single\"\n"
                                    "t:8 :t/price 2\nt:8 :t/sold false\n");
}

Test(import, a_file_gives_the_same_facts_however_it_was_saved)
{
    static const char *const files[] = {
        "a,b,c\nx y,,1.5\n\"p,\nq\",z,2\n",
        "a;b;c\nx y;;1.5\n\"p,\nq\";z;2\n",
        "a\tb\tc\nx y\t\t1.5\n\"p,\nq\"\tz\t2\n",
        "\xef\xbb\xbf\"a\",b,c\r\nx y,\"\",1.5\r\n\"p,\r\nq\",z,2\r\n",
        "a,b,c\rx y,,1.5\r\"p,\rq\",z,2",
        "\n \na , b , c\n,,\n x y , , 1.5\n\n\"p,\nq\", z, 2\n,,\n\n",
        "Stock list\na,b,c\nx y,,1.5\n\"p,\nq\",z,2\n",
        "Stock list,,\n,,\na,b,c\nx y,,1.5\n\"p,\nq\",z,2\n",
        "Stock, May\nSaved,today\n\na,b,c\nx y,,1.5\n\"p,\nq\",z,2\n",
        "Stock, old, and new, May\na;b;c\nx y;;1.5\n\"p,\nq\";z;2\n",
        "sep=;\na;b;c;\nx y;;1.5;\n\"p,\nq\";z;2;\n",
        "{\"a\":\"x y\",\"b\":null,\"c\":1.5}\r\n\r\n{\"c\":2.0,\"b\":\"z\",\"a\":\"p,\\nq\"}",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct server *server = server_start(NULL);
        accepted(IMPORT(server, files[i], "-"));
        cr_assert_str_eq(facts(server),
                         "t:1 :t/a \"x y\"\nt:1 :t/c 1.5\n"
                         "t:2 :t/a \"p,\\nq\"\nt:2 :t/b \"z\"\nt:2 :t/c 2\n",
                         "%s", files[i]);
        server_stop(server);
    }
}

Test(import, codes_stay_text_and_integers_keep_every_digit)
{
    struct server *server = server_start(NULL);
    const char *out = accepted(IMPORT(server,
                                      "big,huge,land,phone,zip\n"
                                      "9007199254740993,9223372036854775808,NA,+4930123,02134\n"
                                      "-9223372036854775808,1,,+331234,10001\n",
                                      "-"));
    has(out, "\"zip\":\"mostly numbers, but line 2 has \\\"02134\\\"\"");
    cr_assert_str_eq(facts(server),
                     "t:1 :t/big 9007199254740993\nt:1 :t/huge \"9223372036854775808\"\n"
                     "t:1 :t/land \"NA\"\nt:1 :t/phone \"+4930123\"\nt:1 :t/zip \"02134\"\n"
                     "t:2 :t/big -9223372036854775808\nt:2 :t/huge \"1\"\n"
                     "t:2 :t/phone \"+331234\"\nt:2 :t/zip \"10001\"\n");
}

Test(import, text_keeps_its_spaces_and_other_types_ignore_them)
{
    struct server *server = server_start(NULL);
    accepted(IMPORT(server, "id ,a,b,c,d\n k , x , 1.5 , true , \n  \n", "--id", "id"));
    cr_assert_str_eq(facts(server),
                     "t:k :t/a \" x \"\nt:k :t/b 1.5\nt:k :t/c true\nt:k :t/id \" k \"\n");
}

Test(import, type_overrides_the_choice)
{
    struct server *server = server_start(NULL);
    accepted(IMPORT(server,
                    "A,b,c\n1.10,007,1970-01-02\n2,+8,1970-01-01 00:01\n"
                    "3,,1970-01-01 01:00:01.5+01\n",
                    "--type", "a=text", "--type", "b=number", "--type", "c=time"));
    cr_assert_str_eq(facts(server), "t:1 :t/A \"1.10\"\nt:1 :t/b 7\nt:1 :t/c 86400000\n"
                                    "t:2 :t/A \"2\"\nt:2 :t/b 8\nt:2 :t/c 60000\n"
                                    "t:3 :t/A \"3\"\nt:3 :t/c 1500\n");
    refused(IMPORT(server, "a\n1\nn/a\n", "--type", "a=number"),
            WORDS("line 3", "\"n/a\"", "--type"));
}

Test(import, a_reference_written_as_a_decimal_finds_its_entity)
{
    struct server *server = server_start(NULL);
    accepted(IMPORT(server, "boss\n7.0\n007\n", "--ref", "boss=t"));
    cr_assert_str_eq(facts(server), "t:1 :t/boss \"t:7\"\nt:2 :t/boss \"t:007\"\n");
}

Test(import, an_ambiguous_number_is_refused_until_an_option_settles_it)
{
    struct server *server = server_start(NULL);
    const char *grouped = "n\n5\n\"1,234\"\n";
    const char *pointed = "k;n\n;5\n;1.234\n";
    refused(IMPORT(server, grouped, "-"), WORDS("line 3", "\"1,234\"", "--decimal"));
    refused(IMPORT(server, pointed, "-"), WORDS("line 3", "\"1.234\"", "--decimal"));
    refused(IMPORT(server, "n\n1.5\n\"2,5\"\n", "--type", "n=number"), WORDS("line 3", "\"2,5\""));
    cr_assert_str_empty(facts(server));

    accepted(IMPORT(server, grouped, "--decimal", "point"));
    has(facts(server), "t:2 :t/n 1234\n");
    accepted(IMPORT(server, grouped, "--decimal", "comma"));
    has(facts(server), "t:2 :t/n 1.234\n");
    accepted(IMPORT(server, pointed, "--decimal", "comma"));
    has(facts(server), "t:2 :t/n 1234\n");
    accepted(IMPORT(server, grouped, "--type", "n=text"));
    has(facts(server), "t:2 :t/n \"1,234\"\n");
}

Test(import, an_ambiguous_date_is_refused_until_an_option_settles_it)
{
    struct server *server = server_start(NULL);
    static const char *const dates[] = {"01/02/1970", "45323", "1700000000", "2023-02-31"};
    for (size_t i = 0; i < COUNT_OF(dates); i++)
        refused(IMPORT(server, scratch_printf("d\n1970-01-01\n%s\n", dates[i]), "--type", "d=time"),
                WORDS("line 3", dates[i], "--date-format"));
    refused(IMPORT(server, "d\n31/02/1970\n", "--type", "d=time", "--date-format", "%d/%m/%Y"),
            WORDS("line 2", "31/02/1970"));
    refused(IMPORT(server, "d\n01/02/70\n", "--type", "d=time", "--date-format", "%d/%m/%Y"),
            WORDS("line 2", "01/02/70"));
    cr_assert_str_empty(facts(server));

    setenv("TZ", "EST5EDT", 1);
    accepted(IMPORT(server, "d\n01/02/1970\n", "--type", "d=time", "--date-format", "%m/%d/%Y"));
    cr_assert_str_eq(facts(server), "t:1 :t/d 86400000\n");
    accepted(IMPORT(server, "d\n1700000000\n", "--type", "d=time", "--date-format", "%s"));
    cr_assert_str_eq(facts(server), "t:1 :t/d 1700000000000\n");
    accepted(IMPORT(server, "d\n45323\n", "--type", "d=time", "--date-format", "ms"));
    cr_assert_str_eq(facts(server), "t:1 :t/d 45323\n");
}

Test(import, a_bad_file_is_named_by_its_line_and_changes_nothing)
{
    static const char *const cases[][4] = {
        {"id,a\n1,x\n2,y\n\n1,z\n2,w\n", "line 5: duplicate id \"1\"", "line 2", "--id"},
        {"id,a\n9,x\n10,y\n10,z\n", "line 4: duplicate id \"10\"", "line 3"},
        {"id,a\n1,x\n,y\n", "line 3", "no id"},
        {"id,a\n1,\"x\ny\"\n2,Smith, Jo\n", "line 4", "\" Jo\"", "--separator"},
        {"id,a\nk,Smith, Jo\n", "line 2", "3 cells"},
        {"id,a\nk,Smith, Jo\nl,Doe, Al\n", "line 2", "3 cells"},
        {"id,a\n1,\"x\n2,y\n", "line 2", "none closes"},
        {"id,a\n1,\"x\" y\n2,\"z\"\n", "line 2", "closing quote"},
        {"id,a,a\n1,x,y\n", "line 1", "two columns are named \"a\""},
        {"id,,a\n1,,x\n2,y,z\n", "line 3", "\"y\"", "no name"},
        {"id,a\n1,x\n2,y\nPage 1 of 1\n", "line 4", "Page 1 of 1"},
        {"id,a\n1,5\n2,6\nTotal,11\n", "line 4", "\"Total\"", "--type"},
        {"1,x\n2,y\n", "line 1", "--header-line"},
        {"id,a;b\n1,x;y\n", "line 1", "--separator"},
        {"id,a\n1,x\n2,caf\xe9\n", "line 3", "--encoding"},
        {"{\"id\":1}\n{\"id\":2,}\n", "line 2", "malformed JSON"},
        {"{\"id\":1}\n{\"id\":1.0}\n", "line 2", "duplicate id"},
        {"{\"id\":1}\n{\"id\":[2,3]}\n", "line 2", "several values"},
        {"{\"id\":1}\n{\"id\":2,\"a\":{\"b\":1}}\n", "line 2", "\"a\"", "nested"},
        {"{\"id\":1}\n7\n", "line 2", "not a JSON object"},
        {"[{\"id\":1}]\n", "line 1", "JSON array"},
        {"\n", "empty"},
    };
    struct server *server = server_start(NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        refused(IMPORT(server, cases[i][0], "--id", "id"),
                WORDS(cases[i][1], cases[i][2], cases[i][3]));
    cr_assert_str_empty(facts(server));
}

Test(import, the_layout_can_be_given)
{
    struct server *server = server_start(NULL);
    accepted(IMPORT(server, "\"Best\" of, all, time\n2024;a,b\n1;x,y\n", "--header-line", "2",
                    "--separator", "semicolon"));
    cr_assert_str_eq(facts(server), "t:1 :t/2024 1\nt:1 :t/a,b \"x,y\"\n");
}

Test(import, wrong_usage_is_status_two)
{
    const char *file = "id,a\n1,x\n";
    struct outcome outcome = IMPORT(NULL, file, "--id", "key");
    cr_assert_eq(outcome.status, 2);
    has(outcome.err, "no column is named \"key\"; there are \"id\", \"a\"");
    cr_assert_eq(IMPORT(NULL, "{\"a\":1}\n", "--valid-to", "end").status, 2);
    cr_assert_eq(IMPORT(NULL, file, "--type", "a=colour").status, 2);
    cr_assert_eq(IMPORT(NULL, file, "--type", "a=text", "--ref", "a=t").status, 2);
    cr_assert_eq(IMPORT(NULL, file, "--ref", "a").status, 2);
    cr_assert_eq(IMPORT(NULL, file, "--encoding", "runes").status, 2);
    cr_assert_eq(IMPORT(NULL, NULL, scratch_folder()).status, 2);
    cr_assert_eq(command_run(NULL, file, WORDS("import")).status, 2);
}

Test(import, other_encodings_are_converted_when_named)
{
    struct server *server = server_start(NULL);
    const char *wide = save("wide.csv", BYTES("\xff\xfen\0\r\0\n\0\xe9\0\r\0\n\0"));
    const char *unmarked = save("unmarked.csv", BYTES("n\0\n\0x\0\n\0"));
    refused(IMPORT(server, NULL, wide), WORDS("line 1", "--encoding"));
    refused(IMPORT(server, NULL, unmarked), WORDS("line 1", "--encoding"));
    refused(IMPORT(server, "n\nx\n\x81\n", "--encoding", "windows-1252"), WORDS("line 3"));
    accepted(IMPORT(server, NULL, wide, "--encoding", "utf-16"));
    cr_assert_str_eq(facts(server), "t:1 :t/n \"é\"\n");
    accepted(IMPORT(server, "n\n\x80 5", "--encoding", "windows-1252"));
    cr_assert_str_eq(facts(server), "t:1 :t/n \"€ 5\"\n");
}

Test(import, json_values_keep_their_types_and_arrays_are_several)
{
    struct server *server = server_start(NULL);
    has(accepted(
            IMPORT(server,
                   "{\"id\":\"a\",\"n\":9007199254740993,\"v\":[\"1\",2.5,true],\"r\":[1,\"b\"]}\n"
                   "{\"id\":\"b\",\"v\":[],\"s\":\"12\"}\n",
                   "--id", "id", "--ref", "r=t")),
        "\"v\":\"mixed\"");
    cr_assert_str_eq(facts(server), "t:a :t/id \"a\"\nt:a :t/n 9007199254740993\n"
                                    "t:a :t/r \"t:1\"\nt:a :t/r \"t:b\"\n"
                                    "t:a :t/v 2.5\nt:a :t/v true\nt:a :t/v \"1\"\n"
                                    "t:b :t/id \"b\"\nt:b :t/s \"12\"\n");
}

Test(import, importing_again_changes_only_what_was_edited)
{
    struct server *server = server_start(NULL);
    accepted(IMPORT(server, "a,b\nx,y\nv,w\n", "-"));
    const char *first = facts(server);
    accepted(IMPORT(server, "a,b\nx,y\nv,w\n", "-"));
    cr_assert_str_eq(facts(server), first);
    accepted(IMPORT(server, "a,b\nz,\n", "-"));
    cr_assert_str_eq(facts(server), "t:1 :t/a \"z\"\nt:2 :t/a \"v\"\nt:2 :t/b \"w\"\n");
}

#define IMPORT_TIMED(server, rows) \
    IMPORT(server, "id,from,to\n" rows, "--id", "id", "--valid-from", "from", "--valid-to", "to")

Test(import, each_row_holds_over_its_interval)
{
    struct server *server = server_start(NULL);
    for (int round = 0; round < 2; round++) {
        accepted(IMPORT_TIMED(server, "a,1970-01-03,\na,1970-01-02,1970-01-03\nb,,1970-01-02\n"));
        cr_assert_str_eq(facts_at(server, "1970-01-01"), "t:b :t/id \"b\"\nt:b :t/to 86400000\n");
        cr_assert_str_eq(facts_at(server, "1970-01-02"),
                         "t:a :t/from 86400000\nt:a :t/id \"a\"\nt:a :t/to 172800000\n");
        cr_assert_str_eq(facts_at(server, "1970-01-03"),
                         "t:a :t/from 172800000\nt:a :t/id \"a\"\n");
    }
}

Test(import, an_empty_or_overlapping_interval_is_refused)
{
    refused(IMPORT_TIMED(NULL, "a,2020-01-01,2020-01-01\n"), WORDS("line 2", "not before"));
    refused(IMPORT_TIMED(NULL, "a,,2019-01-01\na,2021-01-01,\na,2020-01-01,2021-01-02\n"),
            WORDS("line 4", "line 3", "overlapping"));
}

Test(import, a_fault_at_the_end_of_a_long_pipe_changes_nothing)
{
    struct server *server = server_start(NULL);
    refused(IMPORT(server, many_rows("17,again\n"), "--id", "id"),
            WORDS(scratch_printf("line %d:", 2 * MANY + 2), "line 34"));
    cr_assert_eq(count_notes(server), 0);
    accepted(IMPORT(server, many_rows(""), "--id", "id", "--encoding", "utf-8"));
    cr_assert_eq(count_notes(server), MANY);
}

Test(import, a_refusal_midway_says_how_far_it_got)
{
    struct server *server = server_start(NULL);
    accepted(IMPORT(server, scratch_printf("id,to\n%d,2999-01-01\n", MANY), "--id", "id",
                    "--valid-to", "to"));
    struct outcome outcome = IMPORT(server, many_rows(""), "--id", "id");
    size_t committed = count_notes(server);
    cr_assert(committed > 0 && committed < MANY);
    refused(outcome, WORDS("commit.conflict", scratch_printf("%zu of %d rows", committed, MANY),
                           scratch_printf("above line %zu", 2 * committed + 2)));
}

Test(import, an_oversize_cell_is_refused)
{
    const char *file = scratch_printf("a\nx\n%0*d\n", VALUE_TEXT_BYTES_MAX + 1, 0);
    refused(IMPORT(NULL, file, "-"), WORDS("too_large", "line 3"));
}

Test(import, a_missing_temporary_folder_is_named)
{
    const char *path = save("many.csv", slice_of_text(many_rows("")));
    const char *missing = scratch_printf("%s/missing", scratch_folder());
    setenv("TMPDIR", missing, 1);
    refused(IMPORT(NULL, NULL, path), WORDS(missing, "TMPDIR"));
}

Test(import, decimals_are_read_as_strtod_reads_them)
{
    struct random random = {.seed = 1};
    for (int i = 0; i < 100000; i++) {
        char text[64];
        unsigned long long whole = random_next(&random) >> (12 + random_below(&random, 52));
        unsigned long long part = random_next(&random) >> random_below(&random, 64);
        snprintf(text, sizeof text, "%s%llu.%0*llu", i % 2 ? "-" : "", whole,
                 (int)random_below(&random, 18), part);
        struct spelled_number spelled;
        cr_assert(spelling_read_number(slice_of_text(text), '.', &spelled) &&
                      spelled.number.real == strtod(text, NULL),
                  "%s", text);
    }
}

Test(import, what_only_resembles_a_number_is_none)
{
    static const char *const texts[] = {"",    "-",     ".",      "5.",    "1e",    "0x1f",  "NaN",
                                        "inf", "1e999", "1e-999", "1.2.3", "12,34", "0,123", "1 2"};
    struct spelled_number spelled;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        cr_assert_not(spelling_read_number(slice_of_text(texts[i]), '.', &spelled), "%s", texts[i]);
}

Test(import, a_terminal_gets_a_progress_bar)
{
    int screen;
    int terminal;
    cr_assert_eq(openpty(&screen, &terminal, NULL, NULL, NULL), 0);
    int saved = dup(STDERR_FILENO);
    dup2(terminal, STDERR_FILENO);
    struct progress progress = progress_start("checking", 10);
    progress_update(&progress, 5, 1234);
    dup2(saved, STDERR_FILENO);
    char shown[200] = "";
    for (size_t size = 0; !strstr(shown, "rows");)
        size += (size_t)read(screen, shown + size, 1);
    has(shown, "[===============               ]  50%  1234 rows");
}

Test(import, a_rate_ceiling_only_slows_it)
{
    struct server *server = server_start(WORDS("--tenant-commit-rate-ceiling", "4"));
    accepted(IMPORT(server, many_rows(""), "--id", "id"));
    cr_assert_eq(count_notes(server), MANY);
}
