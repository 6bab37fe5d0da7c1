/* How a session begins and ends. Whatever may refuse a start comes before there is a slot, which
 * would keep WAL after the refusal. */
#include "base/memory.h"
#include "client-lib/lsn.h"
#include "connectors/postgres/catalog/exclusions.h"
#include "connectors/postgres/publication.h"
#include "connectors/postgres/session.h"

static int connect_first(struct follower *follower, PGconn **sql, struct error *error)
{
    bool was_up = !follower->has_connected && source_is_up(&follower->source);
    if (source_connect(&follower->source, false, sql, error)) {
        /* A wrong password, say, which waiting will not mend. */
        if (was_up && PQstatus(*sql) != CONNECTION_OK && source_is_up(&follower->source))
            error->code = ERROR_USAGE;
        return (int)error->code;
    }
    if (!follower->has_connected && slot_check_server(*sql, error))
        return (int)error->code;
    follower->has_connected = true;
    return 0;
}

/* The owner is checked before the claim, which would stop the rightful follower. */
static int load(struct pg_session *session, bool anew, json_t **state, struct error *error)
{
    const struct pg_source *source = &session->follower->source;
    if (source_connect(source, false, &session->monitor.connection, error) ||
        slot_lock(source, session->monitor.connection, error) ||
        mirror_load(session->mirror, state, error) ||
        slot_read(source, session->sql, &session->slot, error) ||
        slot_check_owner(&session->slot, *state, anew, error))
        return (int)error->code;
    inventory_open(&session->inventory, session->mirror, *state, session->slot.boot);
    return 0;
}

static int claim(struct pg_session *session, const json_t *state, struct error *error)
{
    if (mirror_claim(session->mirror, state, error))
        return (int)error->code;
    status_open(&session->status, session->mirror, state, session->follower->overdue_ms);
    return 0;
}

/* ---- The catalog */

static int open_exclusions(struct pg_session *session, const json_t *state, struct error *error)
{
    const char *text = record_text(state, SLOT_EXCLUSIONS);
    json_t *stored = text ? json_loads(text, 0, NULL) : NULL;
    json_t *rules;
    int code = exclusions_open(&session->follower->source, session->sql,
                               json_object_get(stored, "rules"), &rules, error);
    if (stored && !json_is_word(json_object_get(stored, "origin"), session->slot.origin)) {
        exclusions_forget_ids(rules);
        inventory_forget_ids(&session->inventory);
    }
    session->exclusions = json_pack("{s:s, s:o}", "origin", session->slot.origin, "rules", rules);
    json_decref(stored);
    return code;
}

static int read_catalog(struct pg_session *session, struct pgcatalog **catalog, struct error *error)
{
    return exclusions_read_catalog(json_object_get(session->exclusions, "rules"),
                                   session->inventory.records, &session->follower->source,
                                   session->sql, catalog, error);
}

int session_refresh(struct pg_session *session, struct error *error)
{
    const struct pg_source *source = &session->follower->source;
    struct inventory *inventory = &session->inventory;
    struct pgcatalog *catalog;
    bool is_missing;
    if (publication_check(source, session->sql, &is_missing, error))
        return (int)error->code;
    if (is_missing)
        return FAIL(error, ERROR_UNAVAILABLE, "the publication has been dropped");
    if (read_catalog(session, &catalog, error))
        return (int)error->code;
    char *text = json_dumps(session->exclusions, JSON_COMPACT | JSON_SORT_KEYS);
    mirror_set(session->mirror, SLOT_EXCLUSIONS, freshet_text(text));
    free(text);
    struct pgcatalog *before = inventory->catalog ? pgcatalog_hold(inventory->catalog) : NULL;
    int code = inventory_review(inventory, catalog, session->sql, error);
    if (!code)
        publication_report_new(source, inventory, before);
    pgcatalog_release(before);
    pgcatalog_release(catalog);
    changes_forget_targets(&session->stream.changes);
    session->monitor.sees_change = false;
    session->chores_ms = session->mend_ms = 0;
    return code;
}

/* One table's trouble does not stop the others, but a slot for none would only keep WAL. */
static int check_any_sound(const struct pgcatalog *catalog, struct error *error)
{
    int code = 0;
    VECTOR_EACH (table, &catalog->tables) {
        const char *obstacle = table->trouble ? table->trouble : table->unreadable;
        if (!table->is_published || table->is_excluded)
            continue;
        if (!obstacle)
            return 0;
        if (!code)
            code = FAIL(error, ERROR_USAGE, "%s cannot be followed: %s", table->name, obstacle);
    }
    return code;
}

static int prepare_publication(struct pg_session *session, bool needs_slot, struct error *error)
{
    const struct pg_source *source = &session->follower->source;
    struct pgcatalog *catalog = NULL;
    bool is_missing;
    if (publication_check(source, session->sql, &is_missing, error))
        return (int)error->code;
    if (is_missing) {
        bool failed = read_catalog(session, &catalog, error) ||
                      publication_create(source, session->sql, catalog, error);
        pgcatalog_release(catalog);
        if (failed)
            return (int)error->code;
    }
    if (read_catalog(session, &catalog, error))
        return (int)error->code;
    int code = needs_slot ? check_any_sound(catalog, error) : 0;
    pgcatalog_release(catalog);
    return code;
}

