#include <criterion/criterion.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/system/process.h"
#include "base/value/json.h"
#include "client-lib/freshet.h"
#include "connectors/common/progress.h"
#include "connectors/import/read/spelling.h"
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
    struct error error;
    return scratch_json(json_parse(slice_of_text(outcome.out), ERROR_USAGE, &error));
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
        "a|b|c\nx y||1.5\n\"p,\nq\"|z|2\n",
        "sep=|\na|b|c\nx y||1.5\n\"p,\nq\"|z|2\n",
        "a^b^c\nx y^^1.5\n\"p,\nq\"^z^2\n",
        "\"a\" \"b\" \"c\"\n\"x y\" \"\" 1.5\n\"p,\nq\" \"z\" 2\n",
        ",a,b,c\n,x y,,1.5\n,\"p,\nq\",z,2\n",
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
                     "t:1 :t/big 9007199254740993\nt:1 :t/huge 9223372036854775808\n"
                     "t:1 :t/land \"NA\"\nt:1 :t/phone \"+4930123\"\nt:1 :t/zip \"02134\"\n"
                     "t:2 :t/big -9223372036854775808\nt:2 :t/huge 1\n"
                     "t:2 :t/phone \"+331234\"\nt:2 :t/zip \"10001\"\n");
}

Test(import, a_bar_or_a_space_within_cells_is_text)
{
    struct server *server = server_start(NULL);
    accepted(IMPORT(server, "id,genres\n1,a|b|c\n2,d|e|f\n", "-"));
    has(facts(server), "t:2 :t/genres \"d|e|f\"\n");
    accepted(IMPORT(server, "full name\nAnn Lee\nBo Li\n", "-"));
    has(facts(server), "t:2 :t/full name \"Bo Li\"\n");
    accepted(IMPORT(server, "x:y\n1:2\n", "--separator", ":"));
    has(facts(server), "t:1 :t/y 2\n");
}

Test(import, row_labels_of_r_and_pandas_are_the_column_row)
{
    static const char *const files[][2] = {
        {"\"\",\"name\",\"n\"\n\"k\",\"Ann\",3\n\"l\",\"Bo\",4\n", "-"},
        {",name,n\nk,Ann,3\nl,Bo,4\n", "-"},
        {"\"name\" \"n\"\n\"k\" \"Ann\" 3\n\"l\" \"Bo\" 4\n", "-"},
        {"\"name\",\"n\"\n\"k\",\"Ann\",3\n\"l\",\"Bo\",4\n", "-"},
        {"name\tn\nk\tAnn\t3\nl\tBo\t4\n", "-"},
        {"name,n\nk,Ann,3\nl,Bo,4\n", "--row-labels"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct server *server = server_start(NULL);
        accepted(IMPORT(server, files[i][0], "--id", "row", files[i][1]));
        cr_assert_str_eq(facts(server),
                         "t:k :t/n 3\nt:k :t/name \"Ann\"\nt:k :t/row \"k\"\n"
                         "t:l :t/n 4\nt:l :t/name \"Bo\"\nt:l :t/row \"l\"\n",
                         "%s", files[i][0]);
        server_stop(server);
    }
    struct server *server = server_start(NULL);
    accepted(IMPORT(server, ",row\n0,x\n", "-"));
    cr_assert_str_eq(facts(server), "t:1 :t/row \"x\"\nt:1 :t/row_ 0\n");
}

Test(import, the_choice_of_a_type_keeps_different_cells_different)
{
    static const char *const pairs[][2] = {{"1.1", "1.10"}, {"2", "2.0"},  {"1E3", "1000"},
                                           {"0", "-0"},     {"0.5", ".5"}, {"true", "TRUE"}};
    struct server *server = server_start(NULL);
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        const char *a = pairs[i][0], *b = pairs[i][1];
        has(accepted(IMPORT(server, scratch_printf("v\n%s\n%s\n", a, b), "-")),
            scratch_printf("\\\"%s\\\" on line 2 and \\\"%s\\\" on line 3 would be equal", a, b));
        cr_assert_str_eq(facts(server), scratch_printf("t:1 :t/v \"%s\"\nt:2 :t/v \"%s\"\n", a, b));
    }
    accepted(IMPORT(server, "v\n1.1\n1.10\n", "--type", "v=number"));
    cr_assert_str_eq(facts(server), "t:1 :t/v 1.1\nt:2 :t/v 1.1\n");
    /* Spellings may vary while the numbers do, and each column stands alone. */
    has(accepted(IMPORT(server, "v,w\n1.10,1.1\n1.2,1.20\n1e3,1000\n1.10,1e1\n", "-")),
        "\"types\":{\"v\":\"number\",\"w\":\"number\"}}");
}

