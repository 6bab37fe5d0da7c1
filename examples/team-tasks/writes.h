/* Turns what a browser asks for into a commit. Whatever must hold for it is an `expect` op in that
 * same commit, so nothing is read first and nothing can change between check and write. */
#pragma once

#include <jansson.h>

#include "client-lib/freshet.h"

/* Appends the ops of `action` by `user`. Returns NULL, or what is wrong with the request. */
const char *writes_build(freshet_commit *commit, const char *user, const char *action,
                         json_t *body);