/* ---- The slot */

/* Freshet first, so that a slot that a kill leaves behind is known as ours. */
static int make_slot(struct pg_session *session, const json_t *state, struct error *error)
{
    struct follower *follower = session->follower;
    struct mirror *mirror = session->mirror;
    slot_forget(mirror, session->slot.origin);
    mirror_set_number(mirror, SLOT_PARTIAL_CHANGES, 0);
    inventory_distrust(&session->inventory);
    status_write(&session->status, SLOT_COPYING);
    if (session_refresh(session, error) ||
        slot_check_history(&session->slot, session->stream.connection, mirror, state, error) ||
        mirror_flush(mirror, error))
        return (int)error->code;
    follower->has_unused_slot = true;
    if (slot_create(&follower->source, session->sql, &session->slot, error))
        return (int)error->code;
    mirror_set_lsn(mirror, session->slot.confirmed);
    if (mirror_flush(mirror, error))
        return (int)error->code;
    follower->must_recopy = false;
    return 0;
}

static int resume_slot(struct pg_session *session, const json_t *state, struct error *error)
{
    PGconn *replication = session->stream.connection;
    /* Another follower may have used it since. */
    session->follower->has_unused_slot &= inventory_is_copying(&session->inventory);
    session->stream.resumed_changes = (uint64_t)record_number(state, SLOT_PARTIAL_CHANGES);
    session->is_partial =
        session->mirror->last.time && session->mirror->last.lsn >= session->mirror->lsn;
    /* Format "freshet 4" had this. Its tables are all copied again. */
    mirror_set(session->mirror, ":pg_slot/partial-lsn", freshet_null());
    bool failed = slot_check_history(&session->slot, replication, session->mirror, state, error) ||
                  slot_allow_failover(&session->slot, replication, error) ||
                  session_refresh(session, error) || mirror_flush(session->mirror, error);
    return failed ? (int)error->code : 0;
}

static int start_from(struct pg_session *session, const json_t *state, struct error *error)
{
    struct follower *follower = session->follower;
    bool needs_slot = follower->must_recopy || !session->mirror->lsn;
    if (open_exclusions(session, state, error) || prepare_publication(session, needs_slot, error) ||
        source_connect(&follower->source, true, &session->stream.connection, error) ||
        claim(session, state, error))
        return (int)error->code;
    return (needs_slot ? make_slot : resume_slot)(session, state, error);
}

int session_start(struct pg_session *session, struct error *error)
{
    json_t *state = NULL;
    bool failed = connect_first(session->follower, &session->sql, error) ||
                  load(session, session->follower->must_recopy, &state, error) ||
                  start_from(session, state, error);
    json_decref(state);
    return failed ? (int)error->code : 0;
}

/* ---- Ending */

static int drop(struct pg_session *session, struct error *error)
{
    if (slot_drop(&session->follower->source, session->sql, error))
        return (int)error->code;
    slot_forget(session->mirror, NULL);
    inventory_abandon(&session->inventory,
                      "the follower's slot was dropped before it was complete");
    status_write(&session->status, SLOT_DROPPED);
    return mirror_flush(session->mirror, error);
}

bool session_may_retry(const struct error *error)
{
    return error_is_retryable(error->code) || error->code == ERROR_CONFLICT ||
           error->code == ERROR_STORAGE_FULL || error->code == ERROR_TOO_LARGE;
}

void session_end(struct pg_session *session, struct error *cause)
{
    struct error ignored;
    bool is_final = cause && session->status.mirror && !session_may_retry(cause);
    copier_free(session->copier);
    PQfinish(session->stream.connection);
    if (is_final && cause->code == ERROR_HISTORY_UNAVAILABLE) {
        freshet_commit_clear(session->mirror->commit);
        slot_remember_refusal(session->mirror, cause);
        status_write(&session->status, SLOT_STALE);
        mirror_flush(session->mirror, &ignored);
    } else if (is_final && session->follower->has_unused_slot) {
        drop(session, &ignored);
    }
    PQfinish(session->monitor.connection);
    PQfinish(session->sql);
    stream_free(&session->stream);
    status_close(&session->status);
    inventory_close(&session->inventory);
    json_decref(session->exclusions);
    free(session);
}

int session_drop_slot(struct follower *follower, struct error *error)
{
    struct pg_session *session = memory_new(sizeof *session);
    session->follower = follower;
    session->mirror = &follower->mirror;
    json_t *state = NULL;
    bool failed = source_connect(&follower->source, false, &session->sql, error) ||
                  load(session, false, &state, error) || claim(session, state, error) ||
                  drop(session, error);
    json_decref(state);
    session_end(session, NULL);
    return failed ? (int)error->code : 0;
}
