/* Functions of instants, with PostgreSQL's answers. The calendar is the C library's, which is
 * Gregorian for all years, and a zone only gives offsets. */
#include <time.h>

#include "base/value/instant.h"
#include "query/functions/arithmetic.h"
#include "query/functions/scalar/call.h"
#include "query/functions/scalar/zone.h"

#define SECOND_US INT64_C(1000000)
#define INSTANT_MAX_US (INSTANT_MAX * 1000)

enum { DAY_SECONDS = 86400, CALENDAR_STEPS = 4 };

/* The parts up to the year are also the units. */
enum date_part {
    DATE_MICROSECOND,
    DATE_MILLISECOND,
    DATE_SECOND,
    DATE_MINUTE,
    DATE_HOUR,
    DATE_DAY,
    DATE_WEEK,
    DATE_MONTH,
    DATE_QUARTER,
    DATE_YEAR,
    DATE_UNIT_COUNT,
    DATE_ISOYEAR = DATE_UNIT_COUNT,
    DATE_DOW,
    DATE_ISODOW,
    DATE_DOY,
    DATE_EPOCH,
    DATE_TIMEZONE,
    DATE_PART_COUNT
};

static const char *const part_names[DATE_PART_COUNT] = {
    "microsecond", "millisecond", "second",  "minute", "hour",   "day", "week",  "month",
    "quarter",     "year",        "isoyear", "dow",    "isodow", "doy", "epoch", "timezone"};

/* In microseconds below a day, then in days, then in months. */
static const int64_t unit_sizes[DATE_UNIT_COUNT] = {
    1, 1000, SECOND_US, 60 * SECOND_US, 3600 * SECOND_US, 1, 7, 1, 3, 12};

/* An instant, as a zone's calendar and clock show it. */
struct local_time {
    struct zone *zone;
    int64_t us;     /* Since 1970, UTC. */
    int64_t offset; /* In seconds. */
    struct tm fields;
};

static int64_t floor_mod(int64_t a, int64_t b)
{
    return (a % b + b) % b;
}

/* Rounds down. False if that is no instant. */
static bool to_microseconds(struct slice milliseconds, int64_t *us)
{
    if (value_to_integer(milliseconds, us))
        return *us >= -INSTANT_MAX && *us <= INSTANT_MAX && (*us *= 1000, true);
    struct decimal decimal;
    value_to_decimal(milliseconds, &decimal);
    decimal.exponent += 3;
    return decimal_floor(&decimal, us) && *us >= -INSTANT_MAX_US && *us <= INSTANT_MAX_US;
}

/* coefficient x 10^exponent */
static struct slice give_scaled(struct scalar_call *call, int64_t coefficient, int exponent)
{
    struct number_room room;
    for (; exponent < 0 && coefficient % 1000 == 0; exponent += 3)
        coefficient /= 1000;
    return call_give_value(call,
                           small_number_value((struct small_number){coefficient, exponent}, &room));
}

static struct slice give_instant(struct scalar_call *call, __int128 us)
{
    return us < -INSTANT_MAX_US || us > INSTANT_MAX_US ? value_null()
                                                       : give_scaled(call, (int64_t)us, -3);
}

static struct slice give_local(struct scalar_call *call, struct zone *zone, struct tm *fields,
                               int64_t fraction_us)
{
    return give_instant(call, (__int128)zone_time_of_local(zone, timegm(fields)) * SECOND_US +
                                  fraction_us);
}

static bool read_local_time(struct scalar_call *call, size_t instant_at, size_t zone_at,
                            struct local_time *local)
{
    budget_spend(call->budget, CALENDAR_STEPS + arithmetic_steps(call->operands[instant_at]));
    local->zone = zone_find(call_text(call, zone_at, "UTC"), call->budget);
    if (!local->zone || !to_microseconds(call->operands[instant_at], &local->us))
        return false;
    time_t seconds = (local->us - floor_mod(local->us, SECOND_US)) / SECOND_US;
    local->offset = zone_offset(local->zone, seconds);
    seconds += local->offset;
    return gmtime_r(&seconds, &local->fields);
}

