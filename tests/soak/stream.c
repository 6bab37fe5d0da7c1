#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/memory.h"
#include "tests/soak/soak.h"

enum { ROW_BYTES = 512 };

static size_t pending;

static void fold_rows(struct fold *fold, const json_t *event, const char *list, int sign)
{
    const json_t *rows = json_object_get(event, list);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        char row[ROW_BYTES];
        size_t size = json_dumpb(json_array_get(rows, i), row, sizeof row, JSON_SORT_KEYS);
        REQUIRE(size > 0 && size <= sizeof row);
        fold_row(fold, hash_checksum(slice_of(row, size)), sign);
    }
}

static int64_t number_at(const json_t *object, const char *key)
{
    const json_t *number = json_object_get(object, key);
    return json_is_integer(number) ? json_integer_value(number) : -1;
}

static bool says(const json_t *event, const char *key, const char *wanted)
{
    const char *found = json_string_value(json_object_get(event, key));
    return found && strcmp(found, wanted) == 0;
}

static int64_t count_in(const json_t *event, const char *list)
{
    return number_at(json_array_get(json_object_get(event, list), 0), "count");
}

static const char *fault_in(const struct stream *stream, const json_t *event)
{
    if (says(event, "kind", "initial"))
        return stream->position < 0 ? NULL : "a second initial";
    if (number_at(event, "position") <= stream->position)
        return "a position that does not rise";
    if (says(event, "kind", "rehydrate"))
        return NULL;
    if (number_at(event, "coveredAfter") != stream->position)
        return "a gap";
    if (stream->counts_commits && count_in(event, "adds") != count_in(event, "removes") + 1)
        return "other than one commit";
    return NULL;
}

void stream_take(struct stream *stream, const char *event_json)
{
    json_t *event = json_loads(event_json, 0, NULL);
    const char *fault = fault_in(stream, event);
    if (fault)
        die("%s: after %" PRId64 " came %s: %s", stream->request, stream->position, fault,
            event_json);
    if (!says(event, "kind", "delta"))
        stream->fold = (struct fold){0};
    fold_rows(&stream->fold, event, "rows", 1);
    fold_rows(&stream->fold, event, "adds", 1);
    fold_rows(&stream->fold, event, "removes", -1);
    stream->position = number_at(event, "position");
    tally.events++;
    tally.ticks += says(event, "reason", "time");
    tally.rehydrates += says(event, "kind", "rehydrate");
    json_decref(event);
}

static void on_result(void *context, const freshet_event *event)
{
    struct stream *then = context;
    const freshet_error *error = freshet_event_error(event);
    if (error && error->code != FRESHET_HISTORY_UNAVAILABLE)
        die("%s: the one-shot failed: %s", then->request, error->message);
    json_t *result = json_loads(freshet_event_json(event, NULL), 0, NULL);
    struct fold fold = {0};
    fold_rows(&fold, result, "rows", 1);
    if (!error && !fold_equal(fold, then->fold))
        die("%s: the %" PRId64 " rows folded through %" PRId64 " are not %s", then->request,
            then->fold.rows, then->position, freshet_event_json(event, NULL));
    ++*(error ? &tally.too_late : &tally.comparisons);
    pending--;
    json_decref(result);
    free(then);
}

void stream_compare(const struct stream *stream, freshet_client *client, int64_t position)
{
    struct stream *then = memory_new(sizeof *then);
    *then = *stream;
    then->position = position;
    char request[2 * REQUEST_BYTES];
    (void)snprintf(request, sizeof request, "%s,\"at\":%" PRId64 "}", stream->request, position);
    REQUIRE(!freshet_query_async(client, request, on_result, then, NULL));
    pending++;
}

size_t comparisons_pending(void)
{
    return pending;
}
