/* The promises. What depends on the moment is checked as each event arrives, and the results
 * against the naive evaluator when the run is over. */
#include <inttypes.h>

#include "base/memory.h"
#include "tests/naive/values.h"
#include "tests/simulator/state.h"

enum { TICK_WAIT_MS = 4000 }; /* A little less than a request waits for the clock. */

static const char *line; /* Of the event that is being judged. */

#define EXPECT(condition, otherwise)                                     \
    REQUIRE(condition, "%s\n%s asked: %.1000s\ngot: %.1000s", otherwise, \
            attempt->client->actor.name, dump(attempt->request), line ? line : "its events")

void stint_begin(struct attempt *attempt, json_t *events, uint64_t through)
{
    struct stint *stint = attempt->stint = scratch_keep(memory_new(sizeof *stint), free);
    *stint = (struct stint){attempt, events, .through = through};
    VECTOR_PUSH(&sim.stints, stint);
}

static uint64_t position_of(const json_t *event)
{
    return (uint64_t)number_at(event, "position");
}

static uint64_t last_position(const struct stint *stint)
{
    return position_of(json_array_get(stint->events, json_array_size(stint->events) - 1));
}

/* Progress may stand within a coalesced burst that came to nothing, but not at the very end. */
static bool may_be_in_burst(const struct stint *stint)
{
    return stint && !stint->attempt->meaning && stint->through > last_position(stint) &&
           stint->through < history_head(&stint->attempt->era->history);
}

/* The first position from `from` to `to` at which its guard fails; else `to` + 1. */
static uint64_t guard_fails(const struct attempt *attempt, uint64_t from, uint64_t to)
{
    size_t person = attempt->client->person;
    return person == ADMIN ? to + 1
                           : scene_guard_fails(&attempt->era->history, attempt->request,
                                               sim.persons[person].viewer, from, to);
}

static enum reach reach_of(const struct attempt *attempt)
{
    size_t person = attempt->client->person;
    return person == ADMIN || !json_array_size(sim.policies)
               ? REACH_FREE
               : naive_reach(attempt->request, sim.policies, sim.persons[person].viewer);
}

/* ---- As it happens */

static void claim(const struct attempt *attempt, int64_t through)
{
    struct stint *stint = attempt->stint;
    if (through <= (int64_t)stint->through)
        return;
    EXPECT((uint64_t)through <= history_head(&attempt->era->history), "progress ahead of the disk");
    stint->through = (uint64_t)through;
}

/* What it has had so far stays behind, to be checked against the era that it came from. */
static void move_to_era(struct attempt *attempt, struct era *era)
{
    struct attempt *past = scratch_keep(memory_new(sizeof *past), free);
    *past = *attempt;
    VECTOR_EACH (stint, &sim.stints)
        if ((*stint)->attempt == attempt)
            (*stint)->attempt = past;
    attempt->era = era;
    attempt->acknowledged = 0;
    attempt->stint = NULL;
}

/* The server lets it go on from its place after a rollback. */
static void outlive_rollback(struct attempt *attempt, struct era *era)
{
    const struct stint *old = attempt->stint;
    int64_t shared = truth_shared_through(attempt->era, era);
    EXPECT((old ? (int64_t)last_position(old) : attempt->resumes_at) <= shared,
           "it goes on from a position that was lost");
    path_counts[PATH_OUTLIVED_ROLLBACK]++;
    move_to_era(attempt, era);
    if (!old)
        return;
    uint64_t place = (uint64_t)attempt->place;
    stint_begin(attempt, scratch_json(json_copy(old->events)), place);
    if (attempt->place > shared || old->rejoined_at)
        attempt->stint->rejoined_at = place;
}

static bool is_watching(const struct attempt *attempt, const struct client *client)
{
    return attempt->client == client && attempt->is_watch && attempt->stream &&
           !attempt->stream->closing && attempt->stream->state != STREAM_ENDING;
}

