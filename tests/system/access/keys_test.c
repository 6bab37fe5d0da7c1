/* Encryption, creds files, rotation and identity providers, as an operator uses them. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <jwt.h>
#include <openssl/pem.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "client-lib/link/creds.h"
#include "tests/support/story.h"

TestSuite(keys, .timeout = 60);

#define ENCRYPTED "--encrypt-loopback", "1"
#define NAMES "{'find': ['?name'], 'where': [['_', ':user/name', '?name']]}"

enum { LOOK_US = 5000, SECRET_PIECE = 20 };

static const char *log_path;

/* Its log goes to a file, and so do the errors that these tests meet. */
static struct server *start_logged(const char *const *flags)
{
    log_path = scratch_printf("%s/log", scratch_folder());
    int own = dup(STDERR_FILENO);
    int log = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    dup2(log, STDERR_FILENO);
    struct server *server = server_start(flags);
    dup2(own, STDERR_FILENO);
    close(own);
    close(log);
    return server;
}

static void put_file(const char *path, const char *mode, const char *text)
{
    FILE *file = fopen(path, mode);
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static const char *new_file(const char *text)
{
    const char *path = scratch_printf("%s/file", scratch_folder());
    put_file(path, "w", text);
    return path;
}

static void await_log(const char *text)
{
    while (!strstr(scratch_read(log_path), text))
        usleep(LOOK_US);
}

/* Every long run of key or token letters in `secrets` is taken for one. */
static void assert_unlogged(const char *secrets)
{
    const char *log = scratch_read(log_path);
    size_t found = 0;
    while (*secrets) {
        size_t size = strcspn(secrets, "\".:\n ");
        if (size >= SECRET_PIECE) {
            found++;
            cr_assert_null(strstr(log, scratch_printf("%.*s", SECRET_PIECE, secrets)), "%s", log);
        }
        secrets += size + (secrets[size] != 0);
    }
    cr_assert(found && *log);
}

/* "ok", or the error's code and message. */
static const char *try_with(const char *creds, const char *token)
{
    freshet_client *client;
    freshet_error error;
    if (!freshet_connect(&(freshet_options){.creds = creds, .token = token}, &client, &error)) {
        freshet_close(client);
        return "ok";
    }
    put_file(log_path, "a", error.message);
    return scratch_printf("%s: %s", freshet_code_name(error.code), error.message);
}

static void close_client(void *client)
{
    freshet_close(client);
}

static freshet_client *connect_by(const char *creds, const char *token)
{
    freshet_client *client;
    freshet_error error;
    cr_assert_eq(
        freshet_connect(&(freshet_options){.creds = creds, .token = token}, &client, &error),
        FRESHET_OK, "%s", error.message);
    return scratch_keep(client, close_client);
}

static const char *succeed(const struct server *server, const char *const *arguments)
{
    struct outcome outcome = command_run(server, NULL, arguments);
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    return outcome.out;
}

static const char *issue(const struct server *server, const char *name)
{
    const char *path = scratch_printf("%s/creds", scratch_folder());
    succeed(NULL, WORDS("creds", name, "--data", server->data, "--rights", "query", "--host",
                        "localhost", "--out", path));
    return path;
}

static const char *edited(const char *creds, const char *key, json_t *value)
{
    json_t *json = parse(scratch_read(creds));
    json_object_set_new(json, key, value);
    return new_file(dump(json));
}

static unsigned mode_of(const char *path)
{
    struct stat about;
    cr_assert_eq(stat(path, &about), 0, "%s", path);
    return about.st_mode & 0777;
}

Test(keys, a_wrong_or_missing_key_is_named_and_never_quoted)
{
    struct server *server = start_logged(WORDS(ENCRYPTED));
    const char *creds = issue(server, "billing");
    const char *other = repeated("5a", CURVE_KEY_BYTES);
    ASSERT_TEXT(try_with(creds, NULL), "ok");
    ASSERT_CONTAINS(try_with(edited(creds, "clientKey", json_string(other)), NULL),
                    "does not admit the creds file's \"clientKey\"");
    ASSERT_CONTAINS(try_with(edited(creds, "serverKey", json_string(other)), NULL),
                    "\"serverKey\" is not that server's");
    ASSERT_CONTAINS(try_with(edited(creds, "clientKey", json_string("5a")), NULL), "lacks the");
    ASSERT_CONTAINS(try_with(edited(creds, "encrypted", json_false()), NULL),
                    "unauthenticated: the handshake");
    ASSERT_CONTAINS(try_with(creds, scratch_printf("%sx", server->token)), "unauthenticated");
    ASSERT_CONTAINS(try_with(new_file(scratch_printf("%.200s", scratch_read(creds))), NULL),
                    "is not a creds file");

    const char *keyring = scratch_printf("%s/keys", server->data);
    const char *keys = scratch_read(keyring);
    put_file(keyring, "w", scratch_printf("%.70s", keys));
    await_log("keys is damaged");
    ASSERT_TEXT(try_with(creds, NULL), "ok");
    assert_unlogged(
        scratch_printf("%s%s%s", keys, scratch_read(creds), scratch_read(server->creds)));
}

/* This only reads creds; it connects to nothing. */
Test(keys, a_client_has_no_way_to_be_in_the_clear_off_loopback)
{
    const char *far = "tcp://far.invalid:7410";
    const char *keyless = new_file(quoted("{'endpoint': '%s', 'token': 't'}", far));
    const char *clear =
        new_file(quoted("{'endpoint': 'tcp://127.0.0.1:1', 'token': 't', 'encrypted': false,"
                        " 'serverKey': '%1$s', 'clientKey': '%1$s'}",
                        repeated("5a", CURVE_KEY_BYTES)));
    const freshet_options tries[] = {
        {.endpoint = far, .token = "t"}, {.creds = keyless}, {.creds = clear, .endpoint = far}};
    unsetenv("FRESHET_CREDS");
    for (size_t i = 0; i < COUNT_OF(tries); i++) {
        struct creds creds = {0};
        struct error error;
        int code = creds_find(&creds, &tries[i], &error);
        cr_assert(tries[i].creds == clear ? !code && creds.is_encrypted : code == ERROR_USAGE);
        creds_free(&creds);
    }
}

Test(keys, withdrawing_a_service_ends_its_connections_its_key_and_its_token)
{
    struct server *server = start_logged(WORDS(ENCRYPTED));
    const char *billing = issue(server, "billing");
    const char *search = issue(server, "search");
    cr_assert_eq(mode_of(billing), 0600);
    json_t *written = parse(scratch_read(billing));
    ASSERT_CONTAINS(text_at(written, "endpoint"), "tcp://localhost:");
    cr_assert_null(json_object_get(written, "http"));
    const char *token = text_at(written, "token");
    freshet_client *admin = connect_by(server->creds, NULL);
    struct feed *ending = watch(connect_by(billing, NULL), NAMES);
    struct feed *staying = watch(connect_by(search, NULL), NAMES);
    freshet_client *go_between = connect_by(server->creds, NULL);
    freshet_act_as(go_between, token, NULL);
    struct feed *guest = watch(go_between, NAMES);

    succeed(NULL, WORDS("creds", "billing", "--withdraw", "--data", server->data));
    commit(admin, "['set', 'u', ':user/name', 'ann']");
    feed_await(ending, 2);
    feed_await(guest, 2);
    ASSERT_NEWS(ending, "initial@0; unauthenticated");
    ASSERT_NEWS(guest, "initial@0; closed:token_expired");
    ASSERT_NEWS(staying, "initial@0; delta@1 +ann");
    ASSERT_CONTAINS(try_with(billing, NULL), "withdrawn");
    ASSERT_CONTAINS(try_with(search, token), "unauthenticated");
    ASSERT_TEXT(succeed(NULL, WORDS("creds", "--data", server->data)),
                "{\"name\":\"search\",\"operator\":false}\n");
}

Test(keys, creds_outlast_a_backup_and_a_restore)
{
    struct server *server = start_logged(WORDS(ENCRYPTED));
    const char *creds = issue(server, "billing");
    const char *backup = scratch_folder();
    succeed(server, WORDS("backup", backup));
    server_stop(server);
    server->data = scratch_folder();
    succeed(NULL, WORDS("restore", backup, "--data", server->data, "--keys", backup));
    cr_assert_eq(mode_of(scratch_printf("%s/keys", backup)), 0600);
    cr_assert_eq(mode_of(scratch_printf("%s/keys", server->data)), 0600);
    server_restart(server, WORDS(ENCRYPTED));
    ASSERT_TEXT(try_with(creds, NULL), "ok");
}

Test(keys, a_restore_brings_no_withdrawn_key_back)
{
    struct server *server = start_logged(WORDS(ENCRYPTED));
    const char *withdrawn = issue(server, "billing");
    const char *rotated_out = new_file(scratch_read(server->creds));
    const char *backup = scratch_folder();
    succeed(server, WORDS("backup", backup));
    const char *old = server->data;
    const char *later = issue(server, "search");
    succeed(NULL, WORDS("creds", "billing", "--withdraw", "--data", old));
    succeed(NULL, WORDS("rotate", "--overlap-ms", "0", "--data", old));

    for (int keeps_keys = 0; keeps_keys <= 1; keeps_keys++) {
        server_stop(server);
        server->data = scratch_folder();
        server->creds = scratch_printf("%s/admin.creds", server->data);
        succeed(NULL, WORDS("restore", backup, "--data", server->data, keeps_keys ? "--keys" : NULL,
                            old));
        server_restart(server, WORDS(ENCRYPTED));
        ASSERT_TEXT(try_with(server->creds, NULL), "ok");
        cr_assert_str_neq(try_with(withdrawn, NULL), "ok");
        cr_assert_str_neq(try_with(rotated_out, NULL), "ok");
        cr_assert_eq(strcmp(try_with(later, NULL), "ok") == 0, keeps_keys);
    }

    struct outcome served = command_run(NULL, NULL, WORDS("serve", "--data", backup));
    cr_assert_eq(served.status, 2);
    ASSERT_CONTAINS(served.err, "freshet restore");
}

Test(keys, rotation_keeps_old_tokens_for_the_overlap_and_all_else_for_good)
{
    struct server *server = start_logged(WORDS(ENCRYPTED));
    const char *service = issue(server, "billing");
    const char *old_copy = new_file(scratch_read(server->creds));
    freshet_client *admin = connect_by(server->creds, NULL);
    commit(admin, "['put', 'u', {':user/name': ['ann', 'bob']}]");
    struct feed *following = watch(admin, NAMES);
    struct feed *fixed = watch(connect_by(service, server->token), NAMES);
    const char *resume = text_at(last_event(following), "resume");
    const char *cursor = text_at(ask(admin, "{'inner': " NAMES ", 'limit': 1}"), "nextCursor");

    succeed(NULL, WORDS("rotate", "--data", server->data));
    cr_assert_str_neq(text_at(parse(scratch_read(server->creds)), "token"), server->token);
    ASSERT_TEXT(try_with(old_copy, NULL), "ok");
    ASSERT_TEXT(try_with(server->creds, token_for(server, "acme", "main")), "ok");
    commit(admin, "['assert', 'u', ':user/name', 'cy']");
    ASSERT_NEWS(fixed, "initial@1 ann bob; delta@2 +cy");

    succeed(NULL, WORDS("rotate", "--data", server->data, "--overlap-ms", "0"));
    ASSERT_CONTAINS(try_with(old_copy, NULL), "clientKey");
    ASSERT_CONTAINS(try_with(service, server->token), "unauthenticated");
    ASSERT_TEXT(try_with(service, NULL), "ok");
    commit(admin, "['assert', 'u', ':user/name', 'di']");
    feed_await(fixed, 3);
    ASSERT_NEWS(fixed, "unauthenticated");
    ASSERT_NEWS(following, "initial@1 ann bob; delta@2 +cy; delta@3 +di");
    struct feed *resumed = watch(admin, "{'query': " NAMES ", 'resume': '%s'}", resume);
    ASSERT_NEWS(resumed, "initial@1 ann bob; delta@2 +cy; delta@3 +di");
    ASSERT_ROWS(ask(admin, "{'inner': " NAMES ", 'limit': 1, 'cursor': '%s'}", cursor), "bob");

    const char *last_token = token_for(server, "default", "default");
    struct feed *overlapping = watch(connect_by(service, last_token), NAMES);
    succeed(NULL, WORDS("rotate", "--data", server->data, "--overlap-ms", "300"));
    feed_await(overlapping, 2);
    ASSERT_CONTAINS(try_with(service, last_token), "rotated out");
}

Test(keys, a_peer_with_no_token_is_cut_long_before_its_frame_is_whole)
{
    enum { CHUNK = 64 << 10, CHUNKS = 60 };
    /* ZMTP 3.1: a greeting, READY from a DEALER, and the start of a frame of 4 MiB. */
    static const char greeting[64] = "\xff\0\0\0\0\0\0\0\0\x7f\x03\x01NULL";
    static const char opening[] = "\x04\x1c\x05READY\x0bSocket-Type\0\0\0\x06"
                                  "DEALER\x02\0\0\0\0\0\x40\0\0";
    static const char chunk[CHUNK];
    struct server *server = server_start(NULL);
    freshet_client *client = connect_to(server);
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtol(strrchr(server->endpoint, ':') + 1, NULL, 10)),
        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int peer = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert_eq(connect(peer, (struct sockaddr *)&address, sizeof address), 0);
    cr_assert_gt(write(peer, greeting, sizeof greeting), 0);
    cr_assert_gt(write(peer, opening, sizeof opening - 1), 0);
    int sent = 0;
    while (sent < CHUNKS && send(peer, chunk, sizeof chunk, MSG_NOSIGNAL) > 0) {
        sent++;
        usleep(10 * LOOK_US);
    }
    cr_assert_lt(sent, CHUNKS);
    close(peer);
    commit(client, "['set', 'u', ':user/name', '%s']", repeated("x", CHUNK));
}

