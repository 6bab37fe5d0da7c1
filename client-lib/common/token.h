/* An access token, counted by reference among the commits and streams that use it. NULL stands for
 * the connection's own token. Guarded by the client's lock. */
#pragma once

#include "client-lib/common/errors.h"
#include "proto/frame.h"

struct token {
    size_t references; /* 0 in the one that is never freed. */
    struct slice text;
};

/* After a failure `*token` is one that every server refuses, so that a request meant for it is
 * never made with the rights of the connection's token. */
int token_new(const char *text, struct token **token, struct error *error);

struct token *token_share(struct token *token);
void token_release(struct token **token);

static inline ProtobufCBinaryData token_to_wire(const struct token *token)
{
    return wire_bytes(token ? token->text : slice_of(NULL, 0));
}