void verdict_note_progress(const struct client *client)
{
    VECTOR_EACH (each, &sim.attempts) {
        struct attempt *attempt = *each;
        if (!is_watching(attempt, client) || !attempt->stint ||
            attempt->stream->state != STREAM_LIVE)
            continue;
        struct era *era = client->connection->era;
        if (attempt->era != era && stream_progress(attempt->stream) >= attempt->place)
            outlive_rollback(attempt, era);
        if (attempt->era == era)
            claim(attempt, attempt->place = stream_through(attempt->stream));
    }
}

void verdict_take_progress(void *context, const freshet_event *event)
{
    const struct client *client = context;
    verdict_note_progress(client);
    VECTOR_EACH (each, &sim.attempts) {
        const struct attempt *attempt = *each;
        if (!is_watching(attempt, client) || client->core.options.separate_progress)
            continue;
        EXPECT(attempt->stint, "progress before a first result");
        if (attempt->era == client->connection->era)
            claim(attempt, (int64_t)event->position);
    }
}

/* A position that `query-bytes` is too small to go back to counts as gone. */
static bool has_lost_its_place(const struct attempt *attempt)
{
    return attempt->place < (int64_t)attempt->era->oldest || sim.has_ever_limited_work;
}

static bool has_place(const struct attempt *attempt)
{
    return attempt->stint || attempt->resumes_at >= 0;
}

static bool may_be_forbidden(const struct attempt *attempt)
{
    const json_t *at = json_object_get(attempt->request, "at");
    uint64_t head = history_head(&attempt->era->history), past = (uint64_t)json_integer_value(at);
    if (has_place(attempt))
        return has_lost_its_place(attempt) && guard_fails(attempt, 0, head) <= head;
    return reach_of(attempt) == REACH_FORBIDDEN ||
           guard_fails(attempt, attempt->acknowledged, head) <= head ||
           (at && past <= head && guard_fails(attempt, past, past) == past);
}

static bool is_for_lack_of_room(freshet_code code)
{
    bool is_so = (code == FRESHET_BACKPRESSURE && sim.was_ever_short_of_memory) ||
                 (code == FRESHET_TOO_EXPENSIVE && sim.has_ever_limited_work);
    path_counts[code == FRESHET_BACKPRESSURE ? PATH_NO_MEMORY : PATH_TOO_EXPENSIVE] += is_so;
    return is_so;
}

static void check_error(const struct attempt *attempt, const struct era *era, freshet_code code)
{
    const json_t *at = json_object_get(attempt->request, "at");
    uint64_t past = (uint64_t)json_integer_value(at);
    if (era != attempt->era)
        EXPECT(code == FRESHET_RESUME_INVALID, "a token that outlives a restore");
    else if (code == FRESHET_QUERY_INVALID) /* A policy may take a query over its limit. */
        EXPECT(reach_of(attempt) == REACH_UNDER_POLICY && strstr(line, "has more than"),
               "a valid query is refused");
    else if (code == FRESHET_UNAVAILABLE)
        EXPECT(strstr(line, "clock") && (sim.was_ever_full || sim.has_ever_failed_sync ||
                                         sim.outages >= TICK_WAIT_MS * MS),
               "it is unavailable while the journal can tick");
    else if (code == FRESHET_FORBIDDEN)
        EXPECT(may_be_forbidden(attempt), "it is forbidden while its guard holds");
    else
        EXPECT(at && (past < era->oldest ? code == FRESHET_HISTORY_UNAVAILABLE
                                         : attempt->outlived_restore),
               "an error with no cause");
}

static void compare_with_others(const struct attempt *attempt, const freshet_event *event)
{
    const char *key = scratch_printf("%s %" PRId64 " %" PRIu64, attempt->meaning,
                                     event->covered_after, event->position);
    const char *first = json_string_value(json_object_get(attempt->era->lines, key));
    path_counts[PATH_REPEATED] += first != NULL;
    if (first)
        EXPECT(strcmp(first, line) == 0, scratch_printf("another subscriber got %.1000s", first));
    else
        json_object_set_new(attempt->era->lines, key, json_string_nocheck(line));
}

