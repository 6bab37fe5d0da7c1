/* What `freshet token` and `freshet creds` share. */
#pragma once

#include "base/value/json.h"
#include "cli/command/command.h"

// clang-format off
#define TOKEN_FLAGS \
    {"data", "DIR", "the server's data folder (FRESHET_DATA, or freshet-data)"}, \
    {"sub", "NAME", "who holds the token"}, \
    {"rights", "LIST", "what they may do, separated by commas"}, \
    {"tenant", "NAME", "whose databases they use (default)"}, \
    {"database", "NAME", "which one of those (default)"}, \
    {"claim", "NAME=VALUE", "a further claim, as text; may be repeated"}, \
    {"json-claim", "NAME=JSON", "one that is a number, a boolean or a list; may be repeated"}
// clang-format on

/* Adds what those flags say to `claims`, which may have a `sub` already. Returns an exit status. */
int token_read_claims(const struct invocation *invocation, json_t *claims);
