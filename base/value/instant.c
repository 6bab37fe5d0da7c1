#include "base/value/instant.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/value/value.h"

enum { TEXT_BYTES_MAX = 64 };

/* strptime alone takes "2023-2-3", and timegm turns 31 February into March. */
static bool parse_exactly(const char **text, const char *shape, const char *format,
                          struct tm *fields)
{
    size_t size = strlen(shape);
    for (size_t i = 0; i < size; i++)
        if (shape[i] == '0' ? !isdigit((unsigned char)(*text)[i]) : (*text)[i] != shape[i])
            return false;
    if (strptime(*text, format, fields) != *text + size)
        return false;
    *text += size;
    return true;
}

static int parse_fraction(const char **text)
{
    int milliseconds = 0;
    if (**text != '.' || !isdigit((unsigned char)(*text)[1]))
        return 0;
    ++*text;
    for (int scale = 100; isdigit((unsigned char)**text); scale /= 10)
        milliseconds += scale * (*(*text)++ - '0');
    return milliseconds;
}

/* The part after the date, as milliseconds from that day's midnight UTC. */
static bool parse_time_of_day(const char *text, int64_t *milliseconds)
{
    struct tm time = {0};
    struct tm zone = {0};
    if (!strchr("Tt ", *text++) || !parse_exactly(&text, "00:00:00", "%T", &time))
        return false;
    int fraction = parse_fraction(&text);
    char sign = *text++;
    bool has_offset = sign == '+' || sign == '-';
    if (has_offset ? !parse_exactly(&text, "00:00", "%R", &zone) : sign != 'Z' && sign != 'z')
        return false;
    int64_t offset = (zone.tm_hour * 60 + zone.tm_min) * (sign == '-' ? -1L : 1L);
    *milliseconds =
        ((time.tm_hour * 60 + time.tm_min - offset) * 60 + time.tm_sec) * 1000 + fraction;
    return *text == '\0' && time.tm_sec <= 60;
}

bool instant_parse(struct slice text, int64_t *instant)
{
    char copy[TEXT_BYTES_MAX + 1] = "";
    if (!text.size || text.size > TEXT_BYTES_MAX || memchr(text.data, 0, text.size))
        return false;
    memcpy(copy, text.data, text.size);
    const char *rest = copy;
    struct tm date = {0};
    int64_t time_of_day = 0;
    if (!parse_exactly(&rest, "0000-00-00", "%F", &date) ||
        (*rest && !parse_time_of_day(rest, &time_of_day)))
        return false;
    int day = date.tm_mday;
    *instant = (int64_t)timegm(&date) * 1000 + time_of_day;
    return date.tm_mday == day;
}

bool instant_put_value(struct buffer *out, struct slice text)
{
    int64_t instant;
    if (!instant_parse(text, &instant))
        return false;
    int64_t microseconds = 0;
    const uint8_t *point = memchr(text.data, '.', text.size); /* A zone ends the digits. */
    for (int scale = 100000; point && scale && isdigit(*++point); scale /= 10)
        microseconds += (int64_t)scale * (*point - '0');
    char digits[32];
    (void)snprintf(digits, sizeof digits, "%" PRId64 "e-3", instant * 1000 + microseconds % 1000);
    value_put_digits(out, slice_of_text(digits));
    return true;
}
