#include "access/keyring.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/invariant.h"
#include "base/value/instant.h"
#include "store/log/disk.h"

static bool is_name(const char *name)
{
    size_t size = strspn(name, KEYRING_NAME_LETTERS);
    return !name[size] && size <= KEYRING_NAME_BYTES_MAX;
}

static bool read_entry(json_t *json, struct keyring_entry *entry)
{
    const char *name = "";
    const char *signing;
    json_t *client;
    int is_operator;
    json_int_t until = INSTANT_NEVER;
    if (json_unpack(json, "{s?s, s:s, s:o, s:b, s?I !}", "name", &name, "signingKey", &signing,
                    "clientKey", &client, "operator", &is_operator, "until", &until) ||
        !is_name(name) || strlen(signing) != sizeof entry->signing - 1)
        return false;
    *entry = (struct keyring_entry){.is_operator = is_operator, .until = until};
    memcpy(entry->name, name, strlen(name) + 1);
    memcpy(entry->signing, signing, sizeof entry->signing);
    return curve_key_from_json(client, &entry->client);
}

static bool read_keys(const json_t *json, struct keyring *keyring)
{
    const json_t *entries = json_object_get(json, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        struct keyring_entry entry;
        if (!read_entry(json_array_get(entries, i), &entry))
            return false;
        VECTOR_PUSH(&keyring->entries, entry);
    }
    return keyring->entries.count && !*keyring->entries.items[0].name &&
           curve_key_from_json(json_object_get(json, "serverSecret"), &keyring->server) &&
           curve_key_from_json(json_object_get(json, "adminSecret"), &keyring->admin);
}

static FILE *open_keys(const char *data)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/" KEYRING_FILE, data);
    return fopen(path, "re");
}

/* The parser's own message is left out, as it quotes the text. */
int keyring_read(const char *data, struct keyring *keyring, struct error *error)
{
    *keyring = (struct keyring){0};
    FILE *file = open_keys(data);
    if (!file)
        return disk_fail(errno, "read the keys in", data, error);
    json_t *json = json_loadf(file, 0, NULL);
    (void)fclose(file);
    bool is_whole = read_keys(json, keyring);
    json_decref(json);
    if (is_whole)
        return 0;
    keyring_free(keyring);
    return FAIL(error, ERROR_CORRUPT, "%.200s/" KEYRING_FILE " is damaged", data);
}

int keyring_make_if_missing(const char *data, struct error *error)
{
    FILE *file = open_keys(data);
    if (file)
        (void)fclose(file);
    if (file || errno != ENOENT)
        return 0;
    struct keyring keyring = {.server = curve_key_random()};
    INVARIANT(!keyring_rotate(&keyring, 0, 0, error));
    int code = keyring_write(data, &keyring, error);
    keyring_free(&keyring);
    return code;
}

/* The keys' own file is replaced at each change, so the lock is on one that never is. */
int keyring_lock(const char *data, int *lock, struct error *error)
{
    char path[PATH_MAX];
    struct stat about;
    (void)snprintf(path, sizeof path, "%s/" FORMAT_FILE, data);
    *lock = open(path, O_RDONLY | O_CLOEXEC);
    if (*lock < 0 || flock(*lock, LOCK_EX) || fstat(*lock, &about))
        return disk_fail(errno, "read the keys in", data, error);
    if (about.st_uid != geteuid())
        return FAIL(error, ERROR_USAGE,
                    "run this as the user who owns %.200s, or its server could not read the keys",
                    data);
    return 0;
}

static json_t *entry_to_json(const struct keyring_entry *entry)
{
    return json_pack("{s:s*, s:s, s:o, s:b, s:o*}", "name", *entry->name ? entry->name : NULL,
                     "signingKey", entry->signing, "clientKey", curve_key_to_json(&entry->client),
                     "operator", entry->is_operator, "until",
                     entry->until == INSTANT_NEVER ? NULL : json_integer(entry->until));
}

