/* The connection's token, as it is replaced. Private to the core; empty when zeroed.
 *
 *   offered --Renew or Hello--> sent --Renewed or Welcome--> accepted */
#pragma once

#include "client-lib/common/token.h"
#include "proto/client.pb-c.h"

struct renewal {
    struct token *offered;
    struct token *sent;
    struct token *accepted; /* NULL while the first token stands. */
    struct error refusal;   /* Of the last one sent, if it was refused. */
    int64_t expires_at;     /* On the steady clock. */
    int64_t due_at;         /* When to ask the application for a token. */
};

/* In place of any that has not been sent. */
int renewal_offer(struct renewal *renewal, const char *token, struct error *error);

static inline bool renewal_is_settled(const struct renewal *renewal)
{
    return !renewal->offered && !renewal->sent;
}

static inline bool renewal_can_send(const struct renewal *renewal)
{
    return renewal->offered && !renewal->sent;
}

void renewal_put_message(struct renewal *renewal, struct buffer *frame); /* If it can send. */

/* The newest token, for a Hello. */
struct slice renewal_greet(struct renewal *renewal, struct slice first);

void renewal_accept(struct renewal *renewal, uint64_t life_ms, int64_t now);
void renewal_refuse(struct renewal *renewal, const struct error *cause);

/* Sets `due_at` from what is left of the token's life. */
void renewal_plan(struct renewal *renewal, int64_t now);

void renewal_free(struct renewal *renewal);
