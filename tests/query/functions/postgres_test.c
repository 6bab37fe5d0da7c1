/* Functions and aggregates against a real PostgreSQL, on random operands near the hard cases. */
#include <inttypes.h>
#include <libpq-fe.h>
#include <math.h>
#include <signal.h>

#include "base/value/json.h"
#include "query/functions/scalar/scalar.h"
#include "tests/connectors/postgres/cluster.h"
#include "tests/support/random.h"
#include "tests/support/story.h"

enum { OPERANDS_MAX = 4, DRAWS = 400 };

static struct cluster cluster;
static PGconn *postgres;
static struct random dice;

/* The first cell as text; NULL for a null, no row or an error of class 22, which is bad data. */
static const char *sql(const char *statement, size_t count, const char *const *parameters)
{
    PGresult *result =
        PQexecParams(postgres, statement, (int)count, NULL, parameters, NULL, NULL, 0);
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    cr_assert(!state || strncmp(state, "22", 2) == 0, "%s: %s", statement,
              PQerrorMessage(postgres));
    const char *cell = PQntuples(result) && !PQgetisnull(result, 0, 0)
                           ? scratch_printf("%s", PQgetvalue(result, 0, 0))
                           : NULL;
    PQclear(result);
    return cell;
}

static void stop_postgres(void *unused)
{
    (void)unused;
    PQfinish(postgres);
    cluster_stop(&cluster, SIGQUIT);
}

static void start_postgres(void)
{
    cluster.folder = scratch_folder();
    cr_assert(cluster_start(&cluster, WORDS("--fsync=off", "--timezone=UTC")));
    scratch_keep(&cluster, stop_postgres);
    postgres = PQconnectdb(cluster.dsn);
    sql("create extension unaccent", 0, NULL);
    sql("create function instant(numeric) returns timestamptz return timestamptz 'epoch' + "
        "($1 || ' milliseconds')::interval",
        0, NULL);
    sql("create function ms(timestamptz) returns numeric return extract(epoch from $1) * 1000", 0,
        NULL);
}

TestSuite(against_postgres, .timeout = 120);

#define PICK(...) RANDOM_PICK(&dice, ((const char *const[]){__VA_ARGS__}))

static const char *draw_text(size_t most)
{
    const char *text = "";
    for (size_t count = random_below(&dice, most + 1); count--;)
        text = scratch_printf("%s%s", text,
                              PICK("a", "a", "b", "B", " ", " ", "1", "\n", "\x01", "é", "É", "ß",
                                   "ł", "œ", "Σ", "ά", "ё", "й", "が", "東", "😀", "İ", "ﬁ"));
    return text;
}

static const char *draw_number(void)
{
    return scratch_printf(
        "%s%s%s", PICK("", "-"),
        PICK("0", "1", "2", "7", "99", "950", "9223372036854775807", "9223372036854775808",
             "99999999999999999999999999999999999999999"),
        PICK("", "", ".5", ".25", ".995", ".049", ".00000000000000000000001", "e30", "e-30"));
}

/* Within a few half hours, days or months of a change of offset, a month's end or an era's. */
static const char *draw_instant(void)
{
    static const int64_t seconds[] = {1616893200,  1635642000, /* Paris, 2021 */
                                      1615705200,  1636264800, /* New York */
                                      1617462000,  1633188600, /* Lord Howe, by half an hour */
                                      1541300400,  1550368800, /* São Paulo, at midnight */
                                      1604206800,              /* Havana, back to midnight */
                                      1325239200,              /* Apia, by a day */
                                      1582934400,  1612051200,   1609459200,   0,
                                      -2208988800, -12219292800, -62135596800, 4118083200};
    static const int64_t days[] = {0, 0, 0, 1, -1, 7, -7, 28, -28, 30, -30, 31, -31};
    int64_t at = RANDOM_PICK(&dice, seconds) + RANDOM_PICK(&dice, days) * 86400;
    at += ((int64_t)random_below(&dice, 9) - 4) * 1800;
    return scratch_printf("%" PRId64 "%s", at * 1000 - (int64_t)random_below(&dice, 2),
                          PICK("", "", ".001", ".5", ".999"));
}