Test(import, a_column_that_looks_like_numbers_but_is_text_gets_a_note)
{
    static const char *const noted[] = {"007\n008",      "$5\n€ 6",  "12%\n7%",
                                        "1 234\n5 678",  "(5)\n(6)", "12 kg\n3 kg",
                                        "NA\nNA\nNA\n5", "−5\n−6",   "３．５\n４"};
    static const char *const plain[] = {"2027-06-01\n2027-06-02", "a\nb\n5", "NA\nNA", "A1\nB2"};
    struct server *server = server_start(NULL);
    for (size_t i = 0; i < COUNT_OF(noted); i++)
        has(accepted(IMPORT(server, scratch_printf("v\n%s\n", noted[i]), "-")),
            "looks like numbers, but line 2 has");
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        has(accepted(IMPORT(server, scratch_printf("v\n%s\n", plain[i]), "-")), "\"text\"}}");
}

Test(import, numbers_keep_every_digit_and_times_their_microseconds)
{
    static const char *const files[] = {
        "a,b,c,t,u\n0.12345678901234567890123,-123456789012345678901234567890,9007199254740993.5,"
        "2026-06-01 00:00:00.123456Z,1969-12-31T23:59:59.999999Z\n",
        "{\"a\":0.12345678901234567890123,\"b\":-123456789012345678901234567890,"
        "\"c\":9007199254740993.5,\"t\":1780272000123.456,\"u\":\"1969-12-31 23:59:59.999999\"}\n"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct server *server = server_start(NULL);
        accepted(IMPORT(server, files[i], "--type", "t=time", "--type", "u=time"));
        cr_assert_str_eq(facts(server),
                         "t:1 :t/a 0.12345678901234567890123\n"
                         "t:1 :t/b -123456789012345678901234567890\nt:1 :t/c 9007199254740993.5\n"
                         "t:1 :t/t 1780272000123.456\nt:1 :t/u -0.001\n");
    }
    refused(IMPORT(NULL, "{\"a\":1e10000}\n", "-"), WORDS("line 1"));
}

static freshet_client *client_of(const struct server *server)
{
    freshet_client *client;
    cr_assert_eq(freshet_connect(&(freshet_options){.creds = server->creds}, &client, NULL), 0);
    return client;
}

/* What is recorded of `t`: its key, and each attribute's values in the order of their keys. */
static const char *recorded(const struct server *server)
{
    freshet_client *client = client_of(server);
    freshet_event *answer;
    cr_assert_eq(freshet_declarations(client, "t", &answer, NULL), 0);
    json_t *all = scratch_json(json_loads(freshet_event_json(answer, NULL), 0, NULL));
    freshet_event_free(answer);
    freshet_close(client);
    json_t *declaration = json_object_get(json_object_get(all, "declarations"), "t");
    json_object_del(declaration, "private");
    char *text = scratch_keep(json_dumps(declaration, JSON_COMPACT | JSON_SORT_KEYS), free);
    char *to = text;
    for (const char *at = text; *at; at++)
        if (*at != '"')
            *to++ = *at;
    *to = '\0';
    return text;
}

Test(import, it_records_what_holds_for_every_file_so_far)
{
    struct server *server = server_start(NULL);
    accepted(IMPORT(server, "id,zip,by,at\n1,007,3,2027-01-01\n2,8,,2027-01-02\n", "--id", "id",
                    "--ref", "by=user", "--type", "at=time"));
    cr_assert_str_eq(recorded(server),
                     "{attributes:[{name::t/id,required:true,type:number},"
                     "{name::t/zip,required:true,type:text},"
                     "{name::t/by,references:user,type:reference},"
                     "{name::t/at,required:true,type:instant}],key:[id],source:import}");
    /* The same entities: this corrects one column, and leaves the others. */
    accepted(IMPORT(server, "id,zip\n2,8\n1,007\n", "--id", "id", "--type", "zip=number"));
    has(recorded(server), "{name::t/zip,required:true,type:number},{name::t/by,references:user,"
                          "type:reference},{name::t/at,required:true,type:instant}]");
    for (int round = 0; round < 2; round++) {
        accepted(IMPORT(server, "{\"id\":3,\"zip\":\"N1\",\"tags\":[\"a\",\"b\"]}", "--id", "id"));
        cr_assert_str_eq(recorded(server),
                         "{attributes:[{name::t/id,required:true,type:number},"
                         "{name::t/zip,required:true,type:any},"
                         "{name::t/by,references:user,type:reference},{name::t/at,type:instant},"
                         "{many:true,name::t/tags,type:text}],key:[id],source:import}");
    }
}