/* Since the local day, hour, minute or smaller unit began. */
static int64_t microseconds_into(const struct local_time *local, int64_t unit_us)
{
    return floor_mod(local->us + local->offset * SECOND_US, unit_us);
}

static int days_since_monday(const struct tm *fields)
{
    return (fields->tm_wday + 6) % 7;
}

struct slice scalar_date_trunc(struct scalar_call *call)
{
    int unit = name_index(call_text(call, 0, ""), part_names, DATE_UNIT_COUNT);
    struct local_time local;
    if (unit < 0 || !read_local_time(call, 1, 2, &local))
        return value_null();
    if (unit < DATE_DAY) /* The offset stays, so an hour that repeats is two hours. */
        return give_instant(call, local.us - microseconds_into(&local, unit_sizes[unit]));
    struct tm *fields = &local.fields;
    fields->tm_hour = fields->tm_min = fields->tm_sec = 0;
    if (unit == DATE_WEEK)
        fields->tm_mday -= days_since_monday(fields);
    if (unit >= DATE_MONTH) {
        fields->tm_mday = 1;
        fields->tm_mon -= fields->tm_mon % (int)unit_sizes[unit];
    }
    return give_local(call, local.zone, fields, 0);
}

/* A day that the new month lacks becomes its last. */
static void add_months(struct tm *fields, int months)
{
    fields->tm_mon += months;
    struct tm last = {.tm_year = fields->tm_year, .tm_mon = fields->tm_mon + 1, .tm_mday = 0};
    (void)timegm(&last);
    if (fields->tm_mday > last.tm_mday)
        fields->tm_mday = last.tm_mday;
}

static struct slice add_elapsed_time(struct scalar_call *call, int64_t us, struct slice count,
                                     int64_t unit_us)
{
    uint8_t unit[VALUE_NUMBER_BYTES];
    struct number_room product, whole;
    int64_t elapsed;
    budget_spend(call->budget, arithmetic_steps(count));
    count = arithmetic_multiply(count, value_integer(unit, unit_us), &product);
    if (value_tag(count) == VALUE_NULL ||
        !value_to_integer(arithmetic_floor(count, &whole), &elapsed))
        return value_null();
    return give_instant(call, (__int128)us + elapsed);
}

struct slice scalar_date_add(struct scalar_call *call)
{
    const int64_t days_max = 2 * (INSTANT_MAX / 1000 / DAY_SECONDS + 1);
    int unit = name_index(call_text(call, 2, ""), part_names, DATE_UNIT_COUNT);
    struct local_time local;
    int64_t count;
    if (unit < 0 || !read_local_time(call, 0, 3, &local))
        return value_null();
    if (unit < DATE_DAY)
        return add_elapsed_time(call, local.us, call->operands[1], unit_sizes[unit]);
    if (!value_to_integer(call->operands[1], &count) || count > days_max / unit_sizes[unit] ||
        count < -days_max / unit_sizes[unit])
        return value_null();
    if (count == 0) /* The first of two equal local times must stay the first. */
        return give_instant(call, local.us);
    if (unit >= DATE_MONTH)
        add_months(&local.fields, (int)(count * unit_sizes[unit]));
    else
        local.fields.tm_mday += (int)(count * unit_sizes[unit]);
    return give_local(call, local.zone, &local.fields, floor_mod(local.us, SECOND_US));
}

static int year_of(const struct tm *fields)
{
    int year = fields->tm_year + 1900;
    return year > 0 ? year : year - 1; /* There is no year 0. */
}

/* An ISO week belongs to the year of its Thursday. */
static struct tm thursday_of(struct tm fields)
{
    fields.tm_mday += 3 - days_since_monday(&fields);
    (void)timegm(&fields);
    return fields;
}

