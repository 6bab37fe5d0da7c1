#include "access/provider.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/invariant.h"
#include "base/memory.h"

static jwt_alg_t algorithm_of(const EVP_PKEY *key)
{
    char curve[sizeof SN_X9_62_prime256v1];
    if (EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_bits(key) >= PROVIDER_RSA_BITS_MIN)
        return JWT_ALG_RS256;
    if (EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL) &&
        strcmp(curve, SN_X9_62_prime256v1) == 0)
        return JWT_ALG_ES256;
    return JWT_ALG_NONE;
}

/* libjwt takes a key as text. */
static char *write_pem(const EVP_PKEY *key)
{
    BIO *out = BIO_new(BIO_s_mem());
    INVARIANT(out && PEM_write_bio_PUBKEY(out, key));
    char *text;
    long size = BIO_get_mem_data(out, &text);
    char *pem = memory_copy(text, (size_t)size);
    BIO_free(out);
    return pem;
}

static int add_key(struct provider *provider, const uint8_t *der, long size, struct error *error)
{
    EVP_PKEY *key = d2i_PUBKEY(NULL, &der, size);
    jwt_alg_t algorithm = key ? algorithm_of(key) : JWT_ALG_NONE;
    int code = 0;
    if (!key)
        code = FAIL(error, ERROR_USAGE, "it holds something other than a PUBLIC KEY");
    else if (algorithm == JWT_ALG_NONE)
        code = FAIL(error, ERROR_USAGE, "a key is neither RSA of at least %d bits nor P-256",
                    PROVIDER_RSA_BITS_MIN);
    else if (provider->keys.count == PROVIDER_KEYS_MAX)
        code = FAIL(error, ERROR_USAGE, "there are more than %d keys in all", PROVIDER_KEYS_MAX);
    else
        VECTOR_PUSH(&provider->keys, ((struct provider_key){algorithm, write_pem(key)}));
    EVP_PKEY_free(key);
    return code;
}

static int add_file(struct provider *provider, const char *path, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL(error, ERROR_USAGE, "cannot read it: %m");
    size_t count_before = provider->keys.count;
    int code = 0;
    char *name;
    char *headers;
    uint8_t *der;
    long size;
    while (!code && PEM_read(file, &name, &headers, &der, &size)) {
        code = add_key(provider, der, size, error);
        OPENSSL_free(name);
        OPENSSL_free(headers);
        OPENSSL_free(der);
    }
    bool is_at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    (void)fclose(file);
    if (!code && (!is_at_end || provider->keys.count == count_before))
        return FAIL(error, ERROR_USAGE, "it is not a whole PEM file of public keys");
    return code;
}

int provider_load(const struct settings *settings, struct provider *provider, struct error *error)
{
    *provider = (struct provider){.settings = settings};
    int given =
        !!settings->provider_keys + !!settings->provider_issuer + !!settings->provider_audience;
    if (!given)
        return 0;
    if (!settings->provider_keys || given < 3)
        return FAIL(error, ERROR_USAGE,
                    "provider-keys, provider-issuer and provider-audience go together");
    char *paths = memory_copy(settings->provider_keys, strlen(settings->provider_keys));
    int code = 0;
    for (char *rest = paths, *path; !code && (path = strsep(&rest, ","));)
        if (add_file(provider, path, error))
            code = error_locate(error, "provider-keys: %.200s", path);
    free(paths);
    if (code)
        provider_free(provider);
    return code;
}

void provider_free(struct provider *provider)
{
    VECTOR_EACH (key, &provider->keys)
        free(key->pem);
    VECTOR_FREE(&provider->keys);
}
