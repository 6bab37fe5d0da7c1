/* Writing creds files, which client-lib/link/creds.c reads. */
#pragma once

#include <sys/stat.h>

#include "access/keyring.h"

#define ADMIN_CREDS_FILE "admin.creds"

/* Sets `key` to where this machine reaches a listener: loopback, if it is on every address. */
void creds_file_set_endpoint(json_t *creds, const char *key, const char *bound);

/* Sets the keys, and a token with these claims, for an entry whose secret key is `client`. */
int creds_file_set_secrets(json_t *creds, json_t *claims, const struct keyring *keyring,
                           const struct keyring_entry *entry, const struct curve_key *client,
                           struct error *error);

/* Whether a file has been replaced or written since `seen`, which is then brought up to date. */
bool creds_file_has_changed(const char *path, struct stat *seen);

/* Readers see the old file or the new one, whole, and only its owner ever can. */
int creds_file_write(const char *path, const json_t *creds, struct error *error);

/* For a full disk: as file_overwrite() does. */
int creds_file_overwrite(const char *path, const json_t *creds, struct error *error);
