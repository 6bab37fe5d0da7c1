/* The rules are those of the system's `tzdata`, which PostgreSQL uses too, read through GLib. ICU
 * has a copy of its own that no update of the system reaches, and that is years behind. */
#include "query/functions/scalar/zone.h"

#include <glib.h>
#include <pthread.h>
#include <stdio.h>

#include "base/memory.h"
#include "query/functions/scalar/thread_cache.h"

#define ZONE_FOLDER "/usr/share/zoneinfo/"
#define DAY INT64_C(86400)
/* GLib repeats a zone's yearly rule only until 2999. The calendar repeats every 400 years. */
#define YEAR_2038 INT64_C(2145916800)
#define YEAR_2900 INT64_C(29348006400)
#define FOUR_CENTURIES (146097 * DAY)

enum { ZONES_CACHED = 1024, OPENING_STEPS = 200, CONVERSION_STEPS = 8 };

struct zone {
    GTimeZone *rules;       /* NULL for UTC. */
    GTimeZone *later_rules; /* From 2038. */
};

/* Only a listed name is ever looked for on disk. */
static struct {
    char version[16];
    GHashTable *names; /* By their lower case. */
} listing = {.version = "none"};

/* After the version, tzdata.zi has a line "Z name …" for a zone and "L zone name" for an alias. */
static void read_listing(void)
{
    listing.names = g_hash_table_new(g_str_hash, g_str_equal);
    FILE *file = fopen(ZONE_FOLDER "tzdata.zi", "re");
    for (char line[256], name[64]; file && fgets(line, sizeof line, file);) {
        if (sscanf(line, "Z %63s", name) == 1 || sscanf(line, "L %*s %63s", name) == 1)
            g_hash_table_insert(listing.names, g_ascii_strdown(name, -1), g_strdup(name));
        else
            (void)sscanf(line, "# version %15s", listing.version);
    }
    if (file)
        (void)fclose(file);
}

const char *zone_rules_version(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_listing);
    return listing.version;
}

static void zone_destroy(void *zone)
{
    g_time_zone_unref(((struct zone *)zone)->rules);
    g_time_zone_unref(((struct zone *)zone)->later_rules);
    free(zone);
}

static struct zone *zone_open(struct slice name)
{
    if (!name.size || memchr(name.data, 0, name.size))
        return NULL;
    zone_rules_version();
    g_autofree char *key = g_ascii_strdown((const char *)name.data, (gssize)name.size);
    const char *listed = g_hash_table_lookup(listing.names, key);
    g_autofree char *path = listed ? g_strconcat(ZONE_FOLDER, listed, NULL) : NULL;
    GTimeZone *rules = path ? g_time_zone_new_identifier(path) : NULL;
    if (!rules)
        return NULL;
    struct zone *zone = memory_new(sizeof *zone);
    zone->rules = rules;
    /* A zone's file lists its changes through 2037, and then a yearly rule. GLib misreads
     * Ireland's, the only one that counts winter time as the exception. Its clocks are Britain's.
     */
    bool is_irish = strcmp(listed, "Europe/Dublin") == 0 || strcmp(listed, "Eire") == 0;
    zone->later_rules =
        is_irish ? g_time_zone_new_identifier(ZONE_FOLDER "Europe/London") : g_time_zone_ref(rules);
    thread_cache_add(CACHE_OF_ZONES, ZONES_CACHED, name, zone, zone_destroy);
    return zone;
}

struct zone *zone_find(struct slice name, struct budget *budget)
{
    static struct zone utc;
    if (slice_equal(name, slice_of_text("UTC")))
        return &utc;
    struct zone *zone = thread_cache_find(CACHE_OF_ZONES, name);
    budget_spend(budget, zone ? CONVERSION_STEPS : OPENING_STEPS);
    return zone ? zone : zone_open(name);
}

int64_t zone_offset(struct zone *zone, int64_t time)
{
    if (!zone->rules)
        return 0;
    if (time > YEAR_2900)
        time -= ((time - YEAR_2900) / FOUR_CENTURIES + 1) * FOUR_CENTURIES;
    GTimeZone *rules = time < YEAR_2038 ? zone->rules : zone->later_rules;
    return g_time_zone_get_offset(rules,
                                  g_time_zone_find_interval(rules, G_TIME_TYPE_UNIVERSAL, time));
}

/* No zone is a day away from UTC, so these two offsets lie either side of any change nearby. */
int64_t zone_time_of_local(struct zone *zone, int64_t local)
{
    int64_t after = zone_offset(zone, local + DAY);
    return local -
           (zone_offset(zone, local - after) == after ? after : zone_offset(zone, local - DAY));
}
