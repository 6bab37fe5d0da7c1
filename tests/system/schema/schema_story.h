/* Words for stories about the schema, beside those of story.h. */
#pragma once

#include "base/slice.h"
#include "tests/support/story.h"

/* Parts of a commit: DECLARE("t", COLUMN(":t/n", "number") "," …) is what a follower records. */
#define DECLARE(name, columns) \
    "['declare', '" name "', {'source': 'postgres', 'closed': true, 'attributes': [" columns "]}]"
#define COLUMN(name, type) "{'name': '" name "', 'type': '" type "'}"
#define RENAMED(name, type, former) \
    "{'name': '" name "', 'type': '" type "', 'formerly': ['" former "']}"

/* A client of the user "ann", with these rights. */
freshet_client *connect_as_ann(const struct server *server, const char *rights);

/* The refusal's message, or "" if it was stored. */
const char *try_to_define(freshet_client *admin, freshet_definition_kind kind, const char *name,
                          const char *json);

#define DEFINE_POLICY(admin, name, json) \
    ASSERT_TEXT(try_to_define(admin, FRESHET_POLICY, name, json), "")
#define DEFINE_QUERY(admin, name, json) \
    ASSERT_TEXT(try_to_define(admin, FRESHET_NAMED_QUERY, name, json), "")

/* Of a reply or an event that is an error. */
const char *message_of(const json_t *reply);
