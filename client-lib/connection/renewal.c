#include "client-lib/connection/renewal.h"

#include "client-lib/common/message.h"

enum { MARGIN_MS_MAX = 60000, PAUSE_MS_MIN = 50 };

int renewal_offer(struct renewal *renewal, const char *token, struct error *error)
{
    struct token *made;
    if (token_new(token, &made, error))
        return (int)error->code;
    token_release(&renewal->offered);
    renewal->offered = made;
    return 0;
}

static void move(struct token **from, struct token **to)
{
    if (!*from)
        return;
    token_release(to);
    *to = *from;
    *from = NULL;
}

static void note_sent(struct renewal *renewal)
{
    if (renewal->offered)
        renewal->refusal.code = ERROR_NONE;
    move(&renewal->offered, &renewal->sent);
}

void renewal_put_message(struct renewal *renewal, struct buffer *frame)
{
    note_sent(renewal);
    Wire__Renew renew = WIRE__RENEW__INIT;
    renew.token = token_to_wire(renewal->sent);
    PUT_MESSAGE(frame, RENEW, renew, &renew);
}

struct slice renewal_greet(struct renewal *renewal, struct slice first)
{
    note_sent(renewal);
    const struct token *newest = renewal->sent ? renewal->sent : renewal->accepted;
    return newest ? newest->text : first;
}

void renewal_accept(struct renewal *renewal, uint64_t life_ms, int64_t now)
{
    move(&renewal->sent, &renewal->accepted);
    renewal->expires_at = now + (int64_t)(life_ms < UINT32_MAX ? life_ms : UINT32_MAX);
    renewal_plan(renewal, now);
}

void renewal_refuse(struct renewal *renewal, const struct error *cause)
{
    token_release(&renewal->sent);
    renewal->refusal = *cause;
}

void renewal_plan(struct renewal *renewal, int64_t now)
{
    int64_t left = renewal->expires_at - now;
    int64_t pause = left - (left / 2 < MARGIN_MS_MAX ? left / 2 : MARGIN_MS_MAX);
    renewal->due_at = now + (pause > PAUSE_MS_MIN ? pause : PAUSE_MS_MIN);
}

void renewal_free(struct renewal *renewal)
{
    token_release(&renewal->offered);
    token_release(&renewal->sent);
    token_release(&renewal->accepted);
}