Test(import, it_leaves_what_another_source_has_recorded)
{
    struct server *server = server_start(NULL);
    accepted(command_run(server, "{\"ops\":[[\"declare\",\"t\",{\"source\":\"postgres\"}]]}",
                         WORDS("commit")));
    accepted(IMPORT(server, "a\nx\n", "-"));
    cr_assert_str_eq(recorded(server), "{source:postgres}");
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

Test(import, a_refusal_midway_changes_nothing)
{
    struct server *server = server_start(NULL);
    accepted(IMPORT(server, scratch_printf("id,to\n%d,2999-01-01\n", MANY), "--id", "id",
                    "--valid-to", "to"));
    const char *before = facts(server), *declared = recorded(server);
    refused(IMPORT(server, many_rows(""), "--id", "id"),
            WORDS("commit.conflict", "nothing was imported"));
    cr_assert_eq(count_notes(server), 0);
    cr_assert_str_eq(facts(server), before);
    cr_assert_str_eq(recorded(server), declared);
}

/* What a watch of the number of notes has been told. */
struct count_reports {
    bool is_withheld;
    struct buffer counts;
};

static void note_count(void *context, const freshet_event *event)
{
    struct count_reports *reports = context;
    reports->is_withheld = freshet_event_error(event) != NULL;
    const char *count = strstr(freshet_event_json(event, NULL), "\"n\":");
    if (count)
        buffer_printf(&reports->counts, "%ld ", strtol(count + strlen("\"n\":"), NULL, 10));
}

Test(import, a_large_file_appears_at_one_position_and_an_interrupted_one_never)
{
    /* So slow that the import is still under way when it is seen to have begun. */
    struct server *server = server_start(WORDS("--tenant-commit-rate-ceiling", "1"));
    accepted(IMPORT(server, "id,note\n0,first\n", "--id", "id"));
    freshet_client *client = client_of(server);
    struct count_reports reports = {0};
    cr_assert_eq(freshet_watch(client,
                               "{\"find\": [\"?n\"], \"aggregate\": [[\"count\", \"?e\", \"?n\"]],"
                               " \"where\": [[\"?e\", \":t/note\", \"_\"]]}",
                               note_count, &reports, NULL, NULL),
                 0);
    while (!reports.counts.size)
        freshet_process(client, -1, NULL);

    const char *path = save("many.csv", slice_of_text(many_rows("")));
    pid_t importer = process_spawn(WORDS(FRESHET_BINARY, "import", path, "--entity", "t", "--id",
                                         "id", "--creds", server->creds),
                                   (const char *const *)environ,
                                   (int[]){STDIN_FILENO, STDERR_FILENO, STDERR_FILENO});
    while (!reports.is_withheld)
        freshet_process(client, -1, NULL);
    kill(importer, SIGINT);
    cr_assert_eq(process_wait(importer), 1);
    cr_assert_eq(count_notes(server), 1);
    while (reports.is_withheld)
        freshet_process(client, -1, NULL);

    buffer_clear(&reports.counts);
    accepted(command_run(
        server, NULL,
        WORDS("ceilings", "--tenant", "default", "--tenant-commit-rate-ceiling", "1000")));
    accepted(IMPORT(server, NULL, path, "--id", "id"));
    while (!reports.counts.size)
        freshet_process(client, -1, NULL);
    cr_assert_str_eq(keep_text(&reports.counts), scratch_printf("%d ", MANY + 1));
    freshet_close(client);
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

Test(import, a_decimal_is_read_as_a_double_only_if_that_keeps_its_digits)
{
    struct random random = {.seed = 1};
    int doubles = 0;
    for (int i = 0; i < 100000; i++) {
        char text[64];
        unsigned long long whole = random_next(&random) >> (12 + random_below(&random, 52));
        unsigned long long part = random_next(&random) >> random_below(&random, 64);
        snprintf(text, sizeof text, "%s%llu.%0*llu", i % 2 ? "-" : "", whole,
                 (int)random_below(&random, 18), part);
        struct spelled_number spelled;
        cr_assert(spelling_read_number(slice_of_text(text), '.', &spelled), "%s", text);
        if (spelled.is_long || spelled.number.is_integer)
            continue;
        struct decimal written, read;
        cr_assert_eq(decimal_parse(slice_of_text(text), &written), DECIMAL_OK);
        decimal_of_double(spelled.number.real, &read);
        cr_assert_eq(decimal_compare(&written, &read), 0, "%s", text);
        doubles++;
    }
    cr_assert_gt(doubles, 5000);
}

Test(import, what_only_resembles_a_number_is_none)
{
    static const char *const texts[] = {"",      "-",     ".",     "5.",      "1e",
                                        "0x1f",  "NaN",   "inf",   "1e10000", "1e-10000",
                                        "1.2.3", "12,34", "0,123", "1 2"};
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