static void take_update(struct attempt *attempt, const freshet_event *event, json_t *json)
{
    struct stint *stint = attempt->stint;
    EXPECT(stint, "an update before a first result");
    EXPECT(event->position > stint->through, "an update that progress had already passed");
    json_array_append(stint->events, json);
    stint->through = event->position;
    if (event->kind == FRESHET_EVENT_REHYDRATE)
        path_counts[PATH_REHYDRATE_SIZE]++;
    else if (attempt->meaning)
        compare_with_others(attempt, event);
}

static void take_whole_result(struct attempt *attempt, const freshet_event *event, json_t *json)
{
    const struct stint *old = attempt->stint;
    EXPECT(reach_of(attempt) != REACH_FORBIDDEN, "it is not forbidden");
    if (event->kind == FRESHET_EVENT_REHYDRATE) {
        path_counts[PATH_REHYDRATE_HISTORY]++;
        EXPECT(may_be_in_burst(old) || (has_place(attempt) && has_lost_its_place(attempt)),
               "a needless rehydrate");
        EXPECT(!old || (event->position >= old->through &&
                        event->covered_after == (int64_t)last_position(old)),
               "a rehydrate out of order");
    } else if (attempt->resumes_at >= 0) {
        EXPECT(!old && (int64_t)event->position == attempt->resumes_at, "a resume elsewhere");
    } else {
        EXPECT(!old, "a second initial event");
        EXPECT(event->position >= attempt->acknowledged || json_object_get(attempt->request, "at"),
               "a first result that misses an acknowledged commit");
    }
    if (attempt->is_watch)
        stint_begin(attempt, scratch_json(json_pack("[O]", json)), event->position);
    else
        attempt->reply = json;
}

static void take_result(struct attempt *attempt, const freshet_event *event)
{
    json_t *json = parse(line);
    path_counts[attempt->is_watch ? PATH_EVENT : PATH_REPLY]++;
    path_counts[PATH_PLACES] += json_object_get(json, "places") != NULL;
    JSON_EACH (patch, json_object_get(json, "patches"))
        path_counts[json_object_size(json_object_get(patch, "nests")) ? PATH_NESTED_PATCH
                                                                      : PATH_PATCH]++;
    EXPECT(event->position <= history_head(&attempt->era->history), "a result ahead of the disk");
    if (event->kind == FRESHET_EVENT_DELTA || event->kind == FRESHET_EVENT_SNAPSHOT ||
        strcmp(text_at(json, "cause"), "delta_too_large") == 0)
        take_update(attempt, event, json);
    else
        take_whole_result(attempt, event, json);
    attempt->place = (int64_t)event->position;
}

static void take_revocation(struct attempt *attempt, uint64_t position)
{
    struct stint *stint = attempt->stint;
    uint64_t from = stint ? stint->through : attempt->acknowledged;
    path_counts[PATH_REVOKED]++;
    EXPECT(position <= history_head(&attempt->era->history), "a revocation ahead of the disk");
    EXPECT(guard_fails(attempt, position, position) == position, "revoked while its guard holds");
    EXPECT(position > from || (!stint && attempt->resumes_at >= 0), "revoked too late");
    /* A revocation need not wait for an update that is being coalesced, or has no room. */
    if (stint && attempt->meaning && !has_lost_its_place(attempt) && !sim.was_ever_short_of_memory)
        stint->through = position - 1;
}

/* A watch's first event since a rollback. False if it is then to be judged as any other. */
static bool take_after_rollback(struct attempt *attempt, struct era *era,
                                const freshet_event *event)
{
    bool is_lost = attempt->place > truth_shared_through(attempt->era, era);
    bool is_rehydrate = event->kind == FRESHET_EVENT_REHYDRATE &&
                        strcmp(freshet_event_cause(event), "delta_too_large") != 0;
    if (!is_rehydrate && !freshet_event_is_terminal(event)) {
        outlive_rollback(attempt, era);
        return false;
    }
    move_to_era(attempt, era);
    uint64_t head = history_head(&era->history);
    if (is_rehydrate) {
        path_counts[PATH_REHYDRATE_ROLLBACK]++;
        EXPECT(event->position <= head, "a result ahead of the disk");
        stint_begin(attempt, scratch_json(json_pack("[O]", parse(line))), event->position);
        attempt->place = (int64_t)event->position;
    } else if (event->kind == FRESHET_EVENT_ERROR && event->error->code != FRESHET_FORBIDDEN) {
        EXPECT(event->error->code == FRESHET_RESUME_INVALID && is_lost, "an error with no cause");
    } else {
        EXPECT(guard_fails(attempt, 0, head) <= head, "it is ended while its guard holds");
    }
    return true;
}

