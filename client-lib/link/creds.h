/* Where the server is, and the keys and the token to show it. Each `struct creds` owns its texts,
 * and is used by one thread at a time. */
#pragma once

#include "client-lib/common/errors.h"
#include "proto/transport/curve.h"

/* Empty when zeroed. */
struct creds {
    char *endpoint;
    char *token;
    char *tenant; /* These two are NULL unless the options name them. */
    char *database;
    char *path; /* Absolute; NULL if no file is needed. */
    struct curve_keys keys;
    bool is_encrypted;   /* Always, off loopback. */
    bool is_for_metrics; /* Set before creds_find(), for the metrics socket's endpoint. */
    bool endpoint_is_given;
    bool token_is_given;
};

/* From the options, the environment and the file. Call creds_free() after a failure too. */
int creds_find(struct creds *creds, const freshet_options *options, struct error *error);

/* A restarted server may have a new port and token. What cannot be read stays as it was. */
void creds_refresh(struct creds *creds);

void creds_free(struct creds *creds);

#define HOW_TO_START_A_SERVER "start one with 'freshet serve --data freshet-data'"
