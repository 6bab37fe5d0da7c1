/* `freshet token`: signs an access token with a data folder's key. */
#include <stdio.h>

#include "base/clock.h"
#include "base/instant.h"
#include "broker/router/access.h"
#include "cli/command.h"
#include "store/store.h"

enum { TTL_MS_DEFAULT = 3600000 };

static json_t *split_rights(const char *list)
{
    json_t *rights = json_array();
    while (*list) {
        size_t size = strcspn(list, ",");
        json_array_append_new(rights, json_stringn_nocheck(list, size));
        list += size + (list[size] == ',');
    }
    return rights;
}

static int add_claim(const struct invocation *invocation, json_t *claims, const char *pair)
{
    static const char *const reserved[] = {"tenant", "database", "sub", "rights", "exp"};
    const char *equals = strchr(pair, '=');
    if (!equals || equals == pair)
        return command_misused(invocation, "--claim takes NAME=VALUE");
    struct slice name = slice_of(pair, (size_t)(equals - pair));
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (slice_equal(name, slice_of_text(reserved[i])))
            return command_misused(invocation, "the claim %s has a flag of its own", reserved[i]);
    if (json_object_setn_new(claims, pair, name.size, json_string(equals + 1)))
        return command_misused(invocation, "--claim must be UTF-8");
    return EXIT_DONE;
}

static int read_claims(const struct invocation *invocation, json_t *claims)
{
    static const char *const names[] = {"tenant", "database", "sub"};
    if (!command_flag(invocation, "sub") || !command_flag(invocation, "rights"))
        return command_misused(invocation, "--sub and --rights are required");
    json_object_set_new(claims, "tenant", json_string("default"));
    json_object_set_new(claims, "rights", split_rights(command_flag(invocation, "rights")));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = command_flag(invocation, names[i]);
        if (value && json_object_set_new(claims, names[i], json_string(value)))
            return command_misused(invocation, "--%s must be UTF-8", names[i]);
    }
    const char *pair;
    int status = EXIT_DONE;
    for (size_t i = 0; !status && (pair = command_flag_at(invocation, "claim", i)); i++)
        status = add_claim(invocation, claims, pair);
    return status;
}

static int print_token(const char *data, json_t *claims, int64_t expires_at)
{
    uint8_t secret[STORE_SECRET_BYTES];
    struct buffer token = {0};
    struct error error;
    if (store_read_secret(data, secret, &error) ||
        access_sign(claims, expires_at, slice_of(secret, sizeof secret), &token, &error))
        return command_fail(&error);
    (void)puts(buffer_text(&token));
    buffer_free(&token);
    return EXIT_DONE;
}

static int run(const struct invocation *invocation)
{
    json_t *claims = json_object();
    uint64_t ttl_ms = TTL_MS_DEFAULT;
    int status = command_number(invocation, "ttl-ms", 1, INSTANT_MAX / 2, &ttl_ms);
    if (!status)
        status = read_claims(invocation, claims);
    if (!status)
        status =
            print_token(command_data_folder(invocation), claims, clock_wall_ms() + (int64_t)ttl_ms);
    json_decref(claims);
    return status;
}

const struct command token_command = {
    .name = "token",
    .summary = "print an access token",
    .details = "It is signed with the data folder's key; the server need not be running. Rights:\n"
               "  query     run and watch queries\n"
               "  history   read past positions, with \"at\"\n"
               "  commit    change any fact of the database\n"
               "  admin     all of those, and list and drop the tenant's databases\n"
               "  operator  the server itself: status, ceilings, backups, every database\n",
    .examples = "  freshet token --sub billing --rights query,commit --tenant acme\n"
                "  export FRESHET_TOKEN=$(freshet token --sub ann --rights query --ttl-ms 60000)\n",
    .flags =
        (const struct flag[]){
            {"data", "DIR", "the server's data folder (FRESHET_DATA, or freshet-data)"},
            {"sub", "NAME", "who holds the token"},
            {"rights", "LIST", "what they may do, separated by commas"},
            {"tenant", "NAME", "whose databases they use (default)"},
            {"database", "NAME", "which one of those (default)"},
            {"claim", "NAME=VALUE", "a further claim, as text; may be repeated"},
            {"ttl-ms", "N", "how long it lasts (3600000, an hour)"},
            {0}},
    .run = run,
};