static int64_t whole_part(enum date_part part, const struct local_time *local)
{
    const struct tm *fields = &local->fields;
    struct tm thursday = part == DATE_WEEK || part == DATE_ISOYEAR ? thursday_of(*fields) : *fields;
    const int64_t parts[DATE_PART_COUNT] = {
        [DATE_MINUTE] = fields->tm_min,    [DATE_HOUR] = fields->tm_hour,
        [DATE_DAY] = fields->tm_mday,      [DATE_WEEK] = thursday.tm_yday / 7 + 1,
        [DATE_MONTH] = fields->tm_mon + 1, [DATE_QUARTER] = fields->tm_mon / 3 + 1,
        [DATE_YEAR] = year_of(fields),     [DATE_ISOYEAR] = year_of(&thursday),
        [DATE_DOW] = fields->tm_wday,      [DATE_ISODOW] = days_since_monday(fields) + 1,
        [DATE_DOY] = fields->tm_yday + 1,  [DATE_TIMEZONE] = local->offset,
    };
    return parts[part];
}

struct slice scalar_date_part(struct scalar_call *call)
{
    int part = name_index(call_text(call, 0, ""), part_names, DATE_PART_COUNT);
    struct local_time local;
    if (part < 0 || !read_local_time(call, 1, 2, &local))
        return value_null();
    if (part <= DATE_SECOND)
        return give_scaled(call, microseconds_into(&local, unit_sizes[DATE_MINUTE]), -3 * part);
    if (part == DATE_EPOCH)
        return give_scaled(call, local.us, -6);
    return value_integer(call->result->number, whole_part((enum date_part)part, &local));
}

/* Appends the text as RFC 3339 has it: with a time, its seconds and a whole offset. True if it had
 * no offset, and so is local. */
static bool put_completed(struct buffer *out, struct slice text)
{
    const size_t date_size = strlen("2026-03-29"), minute_size = strlen("2026-03-29 14:30");
    size_t size = text.size > date_size
                      ? date_size + strcspn((const char *)text.data + date_size, "Zz+-")
                      : 0;
    buffer_put(out, slice_take(&text, size ? size : text.size));
    buffer_put_text(out, !size ? "T00:00:00" : size == minute_size ? ":00" : "");
    buffer_put(out, text);
    buffer_put_text(out, !text.size ? "Z" : text.size == strlen("+02") ? ":00" : "");
    return !text.size;
}

struct slice scalar_instant(struct scalar_call *call)
{
    struct zone *zone = zone_find(call_text(call, 1, "UTC"), call->budget);
    bool is_local = put_completed(&call->scratch, call_text(call, 0, ""));
    struct buffer *parsed = &call->texts[2];
    int64_t us;
    if (!zone || !budget_spend(call->budget, 2 * (uint64_t)CALENDAR_STEPS) ||
        !instant_put_value(parsed, buffer_slice(&call->scratch)) ||
        !to_microseconds(buffer_slice(parsed), &us))
        return value_null();
    int64_t fraction = floor_mod(us, SECOND_US);
    if (is_local)
        us = zone_time_of_local(zone, (us - fraction) / SECOND_US) * SECOND_US + fraction;
    return give_instant(call, us);
}

int dates_check(enum named_operand kind, struct slice text, struct error *error)
{
    struct budget unlimited = budget_unlimited();
    if (kind == NAMED_ZONE)
        return zone_find(text, &unlimited)
                   ? 0
                   : FAIL(error, ERROR_QUERY_INVALID,
                          "\"%.80s\" is no IANA time zone, such as \"Europe/Paris\"", text.data);
    int count = kind == NAMED_UNIT ? DATE_UNIT_COUNT : DATE_PART_COUNT;
    if (name_index(text, part_names, count) >= 0)
        return 0;
    struct buffer names = {0};
    for (int i = 0; i < count; i++)
        buffer_printf(&names, " %s", part_names[i]);
    error_set(error, ERROR_QUERY_INVALID, "\"%.80s\" is not one of%s", text.data,
              buffer_text(&names));
    buffer_free(&names);
    return ERROR_QUERY_INVALID;
}
