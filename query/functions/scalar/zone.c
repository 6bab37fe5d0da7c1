#include "query/functions/scalar/zone.h"

#include <unicode/ucal.h>
#include <unicode/ustring.h>

#include "base/invariant.h"
#include "base/memory.h"
#include "query/functions/operators.h"
#include "query/functions/scalar/thread_cache.h"

enum { NAME_BYTES_MAX = 64, ZONES_CACHED = 1024, OPENING_STEPS = 200, CONVERSION_STEPS = 8 };

struct zone {
    UCalendar *calendar; /* NULL for UTC. */
};

/* ICU also has names from Java, in which BST is Bangladesh and AST is Alaska. */
static bool is_only_in_icu(struct slice name)
{
    static const char *const short_names[] = {"CET", "EET", "EST", "GMT", "HST", "MET",
                                              "MST", "PRC", "ROC", "ROK", "UCT", "WET"};
    return (name.size == 3 && name_index(name, short_names, COUNT_OF(short_names)) < 0) ||
           memmem(name.data, name.size, "SystemV", strlen("SystemV"));
}

static void zone_destroy(void *zone)
{
    ucal_close(((struct zone *)zone)->calendar);
    free(zone);
}

static struct zone *zone_open(struct slice name)
{
    UChar id[NAME_BYTES_MAX], canonical[NAME_BYTES_MAX];
    int32_t length = 0;
    UBool is_known = false;
    UErrorCode status = U_ZERO_ERROR;
    if (memchr(name.data, 0, name.size) || is_only_in_icu(name))
        return NULL;
    u_strFromUTF8(id, NAME_BYTES_MAX, &length, (const char *)name.data, (int32_t)name.size,
                  &status);
    ucal_getCanonicalTimeZoneID(id, length, canonical, NAME_BYTES_MAX, &is_known, &status);
    if (U_FAILURE(status) || !is_known)
        return NULL;
    struct zone *zone = memory_new(sizeof *zone);
    zone->calendar = ucal_open(id, length, "", UCAL_GREGORIAN, &status);
    INVARIANT(U_SUCCESS(status));
    UChar opened[NAME_BYTES_MAX];
    /* A name may be known and yet have no rules, and ICU then opens "Etc/Unknown". */
    if (ucal_getTimeZoneID(zone->calendar, opened, NAME_BYTES_MAX, &status) != length ||
        u_memcmp(opened, id, length) != 0) {
        zone_destroy(zone);
        return NULL;
    }
    thread_cache_add(CACHE_OF_ZONES, ZONES_CACHED, name, zone, zone_destroy);
    return zone;
}

struct zone *zone_find(struct slice name, struct budget *budget)
{
    static struct zone utc;
    if (slice_equal(name, slice_of_text("UTC")))
        return &utc;
    if (name.size >= NAME_BYTES_MAX)
        return NULL;
    struct zone *zone = thread_cache_find(CACHE_OF_ZONES, name);
    budget_spend(budget, zone ? CONVERSION_STEPS : OPENING_STEPS);
    return zone ? zone : zone_open(name);
}

int64_t zone_offset(struct zone *zone, int64_t time)
{
    if (!zone->calendar)
        return 0;
    UErrorCode status = U_ZERO_ERROR;
    ucal_setMillis(zone->calendar, (UDate)time * 1000, &status);
    int64_t offset = ucal_get(zone->calendar, UCAL_ZONE_OFFSET, &status);
    offset += ucal_get(zone->calendar, UCAL_DST_OFFSET, &status);
    INVARIANT(U_SUCCESS(status));
    return offset / 1000;
}

int64_t zone_time_of_local(struct zone *zone, int64_t local)
{
    if (!zone->calendar)
        return local;
    UErrorCode status = U_ZERO_ERROR;
    int32_t standard = 0, daylight = 0;
    ucal_setMillis(zone->calendar, (UDate)local * 1000, &status);
    ucal_getTimeZoneOffsetFromLocal(zone->calendar, UCAL_TZ_LOCAL_FORMER, UCAL_TZ_LOCAL_LATTER,
                                    &standard, &daylight, &status);
    INVARIANT(U_SUCCESS(status));
    return local - (standard + daylight) / 1000;
}
