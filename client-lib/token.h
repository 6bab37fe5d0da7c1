/* An access token, shared by count among what runs under it. NULL stands for none. Part of the
 * core.
 */
#pragma once

#include "client-lib/errors.h"
#include "proto/frame.h"

struct token {
    size_t references; /* 0 in the one that is never freed. */
    struct slice text;
};

/* After a failure `*token` is one that every server refuses, so that nothing meant to run under it
 * can run under the connection's. */
int token_new(const char *text, struct token **token, struct error *error);

struct token *token_share(struct token *token);
void token_release(struct token **token);

static inline ProtobufCBinaryData token_to_wire(const struct token *token)
{
    return wire_bytes(token ? token->text : slice_of(NULL, 0));
}
