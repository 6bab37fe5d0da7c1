/* An identity provider's public keys, from the files that the settings name. Any thread. */
#pragma once

#include <jwt.h>

#include "base/system/settings.h"
#include "base/vector.h"

enum {
    PROVIDER_KEYS_MAX = 8, /* A token may be tried against each. Over: the files are refused. */
    PROVIDER_RSA_BITS_MIN = 2048,
};

struct provider_key {
    jwt_alg_t algorithm; /* The only one that it may verify: RS256 or ES256. */
    char *pem;
};

/* When zeroed, there is no provider. */
struct provider {
    const struct settings *settings;
    VECTOR(struct provider_key) keys;
};

/* Borrows the settings. Fails with ERROR_USAGE, in words that never quote a file, and then there is
 * nothing to free. */
int provider_load(const struct settings *settings, struct provider *provider, struct error *error);

void provider_free(struct provider *provider);