/* ---- Identity providers */

struct pair {
    const char *secret;
    const char *public;
};

static const char *take_text(BIO *out)
{
    char *text;
    int size = (int)BIO_get_mem_data(out, &text);
    const char *copy = scratch_printf("%.*s", size, text);
    BIO_free(out);
    return copy;
}

static struct pair pair_of(EVP_PKEY *key)
{
    BIO *secret = BIO_new(BIO_s_mem());
    BIO *public = BIO_new(BIO_s_mem());
    cr_assert(PEM_write_bio_PrivateKey(secret, key, NULL, NULL, 0, NULL, NULL) &&
              PEM_write_bio_PUBKEY(public, key));
    EVP_PKEY_free(key);
    return (struct pair){take_text(secret), take_text(public)};
}

/* `changes` replaces some of the claims of a sound token; null removes one. */
static const char *sign_with_header(jwt_alg_t algorithm, const char *key, const char *header,
                                    const char *changes)
{
    json_t *claims = parse(quoted("{'iss': 'https://id.test', 'aud': ['web', 'freshet'],"
                                  " 'org': 'acme', 'sub': 'ann', 'rights': ['query'], 'exp': %ld}",
                                  (long)(clock_wall_ms() / 1000 + 600)));
    const char *name;
    json_t *value;
    json_t *changed = parse(quoted("{%s}", changes));
    json_object_foreach (changed, name, value)
        cr_assert_eq(json_is_null(value) ? json_object_del(claims, name)
                                         : json_object_set(claims, name, value),
                     0);
    jwt_t *jwt;
    cr_assert(!jwt_new(&jwt) && !jwt_add_headers_json(jwt, quoted("{%s}", header)) &&
              !jwt_add_grants_json(jwt, dump(claims)) &&
              !jwt_set_alg(jwt, algorithm, (const uint8_t *)key, key ? (int)strlen(key) : 0));
    char *token = scratch_keep(jwt_encode_str(jwt), free);
    jwt_free(jwt);
    return token;
}

