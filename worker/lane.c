#include "worker/lane.h"

#include "base/memory.h"
#include "worker/station.h"

enum {
    /* A station with no views is kept this long for its plans and cache. Only in the live lane
     * does it follow the head meanwhile; elsewhere it would grow as the checkpoint moved on. */
    LIVE_VACANT_MS = 10000,
    VACANT_MS = 1000,
};

/* A tenant that has stations waiting for a turn. */
struct tenant {
    struct slice key;
    uint32_t number;
    struct station *first;
    struct station *last;
    struct tenant *next;
};

struct lane {
    struct desk desk;
    const struct store *store;
    struct read_context *reading;
    struct table stations;
    struct table tenants;
    struct tenant *first_tenant;
    struct tenant *last_tenant;
    uint32_t last_served;
    struct tree asleep; /* Stations that want a turn at some time, by that time. */
    int64_t look_at;    /* Live: when to check its stations. */
};

struct lane *lane_new(enum lane_kind kind, struct store *store, const struct settings *settings,
                      const atomic_bool *stopping)
{
    struct lane *lane = memory_new(sizeof *lane);
    lane->desk.lane = kind;
    lane->desk.settings = settings;
    lane->desk.stopping = stopping;
    lane->store = store;
    lane->reading = read_context_new(store);
    return lane;
}

static void station_destroy(struct station *station)
{
    station->has_position = false;
    view_vector views = station_take_views(station, &station->views);
    VECTOR_FREE(&views);
    for (struct view *view;
         (view = queue_first(&station->waiting)) || (view = queue_first(&station->requests));)
        view_dequeue(view);
    viewset_free(&station->views);
    viewset_free(&station->joining);
    statistics_free(&station->statistics);
    reader_destroy(&station->reader);
    charge_set(&station->past, 0);
    quota_release(&station->quota);
    free(station);
}

void lane_destroy(struct lane **lane)
{
    if (!*lane)
        return;
    TABLE_EACH (struct station, station, &(*lane)->stations)
        station_destroy(station);
    TABLE_EACH (struct tenant, tenant, &(*lane)->tenants)
        free(tenant);
    table_free(&(*lane)->stations);
    table_free(&(*lane)->tenants);
    read_context_destroy(&(*lane)->reading);
    desk_free(&(*lane)->desk);
    free(*lane);
    *lane = NULL;
}

struct desk *lane_desk(struct lane *lane)
{
    return &lane->desk;
}

static void queue_tenant(struct lane *lane, struct tenant *tenant)
{
    tenant->next = NULL;
    *(lane->first_tenant ? &lane->last_tenant->next : &lane->first_tenant) = tenant;
    lane->last_tenant = tenant;
}

static void give_turn(struct lane *lane, struct station *station)
{
    if (station->has_turn_coming)
        return;
    if (station->alarm.key.size)
        tree_remove(&lane->asleep, station->alarm.key);
    station->alarm.key.size = 0;
    struct tenant *tenant =
        table_find(&lane->tenants, slice_of(&station->tenant, sizeof(uint32_t)));
    if (!tenant) {
        tenant = memory_new(sizeof *tenant);
        tenant->number = station->tenant;
        tenant->key = slice_of(&tenant->number, sizeof tenant->number);
        table_insert(&lane->tenants, tenant);
        queue_tenant(lane, tenant);
    }
    station->has_turn_coming = true;
    station->next_in_turn = NULL;
    *(tenant->first ? &tenant->last->next_in_turn : &tenant->first) = station;
    tenant->last = station;
}

static struct station *next_turn(struct lane *lane)
{
    struct tenant *tenant = lane->first_tenant;
    if (!tenant)
        return NULL;
    /* It was queued again before the work that came during its turn was heard of. */
    if (tenant->number == lane->last_served && tenant->next) {
        lane->first_tenant = tenant->next;
        queue_tenant(lane, tenant);
        tenant = lane->first_tenant;
    }
    lane->last_served = tenant->number;
    struct station *station = tenant->first;
    station->has_turn_coming = false;
    tenant->first = station->next_in_turn;
    lane->first_tenant = tenant->next;
    if (tenant->first)
        queue_tenant(lane, tenant);
    else
        free(table_remove(&lane->tenants, tenant->key));
    return station;
}

static struct station *find_station(const struct lane *lane, uint32_t database)
{
    return table_find(&lane->stations, slice_of(&database, sizeof database));
}

static struct station *station_new(struct lane *lane, const struct view *view)
{
    struct station *station = memory_new(sizeof *station);
    station->database = view->database;
    station->key = slice_of(&station->database, sizeof station->database);
    station->tenant = view->tenant;
    station->quota = quota_retain(view->charge.quota);
    station->past = (struct charge){.quota = station->quota, .is_temporary = true};
    station->reading = lane->reading;
    station->reader = reader_new(lane->reading, view->database);
    viewset_init(&station->views, &station->statistics, station->quota,
                 lane->desk.lane == LANE_LIVE);
    viewset_init(&station->joining, &station->statistics, station->quota, false);
    table_insert(&lane->stations, station);
    return station;
}

