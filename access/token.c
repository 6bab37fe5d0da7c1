#include "access/token.h"

#include <math.h>
#include <sodium.h>

#include "base/hash.h"
#include "base/invariant.h"
#include "base/memory.h"
#include "base/value/instant.h"

/* How far the clock of a token's issuer may be ahead of ours. */
enum { START_LEEWAY_MS = 60000 };

static const char *const right_names[] = {"named",  "query",    "history", "sensitive",
                                          "commit", "function", "admin",   "operator"};

const char *right_name(enum right right)
{
    return right_names[__builtin_ctz(right)];
}

static int read_rights(const json_t *list, unsigned *rights, struct error *error)
{
    *rights = 0;
    if (!json_is_array(list))
        return FAIL(error, ERROR_UNAUTHENTICATED, "the claim \"rights\" must be an array");
    for (size_t i = 0; i < json_array_size(list); i++) {
        size_t bit = 0;
        while (bit < COUNT_OF(right_names) &&
               !json_is_word(json_array_get(list, i), right_names[bit]))
            bit++;
        if (bit == COUNT_OF(right_names))
            return FAIL(error, ERROR_UNAUTHENTICATED,
                        "rights[%zu] is none of named, query, history, sensitive, commit, "
                        "function, admin and operator",
                        i);
        *rights |= 1U << bit;
    }
    if (*rights & RIGHT_ADMIN)
        *rights |= RIGHT_ADMIN - 1;
    if (*rights & RIGHT_QUERY)
        *rights |= RIGHT_NAMED;
    return 0;
}

static int read_name(const json_t *claims, const char *key, char *name, struct error *error)
{
    struct slice text = json_text(json_object_get(claims, key));
    if (!text.size || text.size > ACCESS_NAME_BYTES_MAX || memchr(text.data, 0, text.size))
        return FAIL(error, ERROR_UNAUTHENTICATED, "the claim \"%s\" must be text of 1 to %d bytes",
                    key, ACCESS_NAME_BYTES_MAX);
    memcpy(name, text.data, text.size + 1);
    return 0;
}

/* A JWT counts seconds, and may have a fraction. */
static int read_instant(const json_t *claims, const char *key, int64_t *instant,
                        struct error *error)
{
    const json_t *seconds = json_object_get(claims, key);
    if (isnan(json_nearest_double(seconds)))
        return FAIL(error, ERROR_UNAUTHENTICATED, "the claim \"%s\" must be a number", key);
    *instant = llround(fmax(0, fmin(json_nearest_double(seconds) * 1000, (double)INSTANT_MAX)));
    return 0;
}

static int read_claims(const json_t *claims, struct access *access, int64_t *starts_at,
                       struct error *error)
{
    *access = (struct access){.database = "default"};
    *starts_at = INSTANT_PAST;
    if (!json_string_length(json_object_get(claims, "sub")))
        return FAIL(error, ERROR_UNAUTHENTICATED, "the claim \"sub\" must be text");
    if (read_name(claims, "tenant", access->tenant, error) ||
        (json_object_get(claims, "database") &&
         read_name(claims, "database", access->database, error)) ||
        read_rights(json_object_get(claims, "rights"), &access->rights, error) ||
        read_instant(claims, "exp", &access->expires_at, error) ||
        (json_object_get(claims, "nbf") && read_instant(claims, "nbf", starts_at, error)))
        return (int)error->code;
    return 0;
}

static void keep_claims(json_t *claims, struct access *access)
{
    static const char *const passing[] = {"exp", "nbf", "iat", "jti"};
    for (size_t i = 0; i < COUNT_OF(passing); i++)
        json_object_del(claims, passing[i]);
    struct slice sub = json_text(json_object_get(claims, "sub"));
    access->sub = memory_copy(sub.data, sub.size);
    access->claims = json_format_stored(claims);
    INVARIANT(access->claims);
}

void access_free(struct access *access)
{
    free(access->sub);
    free(access->claims);
    access->sub = access->claims = NULL;
}

