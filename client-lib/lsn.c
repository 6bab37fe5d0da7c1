#include "client-lib/lsn.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/system/clock.h"
#include "client-lib/connection/client.h"
#include "proto/slot.h"

enum { SLOT_NAME_BYTES_MAX = 63, HALF_DIGITS_MAX = 8, REQUEST_BYTES = 512 };

bool slot_name_is_valid(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    return size && size <= SLOT_NAME_BYTES_MAX && !name[size];
}

static bool take_half(const char **text, char end, uint64_t *lsn)
{
    size_t size = strspn(*text, "0123456789abcdefABCDEF");
    if (!size || size > HALF_DIGITS_MAX || (*text)[size] != end)
        return false;
    *lsn = *lsn << 32 | strtoull(*text, NULL, 16);
    *text += size + 1;
    return true;
}

bool lsn_parse(const char *text, uint64_t *lsn)
{
    *lsn = 0;
    return take_half(&text, '/', lsn) && take_half(&text, '\0', lsn) && *lsn <= INT64_MAX;
}

static freshet_code await_row(freshet_feed *feed, int timeout_ms, uint64_t *position,
                              freshet_error *error)
{
    for (int64_t deadline = clock_steady_ms() + timeout_ms;;) {
        const freshet_event *event;
        int64_t left = deadline - clock_steady_ms();
        left = left < 0 ? 0 : left;
        freshet_code code = freshet_next(feed, timeout_ms < 0 ? -1 : (int)left, &event, error);
        if (code)
            return code;
        *position = freshet_event_position(event);
        if (freshet_event_row_count(event))
            return FRESHET_OK;
    }
}

freshet_code freshet_wait_lsn(freshet_client *client, const char *slot, const char *lsn,
                              freshet_error *error)
{
    struct error cause;
    uint64_t wanted;
    slot = slot ? slot : SLOT_DEFAULT;
    if (!slot_name_is_valid(slot) || !lsn || !lsn_parse(lsn, &wanted)) {
        error_set(
            &cause, ERROR_USAGE,
            "expected a slot's name, such as \"freshet\", and an LSN, such as \"16/B374D848\"");
        return error_export(&cause, error);
    }
    char request[REQUEST_BYTES];
    snprintf(request, sizeof request,
             "{\"bindings\":{\"slot\":\"" SLOT_ENTITY_PREFIX "%s\",\"wanted\":%" PRIu64 "},"
             "\"query\":" SLOT_REACHED_QUERY "}",
             slot, wanted);
    freshet_feed *feed = NULL;
    uint64_t position = 0;
    freshet_code code = freshet_feed_open(client, request, &feed, error);
    if (!code)
        code = await_row(feed, client_timeout_ms(client), &position, error);
    freshet_feed_close(feed);
    if (code == FRESHET_TIMEOUT) {
        error_set(&cause, ERROR_TIMEOUT,
                  "slot %s has not reached %s: is 'freshet follow-postgres' running?", slot, lsn);
        return error_export(&cause, error);
    }
    return code ? code : freshet_wait(client, position, error);
}
