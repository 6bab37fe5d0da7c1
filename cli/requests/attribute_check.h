/* Tells a person, on standard error and once each, of the attributes that requests read and that
 * have no facts: most often they are misspelt. Empty when zeroed. */
#pragma once

#include "base/value/json.h"
#include "client-lib/freshet.h"

struct attribute_check {
    size_t open; /* Answers that are still to come. */
    size_t asked;
    json_t *said; /* As keys. */
};

/* Has the server explain the request. If it refuses, as it does without the right "query", nothing
 * is said. */
void attribute_check_ask(struct attribute_check *attribute_check, freshet_client *client,
                         const char *request);

void attribute_check_free(struct attribute_check *attribute_check); /* After the client. */