/* A token whose signature holds. */
struct signed_token {
    json_t *claims;
    const char *key;
    int64_t key_end;
    bool is_from_provider;
    bool has_critical_header; /* It rests on an extension, of which we know none (RFC 7515). */
};

/* The claims of a token that libjwt has accepted, or NULL. Its own copy has lost digits. */
static json_t *parse_payload(const char *token)
{
    const char *payload = strchr(token, '.') + 1;
    uint8_t text[ACCESS_TOKEN_BYTES_MAX];
    size_t size;
    struct error unused;
    if (sodium_base642bin(text, sizeof text, payload, strcspn(payload, ".="), NULL, &size, NULL,
                          sodium_base64_VARIANT_URLSAFE_NO_PADDING))
        return NULL;
    return json_parse_stored(slice_of(text, size), ERROR_UNAUTHENTICATED, &unused);
}

/* libjwt verifies by whichever algorithm the token names, so the key's own is checked after. */
static void try_key(const char *text, jwt_alg_t algorithm, const char *key, int64_t key_end,
                    struct signed_token *token)
{
    jwt_t *jwt = NULL;
    if (!token->claims && jwt_decode(&jwt, text, (const uint8_t *)key, (int)strlen(key)) == 0 &&
        jwt_get_alg(jwt) == algorithm) {
        char *critical = jwt_get_headers_json(jwt, "crit");
        *token = (struct signed_token){parse_payload(text), key, key_end,
                                       algorithm != JWT_ALG_HS256, critical != NULL};
        free(critical);
    }
    jwt_free(jwt);
}

static const char *header_text(jwt_t *jwt, const char *name)
{
    const char *text = jwt_get_header(jwt, name);
    return text ? text : "";
}

/* The header, which is not yet verified, only picks the keys to try. A service's token has the
 * service's name as its "kid". */
static void try_keys(const char *text, jwt_t *unverified, const struct trust *trust,
                     struct signed_token *token)
{
    jwt_alg_t algorithm = jwt_str_alg(header_text(unverified, "alg"));
    const char *name = header_text(unverified, "kid");
    VECTOR_EACH (entry, &trust->keyring.entries)
        if (algorithm == JWT_ALG_HS256 && strcmp(entry->name, name) == 0)
            try_key(text, JWT_ALG_HS256, entry->signing, entry->until, token);
    VECTOR_EACH (key, &trust->provider.keys)
        if (algorithm == key->algorithm)
            try_key(text, key->algorithm, key->pem, INSTANT_NEVER, token);
}

/* Has no claims unless the token is well formed and signed with a key that we trust. */
static struct signed_token decode(struct slice bytes, const struct trust *trust)
{
    struct signed_token token = {0};
    if (!bytes.size || bytes.size > ACCESS_TOKEN_BYTES_MAX || memchr(bytes.data, 0, bytes.size))
        return token;
    char *text = memory_copy(bytes.data, bytes.size);
    jwt_t *unverified = NULL;
    if (jwt_decode(&unverified, text, NULL, 0) == 0)
        try_keys(text, unverified, trust, &token);
    jwt_free(unverified);
    free(text);
    return token;
}

static bool is_or_holds(const json_t *claim, const char *word)
{
    bool holds = json_is_word(claim, word);
    for (size_t i = 0; i < json_array_size(claim); i++)
        holds |= json_is_word(json_array_get(claim, i), word);
    return holds;
}

/* Leaves the claims as the data folder's own token would have them. */
static int adopt_provider_claims(json_t *claims, const struct settings *settings,
                                 struct error *error)
{
    const json_t *rights = json_object_get(claims, "rights");
    char tenant[ACCESS_NAME_BYTES_MAX + 1];
    if (!json_is_word(json_object_get(claims, "iss"), settings->provider_issuer))
        return FAIL(error, ERROR_UNAUTHENTICATED, "the claim \"iss\" is not the provider-issuer");
    if (!is_or_holds(json_object_get(claims, "aud"), settings->provider_audience))
        return FAIL(error, ERROR_UNAUTHENTICATED, "the claim \"aud\" lacks the provider-audience");
    if (is_or_holds(rights, right_name(RIGHT_ADMIN)) ||
        is_or_holds(rights, right_name(RIGHT_OPERATOR)))
        return FAIL(error, ERROR_UNAUTHENTICATED,
                    "an identity provider cannot give the right admin or operator");
    if (read_name(claims, settings->provider_tenant_claim, tenant, error))
        return (int)error->code;
    json_object_set_new(claims, "tenant", json_string(tenant));
    return 0;
}

