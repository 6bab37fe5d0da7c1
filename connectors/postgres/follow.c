#include "connectors/postgres/follow.h"

#include <poll.h>

#include "base/system/log.h"
#include "client-lib/lsn.h"
#include "connectors/postgres/session.h"

enum { RETRY_MS_MIN = 50, RETRY_MS_MAX = 2000, ENTITY_BYTES = 80 };

/* A delete does not say how much it removes, so only Freshet can tell that a part is too large. */
static bool shrink(struct part_limits *limits)
{
    limits->facts /= 2;
    limits->bytes /= 2;
    return limits->facts > 0;
}

static int follow(struct follower *follower, struct error *error)
{
    for (int retry_ms = RETRY_MS_MIN;;) {
        int code = session_run(follower, error);
        if (!session_may_retry(error) || (code == ERROR_TOO_LARGE && !shrink(&follower->limits)))
            return code;
        log_line(LOG_LEVEL_WARNING, "postgres", "%s; trying again", error->message);
        retry_ms = follower->has_followed ? RETRY_MS_MIN : retry_ms;
        poll(NULL, 0, retry_ms);
        retry_ms = retry_ms < RETRY_MS_MAX / 2 ? retry_ms * 2 : RETRY_MS_MAX;
    }
}

static int print_lag(struct follower *follower, struct error *error)
{
    const struct pg_source *source = &follower->source;
    PGconn *sql = NULL;
    json_t *state = NULL;
    struct pg_slot slot;
    int code = source_connect(source, false, &sql, error) ||
                       mirror_load(&follower->mirror, &state, error) ||
                       slot_read(source, sql, &slot, error)
                   ? (int)error->code
               : follower->mirror.lsn
                   ? slot_check_owner(&slot, state, false, error)
                   : FAIL(error, ERROR_NOT_FOUND, "slot %s is not followed here", source->slot);
    if (!code)
        slot_print_lag(&slot, follower->mirror.lsn);
    json_decref(state);
    PQfinish(sql);
    return code;
}

int follow_postgres(const struct follower_options *options, freshet_client *client,
                    struct error *error)
{
    struct follower follower = {.host = &options->host,
                                .source = options->source,
                                .limits = {options->part_facts, PART_BYTES_MAX},
                                .overdue_ms = (int64_t)options->overdue_ms,
                                .must_recopy = options->task == FOLLOWER_RECOPY};
    char entity[ENTITY_BYTES];
    snprintf(entity, sizeof entity, SLOT_ENTITY_PREFIX "%s", options->source.slot);
    mirror_open(&follower.mirror, client, entity);
    int code = options->task == FOLLOWER_PRINT_LAG   ? print_lag(&follower, error)
               : options->task == FOLLOWER_DROP_SLOT ? session_drop_slot(&follower, error)
                                                     : follow(&follower, error);
    mirror_close(&follower.mirror);
    return code;
}