void verdict_take_event(void *context, const freshet_event *event)
{
    struct attempt *attempt = context;
    const struct channel *connection = attempt->client->connection;
    struct era *era = connection ? connection->era : attempt->era;
    line = freshet_event_json(event, NULL);
    trace_note("%s stream %u: %.200s", attempt->client->actor.name, attempt->stream->number, line);
    if (era != attempt->era && !has_place(attempt)) {
        attempt->era = era;
        attempt->acknowledged = 0;
        attempt->outlived_restore = true;
    }
    /* One that a rollback has made ask for a rehydrate gets it after a restore too. */
    bool is_rolled_back =
        era != attempt->era &&
        (truth_shared_through(attempt->era, era) >= 0 ||
         (attempt->stream->request.rehydrates &&
          (event->kind != FRESHET_EVENT_ERROR || event->error->code != FRESHET_RESUME_INVALID)));
    if (event->kind == FRESHET_EVENT_CLOSED) {
        EXPECT(attempt->stream->closing, "closed with no cause");
    } else if (event->kind == FRESHET_EVENT_ERROR && is_for_lack_of_room(event->error->code)) {
        trace_note("there was no room for it");
    } else if (is_rolled_back && take_after_rollback(attempt, era, event)) {
        trace_note("that was its first event since the rollback");
    } else if (event->kind == FRESHET_EVENT_ERROR) {
        check_error(attempt, era, event->error->code);
    } else {
        EXPECT(era == attempt->era, "history that goes on through a restore");
        if (event->kind == FRESHET_EVENT_REVOKED)
            take_revocation(attempt, event->position);
        else
            take_result(attempt, event);
    }
    if (freshet_event_is_terminal(event))
        attempt->stream = NULL;
    line = NULL;
}

/* ---- Afterwards */

static struct history *history_for(const struct attempt *attempt)
{
    size_t person = attempt->client->person;
    struct history *seen = &attempt->era->history;
    if (person != ADMIN && json_array_size(sim.policies)) {
        seen = &attempt->era->seen[person];
        if (!seen->moments.count)
            scene_open_sight(seen, &attempt->era->history, sim.policies,
                             sim.persons[person].viewer);
    }
    seen->hides_boundaries = reach_of(attempt) == REACH_UNDER_POLICY;
    return seen;
}

static void check_stint(const struct stint *stint)
{
    const struct attempt *attempt = stint->attempt;
    uint64_t start = position_of(json_array_get(stint->events, 0));
    start = stint->rejoined_at ? stint->rejoined_at : start;
    EXPECT(guard_fails(attempt, start, stint->through) > stint->through,
           "it goes on past the end of its guard");
    struct history so_far = *history_for(attempt);
    so_far.moments.count = (may_be_in_burst(stint) ? last_position(stint) : stint->through) + 1;
    history_check_feed(&so_far, attempt->request, stint->events,
                       (struct allowance){.coalescing = !attempt->meaning || stint->rejoined_at,
                                          .rehydrating = sim.settings.max_delta_bytes < 1 << 20,
                                          .restarting = true});
}

void verdict_check_results(void)
{
    history_check_ticks(&sim.era->history);
    VECTOR_EACH (stint, &sim.stints)
        check_stint(*stint);
    VECTOR_EACH (each, &sim.attempts) {
        const struct attempt *attempt = *each;
        uint64_t position = position_of(attempt->reply);
        if (!attempt->reply)
            continue;
        EXPECT(guard_fails(attempt, position, position) > position, "an answer past its guard");
        history_check_reply(history_for(attempt), attempt->request, attempt->reply);
    }
}