static uint64_t id_of_key(const char *key)
{
    return hash_checksum(slice_of_text(key));
}

static int admit(const struct signed_token *token, const struct trust *trust, int64_t now_ms,
                 struct access *access, struct error *error)
{
    int64_t starts_at;
    if (token->has_critical_header)
        return FAIL(error, ERROR_UNAUTHENTICATED,
                    "the token's header has \"crit\", and this server knows no extension");
    if ((token->is_from_provider &&
         adopt_provider_claims(token->claims, trust->provider.settings, error)) ||
        read_claims(token->claims, access, &starts_at, error))
        return error_locate(error, "the token");
    access->has_expired = now_ms >= access->expires_at;
    if (access->has_expired)
        return FAIL(error, ERROR_UNAUTHENTICATED, "the token has expired");
    if (now_ms >= token->key_end)
        return FAIL(error, ERROR_UNAUTHENTICATED, "the token's key has been rotated out");
    if (now_ms + START_LEEWAY_MS < starts_at)
        return FAIL(error, ERROR_UNAUTHENTICATED, "the token is not valid yet");
    if (token->key_end < access->expires_at)
        access->expires_at = token->key_end;
    access->key_id = id_of_key(token->key);
    keep_claims(token->claims, access);
    return 0;
}

int access_verify(struct slice token, const struct trust *trust, int64_t now_ms,
                  struct access *access, struct error *error)
{
    access->has_expired = false;
    struct signed_token decoded = decode(token, trust);
    if (!decoded.claims)
        return FAIL(error, ERROR_UNAUTHENTICATED,
                    "the token is malformed, or was not signed with a key that this server trusts");
    int code = admit(&decoded, trust, now_ms, access, error);
    json_decref(decoded.claims);
    return code;
}

int64_t access_key_end(const struct trust *trust, uint64_t key_id)
{
    VECTOR_EACH (key, &trust->provider.keys)
        if (id_of_key(key->pem) == key_id)
            return INSTANT_NEVER;
    VECTOR_EACH (entry, &trust->keyring.entries)
        if (id_of_key(entry->signing) == key_id)
            return entry->until;
    return INSTANT_PAST;
}

static char *encode(const json_t *claims, const struct keyring_entry *signer)
{
    /* libjwt would round a long number, so it stays the object that stands for it in the tree. */
    char *grants = json_dumps(claims, JSON_COMPACT);
    jwt_t *jwt = NULL;
    char *text = NULL;
    if (grants && jwt_new(&jwt) == 0 && jwt_add_grants_json(jwt, grants) == 0 &&
        (!*signer->name || jwt_add_header(jwt, "kid", signer->name) == 0) &&
        jwt_set_alg(jwt, JWT_ALG_HS256, (const uint8_t *)signer->signing,
                    (int)strlen(signer->signing)) == 0)
        text = jwt_encode_str(jwt);
    jwt_free(jwt);
    free(grants);
    return text;
}

int access_sign(json_t *claims, int64_t expires_at, const struct keyring_entry *signer,
                struct buffer *token, struct error *error)
{
    struct access access;
    int64_t starts_at;
    json_object_set_new(claims, "exp", json_real((double)expires_at / 1000));
    if (read_claims(claims, &access, &starts_at, error)) {
        error->code = ERROR_USAGE;
        return ERROR_USAGE;
    }
    char *text = encode(claims, signer);
    bool fits = text && strlen(text) <= ACCESS_TOKEN_BYTES_MAX;
    if (fits)
        buffer_put_text(token, text);
    free(text);
    return fits ? 0
                : FAIL(error, ERROR_USAGE, "the claims do not make a token of at most %d bytes",
                       ACCESS_TOKEN_BYTES_MAX);
}
