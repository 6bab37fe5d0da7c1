/* What the subcommands that send one command to the server share. Each returns an exit status. */
#pragma once

#include "base/buffer.h"
#include "base/value/json.h"
#include "cli/command/command.h"

/* Appends an answer as a person should see it. */
typedef void admin_show_fn(struct buffer *out, struct slice json);

/* Takes `command`, which is NULL if an argument was not UTF-8, and prints its answer. On a terminal
 * `show` does that. */
int admin_send(const struct invocation *invocation, json_t *command, admin_show_fn *show);

/* Reads a file, "-" for standard input, or an operand that starts with "{" itself. It takes one
 * byte more than `limit`, so that the server refuses what is longer. `json` borrows from `text`. */
int admin_read_document(const struct invocation *invocation, const char *operand, size_t limit,
                        struct buffer *text, struct slice *json);
