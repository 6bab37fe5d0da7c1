/* Functions of dates, on the C library's calendar. They know whole seconds from 1996 on, and the
 * zones UTC, Asia/Kolkata and Europe/Paris. A local time is held as the seconds that it would be
 * since 1970 in UTC. */
#include <string.h>
#include <time.h>

#include "tests/naive/values.h"

enum { MS = 1000, MINUTE = 60, HOUR = 3600, DAY = 86400, MARCH = 2, OCTOBER = 9 };

int64_t naive_unit_ms(const json_t *unit)
{
    if (naive_is(unit, "day"))
        return (int64_t)DAY * MS;
    return naive_is(unit, "hour") ? HOUR * MS : naive_is(unit, "minute") ? MINUTE * MS : MS;
}

static struct tm calendar_of(time_t seconds)
{
    struct tm date;
    gmtime_r(&seconds, &date);
    return date;
}

/* Europe changes its clocks at 01:00 UTC on the last Sunday of a month of 31 days. */
static time_t change_of_clocks(int year, int month)
{
    struct tm last = {.tm_year = year, .tm_mon = month, .tm_mday = 31, .tm_hour = 1};
    time_t seconds = timegm(&last);
    return seconds - (time_t)last.tm_wday * DAY;
}

static time_t offset_at(const json_t *zone, time_t instant)
{
    if (!naive_is(zone, "Europe/Paris"))
        return naive_is(zone, "Asia/Kolkata") ? 5 * HOUR + 30 * MINUTE : 0;
    int year = calendar_of(instant).tm_year;
    bool is_summer =
        instant >= change_of_clocks(year, MARCH) && instant < change_of_clocks(year, OCTOBER);
    return is_summer ? 2 * HOUR : HOUR;
}

/* The offset that comes after a change wins wherever it gives this local time. */
static time_t instant_of(const json_t *zone, time_t local)
{
    time_t later = offset_at(zone, local + DAY);
    return local - (offset_at(zone, local - later) == later ? later : offset_at(zone, local - DAY));
}

static time_t truncated(const json_t *unit, time_t instant, const json_t *zone)
{
    time_t local = instant + offset_at(zone, instant);
    if (naive_is(unit, "second minute hour"))
        return instant - local % (naive_unit_ms(unit) / MS);
    struct tm date = calendar_of(local - local % DAY);
    if (naive_is(unit, "week"))
        date.tm_mday -= (date.tm_wday + 6) % 7;
    if (naive_is(unit, "month quarter year"))
        date.tm_mday = 1;
    if (naive_is(unit, "quarter year"))
        date.tm_mon -= date.tm_mon % (naive_is(unit, "year") ? 12 : 3);
    return instant_of(zone, timegm(&date));
}

static time_t added(time_t instant, int count, const json_t *unit, const json_t *zone)
{
    if (!count || naive_is(unit, "second minute hour"))
        return instant + count * (naive_unit_ms(unit) / MS);
    time_t local = instant + offset_at(zone, instant);
    if (naive_is(unit, "day week"))
        return instant_of(zone, local + (time_t)count * DAY * (naive_is(unit, "week") ? 7 : 1));
    struct tm date = calendar_of(local);
    int day = date.tm_mday;
    date.tm_mon += count * (naive_is(unit, "year") ? 12 : naive_is(unit, "quarter") ? 3 : 1);
    local = timegm(&date);
    /* A day that the month lacks has run over into the next. */
    return instant_of(zone, date.tm_mday == day ? local : local - (time_t)date.tm_mday * DAY);
}

static int64_t part_of(const json_t *part, time_t instant, const json_t *zone)
{
    static const char *const formats[][2] = {{"year", "%Y"},   {"month", "%m"},   {"day", "%d"},
                                             {"hour", "%H"},   {"minute", "%M"},  {"second", "%S"},
                                             {"week", "%V"},   {"isoyear", "%G"}, {"dow", "%w"},
                                             {"isodow", "%u"}, {"doy", "%j"}};
    struct tm date = calendar_of(instant + offset_at(zone, instant));
    char text[16];
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (naive_is(part, formats[i][0]) && strftime(text, sizeof text, formats[i][1], &date))
            return strtol(text, NULL, 10);
    if (naive_is(part, "quarter"))
        return date.tm_mon / 3 + 1;
    return naive_is(part, "epoch") ? instant : offset_at(zone, instant);
}

static json_t *read_instant(const json_t *text, const json_t *zone)
{
    struct tm date = {0};
    const char *end =
        json_is_string(text) ? strptime(json_string_value(text), "%Y-%m-%d", &date) : NULL;
    end = end && *end ? strptime(end, " %H:%M", &date) : end;
    return end && !*end ? json_integer(instant_of(zone, timegm(&date)) * MS) : json_null();
}

json_t *naive_apply_to_date(const json_t *function, const json_t *operands)
{
    json_t *first = json_array_get(operands, 0), *second = json_array_get(operands, 1);
    json_t *third = json_array_get(operands, 2);
    if (naive_is(function, "instant"))
        return read_instant(first, second);
    if (!json_is_integer(second))
        return json_null();
    if (naive_is(function, "date-trunc"))
        return json_integer(truncated(first, json_integer_value(second) / MS, third) * MS);
    if (naive_is(function, "date-part"))
        return json_integer(part_of(first, json_integer_value(second) / MS, third));
    if (!json_is_integer(first))
        return json_null();
    return json_integer(added(json_integer_value(first) / MS, (int)json_integer_value(second),
                              third, json_array_get(operands, 3)) *
                        MS);
}