void lane_accept(struct lane *lane, struct view *view)
{
    enum lane_kind kind = lane->desk.lane;
    struct station *station = find_station(lane, view->database);
    if (!station)
        station = station_new(lane, view);
    bool starts_anywhere = view->opening && !view->opening->is_pinned;
    if (kind == LANE_QUICK || kind == LANE_LONG || starts_anywhere)
        view_enqueue(view, &station->requests, station->request_count++);
    else
        view_enqueue(view, &station->waiting, view->position);
    /* A view sent to the sweep has at least one step to take there. */
    uint64_t head = kind == LANE_SWEEP ? reader_head(station->reader) : view->position;
    station->head = head > station->head ? head : station->head;
    give_turn(lane, station);
}

void lane_withdraw(struct lane *lane, struct view *view)
{
    struct station *station = find_station(lane, view->database);
    view_dequeue(view);
    if (view->family)
        viewset_remove(&station->views, view);
    if (!station->views.view_count)
        give_turn(lane, station); /* Which sets the time of its end. */
}

void lane_hear(struct lane *lane, uint32_t database, uint64_t head, struct slice run)
{
    struct station *station = find_station(lane, database);
    if (!station || head <= station->head)
        return;
    station->head = head;
    if (run.size && station->has_position)
        reader_offer(station->reader, run);
    give_turn(lane, station);
}

static bool is_vacant(const struct station *station)
{
    return !station->views.view_count && !station->waiting.root && !station->requests.root;
}

static int64_t end_of_vacancy(const struct lane *lane, const struct station *station)
{
    return station->last_used + (lane->desk.lane == LANE_LIVE ? LIVE_VACANT_MS : VACANT_MS);
}

static struct station *first_asleep(const struct lane *lane)
{
    char *node = tree_at(&lane->asleep, 0);
    return node ? (struct station *)(node - offsetof(struct station, alarm)) : NULL;
}

static int64_t alarm_time(const struct station *station)
{
    return station ? (int64_t)load_be64(station->alarm_key) : NO_DEADLINE;
}

static void set_alarm(struct lane *lane, struct station *station, int64_t deadline)
{
    store_be64(station->alarm_key, (uint64_t)deadline);
    store_be32(station->alarm_key + 8, station->database);
    station->alarm.key = slice_of(station->alarm_key, sizeof station->alarm_key);
    tree_insert(&lane->asleep, &station->alarm);
}

static void take_turn(struct lane *lane, struct station *station)
{
    static int64_t (*const turns[LANE_COUNT])(struct station *, struct desk *) = {
        live_turn, sweep_turn, query_turn, query_turn};
    int64_t now_ms = lane->desk.now_ms;
    if (!is_vacant(station)) {
        station->last_used = now_ms;
    } else if (end_of_vacancy(lane, station) <= now_ms) {
        station_destroy(table_remove(&lane->stations, station->key));
        return;
    }
    desk_serve(&lane->desk, station->quota);
    station_bound_past(station, station->reader);
    int64_t deadline = turns[lane->desk.lane](station, &lane->desk);
    viewset_rest(&station->views);
    viewset_rest(&station->joining);
    charge_set(&station->past, reader_past_bytes(station->reader));
    if (deadline <= now_ms)
        give_turn(lane, station);
    else if (is_vacant(station))
        set_alarm(lane, station, end_of_vacancy(lane, station));
    else if (deadline != NO_DEADLINE)
        set_alarm(lane, station, deadline);
}

/* Looks for what nothing announces: a head whose publication was dropped, and a tenant whose share
 * of memory has fallen. Returns when to call again. */
static int64_t check_stations(struct lane *lane)
{
    if (lane->desk.lane != LANE_LIVE || !lane->stations.count)
        return NO_DEADLINE;
    if (lane->desk.now_ms < lane->look_at)
        return lane->look_at;
    TABLE_EACH (struct station, station, &lane->stations) {
        uint32_t stamp = store_stamp(lane->store, station->database);
        if (stamp != station->stamp)
            lane_hear(lane, station->database, reader_head(station->reader), slice_of(NULL, 0));
        station->stamp = stamp;
        if (station->views.view_count && quota_is_exceeded(station->quota)) {
            station_shed(station, &lane->desk);
            give_turn(lane, station);
        }
    }
    return lane->look_at = lane->desk.now_ms + (int64_t)lane->desk.settings->idle_check_ms;
}

int64_t lane_work(struct lane *lane, int64_t now_ms)
{
    lane->desk.now_ms = now_ms;
    int64_t look_at = check_stations(lane);
    while (alarm_time(first_asleep(lane)) <= now_ms)
        give_turn(lane, first_asleep(lane));
    struct station *station = next_turn(lane);
    if (station)
        take_turn(lane, station);
    read_context_release(lane->reading);
    desk_rest(&lane->desk);
    int64_t alarm = lane->first_tenant ? now_ms : alarm_time(first_asleep(lane));
    return alarm < look_at ? alarm : look_at;
}