static const char *sign(jwt_alg_t algorithm, const char *key, const char *changes)
{
    return sign_with_header(algorithm, key, "", changes);
}

#define PROVIDER(paths)                                                                      \
    "--provider-keys", paths, "--provider-issuer", "https://id.test", "--provider-audience", \
        "freshet", "--provider-tenant-claim", "org"

Test(keys, a_provider_is_believed_only_within_its_algorithm_audience_and_rights)
{
    struct pair rsa = pair_of(EVP_RSA_gen(2048));
    struct pair ec = pair_of(EVP_EC_gen("P-256"));
    struct server *server = start_logged(
        WORDS(PROVIDER(scratch_printf("%s,%s", new_file(rsa.public), new_file(ec.public)))));
    ASSERT_TEXT(try_with(server->creds, sign(JWT_ALG_RS256, rsa.secret, "'aud': 'freshet'")), "ok");
    freshet_client *ann =
        connect_by(server->creds, sign(JWT_ALG_ES256, ec.secret, "'tenant': 'other'"));
    ASSERT_TEXT(text_at(order(ann, "{'command': 'whoami'}"), "tenant"), "acme");

    const char *const refused[][2] = {
        {sign(JWT_ALG_HS256, rsa.public, "'tenant': 'acme'"), "not signed"},
        {sign(JWT_ALG_HS256, ec.public, "'tenant': 'acme'"), "not signed"},
        {sign(JWT_ALG_NONE, NULL, ""), "not signed"},
        {sign(JWT_ALG_RS512, rsa.secret, ""), "not signed"},
        {sign(JWT_ALG_ES256, pair_of(EVP_EC_gen("P-256")).secret, ""), "not signed"},
        {sign(JWT_ALG_ES256, ec.secret, "'iss': 'https://id.test/'"), "\"iss\""},
        {sign(JWT_ALG_ES256, ec.secret, "'iss': null"), "\"iss\""},
        {sign(JWT_ALG_ES256, ec.secret, "'aud': ['web']"), "\"aud\""},
        {sign(JWT_ALG_ES256, ec.secret, "'aud': null"), "\"aud\""},
        {sign(JWT_ALG_ES256, ec.secret, "'org': null, 'tenant': 'acme'"), "\"org\""},
        {sign(JWT_ALG_ES256, ec.secret, "'rights': ['query', 'admin']"), "admin or operator"},
        {sign(JWT_ALG_ES256, ec.secret, "'rights': ['operator']"), "admin or operator"},
        {sign(JWT_ALG_ES256, ec.secret, "'exp': 1"), "expired"},
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        ASSERT_CONTAINS(try_with(server->creds, refused[i][0]), refused[i][1]);
        assert_unlogged(refused[i][0]);
    }
}

