/* A `freshet serve` of our own, on a free port and in a temporary folder. It dies with us. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

struct private_server {
    pid_t process;
    char folder[PATH_MAX];
    char creds[PATH_MAX + sizeof "/admin.creds"];
};

/* Returns once it is ready. Call private_server_stop() after a failure too. */
int private_server_start(struct private_server *server, struct error *error);

void private_server_stop(struct private_server *server); /* Also deletes the folder. */