int keyring_write(const char *data, const struct keyring *keyring, struct error *error)
{
    json_t *entries = json_array();
    VECTOR_EACH (entry, &keyring->entries)
        json_array_append_new(entries, entry_to_json(entry));
    json_t *json = json_pack("{s:o, s:o, s:o}", "serverSecret", curve_key_to_json(&keyring->server),
                             "adminSecret", curve_key_to_json(&keyring->admin), "entries", entries);
    char *text = json_dumps(json, JSON_INDENT(2));
    INVARIANT(text);
    int folder = open(data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int status = folder < 0 ? errno : disk_write_file(folder, KEYRING_FILE, slice_of_text(text));
    if (folder >= 0)
        close(folder);
    free(text);
    json_decref(json);
    return status ? disk_fail(status, "write the keys in", data, error) : 0;
}

void keyring_free(struct keyring *keyring)
{
    VECTOR_FREE(&keyring->entries);
    sodium_memzero(keyring, sizeof *keyring);
}

static struct keyring_entry new_entry(bool is_operator, struct curve_key *client)
{
    *client = curve_key_random();
    struct keyring_entry entry = {
        .client = curve_key_public(client), .is_operator = is_operator, .until = INSTANT_NEVER};
    struct curve_key signing = curve_key_random();
    sodium_bin2hex(entry.signing, sizeof entry.signing, signing.bytes, sizeof signing.bytes);
    return entry;
}

int keyring_rotate(struct keyring *keyring, int64_t now_ms, int64_t until, struct error *error)
{
    struct keyring rotated = {.server = keyring->server};
    VECTOR_PUSH(&rotated.entries, new_entry(true, &rotated.admin));
    size_t retiring = 0;
    VECTOR_EACH (old, &keyring->entries) {
        struct keyring_entry entry = *old;
        if (!*entry.name && until < entry.until)
            entry.until = until;
        if (entry.until > now_ms) {
            VECTOR_PUSH(&rotated.entries, entry);
            retiring += !*entry.name;
        }
    }
    if (retiring > KEYRING_RETIRING_MAX) {
        keyring_free(&rotated);
        return FAIL(error, ERROR_USAGE,
                    "%d earlier keys are still in their overlap; an overlap of 0 ends them all",
                    KEYRING_RETIRING_MAX);
    }
    keyring_free(keyring);
    *keyring = rotated;
    return 0;
}

static struct keyring_entry *find_service(const struct keyring *keyring, const char *name)
{
    VECTOR_EACH (entry, &keyring->entries)
        if (*name && strcmp(entry->name, name) == 0)
            return entry;
    return NULL;
}

int keyring_add(struct keyring *keyring, const char *name, bool is_operator,
                struct curve_key *client, struct error *error)
{
    size_t services = 0;
    VECTOR_EACH (entry, &keyring->entries)
        services += *entry->name != 0;
    if (!*name || !is_name(name))
        return FAIL(error, ERROR_USAGE,
                    "a service's name is 1 to %d letters, digits, dots, dashes and underscores",
                    KEYRING_NAME_BYTES_MAX);
    if (find_service(keyring, name))
        return FAIL(error, ERROR_USAGE, "%s already has creds; withdraw them, or use another name",
                    name);
    if (services >= KEYRING_SERVICES_MAX)
        return FAIL(error, ERROR_USAGE, "%d services have creds, which is the most there can be",
                    KEYRING_SERVICES_MAX);
    struct keyring_entry entry = new_entry(is_operator, client);
    memcpy(entry.name, name, strlen(name) + 1);
    VECTOR_PUSH(&keyring->entries, entry);
    return 0;
}

int keyring_withdraw(struct keyring *keyring, const char *name, struct error *error)
{
    struct keyring_entry *entry = find_service(keyring, name);
    if (!entry)
        return FAIL(error, ERROR_NOT_FOUND, "no service called \"%.64s\" has creds", name);
    const struct keyring_entry *last = &keyring->entries.items[--keyring->entries.count];
    memmove(entry, entry + 1, (size_t)(last - entry) * sizeof *entry);
    return 0;
}