Test(keys, a_token_may_be_a_minute_early_but_may_not_need_an_extension)
{
    struct pair ec = pair_of(EVP_EC_gen("P-256"));
    const char *creds = start_logged(WORDS(PROVIDER(new_file(ec.public))))->creds;
    long now = (long)(clock_wall_ms() / 1000);
    const char *const cases[][3] = {
        {"'x': 1", "", "<ok>"},
        {"'x': 1, 'crit': ['x']", "", "crit"},
        {"'crit': []", "", "crit"},
        {"'crit': 'x'", "", "crit"},
        {"", scratch_printf("'nbf': %ld", now + 59), "<ok>"},
        {"", scratch_printf("'nbf': %ld", now + 300), "not valid yet"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *token = sign_with_header(JWT_ALG_ES256, ec.secret, cases[i][0], cases[i][1]);
        const char *outcome = try_with(creds, token);
        cr_expect_not_null(strstr(scratch_printf("<%s>", outcome), cases[i][2]), "case %zu: %s", i,
                           outcome);
    }
}

Test(keys, sighup_rereads_a_providers_keys_and_keeps_them_if_the_file_is_bad)
{
    struct pair first = pair_of(EVP_EC_gen("P-256"));
    struct pair second = pair_of(EVP_EC_gen("P-256"));
    const char *path = new_file(first.public);
    struct server *server = start_logged(WORDS(PROVIDER(path)));
    const char *old_token = sign(JWT_ALG_ES256, first.secret, "");
    struct feed *feed = watch(connect_by(server->creds, old_token), NAMES);
    const char *const bad[][2] = {
        {scratch_printf("%s%.80s", second.public, second.public), "not a whole PEM file"},
        {second.secret, "other than a PUBLIC KEY"},
        {pair_of(EVP_EC_gen("P-384")).public, "nor P-256"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        put_file(path, "w", bad[i][0]);
        kill(server->pid, SIGHUP);
        await_log(bad[i][1]);
        ASSERT_TEXT(try_with(server->creds, old_token), "ok");
    }
    ASSERT_NEWS(feed, "initial@0");
    put_file(path, "w", second.public);
    kill(server->pid, SIGHUP);
    await_log("now number 1");
    ASSERT_TEXT(try_with(server->creds, sign(JWT_ALG_ES256, second.secret, "")), "ok");
    feed_await(feed, 2);
    ASSERT_NEWS(feed, "unauthenticated");
    assert_unlogged(second.secret);

    struct outcome alone =
        command_run(NULL, NULL, WORDS("serve", "--data", server->data, "--provider-keys", path));
    cr_assert(alone.status == 2 && strstr(alone.err, "go together"), "%s", alone.err);
}