/* An operand as text. The letter is this file's own, and a capital one gives a number. */
static const char *draw(char letter)
{
    switch (letter) {
    case 'N':
        return draw_number();
    case 'W':
        return PICK("0", "1", "1", "-1", "-1", "2", "3", "-2", "12", "25", "-40");
    case 'I':
        return draw_instant();
    case 't':
        return draw_text(8);
    case 's':
        return draw_text(2);
    case 'd':
        return scratch_printf("%s%s%s", PICK("", " ", "x"), draw_number(), PICK("", "\n", "", "."));
    case 'z':
        return PICK("UTC", "America/Mexico_City", "Africa/Cairo", "America/Nuuk", "Europe/Dublin",
                    "Europe/Paris", "America/New_York", "Australia/Lord_Howe", "America/Sao_Paulo",
                    "America/Havana", "Pacific/Apia", "Asia/Kathmandu");
    case 'u':
        return PICK("microsecond", "millisecond", "second", "minute", "hour", "day", "day", "week",
                    "month", "quarter", "year");
    case 'p':
        return PICK("microsecond", "millisecond", "second", "minute", "hour", "day", "week",
                    "month", "quarter", "year", "isoyear", "dow", "isodow", "doy", "epoch",
                    "timezone");
    case 'l':
        return scratch_printf("%s%s",
                              PICK("2021-03-28", "2021-10-31", "2021-03-14", "2021-11-07",
                                   "2018-11-04", "2020-11-01", "2011-12-30", "2021-02-30"),
                              PICK("", " 00:30", " 01:30", "T02:30:00", " 02:00:00.000001",
                                   " 02:30Z", "T02:30:15+02", " 02:30:00.25-05:30"));
    case 'r': /* In which the first alternative is also the longest. */
        return PICK("a", "^a", "b$", "a*", "", "(a+)(b)?", "(b)?a", "[^a\n]+", ".", "^.*$", "\\d|é",
                    "(.)\\1", "a{2}", "(?=b)");
    case 'f':
        return PICK("", "i", "n");
    case 'g':
        return PICK("", "g", "gi", "gn");
    case 'n':
        return PICK("", "x", "[\\&]", "\\2\\1", "\\\\", "\\q\\");
    case 'j':
        return PICK("{\"a\": {\"a\": 0.10000000000000000001, \"b\": [1]}, \"b\": \"é\\n\"}",
                    "{\"a\": 1, \"a\": {\"b\": true}}", "{\"a\": [null, \"x\", 3]}", "{\"a\"");
    default:
        return PICK("a", "b");
    }
}

static struct slice value_of(const char *text, bool is_number, struct buffer *room)
{
    if (is_number)
        cr_assert_eq(value_put_digits(room, slice_of_text(text)), DECIMAL_OK);
    else
        value_put_string(room, slice_of_text(text));
    return buffer_slice(room);
}

static void compare_once(const char *name, const char *letters, const char *expression)
{
    struct buffer rooms[OPERANDS_MAX] = {0}, shown = {0};
    struct slice operands[OPERANDS_MAX];
    const char *texts[OPERANDS_MAX], *zone = "UTC", *call = name;
    size_t count = 0, given = 0;
    for (; letters[count]; count++) {
        const char *text = draw(letters[count]);
        operands[count] = value_of(text, letters[count] < 'a', &rooms[count]);
        *(letters[count] == 'z' ? &zone : &texts[given++]) = text;
        call = scratch_printf("%s <%s>", call, text);
    }
    struct budget budget = budget_unlimited();
    struct computed result = {0};
    scalar_call((enum function)name_index(slice_of_text(name), function_names, FUNCTION_COUNT),
                operands, count, &budget, &result);
    json_put_value(&shown, result.value);
    if (strchr(letters, 'z'))
        sql("select set_config('timezone', $1, false)", 1, &zone);
    const char *wanted = sql(scratch_printf("select to_jsonb(%s)", expression), given, texts);
    wanted = wanted ? wanted : "null";
    const char *const both[] = {wanted, buffer_text(&shown)};
    cr_assert_str_eq(sql("select $1::jsonb = $2::jsonb", 2, both), "t", "%s is %s, not %s", call,
                     both[1], wanted);
    buffer_free(&result.text);
    buffer_free(&shown);
    for (size_t i = 0; i < count; i++)
        buffer_free(&rooms[i]);
}

