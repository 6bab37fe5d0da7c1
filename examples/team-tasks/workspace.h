/* The example's data: one workspace, its people, and the query that shows it. */
#pragma once

#include "client-lib/freshet.h"

#define WORKSPACE "workspace:harbor"

enum { PEOPLE_COUNT = 4 };

extern const struct person {
    const char *user;
    const char *name;
} workspace_people[PEOPLE_COUNT];

/* Defines `workspace-board`, and commits the people and some tasks. */
freshet_code workspace_create(freshet_client *client, freshet_error *error);
