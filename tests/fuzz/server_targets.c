/* The targets that need a server behind them: the gateway and import run in this process, as
 * clients of a private `freshet serve`. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/invariant.h"
#include "broker/gateway/gateway.h"
#include "cli/command/command.h"
#include "connectors/import/send.h"
#include "tests/fuzz/target.h"
#include "tests/support/scratch.h"

enum { REPLY_SECONDS_MAX = 60, LEASE_ID_CHARACTERS = 64 };

static freshet_test_server *server;
static freshet_client *client;
static struct gateway *gateway;
static char lease[LEASE_ID_CHARACTERS + 1]; /* The last that was made. */

static void stop_all(void *unused)
{
    (void)unused;
    gateway_stop(&gateway);
    freshet_close(client);
    freshet_test_server_stop(server);
}

static void start_server(void)
{
    static const char *const flags[] = {
        "--workers", "1", "--retain-bytes", "16MiB", "--query-steps", "100000", NULL};
    INVARIANT(!freshet_test_server_start(FRESHET_BINARY, flags, &server, NULL));
    scratch_keep(server, stop_all);
    freshet_options options = freshet_test_server_options(server);
    INVARIANT(!freshet_connect(&options, &client, NULL));
}

/* ---- HTTP */

static void start_gateway(void)
{
    static struct settings settings;
    struct error error;
    start_server();
    freshet_event *answer;
    INVARIANT(!freshet_command(client,
                               "{\"command\":\"define\",\"kind\":\"query\",\"name\":\"all\","
                               "\"definition\":\"{\\\"query\\\":{\\\"find\\\":[\\\"?e\\\"],"
                               "\\\"where\\\":[[\\\"?e\\\",\\\":n\\\",1]]}}\"}",
                               &answer, NULL));
    freshet_event_free(answer);
    settings = settings_defaults();
    settings.http = "127.0.0.1:0";
    settings.cors_origin = "http://app.test";
    INVARIANT(!gateway_open(&settings, &gateway, &error));
    gateway_start(gateway, freshet_test_server_options(server).creds);
}

/* In the head, $T stands for a token, $L for a lease and $N for the length of the body. */
static void put_request(struct buffer *out, struct slice input)
{
    struct slice head = cut_at(&input, "\n\n");
    while (head.size) {
        buffer_put(out, cut_at(&head, "$"));
        uint8_t letter = head.size ? slice_take(&head, 1).data[0] : 0;
        if (letter == 'T')
            buffer_put_text(out, freshet_test_server_options(server).token);
        else if (letter == 'L')
            buffer_put_text(out, lease);
        else if (letter == 'N')
            buffer_printf(out, "%zu", input.size);
    }
    buffer_put_text(out, "\r\n\r\n");
    buffer_put(out, input);
}

static int dial_gateway(void)
{
    long port = strtol(strrchr(gateway_url(gateway), ':') + 1, NULL, 10);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    while (connect(fd, (struct sockaddr *)&address, sizeof address) && errno != EISCONN)
        INVARIANT(errno == EINTR); /* libFuzzer's timer. */
    struct timeval patience = {.tv_sec = REPLY_SECONDS_MAX};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    return fd;
}

/* Whatever it is sent, the gateway answers or hangs up once the client has no more to say. */
static void run_http(struct slice input)
{
    if (!gateway)
        start_gateway();
    struct buffer bytes = {0};
    put_request(&bytes, input);
    int fd = dial_gateway();
    INVARIANT(write(fd, bytes.data, bytes.size) > 0);
    shutdown(fd, SHUT_WR);
    buffer_clear(&bytes);
    char block[BUFSIZ];
    for (ssize_t size;
         (size = read(fd, block, sizeof block)) && (size > 0 || errno != ECONNRESET);) {
        INVARIANT(size > 0 || errno == EINTR);
        buffer_put(&bytes, slice_of(block, size > 0 ? (size_t)size : 0));
    }
    close(fd);
    struct slice reply = buffer_slice(&bytes);
    cut_at(&reply, "\"subscriptionId\":\"");
    struct slice id = cut_at(&reply, "\"");
    if (id.size)
        (void)snprintf(lease, sizeof lease, "%.*s", (int)id.size, id.data);
    buffer_free(&bytes);
    INVARIANT(waitpid(-1, NULL, WNOHANG) == 0); /* The server is alive. */
}

/* ---- Import */

/* Each letter of the first line is an option. */
static struct import_options read_options(struct slice letters)
{
#define IF(letter, value) (letters.size && memchr(letters.data, letter, letters.size) ? (value) : 0)
    struct import_options options = {
        .entity = "row",
        .id = IF('i', "id"),
        .valid_from = IF('f', "from"),
        .valid_to = IF('t', "to"),
        .encoding = IF('w', 1) ? "windows-1252" : IF('u', "utf-16"),
        .date_format = IF('m', 1) ? "ms" : IF('d', "%d/%m/%Y"),
        .decimal_mark = (char)(IF('p', 1) ? '.' : IF('c', ',')),
        .layout = {.separator = (char)IF('s', ';'), .header_line = IF('h', 2)}};
    const struct column_option columns[] = {{slice_of_text("ref"), IF('r', TYPE_REFERENCE), "to"},
                                            {slice_of_text("n"), IF('n', TYPE_NUMBER), NULL},
                                            {slice_of_text("at"), IF('a', TYPE_TIME), NULL}};
#undef IF
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (columns[i].type)
            VECTOR_PUSH(&options.columns, columns[i]);
    return options;
}

/* What passes the check is committed whole. Only facts of an earlier input can stand in its way. */
static void run_import(struct slice input)
{
    if (!client)
        start_server();
    size_t scratch = scratch_mark();
    struct import_options options = read_options(cut_at(&input, "\n"));
    int fd = memfd_create("import", MFD_CLOEXEC);
    INVARIANT(write(fd, input.data, input.size) == (ssize_t)input.size);
    options.path = scratch_printf("/proc/self/fd/%d", fd);
    struct checked_file file;
    struct sent sent;
    struct error error;
    if (!check_file(&options, &file, &error))
        INVARIANT(!send_file(client, &file, command_say, &sent, &error) ||
                  error.code == ERROR_CONFLICT);
    checked_file_free(&file);
    VECTOR_FREE(&options.columns);
    close(fd);
    scratch_release_to(scratch);
}

const struct target http_target = {"http", FORMAT_JSON_LINES, run_http, NULL};
const struct target import_target = {"import", FORMAT_BYTES, run_import, NULL};