Test(against_postgres, functions_give_its_answers)
{
    static const char *const cases[][3] = {
        {"abs", "N", "abs($1::numeric)"},
        {"ceil", "N", "ceil($1::numeric)"},
        {"mod", "NN", "mod($1::numeric, $2::numeric)"},
        {"round", "N", "round($1::numeric)"},
        {"round", "NW", "round($1::numeric, $2::int)"},
        {"least", "NNN", "least($1::numeric, $2::numeric, $3::numeric)"},
        {"greatest", "NN", "greatest($1::numeric, $2::numeric)"},
        {"to-number", "d", "$1::text::numeric"},
        {"concat", "tN", "concat($1::text, trim_scale($2::numeric))"},
        {"length", "t", "length($1::text)"},
        {"lower", "t", "lower($1::text collate \"und-x-icu\")"},
        {"upper", "t", "upper($1::text collate \"und-x-icu\")"},
        {"unaccent", "t", "unaccent($1::text)"},
        {"substring", "tW", "substr($1::text, $2::int)"},
        {"substring", "tWW", "substr($1::text, $2::int, $3::int)"},
        {"trim", "t", "btrim($1::text)"},
        {"trim", "tt", "btrim($1::text, $2::text)"},
        {"replace", "tss", "replace($1::text, $2::text, $3::text)"},
        {"regexp-like", "trf", "regexp_like($1::text collate \"und-x-icu\", $2::text, $3::text)"},
        {"regexp-extract", "tr", "substring($1::text, $2::text)"},
        {"regexp-replace", "trng",
         "regexp_replace($1::text collate \"und-x-icu\", $2::text, $3::text, $4::text)"},
        {"instant", "lz", "ms($1::text::timestamptz)"},
        {"date-trunc", "uIz", "ms(date_trunc($1::text, instant($2)))"},
        {"date-add", "IWuz",
         "ms(instant($1) + $2::int * replace('1 ' || $3, '1 quarter', '3 months')::interval)"},
        {"date-part", "pIz", "pg_catalog.extract($1::text, instant($2))"},
        {"json-get", "jkk",
         "case jsonb_typeof($1::text::jsonb -> $2::text -> $3::text) when 'array' then '\"[1]\"' "
         "else $1::text::jsonb -> $2::text -> $3::text end"},
        {"json-get", "jkW", "$1::text::jsonb #> array[$2::text, $3::text]"},
    };
    start_postgres();
    struct seeds seeds = random_seeds(1);
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++) {
        dice = (struct random){.seed = seed};
        for (size_t i = 0; i < COUNT_OF(cases); i++)
            for (int draws = strchr(cases[i][1], 'z') ? 4 * DRAWS : DRAWS; draws--;)
                compare_once(cases[i][0], cases[i][1], cases[i][2]);
    }
}

/* PostgreSQL works these out in doubles, or rounds them to fewer digits. */
static void assert_near(const json_t *row, const json_t *wanted, const char *column)
{
    const json_t *a = json_object_get(row, column), *b = json_object_get(wanted, column);
    cr_assert(json_is_null(a) ? json_is_null(b)
                              : fabs(json_nearest_double(a) - json_nearest_double(b)) < 1e-9,
              "%s: %s, not %s", column, dump(row), dump(wanted));
}

Test(against_postgres, watched_aggregates_follow_its_answers_through_edits)
{
    start_postgres();
    sql("create table t (e text primary key, v numeric)", 0, NULL);
    freshet_client *client = connect_to(server_start(NULL));
    const char *query =
        "{'find': ['?n', '?kinds', '?median', '?p', '?spread', '?all', '?set'],"
        " 'where': [['?e', ':v', '?v']],"
        " 'aggregate': [['count-all', '?n'], ['count', '?v', '?kinds'], ['median', '?v', "
        "'?median'],"
        "   ['percentile', '?v', '?p', {'fraction': 0.37}], ['stddev', '?v', '?spread'],"
        "   ['collect', '?v', '?all'], ['collect', '?v', '?set', {'per': []}]]}";
    struct feed *feed = watch(client, "{'query': %s, 'mode': 'snapshots'}", query);
    dice = (struct random){.seed = 1};
    for (int round = 0; round < 200; round++) {
        const char *fact[] = {scratch_printf("e%zu", random_below(&dice, 14)),
                              PICK("1", "1", "2", "-3", "0.1", "0.25", "1e-25", "999.5", "40")};
        sql("delete from t where e = $1", 1, fact);
        bool stays = random_chance(&dice, round % 100 < 60 ? 85 : 5);
        if (stays)
            sql("insert into t values ($1, $2)", 2, fact);
        catch_up(client,
                 commit(client, "['put', '%s', {':v': %s}]", fact[0], stays ? fact[1] : "null"));
        const json_t *row = json_array_get(json_object_get(last_event(feed), "rows"), 0);
        const json_t *wanted =
            parse(sql("select to_json(r) from (select count(*) n, count(distinct v) kinds,"
                      " percentile_cont(0.5) within group (order by v) median,"
                      " percentile_cont(0.37) within group (order by v) p, stddev(v) spread,"
                      " coalesce(json_agg(v order by v), '[]') \"all\","
                      " coalesce(json_agg(distinct v), '[]') set from t) r",
                      0, NULL));
        for (const char *const *column = WORDS("n", "kinds", "median", "p", "spread"); *column;)
            assert_near(row, wanted, *column++);
        for (const char *const *column = WORDS("all", "set"); *column; column++)
            ASSERT_TEXT(dump(json_object_get(row, *column)),
                        dump(json_object_get(wanted, *column)));
        /* To the last digit, whatever came and went before. */
        ASSERT_TEXT(dump(row),
                    dump(json_array_get(json_object_get(ask(client, "%s", query), "rows"), 0)));
    }
}
