#include "connectors/postgres/status.h"

#include "base/system/clock.h"
#include "client-lib/lsn.h"
#include "connectors/postgres/catalog/records.h"

#define SLOT_OVERDUE ":pg_slot/overdue"
#define SLOT_CURRENT_AT ":pg_slot/current_at"
#define SLOT_LAG_BYTES ":pg_slot/lag_bytes"
#define SLOT_RETAINED_BYTES ":pg_slot/retained_bytes"

enum { WRITE_EVERY_MS = 2000, STALE_AFTER_MS = 10000, WRITES_BEFORE_OVERDUE = 4, PROBES_MAX = 256 };

static int64_t freshet_time(const struct follower_status *status, int64_t steady_ms)
{
    return steady_ms + status->mirror->clock_offset_ms;
}

void status_open(struct follower_status *status, struct mirror *mirror, const json_t *state,
                 int64_t overdue_ms)
{
    *status = (struct follower_status){.mirror = mirror,
                                       .overdue_ms = overdue_ms,
                                       .current_at = record_number(state, SLOT_CURRENT_AT)};
    status->started_at = freshet_time(status, clock_steady_ms());
}

void status_take_probe(struct follower_status *status, struct wal_probe probe)
{
    size_t count = status->waiting.count;
    if (count == PROBES_MAX || (count && status->waiting.items[count - 1].end == probe.end))
        status->waiting.count--;
    VECTOR_PUSH(&status->waiting, status->last = probe);
}

void status_pass(struct follower_status *status, uint64_t lsn)
{
    size_t passed = 0;
    while (passed < status->waiting.count && status->waiting.items[passed].end <= lsn)
        status->current_at = freshet_time(status, status->waiting.items[passed++].asked_ms);
    VECTOR_DROP_FIRST(&status->waiting, passed);
}

void status_close(struct follower_status *status)
{
    VECTOR_FREE(&status->waiting);
}

static void put_during(struct mirror *mirror, const char *attribute, freshet_value value,
                       int64_t from, int64_t to)
{
    freshet_commit_add(mirror->commit, &(freshet_op){.kind = FRESHET_OP_PUT,
                                                     .entity = freshet_text(mirror->entity),
                                                     .attribute = freshet_text(attribute),
                                                     .values = &value,
                                                     .value_count = 1,
                                                     .interval = &(freshet_interval){from, to}});
}

static void write_distance(struct follower_status *status, const char *attribute, uint64_t lsn)
{
    uint64_t end = status->last.end;
    if (end && lsn)
        mirror_set(status->mirror, attribute,
                   freshet_integer(end > lsn ? (int64_t)(end - lsn) : 0));
}

void status_write(struct follower_status *status, const char *state)
{
    struct mirror *mirror = status->mirror;
    int64_t steady_ms = clock_steady_ms();
    int64_t now = freshet_time(status, steady_ms);
    /* A copy claims nothing about the rows, so it only has to be alive. */
    int64_t stale_at =
        (strcmp(state, SLOT_COPYING) == 0 ? now : status->current_at) + STALE_AFTER_MS;
    bool is_fresh = now < stale_at && now < status->current_at + status->overdue_ms;
    if (status->state && strcmp(state, status->state) == 0 && steady_ms < status->due_ms &&
        (status->was_fresh || !is_fresh))
        return;
    int64_t soon = status->overdue_ms / WRITES_BEFORE_OVERDUE;
    status->due_ms = steady_ms + (soon < WRITE_EVERY_MS ? soon : WRITE_EVERY_MS);
    status->state = state;
    status->was_fresh = is_fresh;

    freshet_retract(mirror->commit, mirror->entity, SLOT_STATE, freshet_null());
    freshet_retract(mirror->commit, mirror->entity, SLOT_OVERDUE, freshet_null());
    if (strcmp(state, SLOT_DROPPED) == 0) {
        mirror_set(mirror, SLOT_STATE, freshet_text(state));
        mirror_set(mirror, SLOT_CURRENT_AT, freshet_null());
        mirror_set(mirror, SLOT_LAG_BYTES, freshet_null());
        mirror_set(mirror, SLOT_RETAINED_BYTES, freshet_null());
        return;
    }
    put_during(mirror, SLOT_STATE, freshet_text(state), FRESHET_PAST, stale_at);
    put_during(mirror, SLOT_STATE, freshet_text(SLOT_STALE), stale_at, FRESHET_NEVER);
    put_during(mirror, SLOT_OVERDUE, freshet_boolean(true),
               (status->current_at ? status->current_at : status->started_at) + status->overdue_ms,
               FRESHET_NEVER);
    mirror_set_number(mirror, SLOT_CURRENT_AT, (uint64_t)status->current_at);
    write_distance(status, SLOT_LAG_BYTES, mirror->lsn);
    write_distance(status, SLOT_RETAINED_BYTES, status->last.restart);
}
