#include "broker/router/access.h"

#include <jwt.h>
#include <math.h>

#include "base/instant.h"
#include "base/invariant.h"
#include "base/memory.h"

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
    if (!json_is_number(seconds))
        return FAIL(error, ERROR_UNAUTHENTICATED, "the claim \"%s\" must be a number", key);
    *instant = llround(fmax(0, fmin(json_number_value(seconds) * 1000, (double)INSTANT_MAX)));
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
    access->claims = json_dumps(claims, JSON_COMPACT | JSON_SORT_KEYS);
    INVARIANT(access->claims);
}

void access_free(struct access *access)
{
    free(access->sub);
    free(access->claims);
    access->sub = access->claims = NULL;
}

/* NULL unless the token is well formed and signed with `secret`. */
static json_t *decode(struct slice token, struct slice secret)
{
    if (!token.size || token.size > ACCESS_TOKEN_BYTES_MAX || memchr(token.data, 0, token.size))
        return NULL;
    char *text = memory_copy(token.data, token.size);
    jwt_t *jwt = NULL;
    char *grants = NULL;
    if (jwt_decode(&jwt, text, secret.data, (int)secret.size) == 0 &&
        jwt_get_alg(jwt) == JWT_ALG_HS256)
        grants = jwt_get_grants_json(jwt, NULL);
    json_t *claims = grants ? json_loads(grants, 0, NULL) : NULL;
    free(grants);
    jwt_free(jwt);
    free(text);
    return claims;
}

int access_verify(struct slice token, struct slice secret, int64_t now_ms, struct access *access,
                  struct error *error)
{
    json_t *claims = decode(token, secret);
    if (!claims)
        return FAIL(error, ERROR_UNAUTHENTICATED,
                    "the token is malformed, or was not signed with this server's key");
    int64_t starts_at;
    int code = read_claims(claims, access, &starts_at, error);
    if (code)
        error_locate(error, "the token");
    else if (now_ms >= access->expires_at)
        code = FAIL(error, ERROR_UNAUTHENTICATED, "the token has expired");
    else if (now_ms < starts_at)
        code = FAIL(error, ERROR_UNAUTHENTICATED, "the token is not valid yet");
    else
        keep_claims(claims, access);
    json_decref(claims);
    return code;
}

static char *encode(const json_t *claims, struct slice secret)
{
    char *grants = json_dumps(claims, JSON_COMPACT);
    jwt_t *jwt = NULL;
    char *text = NULL;
    if (grants && jwt_new(&jwt) == 0 && jwt_add_grants_json(jwt, grants) == 0 &&
        jwt_set_alg(jwt, JWT_ALG_HS256, secret.data, (int)secret.size) == 0)
        text = jwt_encode_str(jwt);
    jwt_free(jwt);
    free(grants);
    return text;
}

int access_sign(json_t *claims, int64_t expires_at, struct slice secret, struct buffer *token,
                struct error *error)
{
    struct access access;
    int64_t starts_at;
    json_object_set_new(claims, "exp", json_real((double)expires_at / 1000));
    if (read_claims(claims, &access, &starts_at, error)) {
        error->code = ERROR_USAGE;
        return ERROR_USAGE;
    }
    char *text = encode(claims, secret);
    bool fits = text && strlen(text) <= ACCESS_TOKEN_BYTES_MAX;
    if (fits)
        buffer_put_text(token, text);
    free(text);
    return fits ? 0
                : FAIL(error, ERROR_USAGE, "the claims do not make a token of at most %d bytes",
                       ACCESS_TOKEN_BYTES_MAX);
}
