#include "cli/keys/creds_file.h"

#include "base/system/file.h"

#include "access/token.h"
#include "base/system/clock.h"

/* A file's token ends when its key is rotated out or withdrawn, and not before. */
#define TOKEN_MS (INT64_C(100) * 365 * 24 * 3600 * 1000)

void creds_file_set_endpoint(json_t *creds, const char *key, const char *bound)
{
    /* Both ways of saying "every address" include IPv4's loopback. */
    const char *host = strstr(bound, "//0.0.0.0:");
    host = host ? host : strstr(bound, "//[::]:");
    json_object_set_new(
        creds, key,
        host ? json_sprintf("%.*s//127.0.0.1%s", (int)(host - bound), bound, strrchr(bound, ':'))
             : json_string(bound));
}

int creds_file_set_secrets(json_t *creds, json_t *claims, const struct keyring *keyring,
                           const struct keyring_entry *entry, const struct curve_key *client,
                           struct error *error)
{
    struct curve_key server = curve_key_public(&keyring->server);
    struct buffer token = {0};
    int code = access_sign(claims, clock_wall_ms() + TOKEN_MS, entry, &token, error);
    json_object_set_new(creds, "token", json_string(buffer_text(&token)));
    json_object_set_new(creds, "serverKey", curve_key_to_json(&server));
    json_object_set_new(creds, "clientKey", curve_key_to_json(client));
    buffer_free(&token);
    return code;
}

bool creds_file_has_changed(const char *path, struct stat *seen)
{
    struct stat before = *seen;
    return stat(path, seen) == 0 &&
           (seen->st_ino != before.st_ino || seen->st_mtim.tv_sec != before.st_mtim.tv_sec ||
            seen->st_mtim.tv_nsec != before.st_mtim.tv_nsec);
}

static int write_with(int (*write_file)(const char *, struct slice, struct error *),
                      const char *path, const json_t *creds, struct error *error)
{
    char *text = json_dumps(creds, JSON_COMPACT);
    struct buffer line = {0};
    buffer_printf(&line, "%s\n", text);
    int code = write_file(path, buffer_slice(&line), error);
    buffer_free(&line);
    free(text);
    return code;
}

int creds_file_write(const char *path, const json_t *creds, struct error *error)
{
    return write_with(file_replace, path, creds, error);
}

int creds_file_overwrite(const char *path, const json_t *creds, struct error *error)
{
    return write_with(file_overwrite, path, creds, error);
}
