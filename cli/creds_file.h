/* Writing creds files, which client-lib/creds.c reads. */
#pragma once

#include "store/keyring.h"

/* Sets `key` to where this machine reaches a listener: loopback, if it is on every address. */
void creds_file_set_endpoint(json_t *creds, const char *key, const char *bound);

void creds_file_set_secrets(json_t *creds, const char *token, const struct keyring *keyring,
                            const struct curve_key *client);

/* Readers see the old file or the new one, whole, and only its owner ever can. */
int creds_file_write(const char *path, const json_t *creds, struct error *error);
